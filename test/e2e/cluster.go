// Package e2e is the harness of the end-to-end tests, which are in the
// directories below. It starts a sandbox, and fails the test if any invariant is
// broken or any request of capibridge's is denied while that runs.
//
// Methods take the testing.TB to fail, so subtests can share one Cluster.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/capibridge/capibridge/test/e2e/invariants"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/process"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// Options describes a cluster. Dir may be left empty.
type Options = sandbox.Options

// The components that a test can stop, and read the logs of.
const (
	Operator   = sandbox.Operator
	Core       = sandbox.Core
	Provider   = sandbox.Provider
	MachineAPI = sandbox.MachineAPI
)

// Cluster is a sandbox that belongs to a test.
type Cluster struct {
	*sandbox.Sandbox
	// Invariants watches the cluster. A test that breaks an invariant on purpose waives it here.
	Invariants *invariants.Watcher
	// Timeout limits each wait and each command. It allows for a very busy
	// machine. The variable E2E_TIMEOUT, such as 20s, sets another default.
	Timeout time.Duration

	delivery sandbox.Delivery
}

// Start builds the binaries, and returns a cluster whose workers are Ready and
// whose operator is Available. It is stopped when the test ends, and its logs
// are kept if the test failed.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{Timeout: 3 * time.Minute, delivery: options.Delivery}
	if value := os.Getenv("E2E_TIMEOUT"); value != "" {
		var err error
		if c.Timeout, err = time.ParseDuration(value); err != nil {
			t.Fatalf("E2E_TIMEOUT: %v", err)
		}
	}
	Build(t)
	if options.Dir == "" {
		options.Dir = keptOnFailure(t)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 2*c.Timeout)
	defer cancel()
	var err error
	if c.Sandbox, err = sandbox.New(ctx, options); errors.Is(err, tools.ErrMissing) {
		Skip(t, err.Error())
	}
	must(t, err)
	t.Cleanup(c.Close)

	c.Invariants, err = invariants.Watch(c.Sandbox, invariants.Options{
		Report:          func(invariant invariants.Invariant, message string) { t.Errorf("BROKEN: %s: %s", invariant, message) },
		ForeignMachines: options.Bare || options.SharePrismWith != nil,
	})
	must(t, err)
	t.Cleanup(c.Invariants.Close)
	must(t, c.Populate(ctx))
	return c
}

// Skip skips a test that cannot run here. With CI=true, it fails it.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI allows no skip: %s", reason)
	}
	t.Skip(reason)
}

// Checkout returns the root of the source tree.
func Checkout(t testing.TB) string {
	t.Helper()
	dir, err := tools.Checkout()
	must(t, err)
	return dir
}

// Build brings bin/ up to date, unless make test has done so.
func Build(t testing.TB) {
	t.Helper()
	must(t, build())
}

var build = sync.OnceValue(func() error {
	if os.Getenv("CAPIBRIDGE_BUILT") == "true" {
		return nil
	}
	checkout, err := tools.Checkout()
	if err != nil {
		return err
	}
	// Each test package is a process of its own.
	unlock, err := tools.Lock(filepath.Join(checkout, "bin", ".lock"))
	if err != nil {
		return err
	}
	defer unlock()
	if out, err := exec.Command("make", "-C", checkout, "build").CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, out)
	}
	return nil
})

func keptOnFailure(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "capibridge-e2e-")
	must(t, err)
	t.Cleanup(func() {
		if !t.Failed() {
			must(t, os.RemoveAll(dir))
			return
		}
		for _, component := range []string{Operator, Provider} {
			if tail := process.Tail(filepath.Join(dir, "logs", component+".log"), 8); !strings.HasPrefix(tail, "open ") {
				t.Logf("The log of %s ends:\n%s", component, tail)
			}
		}
		t.Logf("All logs are in %s", filepath.Join(dir, "logs"))
	})
	return dir
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check returns nil. what completes "waiting until".
func (c *Cluster) Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), c.Timeout)
	defer cancel()
	if err := c.Wait(ctx, check); err != nil {
		t.Fatalf("Waiting until %s: %v", what, err)
	}
}
