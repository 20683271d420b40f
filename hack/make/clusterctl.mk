generate: generate-clusterctl

.PHONY: generate-clusterctl
generate-clusterctl: generate-api
	go run ./pkg/internal/clusterctl/gen config/clusterctl/infrastructure-components.yaml
