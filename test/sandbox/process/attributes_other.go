//go:build !linux

package process

import "syscall"

// The sandbox runs only on Linux. This lets the repository compile elsewhere.
func attributes() *syscall.SysProcAttr { return nil }
