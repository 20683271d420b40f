package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// runMake leaves compiling and generating to the Makefile, whose targets the Dockerfile uses too.
func (j job) runMake(ctx context.Context, target string, variables ...string) error {
	args := []string{"--silent", "--no-print-directory", target, "VERSION=" + j.version}
	cmd := exec.CommandContext(ctx, "make", append(args, variables...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = j.checkout, os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("make %s: %w", target, err)
	}
	return nil
}

// layOut has a target fill a new folder with its files for a platform, and returns the folder.
func (j job) layOut(ctx context.Context, target string, p v1.Platform) (string, error) {
	fmt.Fprintf(os.Stderr, "Building %s for %s\n", target, p)
	root := filepath.Join(j.work, target+"-"+p.OS+"-"+p.Architecture)
	if err := j.runMake(ctx, target, "ROOT="+root, "GOOS="+p.OS, "GOARCH="+p.Architecture); err != nil {
		return "", fmt.Errorf("%s: %w", p, err)
	}
	return root, nil
}
