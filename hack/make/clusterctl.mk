generate: generate-clusterctl

.PHONY: generate-clusterctl
generate-clusterctl: generate-api
	go run ./pkg/operator/internal/release/clusterctl/gen config/clusterctl/infrastructure-components.yaml
