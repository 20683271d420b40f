.PHONY: verify-compat
verify-compat: old-release build ## Check that nothing promised by the release in hack/oldest-supported-ref, or by FROM, is gone.
	go run ./hack/compat -from '$(FROM)'

# This comes before the build, so that a shallow clone fails at once.
.PHONY: old-release
old-release:
	@go run ./hack/oldrelease -from '$(FROM)'
