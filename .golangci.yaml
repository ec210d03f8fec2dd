version: "2"
linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    # These rules hold the layout. They see only direct imports, and leave tests free.
    depguard:
      rules:
        no-kubernetes:
          list-mode: lax
          files: ["**/internal/slurm/**", "**/internal/lifecycle/**", "!$test"]
          deny:
            - {pkg: k8s.io/, desc: "Slurm's formats and the worker's model know nothing of Kubernetes"}
            - {pkg: sigs.k8s.io/, desc: "Slurm's formats and the worker's model know nothing of Kubernetes"}
            - {pkg: github.com/slurmgate/slurmgate/internal/kube, desc: it imports Kubernetes}
        pure-lifecycle:
          list-mode: lax
          files: ["**/internal/lifecycle/**", "!$test"]
          deny:
            - {pkg: github.com/slurmgate/slurmgate/internal/slurm/scontrol, desc: "the model decides, and its callers act"}
            - {pkg: os/exec, desc: "the model decides, and its callers act"}
        no-client-in-the-pod:
          list-mode: lax
          files: ["**/internal/gate/**", "**/internal/agent/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: what runs in a Slurm Pod is small and has no API credentials}
            - {pkg: sigs.k8s.io/controller-runtime, desc: what runs in a Slurm Pod is small and has no API credentials}
            - {pkg: github.com/slurmgate/slurmgate/internal/kube, desc: it imports Kubernetes' client}
            - {pkg: github.com/slurmgate/slurmgate/internal/controller, desc: it imports Kubernetes' client}
        webhook:
          list-mode: lax
          files: ["**/webhook/**", "!$test"]
          deny:
            - {pkg: github.com/slurmgate/slurmgate/featuresource, desc: the webhook and the node source share only packages in internal}
        featuresource:
          list-mode: lax
          files: ["**/featuresource/**", "!$test"]
          deny:
            - {pkg: github.com/slurmgate/slurmgate/webhook, desc: the webhook and the node source share only packages in internal}
    gocritic:
      # Tests key their cases by input, stray spaces included.
      disabled-checks: [mapKey]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Test code runs programs and reads files by design, and the sandbox's
      # files must be readable by its unprivileged user.
      - path: (^|/)test/|_test\.go$
        linters: [gosec]
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/slurmgate/slurmgate]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
