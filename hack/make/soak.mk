SOAK_FOR ?= 30m
SOAK_TESTS ?= ^TestSoak

.PHONY: soak
soak: sandbox-ready ## Crash the operator after each write in turn, then run the explorer on whole clusters for SOAK_FOR, from SEED.
	CAPIBRIDGE_BUILT=true go test -tags soak ./test/e2e/bridge -count=1 -v -parallel 2 -timeout 0 -run '$(SOAK_TESTS)' -soak.for=$(SOAK_FOR) $(if $(SEED),-soak.seed=$(SEED))
