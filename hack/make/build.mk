# Without VCS stamps, a binary whose source is unchanged is not linked again.
GOBUILD := $(FAST_GC) go build -buildvcs=false

.PHONY: build
build: bin/upstream/cluster-api-core bin/clusterctl bin/machine-api ## Build every binary in bin/.
	$(GOBUILD) -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...
	$(GOBUILD) -ldflags '-s -w' -o bin/ ./test/cmd/...

# Core as upstream ships it, for the tests of a plain management cluster.
bin/upstream/cluster-api-core: go.mod go.sum
	$(GOBUILD) -ldflags '-s -w' -o $@ sigs.k8s.io/cluster-api/core
	@touch $@

bin/clusterctl: go.mod go.sum
	$(GOBUILD) -ldflags '-s -w' -o $@ sigs.k8s.io/cluster-api/cmd/clusterctl
	@touch $@

bin/machine-api: $(shell find test/mapi -type f -not -name '*_test.go')
	cd test/mapi && $(GOBUILD) -ldflags '-s -w' -o ../../$@ .
	@touch $@
