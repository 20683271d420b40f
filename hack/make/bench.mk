.PHONY: bench
bench: build ## Measure speed in the sandbox. Takes ROWS=one,twenty, MAPI_PROVIDER=BINARY and BENCH_FLAGS.
	go run ./test/bench --rows='$(ROWS)' --mapi-provider='$(MAPI_PROVIDER)' $(BENCH_FLAGS)
