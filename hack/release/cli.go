package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// krewName makes krew link the CLI as kubectl-capi, which both kubectl and oc find.
const krewName = "capi"

type krewPlugin struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Metadata   krewMetadata `json:"metadata"`
	Spec       krewSpec     `json:"spec"`
}

type krewMetadata struct {
	Name string `json:"name"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	Homepage         string         `json:"homepage"`
	ShortDescription string         `json:"shortDescription"`
	Description      string         `json:"description"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector krewSelector `json:"selector"`
	URI      string       `json:"uri"`
	SHA256   string       `json:"sha256"`
	Bin      string       `json:"bin"`
}

type krewSelector struct {
	MatchLabels map[string]string `json:"matchLabels"`
}

// writeCLI writes an archive for each platform, and the krew manifest that lists them.
func (r release) writeCLI(ctx context.Context) error {
	spec := krewSpec{
		Version:          r.name(),
		Homepage:         homepage,
		ShortDescription: "Move OpenShift on Nutanix to Cluster API",
		Description:      "Plans, runs and rolls back the move of an OpenShift cluster's workers on Nutanix\nfrom the Machine API to Cluster API. The cluster needs the capibridge operator.\n",
	}
	for _, p := range r.cliPlatforms {
		platform, err := r.writeCLIArchive(ctx, p)
		if err != nil {
			return err
		}
		spec.Platforms = append(spec.Platforms, platform)
	}
	return writeYAML(filepath.Join(r.folder, krewName+".yaml"), krewPlugin{
		APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin", Metadata: krewMetadata{Name: krewName}, Spec: spec,
	})
}

func (r release) writeCLIArchive(ctx context.Context, p v1.Platform) (krewPlatform, error) {
	root, err := r.layOut(ctx, "cli-root", p)
	if err != nil {
		return krewPlatform{}, err
	}
	program, extension, write := "oc-capi", "tar.gz", asTarGz
	if p.OS == "windows" {
		program, extension, write = "oc-capi.exe", "zip", asZip
	}
	name := fmt.Sprintf("oc-capi_%s_%s_%s.%s", r.name(), p.OS, p.Architecture, extension)
	file := filepath.Join(r.folder, name)
	if err := pack(file, root, write); err != nil {
		return krewPlatform{}, err
	}
	sum, err := checksum(file)
	return krewPlatform{
		Selector: krewSelector{MatchLabels: map[string]string{"os": p.OS, "arch": p.Architecture}},
		URI:      cmp.Or(r.url, homepage+"/releases/download/"+r.name()) + "/" + name,
		SHA256:   sum,
		Bin:      program,
	}, err
}
