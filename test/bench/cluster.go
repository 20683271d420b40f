package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/process"
)

const (
	// stall is how long no Machine may make progress. The Machine API makes all of 20 VMs before it looks at the first again.
	stall = 5 * time.Minute
	tick  = 20 * time.Millisecond
)

// subject is what is measured, and where its figures go.
type subject struct {
	options
	name    string
	isMAPI  bool
	results *results
}

// cluster is a sandbox under measurement.
type cluster struct {
	*sandbox.Sandbox
	subject
	// first and second are sets under the authority being measured. They start empty.
	first, second string
	// machines is a cache, so that watching costs the API server little.
	machines client.Reader
	stop     context.CancelFunc
	// failed holds the Machines that were ever seen to have failed.
	failed map[string]bool
}

// step is some work in a cluster, and the rows that need it.
type step struct {
	work func(*cluster, context.Context) error
	rows []rowID
}

// open starts a sandbox for some steps. It returns nil if none of their rows is wanted.
func (s subject) open(ctx context.Context, name string, o sandbox.Options, steps ...step) (*cluster, error) {
	if !slices.ContainsFunc(steps, func(st step) bool { return s.wants(st.rows...) }) || s.isMAPI && s.mapiProvider == "" {
		return nil, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%s-%s was not started: %w", s.name, name, err)
	}
	o.Dir, o.PrismAPI, o.PrismProfile = filepath.Join(s.dir, s.name+"-"+name), s.prismAPI, prismsim.Standard
	if s.isMAPI {
		o.Delivery, o.MAPIProvider = sandbox.NoOperator, s.mapiProvider
	}
	log.Printf("Starting the sandbox %s", o.Dir)
	box, err := sandbox.Start(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Dir, err)
	}
	c := &cluster{Sandbox: box, subject: s, failed: map[string]bool{}}
	if err := c.prepare(ctx); err != nil {
		c.close()
		return nil, fmt.Errorf("%s: %w", o.Dir, err)
	}
	return c, nil
}

func (c *cluster) prepare(ctx context.Context) error {
	ctx, c.stop = context.WithCancel(ctx)
	machines, err := cache.New(c.Config, cache.Options{Scheme: sandbox.Scheme})
	if err != nil {
		return err
	}
	go func() { _ = machines.Start(ctx) }() // It fails only if started twice.
	machines.WaitForCacheSync(ctx)
	c.machines = machines
	added, err := c.emptySets(ctx, "worker", 2)
	if err == nil {
		c.first, c.second = added[0], added[1]
	}
	return err
}

// close and do allow for a cluster that was not wanted.
func (c *cluster) close() {
	if c != nil {
		c.stop()
		c.Close()
	}
}

func (c *cluster) do(ctx context.Context, steps ...step) error {
	for _, st := range steps {
		if c == nil || !c.wants(st.rows...) {
			continue
		}
		if err := st.work(c, ctx); err != nil {
			return fmt.Errorf("%s, row %s: %w", filepath.Base(c.Dir), st.rows[0], err)
		}
	}
	return nil
}

// inSandbox takes some steps in a cluster of their own.
func (s subject) inSandbox(ctx context.Context, name string, o sandbox.Options, steps ...step) error {
	c, err := s.open(ctx, name, o, steps...)
	if err != nil {
		return err
	}
	defer c.close()
	return c.do(ctx, steps...)
}

func (c *cluster) logf(format string, args ...any) {
	log.Printf("%s: %s", filepath.Base(c.Dir), fmt.Sprintf(format, args...))
}

func (c *cluster) record(row rowID, f figure) {
	c.logf("Row %s: %s", row, f.describe(0))
	c.results.record(c.isMAPI, row, f)
}

func (c *cluster) oc(ctx context.Context, args ...string) error {
	var out strings.Builder
	cmd := c.Command(ctx, "oc", args...)
	cmd.Stdout, cmd.Stderr = &out, &out
	err := process.StartCommand(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("oc %s: %w\n%s", strings.Join(args, " "), err, &out)
	}
	return nil
}

// addSets has the Machine API make some sets, and waits for their Nodes.
func (c *cluster) addSets(ctx context.Context, prefix string, count, replicas int) (added []string, err error) {
	for i := range count {
		set := sandbox.MachineSet(c.Name, fmt.Sprintf("%s-%d", prefix, i), int32(replicas))
		if err := c.CreateMachineSet(ctx, set); err != nil {
			return nil, err
		}
		added = append(added, set.Name)
	}
	return added, c.awaitNodes(ctx, added, replicas)
}

// emptySets returns sets with no machines, under the authority being measured.
func (c *cluster) emptySets(ctx context.Context, prefix string, count int) ([]string, error) {
	added, err := c.addSets(ctx, prefix, count, 0)
	if err != nil || c.isMAPI {
		return added, err
	}
	return added, c.oc(ctx, append([]string{"capi", "migrate"}, added...)...)
}

func (c *cluster) setReplicas(ctx context.Context, set string, n int) error {
	c.logf("Scaling %s to %d", set, n)
	return c.oc(ctx, "scale", "machineset", set, "-n", names.MachineNamespace, fmt.Sprint("--replicas=", n))
}

// scale times `oc scale` until a set has just n Machines, all with addresses.
func (c *cluster) scale(ctx context.Context, set string, n int) (time.Duration, error) {
	start := time.Now()
	if err := c.setReplicas(ctx, set, n); err != nil {
		return 0, err
	}
	err := c.await(ctx, []string{set}, n, func(m *mapiv1beta1.Machine) bool {
		return slices.ContainsFunc(m.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	})
	return time.Since(start), err
}

// fill gives a set n machines with Nodes.
func (c *cluster) fill(ctx context.Context, set string, n int) error {
	if err := c.setReplicas(ctx, set, n); err != nil {
		return err
	}
	return c.awaitNodes(ctx, []string{set}, n)
}

func (c *cluster) machinesOf(ctx context.Context, set string) ([]mapiv1beta1.Machine, error) {
	var list mapiv1beta1.MachineList
	err := c.machines.List(ctx, &list, client.MatchingLabels{names.MAPIMachineSetLabel: set})
	return list.Items, err
}

func (c *cluster) awaitNodes(ctx context.Context, sets []string, n int) error {
	return c.await(ctx, sets, n, func(m *mapiv1beta1.Machine) bool { return ptr.Deref(m.Status.Phase, "") == mapiv1beta1.PhaseRunning })
}

// await goes by the Machine API's Machines, which both subjects keep. One that
// has failed is recorded and not waited for.
func (c *cluster) await(ctx context.Context, sets []string, n int, done func(*mapiv1beta1.Machine) bool) error {
	var last [2]int
	progressed := time.Now()
	for {
		var list mapiv1beta1.MachineList
		if err := errors.Join(c.Err(), c.machines.List(ctx, &list, client.UnsafeDisableDeepCopy)); err != nil {
			return err
		}
		total, finished, waiting := 0, 0, ""
		for i := range list.Items {
			m := &list.Items[i]
			if !slices.Contains(sets, m.Labels[names.MAPIMachineSetLabel]) {
				continue
			}
			if ptr.Deref(m.Status.Phase, "") == mapiv1beta1.PhaseFailed {
				c.failed[m.Name] = true
			}
			if total++; c.failed[m.Name] || done(m) {
				finished++
			} else {
				waiting = m.Name
			}
		}
		want := n * len(sets)
		if total == want && finished == want {
			return nil
		}
		if now := [2]int{total, finished}; now != last {
			last, progressed = now, time.Now()
		}
		err := pause(ctx, tick*time.Duration(1+total/100))
		if time.Since(progressed) > stall {
			err = fmt.Errorf("no progress in %s", stall)
		}
		if err != nil {
			return fmt.Errorf("%d of %d Machines are done and %d are wanted (waiting for %q): %w", finished, total, want, waiting, err)
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
