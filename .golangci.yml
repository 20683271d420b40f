version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nilerr, nolintlint, unconvert, usestdlibvars]
  settings:
    depguard:
      # Outside tests, imports point only up the list in docs/architecture.md.
      rules:
        api:
          files: ["${base-path}/api/**", "!$test"]
          deny:
            - {pkg: github.com/capibridge/capibridge/pkg, desc: the API depends on nothing else here}
        convert:
          list-mode: lax
          files: ["${base-path}/pkg/convert/**", "!$test"]
          allow:
            - github.com/capibridge/capibridge/pkg/internal/decode
            - github.com/capibridge/capibridge/pkg/internal/hashname
            - github.com/capibridge/capibridge/pkg/internal/placeholder
            - github.com/capibridge/capibridge/pkg/internal/uuids
            - github.com/capibridge/capibridge/pkg/internal/vmspec
          deny:
            - {pkg: github.com/capibridge/capibridge/pkg/internal, desc: conversion is public and pure}
        prism:
          list-mode: lax
          files: ["${base-path}/pkg/provider/internal/prism/**", "!$test"]
          allow: [github.com/capibridge/capibridge/pkg/provider/internal/prism]
          deny:
            - {pkg: github.com/capibridge/capibridge/pkg, desc: the Prism client knows nothing of its callers}
        shared:
          list-mode: lax
          files: ["${base-path}/pkg/internal/**", "!$test"]
          allow: [github.com/capibridge/capibridge/pkg/internal, github.com/capibridge/capibridge/pkg/convert]
          deny:
            - {pkg: github.com/capibridge/capibridge/pkg, desc: what the binaries share depends on none of them}
        product:
          files: ["${base-path}/api/**", "${base-path}/pkg/**", "${base-path}/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/capibridge/capibridge/test, desc: test code is not shipped}
        test:
          files: ["${base-path}/test/**", "!$test"]
          deny:
            - {pkg: github.com/capibridge/capibridge/pkg, desc: the sandbox uses the binaries and api/ only}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
