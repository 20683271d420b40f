generate: generate-manifests generate-api-docs

.PHONY: generate-core
generate-core:
	go run ./pkg/operator/internal/lifecycle/components/gen "$$(go list -m -f '{{.Dir}}' sigs.k8s.io/cluster-api)" \
		"$$(go list -m -f '{{.Version}}' sigs.k8s.io/cluster-api)" pkg/operator/internal/lifecycle/components/upstream

.PHONY: generate-manifests
generate-manifests: generate-api generate-core
	go run ./pkg/operator/internal/release/gen .

.PHONY: generate-api-docs
generate-api-docs: generate-api
	go run ./hack/apidocs > docs/api.md

.PHONY: install
install: ## Install the oc-capi CLI in GOBIN, by default ~/go/bin.
	go install -ldflags '$(LDFLAGS)' ./cmd/oc-capi

# image-root lays out the files of the image, for the Dockerfile and for its test.
.PHONY: image-root
image-root:
	$(if $(ROOT),,$(error set ROOT to the folder to fill))
	mkdir -p '$(ROOT)/usr/bin' '$(ROOT)/manifests' '$(ROOT)/licenses/cluster-api'
	go build -ldflags '$(LDFLAGS)' -o '$(ROOT)/usr/bin/' ./cmd/...
	cp manifests/* '$(ROOT)/manifests/'
	cp LICENSE '$(ROOT)/licenses/'
	cp pkg/operator/internal/lifecycle/components/upstream/LICENSE pkg/operator/internal/lifecycle/components/upstream/NOTICE '$(ROOT)/licenses/cluster-api/'

.PHONY: bundle
bundle: ## Write a bundle and catalog to dist/, for IMAGE, BUNDLE_IMAGE and BUNDLE_VERSION.
	$(if $(and $(IMAGE),$(BUNDLE_IMAGE),$(BUNDLE_VERSION)),,$(error set IMAGE, BUNDLE_IMAGE and BUNDLE_VERSION))
	go run ./pkg/operator/internal/release/gen -image '$(IMAGE)' -bundle-image '$(BUNDLE_IMAGE)' -version '$(BUNDLE_VERSION)' dist

.PHONY: test-upgrade
test-upgrade: old-release sandbox-ready ## Upgrade to this tree from FROM, by default the ref in hack/oldest-supported-ref. Needs the git history.
	assets=$$(bin/sandbox tools) && KUBEBUILDER_ASSETS=$$assets CAPIBRIDGE_BUILT=true UPGRADE_FROM='$(FROM)' \
		$(GOTEST) -count=1 -v ./test/e2e/upgrade
