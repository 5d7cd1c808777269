version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - rowserrcheck
    - sloglint
    - testifylint
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    presets:
      - std-error-handling # Close, Flush, Remove and printing

  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback
    exhaustive:
      default-signifies-exhaustive: true
    gocritic:
      disabled-checks:
        - ifElseChain
        - singleCaseSwitch
    govet:
      enable:
        - nilness
        - unusedwrite
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: package-comments
        - name: receiver-naming
        - name: time-equal
        - name: unconditional-recursion
        - name: waitgroup-by-value
    testifylint:
      disable:
        - float-compare
        - require-error

    # The layout. A rule for a layer lists the packages of this module that it
    # may import; any other is refused, so a new package is a decision.
    # A final $ means that package alone, without those beneath it.
    depguard:
      rules:
        storage:
          list-mode: strict
          files: ["${config-path}/storage/*.go", "${config-path}/storage/driver/**", "!$test"]
          allow:
            - $gostd
            - github.com/google/uuid$
            - github.com/restante-mq/restante/internal/async$
            - github.com/restante-mq/restante/internal/private$
            - github.com/restante-mq/restante/internal/remedy$
            - github.com/restante-mq/restante/internal/selector$
            - github.com/restante-mq/restante/internal/topic$
            - github.com/restante-mq/restante/storage/driver$
            - github.com/restante-mq/restante/storage/internal/
        storage-engines:
          list-mode: lax
          files: ["${config-path}/storage/**", "!${config-path}/storage/internal/enginetest/**", "!$test"]
          allow:
            - github.com/restante-mq/restante/internal/
            - github.com/restante-mq/restante/storage/file$ # for the journal
            - github.com/restante-mq/restante/storage$
            - github.com/restante-mq/restante/storage/driver$
            - github.com/restante-mq/restante/storage/driver/census$
            - github.com/restante-mq/restante/storage/internal/
          deny:
            - pkg: github.com/restante-mq/restante/
              desc: an engine under storage depends on the contract, never on a database or a higher layer
        internal:
          list-mode: lax
          files: ["${config-path}/internal/**", "!$test"]
          allow:
            - github.com/restante-mq/restante/internal/
          deny:
            - pkg: github.com/restante-mq/restante/
              desc: packages under internal are leaves
            - { pkg: text/tabwriter, desc: terminal output belongs in cmd/restante }
            - { pkg: golang.org/x/term, desc: terminal output belongs in cmd/restante }
            - { pkg: github.com/spf13/, desc: the command line belongs in cmd/restante }
        mappings:
          list-mode: lax
          files: ["${config-path}/storage/**", "${config-path}/factory/**", "${config-path}/delivery/**", "${config-path}/adapters/**", "!$test"]
          deny:
            - pkg: github.com/restante-mq/restante/mappings
              desc: the catalogue of SQL commands is for scripts and database
        scripts:
          list-mode: strict
          files: ["${config-path}/{scripts,mappings}/**", "!$test"]
          allow:
            - $gostd
            - github.com/jmoiron/sqlx$
        database:
          list-mode: lax
          files: ["${config-path}/database/**", "!$test"]
          allow:
            - github.com/restante-mq/restante/database$
            - github.com/restante-mq/restante/database/internal/
            - github.com/restante-mq/restante/internal/
            - github.com/restante-mq/restante/mappings$
            - github.com/restante-mq/restante/scripts$
            - github.com/restante-mq/restante/storage$
            - github.com/restante-mq/restante/storage/driver$
            - github.com/restante-mq/restante/storage/driver/census$
          deny:
            - pkg: github.com/restante-mq/restante/
              desc: database and its dialects import no other dialect, engine or higher layer
        factory:
          list-mode: lax
          files: ["${config-path}/factory/**", "!${config-path}/factory/builtin/**", "!$test"]
          allow:
            - github.com/restante-mq/restante/internal/
            - github.com/restante-mq/restante/storage$
            - github.com/restante-mq/restante/storage/driver$
          deny:
            - pkg: github.com/restante-mq/restante/
              desc: factory links no engine; factory/builtin registers them
        builtin:
          list-mode: lax
          files: ["${config-path}/factory/builtin/**", "!$test"]
          deny:
            - pkg: github.com/restante-mq/restante/adapters
              desc: adapters are above factory
            - pkg: github.com/restante-mq/restante/delivery
              desc: delivery is above factory
        delivery:
          list-mode: lax
          files: ["${config-path}/delivery/**", "!$test"]
          allow:
            - github.com/restante-mq/restante/delivery
            - github.com/restante-mq/restante/internal/
            - github.com/restante-mq/restante/storage$
            - github.com/restante-mq/restante/storage/driver$
          deny:
            - pkg: github.com/restante-mq/restante/
              desc: delivery is handed its stores
        adapters:
          list-mode: lax
          files: ["${config-path}/adapters/**", "!$test"]
          allow:
            - github.com/restante-mq/restante/adapters
            - github.com/restante-mq/restante/delivery
            - github.com/restante-mq/restante/factory$
            - github.com/restante-mq/restante/internal/
            - github.com/restante-mq/restante/storage$
            - github.com/restante-mq/restante/storage/driver$
          deny:
            - pkg: github.com/restante-mq/restante/
              desc: an adapter is handed its store and links no engine
        top:
          list-mode: lax
          files: ["!${config-path}/cmd/**", "!${config-path}/integration/**", "!$test"]
          deny:
            - pkg: github.com/restante-mq/restante/cmd
              desc: nothing depends on the command
        test-support:
          list-mode: lax
          files:
            - "!$test"
            - "!${config-path}/integration/**"
            - "!${config-path}/**/*test/**"
          deny:
            - { pkg: github.com/restante-mq/restante/integration, desc: for tests only }
            - { pkg: github.com/stretchr/testify, desc: for tests only }
            - { pkg: pgregory.net/rapid, desc: for tests only }

        # A program that uses one database links only that database's driver.
        sqlite-driver:
          list-mode: lax
          files: ["!${config-path}/database/sqlite/**", "!${config-path}/integration/**", "!$test"]
          deny:
            - { pkg: modernc.org/sqlite, desc: belongs in database/sqlite }
        postgres-driver:
          list-mode: lax
          files: ["!${config-path}/database/postgres/**", "!${config-path}/integration/**", "!$test"]
          deny:
            - { pkg: github.com/jackc/pgx, desc: belongs in database/postgres }
        mysql-driver:
          list-mode: lax
          files: ["!${config-path}/database/mysql/**", "!${config-path}/integration/**", "!$test"]
          deny:
            - { pkg: github.com/go-sql-driver/mysql, desc: belongs in database/mysql }
        mssql-driver:
          list-mode: lax
          files: ["!${config-path}/database/mssql/**", "!${config-path}/integration/**", "!$test"]
          deny:
            - { pkg: github.com/microsoft/go-mssqldb, desc: belongs in database/mssql }
        redis-driver:
          list-mode: lax
          files: ["!${config-path}/storage/redis/**", "!${config-path}/{cmd,integration}/**", "!$test"]
          deny:
            - { pkg: github.com/redis/go-redis, desc: belongs in storage/redis }
        gocloud:
          list-mode: lax
          files: ["!${config-path}/adapters/gocloud/**", "!$test"]
          deny:
            - { pkg: gocloud.dev, desc: belongs in adapters/gocloud }
            - { pkg: github.com/restante-mq/restante/adapters/gocloud, desc: "links gRPC, so only a program that asks for it imports it" }
        pebble:
          list-mode: lax
          files: ["!${config-path}/storage/file/**", "!${config-path}/integration/**", "!$test"]
          deny:
            - { pkg: github.com/cockroachdb/pebble, desc: belongs in storage/file }
