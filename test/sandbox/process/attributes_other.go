//go:build !linux

package process

import (
	"os/exec"
	"syscall"
)

// The sandbox runs only on Linux. These let the repository compile elsewhere.

func tieToParent(*exec.Cmd) {}

func privateMounts() *syscall.SysProcAttr { return nil }
