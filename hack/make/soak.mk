SOAK_FOR ?= 30m

.PHONY: soak
soak: sandbox-ready ## Crash the operator after each write in turn, then interleave operations at random for SOAK_FOR. SEED replays one.
	CAPIBRIDGE_BUILT=true go test -tags soak ./test/e2e/bridge -count=1 -v -timeout 0 -run '^TestSoak' -soak.for=$(SOAK_FOR) $(if $(SEED),-soak.seed=$(SEED))
