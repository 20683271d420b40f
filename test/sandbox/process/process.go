// Package process runs programs that cannot outlive this one.
package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Spec describes a program to run.
type Spec struct {
	Path string
	Args []string
	// Env is the whole environment. Nothing is inherited, so that a developer's
	// KUBECONFIG or proxy never reaches the program.
	Env []string
	// Log is the file that output is appended to.
	Log string
	// PodNamespace, if set, is where the program seems to be a pod. See CanFakePod.
	PodNamespace string
}

// Process is a program that was started.
type Process struct {
	spec Spec
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs a program.
func Start(spec Spec) (*Process, error) {
	if err := os.MkdirAll(filepath.Dir(spec.Log), 0o755); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(spec.Path, spec.Args...)
	if spec.PodNamespace != "" {
		// The shell would hide a missing program until it had started.
		if _, err := os.Stat(spec.Path); err != nil {
			return nil, err
		}
		cmd = inPod(spec.PodNamespace, spec.Path, spec.Args...)
	}
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := StartCommand(cmd); err != nil {
		return nil, err
	}
	p := &Process{spec: spec, cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ExitCode reports the outcome.
		close(p.done)
	}()
	return p, nil
}

// StartCommand is cmd.Start, but the kernel kills the child when this process
// dies, even by SIGKILL.
func StartCommand(cmd *exec.Cmd) error {
	tieToParent(cmd)
	started := make(chan error)
	parentThread() <- func() { started <- cmd.Start() }
	return <-started
}

// parentThread runs functions on a thread that never exits: the kernel signals
// a child when the thread that forked it ends, not the process.
var parentThread = sync.OnceValue(func() chan<- func() {
	work := make(chan func())
	go func() {
		runtime.LockOSThread()
		for f := range work {
			f()
		}
	}()
	return work
})

// Restart kills the process, and runs its program again.
func (p *Process) Restart() (*Process, error) {
	p.Kill()
	return Start(p.spec)
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the process. As in a shell, death by a signal is 128 plus its number.
func (p *Process) ExitCode() int {
	<-p.done
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Err is nil while the process runs. Afterwards it holds the end of the log.
func (p *Process) Err() error {
	select {
	case <-p.done:
		return fmt.Errorf("%s exited with code %d; %s ends:\n%s", filepath.Base(p.spec.Path), p.ExitCode(), p.spec.Log, Tail(p.spec.Log, 10))
	default:
		return nil
	}
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have exited already.
	<-p.done
}

// Terminate sends SIGTERM, and SIGKILL after the grace period, and waits.
func (p *Process) Terminate(grace time.Duration) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have exited already.
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
}

// Tail returns the last lines of a log, or why it cannot be read.
func Tail(path string, lines int) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimRight(string(data), "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
