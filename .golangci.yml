version: "2"

run:
  build-tags: [peers]

linters:
  default: standard
  enable: [bodyclose, containedctx, copyloopvar, depguard, durationcheck, errorlint, forcetypeassert, gocritic, makezero, misspell, nilnil, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      # Closing what was only read, and tidying up.
      exclude-functions: [(io.Closer).Close, (*os.File).Close, (*archive/zip.ReadCloser).Close, (net.Listener).Close, os.RemoveAll, os.Setenv, fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint: {require-explanation: true, require-specific: true}
    depguard:
      # A package imports only the packages above it in docs/architecture.md.
      rules:
        sdks:
          files: ["!**/cmd/streamer/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/internal/store/cloud}, {pkg: streamer/internal/identity}]
        internal-value:
          files: ["**/internal/value/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value]
        internal-table:
          files: ["**/internal/table/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table]
        internal-config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config]
        internal-store:
          files: ["**/internal/store/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store]
        internal-journal:
          files: ["**/internal/journal/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal]
        internal-format:
          files: ["**/internal/format/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format]
        consumer:
          files: ["**/consumer/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer]
        policies-jq:
          files: ["**/policies/jq/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies/jq]
        policies:
          files: ["**/policies/*.go", "**/policies/lookup/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies]
        internal-authoring:
          files: ["**/internal/authoring/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/internal/output]
        sink:
          files: ["**/sink/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink]
        batcher:
          files: ["**/batcher/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink, streamer/batcher]
        internal-query:
          files: ["**/internal/query/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink, streamer/batcher, streamer/internal/query]
        internal-ops:
          files: ["**/internal/ops/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink, streamer/batcher, streamer/internal/query, streamer/internal/ops]
        internal-database:
          files: ["**/internal/database/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink, streamer/batcher, streamer/internal/query, streamer/internal/ops, streamer/internal/database]
        internal-export:
          files: ["**/internal/export/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink, streamer/batcher, streamer/internal/query, streamer/internal/ops, streamer/internal/database, streamer/internal/export, streamer/internal/output]
        internal-duckdb:
          files: ["**/internal/duckdb/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink, streamer/batcher, streamer/internal/query, streamer/internal/ops, streamer/internal/database, streamer/internal/export, streamer/internal/duckdb]
        internal-jobs:
          files: ["**/internal/jobs/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink, streamer/batcher, streamer/internal/query, streamer/internal/ops, streamer/internal/database, streamer/internal/export, streamer/internal/duckdb, streamer/internal/jobs]
        internal-server:
          files: ["**/internal/server/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink, streamer/batcher, streamer/internal/query, streamer/internal/ops, streamer/internal/database, streamer/internal/export, streamer/internal/duckdb, streamer/internal/jobs, streamer/internal/metrics, streamer/internal/server, streamer/internal/output, streamer/internal/version]
        internal-app:
          files: ["**/internal/app/**", "!$test"]
          list-mode: lax
          deny: [{pkg: streamer/}]
          allow: [streamer/internal/value, streamer/internal/table, streamer/internal/config, streamer/internal/store, streamer/internal/journal, streamer/internal/format, streamer/consumer, streamer/policies, streamer/internal/authoring, streamer/sink, streamer/batcher, streamer/internal/query, streamer/internal/ops, streamer/internal/database, streamer/internal/export, streamer/internal/duckdb, streamer/internal/jobs, streamer/internal/metrics, streamer/internal/server, streamer/internal/app, streamer/internal/output]
  exclusions:
    rules:
      - {path: _test\.go, linters: [forcetypeassert, unparam]}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports: {local-prefixes: [streamer]}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
