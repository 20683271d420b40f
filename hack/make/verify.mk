GOLANGCI_LINT ?= golangci-lint

.PHONY: verify
# The linter runs go vet's checks too, so verify does not pay for them twice.
verify: verify-generated lint ## Check generated files, imports, vet and lint. Needs golangci-lint 2.

.PHONY: verify-generated
verify-generated:
	@hack/unchanged-by $(MAKE) --no-print-directory generate
	go mod tidy -diff
	cd test/mapi && go mod tidy -diff
	cd hack/release && go mod tidy -diff

.PHONY: vet
vet: ## Run only go vet, which needs no golangci-lint.
	go vet -tags soak ./...
	cd test/mapi && go vet ./...
	cd hack/release && go vet ./...

# A cache shared with another checkout reports that one's paths, and misses its nolint lines.
.PHONY: lint
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint:
	$(GOLANGCI_LINT) run --build-tags soak ./...
	cd test/mapi && $(GOLANGCI_LINT) run ./...
	cd hack/release && $(GOLANGCI_LINT) run ./...

GOVULNCHECK ?= go run golang.org/x/vuln/cmd/govulncheck@v1.11.0
VULN_DB ?= https://vuln.go.dev

.PHONY: govulncheck
govulncheck: ## Look for known vulnerabilities in what we ship, if their database can be reached. Needs curl.
	@if reason=$$(curl --silent --show-error --fail --max-time 10 --output /dev/null '$(VULN_DB)/index/db.json' 2>&1); then \
		$(GOVULNCHECK) -db '$(VULN_DB)' ./cmd/...; \
	else \
		echo "SKIPPED govulncheck: $(VULN_DB) cannot be reached: $$reason"; \
	fi
