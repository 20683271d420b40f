// Package tools finds the Kubernetes programs that the sandbox runs, and
// installs them in the user's cache when the machine has none.
package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// The programs that a sandbox needs.
const (
	Etcd              = "etcd"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	OC                = "oc"
)

const kubernetesVersion = "1.34"

const advice = "Put micromamba, mamba or conda on PATH (https://mamba.readthedocs.io), leave KUBEBUILDER_ASSETS unset, and run this again:\n" +
	"they are then installed for you, once. Or install them yourself, for Kubernetes " + kubernetesVersion + ", on PATH or in $KUBEBUILDER_ASSETS."

// ErrMissing means that a program is not installed and could not be.
var ErrMissing = errors.New("missing programs")

// Set is a directory of Kubernetes programs. It holds at least etcd and kube-apiserver.
type Set struct {
	Dir string
}

// ForSandbox are the programs that a sandbox needs beyond etcd and the API server.
var ForSandbox = []string{ControllerManager, Scheduler, OC}

// Find returns a set with etcd, kube-apiserver and any other programs named. It
// is $KUBEBUILDER_ASSETS if that is set, or else the cached programs. Those are
// installed first from conda-forge or, failing that, with setup-envtest, which
// has only enough for an API server.
func Find(ctx context.Context, others ...string) (Set, error) {
	needed := append([]string{Etcd, APIServer}, others...)
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		set := Set{Dir: dir}
		if err := set.Require(needed...); err != nil {
			return Set{}, fmt.Errorf("KUBEBUILDER_ASSETS: %w", err)
		}
		return set, nil
	}

	cache, err := os.UserCacheDir()
	if err != nil {
		return Set{}, err
	}
	cache = filepath.Join(cache, "capibridge")
	unlock, err := Lock(filepath.Join(cache, "kube.lock"))
	if err != nil {
		return Set{}, err
	}
	defer unlock()

	prefix := filepath.Join(cache, "kube")
	set := Set{Dir: filepath.Join(prefix, "bin")}
	if set.Require(Etcd, APIServer) == nil && set.Require(ForSandbox...) == nil {
		return set, nil
	}
	for _, conda := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(conda); err == nil {
			return set, installWithConda(ctx, conda, prefix)
		}
	}
	// setup-envtest is of use only if all that is missing is its own two programs.
	if err := set.Require(needed...); err == nil || set.Require(others...) != nil {
		return set, err
	}
	return installWithSetupEnvtest(ctx, filepath.Join(cache, "envtest"))
}

// Path returns where a program is: in the set's directory, or else on PATH. It
// returns "" for one that is in neither.
func (s Set) Path(program string) string {
	for _, candidate := range []string{filepath.Join(s.Dir, program), program} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

// Require returns an error that wraps ErrMissing unless every program is there.
func (s Set) Require(programs ...string) error {
	var missing []string
	for _, program := range programs {
		if s.Path(program) == "" {
			missing = append(missing, program)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%w: no %s in %s or on PATH\n%s", ErrMissing, strings.Join(missing, ", "), s.Dir, advice)
}

func installWithConda(ctx context.Context, conda, prefix string) error {
	fmt.Fprintf(os.Stderr, "Installing Kubernetes %s, etcd and oc in %s\n", kubernetesVersion, prefix)
	// What is there is the remains of an interrupted install, which conda refuses to build on.
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, conda, "create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge",
		"kubernetes-server="+kubernetesVersion, "kubernetes-client="+kubernetesVersion, "etcd", "openshift-cli").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s create: %w\n%s", conda, err, out)
	}
	return nil
}

func installWithSetupEnvtest(ctx context.Context, dir string) (Set, error) {
	command := []string{"setup-envtest"}
	if _, err := exec.LookPath(command[0]); err != nil {
		command = []string{"go", "run", "sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.24"}
	}
	command = append(command, "use", kubernetesVersion+".x", "--bin-dir", dir, "--print", "path")
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return Set{}, fmt.Errorf("%w: there is no micromamba, mamba or conda, and setup-envtest failed: %w\n%s", ErrMissing, err, advice)
	}
	return Set{Dir: strings.TrimSpace(string(out))}, nil
}
