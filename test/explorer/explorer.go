// Package explorer does things to a MachineSet in an order that a seed chooses,
// and checks capibridge's nine invariants as it goes. It mixes what admins do
// every day with failed requests, restarts, tampering and restores.
//
// A seed fixes the steps, but not how far the controllers get between two of
// them, so a failure may take a few tries to repeat.
package explorer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox"
)

// Cluster is what the explorer needs beyond the API server. Components have the sandbox's names.
type Cluster interface {
	// FailRequests starts a failure, which lasts until stop is called.
	FailRequests(*sandbox.Failure) (stop func(), err error)
	// HoldWatch lets a component's cache fall behind until release is called.
	HoldWatch(component string, resource schema.GroupResource) (release func(), err error)
	// Restart crashes a component, and starts it again with empty caches.
	Restart(ctx context.Context, component string) error
	// OnVMChange reports each VM that is made or deleted, in order.
	OnVMChange(func(VMChange)) (stop func())
}

// VM is a virtual machine. It has its Machine's name.
type VM struct {
	Name, UUID string
	MemoryMiB  int64
}

// VMChange is the making of a VM, or its deletion.
type VMChange struct {
	VM
	Deleted bool
}

// Options says how to explore.
type Options struct {
	// Config connects as an administrator who may impersonate.
	Config *rest.Config
	// Components are those whose requests fail at random, which lag, and which restart.
	Components []string
	// Steps is the length of a schedule.
	Steps int
	// Only, unless empty, leaves out the steps with other numbers. It helps to shrink a failure.
	Only StepNumbers
	// RestoreOnlyMigrated is for the real Machine API, which links a Node once for each start of
	// its process. A restored Machine that it controls would never be Running.
	RestoreOnlyMigrated bool
	// RestorePoolMachines is for a cluster that is watched for VMs with no Machine. A pool's
	// have none for as long as the operator waits for a restore, before it goes by their Nodes.
	RestorePoolMachines bool
	// Patience is how long a set that is not as it should be may stay unchanged.
	Patience time.Duration
}

// Explorer runs schedules on one cluster. Each has a set of its own, so many can run at once.
type Explorer struct {
	cluster  Cluster
	options  Options
	observer *observer
	// admin is subject to the admission policies. They let privileged, which has the operator's name, do anything.
	admin, privileged client.Client
	// writing is held for reading through each request of the explorer's own.
	writing sync.RWMutex
}

// New watches a cluster until ctx ends.
func New(ctx context.Context, cluster Cluster, options Options) (*Explorer, error) {
	e := &Explorer{cluster: cluster, options: options}
	var err error
	if e.admin, err = client.New(options.Config, client.Options{Scheme: sandbox.Scheme}); err != nil {
		return nil, err
	}
	operator := rest.CopyConfig(options.Config)
	operator.Impersonate = rest.ImpersonationConfig{
		UserName: "system:serviceaccount:" + names.OperatorNamespace + ":" + names.OperatorServiceAccount, Groups: []string{"system:masters"},
	}
	if e.privileged, err = client.New(operator, client.Options{Scheme: sandbox.Scheme, Mapper: e.admin.RESTMapper()}); err != nil {
		return nil, err
	}
	if e.observer, err = observe(ctx, options.Config); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, cluster.OnVMChange(e.observer.onVM))
	return e, nil
}

// Between runs a function while the explorer has no request under way, so that
// even across a restart of the API server it knows what it has asked for.
func (e *Explorer) Between(do func() error) error {
	e.writing.Lock()
	defer e.writing.Unlock()
	return do()
}

// Run plays one seed's schedule on a new set, and removes the set. An error has the seed and the steps.
func (e *Explorer) Run(ctx context.Context, seed uint64) error {
	s := &schedule{Explorer: e, ctx: ctx, seed: seed, name: SetName(seed), random: rand.New(rand.NewPCG(seed, 0))}
	s.record = e.observer.follow(s.name)
	defer e.observer.forget(s.name)
	err := s.play()
	s.heal()
	if err == nil {
		return nil
	}
	err = fmt.Errorf("seed %d: %w\nThe schedule:\n  %s\nThe set:\n  %s", seed, err,
		strings.Join(s.transcript, "\n  "), strings.Join(s.record.view().describe(), "\n  "))
	// What is left could keep the controllers busy for the rest of the run.
	if eraseErr := s.eraseAll(); eraseErr != nil {
		return fmt.Errorf("%w\nRemoving the set failed too: %w", err, eraseErr)
	}
	return err
}

// StepNumbers is a flag whose value is a list such as 2,5.
type StepNumbers []int

func (n *StepNumbers) String() string { return fmt.Sprint(*n) }

// Set implements flag.Value.
func (n *StepNumbers) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		number, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		*n = append(*n, number)
	}
	return nil
}

func (o Options) includes(step int) bool { return len(o.Only) == 0 || slices.Contains(o.Only, step) }
