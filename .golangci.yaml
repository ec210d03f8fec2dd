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
      # The roles of earlier releases allow only core/v1 Events. A nolint comment would
      # be called unused whenever the linter's cache lacks the deprecation.
      - path: internal/controller/startuptaint/
        text: "SA1019: mgr.GetEventRecorderFor"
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
