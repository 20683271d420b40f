# Test packages run this many at a time. Each end-to-end one runs a whole cluster.
TEST_JOBS ?= 2
GOTEST := go test -vet=off -p $(TEST_JOBS) -parallel 2 -timeout 40m

.PHONY: demo
demo: build ## Migrate and scale a MachineSet on a local cluster, printing each command.
	@bin/sandbox demo

.PHONY: test
test: test-unit test-e2e ## Run every test, installing the Kubernetes programs if they are missing.

.PHONY: test-unit
test-unit: build ## Run the tests that need at most an API server.
	assets=$$(bin/sandbox tools) && KUBEBUILDER_ASSETS=$$assets CAPIBRIDGE_BUILT=true \
		$(GOTEST) $$(go list ./... | grep -v /test/e2e/)
	cd test/mapi && $(GOTEST) ./...

# Go's test cache cannot see the binaries that these run, hence -count=1.
.PHONY: test-e2e
test-e2e: build ## Run the end-to-end tests.
	assets=$$(bin/sandbox tools) && KUBEBUILDER_ASSETS=$$assets CAPIBRIDGE_BUILT=true \
		$(GOTEST) -count=1 ./test/e2e/...
