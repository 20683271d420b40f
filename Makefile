# One build configuration, so that builds, tests and lint share a cache.
export CGO_ENABLED := 0
# The compiler spends a third of its time collecting garbage, unless it is given room.
FAST_GC := GOGC=400

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
LDFLAGS := -s -w -X github.com/capibridge/capibridge/pkg/internal/version.Version=$(VERSION)

.DEFAULT_GOAL := help

.PHONY: help
help: ## List the targets.
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F':.*## ' '{printf "  %-14s %s\n", $$1, $$2}'

.PHONY: generate
generate: generate-api ## Regenerate code, CRDs and manifests.

.PHONY: generate-api
generate-api:
	go tool controller-gen object paths=./api/... crd output:crd:dir=config/crd
	go run ./api/internal/quantity/gen config/crd/*.yaml

include $(wildcard hack/make/*.mk)
