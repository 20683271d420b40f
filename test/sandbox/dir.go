package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/capibridge/capibridge/test/sandbox/controlplane"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// lockFile marks a directory as a sandbox's, and is locked while that runs.
const lockFile = ".sandbox"

// Kubeconfig returns the path of the administrator's kubeconfig.
func (s *Sandbox) Kubeconfig() string { return filepath.Join(s.Dir, "kubeconfig") }

// LogFile returns the path of a binary's log. All its runs append to it.
func (s *Sandbox) LogFile(binary string) string { return filepath.Join(s.logDir(), binary+".log") }

func (s *Sandbox) logDir() string { return filepath.Join(s.Dir, "logs") }

func (s *Sandbox) stateFile(name string) string { return filepath.Join(s.Dir, "state", name) }

// claimDir clears out an earlier sandbox's files. It never removes anyone else's.
func (s *Sandbox) claimDir(context.Context) error {
	lockPath := filepath.Join(s.Dir, lockFile)
	ours := []string{s.logDir(), s.stateFile(""), s.Kubeconfig(), filepath.Join(s.Dir, "env")}
	if _, err := os.Stat(lockPath); err != nil {
		for _, path := range ours {
			if _, err := os.Lstat(path); err == nil {
				return fmt.Errorf("%s exists and is not a sandbox's: choose another directory", path)
			}
		}
	}
	if err := os.MkdirAll(s.Dir, 0o755); err != nil {
		return err
	}
	lock, err := os.OpenFile(lockPath, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	s.onClose(func() { lock.Close() })
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another sandbox is running in %s: %w", s.Dir, err)
	}
	for _, path := range ours {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	s.onClose(func() { os.RemoveAll(s.stateFile("")) })
	return errors.Join(os.Mkdir(s.logDir(), 0o755), os.Mkdir(s.stateFile(""), 0o700))
}

// Env returns the variables that point oc, oc capi and clusterctl at the sandbox, but for PATH.
func (s *Sandbox) Env() []string {
	return []string{
		"KUBECONFIG=" + s.Kubeconfig(),
		// oc caches discovery by address, and a later sandbox can have this one's.
		"KUBECACHEDIR=" + s.stateFile("oc-cache"),
		"CLUSTERCTL_DISABLE_VERSIONCHECK=true",
	}
}

// Path returns the directories to put at the front of PATH.
func (s *Sandbox) Path() []string {
	return []string{s.BinDir(), filepath.Dir(s.programs.Path(tools.OC))}
}

func (s *Sandbox) writeEnv(context.Context) error {
	quote := func(value string) string { return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'" }
	var script strings.Builder
	for _, variable := range s.Env() {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&script, "export %s=%s\n", name, quote(value))
	}
	fmt.Fprintf(&script, "export PATH=%s:\"$PATH\"\n", quote(strings.Join(s.Path(), ":")))
	return errors.Join(
		controlplane.WriteKubeconfig(s.Kubeconfig(), s.Config, "default"),
		os.WriteFile(filepath.Join(s.Dir, "env"), []byte(script.String()), 0o644))
}
