package e2e

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/capibridge/capibridge/test/sandbox/process"
)

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs oc, or a program in bin/, against the cluster. Any exit code is a result.
func (c *Cluster) Run(t testing.TB, program string, args ...string) Result {
	t.Helper()
	return c.RunWithInput(t, "", program, args...)
}

// RunWithInput is Run with text on standard input.
func (c *Cluster) RunWithInput(t testing.TB, input, program string, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), c.Timeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := c.Command(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	must(t, process.StartCommand(cmd))
	err := cmd.Wait()

	line := program + " " + strings.Join(args, " ")
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && (!exited || ctx.Err() != nil) {
		t.Fatalf("%s: %v\n%s%s", line, errors.Join(err, ctx.Err()), &stdout, &stderr)
	}
	// Plain oc prints a Secret if it is asked to.
	if program == "oc-capi" || slices.Contains(args, "capi") {
		c.Invariants.Scan("the output of "+line, stdout.String()+stderr.String())
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// OC runs oc and returns its standard output. It must succeed.
func (c *Cluster) OC(t testing.TB, args ...string) string {
	t.Helper()
	return succeeded(t, c.Run(t, "oc", args...), args)
}

// Apply gives YAML or JSON to oc apply, which must accept it.
func (c *Cluster) Apply(t testing.TB, manifests string, flags ...string) string {
	t.Helper()
	args := append([]string{"apply", "-f", "-"}, flags...)
	return succeeded(t, c.RunWithInput(t, manifests, "oc", args...), args)
}

func succeeded(t testing.TB, result Result, args []string) string {
	t.Helper()
	if result.ExitCode != 0 {
		t.Fatalf("oc %s exited with code %d:\n%s%s", strings.Join(args, " "), result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
