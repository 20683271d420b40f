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

DIST ?= dist
# Each platform compiles every dependency again, the first time.
IMAGE_PLATFORMS ?= linux/amd64 linux/arm64
CLI_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

.PHONY: image release
image: ## Write the image to dist/, for IMAGE_PLATFORMS. PUSH=true pushes it to IMAGE.
release: ## Write every file of the release VERSION to dist/. PUSH=true pushes its images to IMAGE and beside it.
# Without -trimpath a program holds the builder's paths, and so differs from one machine to the next.
image release: export BUILD_FLAGS ?= -trimpath
image release:
	@go -C hack/release run . -dist '$(DIST)' -version '$(VERSION)' -image '$(IMAGE)' -push '$(PUSH)' -url '$(RELEASE_URL)' \
		-image-platforms '$(IMAGE_PLATFORMS)' -cli-platforms '$(CLI_PLATFORMS)' $@

# image-root lays out the files of the image, for make image and for the Dockerfile.
.PHONY: image-root
image-root:
	$(if $(ROOT),,$(error set ROOT to the folder to fill))
	mkdir -p '$(ROOT)/usr/bin' '$(ROOT)/manifests' '$(ROOT)/licenses/cluster-api'
	$(GOBUILD) $(BUILD_FLAGS) -ldflags '$(LDFLAGS)' -o '$(ROOT)/usr/bin/' ./cmd/...
	cp manifests/* '$(ROOT)/manifests/'
	cp LICENSE '$(ROOT)/licenses/'
	cp pkg/operator/internal/lifecycle/components/upstream/LICENSE pkg/operator/internal/lifecycle/components/upstream/NOTICE '$(ROOT)/licenses/cluster-api/'

# cli-root lays out the files of the CLI's archive.
.PHONY: cli-root
cli-root:
	$(if $(ROOT),,$(error set ROOT to the folder to fill))
	mkdir -p '$(ROOT)'
	$(GOBUILD) $(BUILD_FLAGS) -ldflags '$(LDFLAGS)' -o '$(ROOT)/' ./cmd/oc-capi
	cp LICENSE '$(ROOT)/'

.PHONY: bundle
bundle: ## Write a bundle and catalog to dist/, for IMAGE, BUNDLE_IMAGE and BUNDLE_VERSION.
	$(if $(and $(IMAGE),$(BUNDLE_IMAGE),$(BUNDLE_VERSION)),,$(error set IMAGE, BUNDLE_IMAGE and BUNDLE_VERSION))
	go run ./pkg/operator/internal/release/gen -image '$(IMAGE)' -bundle-image '$(BUNDLE_IMAGE)' -version '$(BUNDLE_VERSION)' '$(DIST)'

.PHONY: test-upgrade
test-upgrade: old-release sandbox-ready ## Upgrade to this tree from FROM, by default the ref in hack/oldest-supported-ref. Needs the git history.
	assets=$$(bin/sandbox tools) && KUBEBUILDER_ASSETS=$$assets CAPIBRIDGE_BUILT=true UPGRADE_FROM='$(FROM)' \
		$(GOTEST) -count=1 -v ./test/e2e/upgrade
