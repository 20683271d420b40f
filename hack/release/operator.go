package main

import (
	"context"
	"encoding/pem"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// operatorImage is the Dockerfile's image: the operator, core, the provider and the CLI.
func (j job) operatorImage(ctx context.Context) (image, error) {
	config := v1.Config{
		Entrypoint: []string{"/usr/bin/capibridge-operator"},
		Env:        []string{"PATH=/usr/bin"},
		Labels: map[string]string{
			"io.openshift.release.operator": "true",
			"io.k8s.display-name":           "capibridge",
			"io.k8s.description":            "Moves OpenShift on Nutanix from the Machine API to Cluster API.",
		},
	}
	return j.newImage("capibridge-image.tar", j.repository, config, func(p v1.Platform) (string, error) {
		root, err := j.layOut(ctx, "image-root", p)
		if err != nil {
			return "", err
		}
		certs := filepath.Join(root, "etc/ssl/certs")
		if err := os.MkdirAll(certs, 0o755); err != nil {
			return "", err
		}
		return root, os.WriteFile(filepath.Join(certs, "ca-certificates.crt"), publicAuthorities(), 0o644)
	})
}

// publicAuthorities returns Mozilla's roots, at the version in go.mod. The builder's own
// would differ from one machine to the next, and may include a company's private ones.
func publicAuthorities() []byte {
	var all []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is distrusted after some date.
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}
