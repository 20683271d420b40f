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

.PHONY: lint
lint:
	$(GOLANGCI_LINT) run --build-tags soak ./...
	cd test/mapi && $(GOLANGCI_LINT) run ./...
