package process

import "syscall"

// A process group of its own keeps Ctrl-C from the child, so that the parent chooses the order of shutdown.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
