package tools

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// machineWith gives the test an empty cache, and a PATH with only these programs.
func machineWith(t *testing.T, programs ...string) (path string) {
	path = t.TempDir()
	for _, program := range programs {
		if err := os.WriteFile(filepath.Join(path, program), []byte("#!/bin/sh\nexit 1\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for name, value := range map[string]string{"PATH": path, "HOME": t.TempDir(), "XDG_CACHE_HOME": t.TempDir(), "KUBEBUILDER_ASSETS": ""} {
		t.Setenv(name, value)
	}
	return path
}

func TestWithNoCondaTheErrorSaysWhatToInstall(t *testing.T) {
	machineWith(t, OC)
	_, err := Find(t.Context(), ForSandbox...)
	if !errors.Is(err, ErrMissing) || !strings.Contains(err.Error(), "no etcd, kube-apiserver, kube-controller-manager, kube-scheduler in") ||
		!strings.Contains(err.Error(), "Put micromamba") {
		t.Errorf("got %v", err)
	}
}

func TestAnAPIServerNeedsNoOtherProgram(t *testing.T) {
	path := machineWith(t, Etcd, APIServer)
	set, err := Find(t.Context())
	if got := set.Path(APIServer); err != nil || got != filepath.Join(path, APIServer) {
		t.Errorf("got %q, %v", got, err)
	}
}
