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
	// patience is enough for the Machine API to create 200 machines.
	patience = time.Hour
	// stall is how long no Machine may make progress. It outlasts the Machine API's 30-second retries.
	stall = 5 * time.Minute
	tick  = 20 * time.Millisecond
)

// cluster is a sandbox under measurement.
type cluster struct {
	*sandbox.Sandbox
	// mapiProvider is set if the Machine API is measured, and not capibridge.
	mapiProvider string
	// machines is a cache, so that watching costs the API server little.
	machines client.Reader
	// failed holds the Machines that were ever seen to have failed.
	failed map[string]bool
}

// subject is what is measured, and where its figures go.
type subject struct {
	options
	name    string
	isMAPI  bool
	floors  map[rowID]time.Duration
	figures figures
}

// inSandbox runs some work in a cluster of its own.
func (s subject) inSandbox(ctx context.Context, name string, limit int, work func(context.Context, *cluster) error) error {
	name = s.name + "-" + name
	log.Printf("Starting the sandbox %s", name)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	o := sandbox.Options{Dir: filepath.Join(s.dir, name), PrismAPI: s.prismAPI, PrismProfile: prismsim.Standard, PrismRateLimit: limit}
	if s.isMAPI {
		o.Delivery, o.MAPIProvider = sandbox.NoOperator, s.mapiProvider
	}
	box, err := sandbox.Start(ctx, o)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer box.Close()
	machines, err := cache.New(box.Config, cache.Options{Scheme: sandbox.Scheme})
	if err != nil {
		return err
	}
	go func() { _ = machines.Start(ctx) }() // It fails only if started twice.
	machines.WaitForCacheSync(ctx)
	if err := work(ctx, &cluster{box, o.MAPIProvider, machines, map[string]bool{}}); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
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
func (c *cluster) emptySets(ctx context.Context, count int) ([]string, error) {
	added, err := c.addSets(ctx, "worker", count, 0)
	if err != nil || c.mapiProvider != "" {
		return added, err
	}
	return added, c.oc(ctx, append([]string{"capi", "migrate"}, added...)...)
}

// scale times `oc scale` until each set has just n Machines, all with addresses.
func (c *cluster) scale(ctx context.Context, sets []string, n int) (time.Duration, error) {
	log.Printf("Scaling %s to %d", strings.Join(sets, ", "), n)
	start := time.Now()
	if err := c.oc(ctx, slices.Concat([]string{"scale", "machineset"}, sets, []string{"-n", names.MachineNamespace, fmt.Sprint("--replicas=", n)})...); err != nil {
		return 0, err
	}
	err := c.await(ctx, sets, n, func(m *mapiv1beta1.Machine) bool {
		return slices.ContainsFunc(m.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	})
	return time.Since(start), err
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
