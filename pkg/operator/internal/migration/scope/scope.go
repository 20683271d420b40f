// Package scope joins what one pass of the bridge has read, how it writes, and what it will report.
package scope

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/write"
)

// Scope is one pass over one subject.
type Scope struct {
	*snapshot.Snapshot
	*write.Writer
	Reader *snapshot.Reader
	// Ready returns why no migration may start, or nil.
	Ready func(context.Context) error
	// InStep is kept from the last pass.
	InStep *InStep

	// Checks are the findings about whether the subject can move, or about its template once it has.
	Checks []bridgev1.Check
	// Problems keep single machines out of step, and do not stop the others.
	Problems []string
	// RolloutReported means that the pass has written how the subject's rollout stands.
	RolloutReported bool
}

// Step is a part of a phase's work. It returns nil once that is done.
type Step func(context.Context, *Scope) error

// From is where this pass reads from.
func (s *Scope) From() client.Reader { return s.Reader.From(s.Live) }

// Enter records a new phase, which the next pass carries out.
func (s *Scope) Enter(ctx context.Context, phase bridgev1.Phase) error {
	if err := s.Patch(ctx, s.Handover, func() { s.Handover.Spec.Phase = phase }); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Entered phase", "phase", phase)
	s.Event(corev1.EventTypeNormal, string(phase), "%s", PhaseMessages[phase])
	return outcome.ErrReload
}

// PhaseMessages say what each phase is for.
var PhaseMessages = map[bridgev1.Phase]string{
	bridgev1.PhaseMachineAPI: "The Machine API is in control",
	bridgev1.PhaseFencing:    "Stopping the Machine API",
	bridgev1.PhaseAdopting:   "Building the Cluster API objects, paused",
	bridgev1.PhaseReleasing:  "Releasing the Cluster API objects",
	bridgev1.PhaseClusterAPI: "Cluster API is in control",
	bridgev1.PhasePausing:    "Stopping Cluster API",
	bridgev1.PhaseReturning:  "Returning the machines to the Machine API",
	bridgev1.PhaseUnfencing:  "Letting the Machine API resume",
	bridgev1.PhaseDetaching:  "Removing the Machine API objects, and keeping the machines",
}

// Work is done on one machine. It returns what keeps the machine from being done, if anything.
type Work func(*inventory.Machine) (obstacle string, err error)

// Each works on several machines at a time. One's failure does not keep the others from their turn.
func Each(machines []*inventory.Machine, work Work) (obstacles []string, _ error) {
	found := make([]string, len(machines))
	var group errgroup.Group
	group.SetLimit(8)
	for i, m := range machines {
		group.Go(func() (err error) {
			found[i], err = work(m)
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(found, func(obstacle string) bool { return obstacle == "" }), err
}

// WaitForEach is Each, waiting on the obstacles.
func WaitForEach(machines []*inventory.Machine, work Work) error {
	obstacles, err := Each(machines, work)
	return cmp.Or(err, outcome.WaitForEach(outcome.Machines, obstacles))
}
