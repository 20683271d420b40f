# End-to-end packages run this many at a time. Each runs one or two whole clusters.
TEST_JOBS ?= 2
GOTEST := go test -vet=off -p $(TEST_JOBS) -parallel 2 -timeout 40m

# With RACE=1 the quick tier runs under the race detector, which needs a C compiler.
# It would have each program that a test runs sleep for a second as it exits.
QUICK_GO := $(FAST_GC) $(if $(RACE),CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race,go test)

# Packages start in the order in which they are first named, so the longest come first.
QUICK_PACKAGES = ./test/integration $$(go list ./... | grep -v /test/e2e/)
E2E_PACKAGES = $(wildcard $(addprefix ./test/e2e/,bridge safety lifecycle upgrade install clusterctl)) ./test/e2e/...

QUICK_TESTS = $(QUICK_GO) -json -vet=off -timeout 20m $(SHORT) $(TEST_FLAGS) $(QUICK_PACKAGES)
# Go's test cache cannot see the binaries that these run, hence -count=1.
E2E_TESTS = CAPIBRIDGE_BUILT=true $(GOTEST) -json -count=1 $(E2E_PACKAGES) && go -C test/mapi test -json -vet=off ./... && \
	go -C hack/release test -json -vet=off -count=1 ./...

# $(call summarized,COMMANDS) runs go test -json commands, and ends with one summary of them all.
summarized = assets=$$(go run ./hack/kubetools) && export KUBEBUILDER_ASSETS=$$assets && \
	set -o pipefail && { $(1); } | go run ./hack/testsummary
test test-quick test-e2e cover explore: SHELL := bash

.PHONY: demo
demo: sandbox-ready ## Migrate, scale, resize and roll back a MachineSet on a local cluster, printing each command.
	@bin/sandbox demo

.PHONY: test
test: sandbox-ready ## Run every test, installing the Kubernetes programs if they are missing.
	@$(call summarized,$(QUICK_TESTS) && $(E2E_TESTS))

.PHONY: test-quick test-unit
test-quick: ## Run the unit and integration tests, with no sandbox. RACE=1 adds the race detector.
	@$(call summarized,$(QUICK_TESTS))
test-quick: SHORT := -short
test-unit: test-quick

.PHONY: test-e2e
test-e2e: sandbox-ready ## Run the rest: the tests that need a sandbox or the binaries.
	@$(call summarized,$(E2E_TESTS))

SCHEDULES ?= 300
EXPLORE_FLAGS = -explore.schedules=$(SCHEDULES) $(if $(SEED),-explore.seed=$(SEED)) $(if $(STEPS),-explore.steps=$(STEPS))

.PHONY: explore
explore: ## Run SCHEDULES seeded schedules of operations, faults and restores on envtest, from SEED. STEPS=2,5 takes only those steps.
	@$(call summarized,$(QUICK_GO) -json -vet=off -count=1 -timeout 0 ./test/integration -run '^TestExplore$$' $(EXPLORE_FLAGS))

.PHONY: cover
cover: TEST_FLAGS += -coverpkg=./api/...,./pkg/... -coverprofile=bin/cover.out
cover: ## Measure how much of api/ and pkg/ the quick tests run, and write bin/cover.html.
	@mkdir -p bin
	@$(call summarized,$(QUICK_TESTS)) | sed 's/[[:space:]]*coverage: .*//; /^[[:space:]]github/d'
	@go tool cover -html=bin/cover.out -o bin/cover.html
	@go tool cover -func=bin/cover.out | awk 'END {print "Coverage: " $$NF " of statements. See bin/cover.html."}'

# The programs come first, so that nobody waits for the build only to learn what to install.
.PHONY: sandbox-ready
sandbox-ready:
	@go run ./hack/kubetools -sandbox >/dev/null
	@$(MAKE) --no-print-directory build
