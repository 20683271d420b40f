.PHONY: verify-compat
verify-compat: build ## Check that nothing promised by the release in hack/oldest-supported-ref, or by FROM, is gone.
	go run ./hack/compat -from '$(FROM)'
