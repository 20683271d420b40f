GOLANGCI_LINT ?= golangci-lint

.PHONY: verify
verify: verify-generated vet lint ## Check generated files, imports, vet and lint. Needs golangci-lint 2.

.PHONY: verify-generated
verify-generated:
	@hack/unchanged-by $(MAKE) --no-print-directory generate
	go mod tidy -diff
	cd test/mapi && go mod tidy -diff

.PHONY: vet
vet:
	go vet -tags soak ./...
	cd test/mapi && go vet ./...

# A cache shared with another checkout reports that one's paths, and misses its nolint lines.
.PHONY: lint
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint:
	$(GOLANGCI_LINT) run --build-tags soak ./...
	cd test/mapi && $(GOLANGCI_LINT) run ./...
