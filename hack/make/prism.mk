PRISM_RELEASES ?= 2024.3,7.3,7.5,7.6

.PHONY: test-prism
test-prism: sandbox-ready ## Scale a migrated set to 25 and back, with failovers, on the smallest Prism of each of PRISM_RELEASES.
	CAPIBRIDGE_BUILT=true go test -vet=off -count=1 -timeout 40m -v ./test/e2e/provider -run '^TestProvider$$' -prism.releases=$(PRISM_RELEASES)
