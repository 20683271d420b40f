generate: generate-manifests

.PHONY: generate-core
generate-core:
	go run ./pkg/internal/components/gen "$$(go list -m -f '{{.Dir}}' sigs.k8s.io/cluster-api)" \
		"$$(go list -m -f '{{.Version}}' sigs.k8s.io/cluster-api)" pkg/internal/components/upstream

.PHONY: generate-manifests
generate-manifests: generate-api generate-core
	go run ./pkg/operator/internal/release/gen .

.PHONY: install
install: ## Install the oc-capi CLI in GOBIN, by default ~/go/bin.
	go install -ldflags '$(LDFLAGS)' ./cmd/oc-capi
