package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/blang/semver/v4"
)

// release is a job that fills one folder. The folder is flat, as a release's page on GitHub is.
type release struct {
	job
	semver semver.Version
	folder string
}

// name is the version as Git's tags, krew and clusterctl spell it.
func (r release) name() string { return "v" + r.semver.String() }

func writeRelease(ctx context.Context, j job) error {
	version, err := semver.Parse(strings.TrimPrefix(j.version, "v"))
	if err != nil {
		return fmt.Errorf("VERSION: %q is not a version such as 0.1.0 or v0.2.0-rc.1: %w", j.version, err)
	}
	if lower := strings.ToLower(j.version); lower != j.version {
		return fmt.Errorf("VERSION: %q becomes part of the ClusterServiceVersion's name, which cannot have capitals: use %s", j.version, lower)
	}
	r := release{job: j, semver: version, folder: filepath.Join(j.work, "release")}
	if err := os.Mkdir(r.folder, 0o755); err != nil {
		return err
	}
	images, err := r.fill(ctx)
	if err != nil {
		return err
	}
	final := filepath.Join(j.dist, r.name())
	if err := os.RemoveAll(final); err != nil {
		return err
	}
	if err := os.Rename(r.folder, final); err != nil {
		return err
	}
	return j.finish(ctx, final, images...)
}

// fill writes every file. It returns the images in the order in which to push them: each names only those before it.
func (r release) fill(ctx context.Context) ([]image, error) {
	operator, err := r.operatorImage(ctx)
	if err != nil {
		return nil, err
	}
	bundle, err := r.bundleImage(ctx, operator)
	if err != nil {
		return nil, err
	}
	catalog, err := r.catalogImage(ctx, operator, bundle)
	if err != nil {
		return nil, err
	}
	images := []image{operator, bundle, catalog}
	for _, step := range []func() error{
		func() error { return r.writeImages(images) },
		func() error { return r.writeInstallManifest(operator) },
		func() error { return r.writeClusterctlFiles(operator) },
		func() error { return r.writeCLI(ctx) },
		r.writeChecksums,
		ctx.Err,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return images, nil
}

func (r release) writeImages(images []image) error {
	var list strings.Builder
	for _, i := range images {
		if err := i.save(r.folder, r.work); err != nil {
			return err
		}
		fmt.Fprintln(&list, i.byDigest())
	}
	return os.WriteFile(filepath.Join(r.folder, "images.txt"), []byte(list.String()), 0o644)
}

// writeChecksums writes what "sha256sum --check" reads.
func (r release) writeChecksums() error {
	files, err := os.ReadDir(r.folder)
	if err != nil {
		return err
	}
	var list strings.Builder
	for _, file := range files {
		sum, err := checksum(filepath.Join(r.folder, file.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(&list, "%s  %s\n", sum, file.Name())
	}
	return os.WriteFile(filepath.Join(r.folder, "checksums.txt"), []byte(list.String()), 0o644)
}

func checksum(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}
