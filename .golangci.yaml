version: "2"
linters:
  enable:
    - bodyclose
    - copyloopvar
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
