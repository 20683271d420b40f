package main

import (
	"context"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// generated is the folder that generate fills.
func (j job) generated() string { return filepath.Join(j.work, "generated") }

// generate writes the bundle, the catalog and the kustomization, and returns one of those folders without its Dockerfile.
func (j job) generate(ctx context.Context, folder, operator, bundle string) (string, error) {
	if err := j.runMake(ctx, "bundle", "DIST="+j.generated(), "BUNDLE_VERSION="+j.version, "IMAGE="+operator, "BUNDLE_IMAGE="+bundle); err != nil {
		return "", err
	}
	folder = filepath.Join(j.generated(), folder)
	return folder, os.Remove(filepath.Join(folder, "Dockerfile"))
}

func (j job) bundleImage(ctx context.Context, operator image) (image, error) {
	repository := j.repository + "-bundle"
	// Only the catalog names the bundle's image, so its digest is not needed yet.
	root, err := j.generate(ctx, "bundle", operator.byDigest(), repository)
	if err != nil {
		return image{}, err
	}
	var metadata struct {
		Annotations map[string]string `json:"annotations"`
	}
	if err := readYAML(filepath.Join(root, "metadata/annotations.yaml"), &metadata); err != nil {
		return image{}, err
	}
	return j.newImage("capibridge-bundle.tar", repository, v1.Config{Labels: metadata.Annotations}, always(root))
}

// catalogImage has no program. OLM v1 only reads its files, and OLM v0 serves
// them itself when the CatalogSource sets grpcPodConfig.extractContent.
func (j job) catalogImage(ctx context.Context, operator, bundle image) (image, error) {
	configs, err := j.generate(ctx, "catalog", operator.byDigest(), bundle.byDigest())
	if err != nil {
		return image{}, err
	}
	root := filepath.Join(j.work, "catalog-root")
	if err := os.CopyFS(filepath.Join(root, "configs"), os.DirFS(configs)); err != nil {
		return image{}, err
	}
	config := v1.Config{Labels: map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"}}
	return j.newImage("capibridge-catalog.tar", j.repository+"-catalog", config, always(root))
}

// always gives every platform the same files.
func always(root string) func(v1.Platform) (string, error) {
	return func(v1.Platform) (string, error) { return root, nil }
}
