package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// writeInstallManifest joins the kustomization's files. In order of name, each can be created after those before it.
func (r release) writeInstallManifest(operator image) error {
	files := os.DirFS(filepath.Join(r.generated(), "config/install"))
	names, err := fs.Glob(files, "[0-9]*.yaml")
	if err != nil {
		return err
	}
	var documents [][]byte
	for _, name := range names {
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		// The first line says how to regenerate the file.
		_, data, _ = bytes.Cut(data, []byte("\n"))
		documents = append(documents, data)
	}
	return r.writeWithImage("install.yaml", bytes.Join(documents, []byte("---\n")), placeholderRepository+":latest", operator.byDigest())
}

// writeClusterctlFiles makes the release's image the default of the variable that names it.
func (r release) writeClusterctlFiles(operator image) error {
	const components, metadata = "infrastructure-components.yaml", "metadata.yaml"
	source := filepath.Join(r.checkout, "config/clusterctl")
	if err := os.CopyFS(r.folder, os.DirFS(source)); err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(source, components))
	if err != nil {
		return err
	}
	if err := r.writeWithImage(components, data, "${CAPIBRIDGE_IMAGE}", "${CAPIBRIDGE_IMAGE:="+operator.byDigest()+"}"); err != nil {
		return err
	}
	return r.ensureSeries(filepath.Join(r.folder, metadata))
}

func (r release) writeWithImage(name string, data []byte, placeholder, image string) error {
	if !bytes.Contains(data, []byte(placeholder)) {
		return fmt.Errorf("%s: its source no longer has %s, so the image cannot be set", name, placeholder)
	}
	return os.WriteFile(filepath.Join(r.folder, name), bytes.ReplaceAll(data, []byte(placeholder), []byte(image)), 0o644)
}

type clusterctlMetadata struct {
	APIVersion    string          `json:"apiVersion"`
	Kind          string          `json:"kind"`
	ReleaseSeries []releaseSeries `json:"releaseSeries"`
}

type releaseSeries struct {
	Major    uint64 `json:"major"`
	Minor    uint64 `json:"minor"`
	Contract string `json:"contract"`
}

// ensureSeries lists the release's minor version, without which clusterctl refuses to install it.
func (r release) ensureSeries(file string) error {
	var m clusterctlMetadata
	if err := readYAML(file, &m); err != nil {
		return err
	}
	if len(m.ReleaseSeries) == 0 {
		return fmt.Errorf("config/clusterctl/%s: releaseSeries is empty", filepath.Base(file))
	}
	if slices.ContainsFunc(m.ReleaseSeries, func(s releaseSeries) bool { return s.Major == r.semver.Major && s.Minor == r.semver.Minor }) {
		return nil
	}
	added := releaseSeries{Major: r.semver.Major, Minor: r.semver.Minor, Contract: m.ReleaseSeries[len(m.ReleaseSeries)-1].Contract}
	fmt.Fprintf(os.Stderr, "note: the release lists the series %d.%d with the contract %s. Add it to config/clusterctl/metadata.yaml, so that later releases can upgrade from it.\n",
		added.Major, added.Minor, added.Contract)
	m.ReleaseSeries = append(m.ReleaseSeries, added)
	return writeYAML(file, m)
}
