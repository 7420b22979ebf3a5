version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    depguard: # the import rules of docs/architecture.md
      rules:
        only-the-root-reaches-the-client:
          files: ["**/*/*.go", "!${base-path}/*.go", "!**/internal/client/**"]
          deny:
            - pkg: github.com/zkrecipes/zkrecipes/internal/client
              desc: recipes reach the session through Conn
        the-client-knows-no-recipe:
          files: ["**/internal/client/**", "!**/campaign/**", "!$test"]
          deny:
            - pkg: github.com/zkrecipes/zkrecipes/internal/recipe
              desc: the client is below Conn
            - pkg: github.com/zkrecipes/zkrecipes$
              desc: the client is below Conn
        the-server-stands-alone:
          files: ["**/internal/server/**", "**/embedded/*.go", "!$test"]
          deny:
            - pkg: github.com/zkrecipes/zkrecipes/internal/recipe
              desc: the server knows no client
            - pkg: github.com/zkrecipes/zkrecipes$
              desc: the server knows no client
        only-tests-reach-into-the-server:
          files: ["$all", "!$test", "!**/internal/server/**", "!**/embedded/*.go", "!**/internal/testing/**", "!**/bench/**", "!**/campaign/**"]
          deny:
            - pkg: github.com/zkrecipes/zkrecipes/internal/server
              desc: use package embedded
            - pkg: github.com/zkrecipes/zkrecipes/internal/testing
              desc: it is for tests
        the-protocol-is-below-conn:
          files: ["**/*/*.go", "!$test", "!${base-path}/*.go", "!**/internal/{client,server,testing,wire}/**", "!**/embedded/*.go", "!**/{bench,campaign}/**"]
          deny:
            - pkg: github.com/zkrecipes/zkrecipes/internal/wire
              desc: recipes reach the server through Conn
        leaves-import-no-group:
          files: ["**/zkconn/*.go", "**/internal/{wire,zpath,gather}/*.go", "!$test"]
          deny:
            - pkg: github.com/zkrecipes/zkrecipes/internal/recipe
              desc: a leaf is below all groups
        programs-use-public-packages:
          files: ["**/cmd/**", "**/examples/**", "!$test"]
          deny:
            - pkg: github.com/zkrecipes/zkrecipes/internal
              desc: what a program of ours can do, a user's can
  exclusions:
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
