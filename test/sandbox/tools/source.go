package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Checkout returns the root of the source tree that holds the running program
// or, failing that, the working directory.
func Checkout() (string, error) {
	var starts []string
	if exe, err := os.Executable(); err == nil {
		starts = append(starts, filepath.Dir(exe))
	}
	if wd, err := os.Getwd(); err == nil {
		starts = append(starts, wd)
	}
	for _, dir := range starts {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, "test", "sandbox", "tools")); err == nil {
				return dir, nil
			}
		}
	}
	return "", errors.New("the sandbox needs a capibridge checkout: run it as bin/sandbox, or from inside one")
}

// ModuleDir returns the source of one of the checkout's Go dependencies.
func ModuleDir(ctx context.Context, checkout, module string) (string, error) {
	var dir string
	for _, args := range [][]string{{"mod", "download", module}, {"list", "-m", "-f", "{{.Dir}}", module}} {
		var stderr strings.Builder
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir, cmd.Stderr = checkout, &stderr
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("finding the module %s: %w\n%s", module, err, stderr.String())
		}
		dir = strings.TrimSpace(string(out))
	}
	return dir, nil
}

// Lock waits for an exclusive lock on a file. The lock ends with the process at the latest.
func Lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		file.Close()
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return func() { file.Close() }, nil
}
