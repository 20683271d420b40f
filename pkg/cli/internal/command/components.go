package command

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// restartLooks is how many times a command looks for an operator that is restarting. A successor takes a free Lease within 11 seconds.
const restartLooks = 15

// warnOfOutages is for a command that can do its work whatever is running.
func (a *app) warnOfOutages(ctx context.Context, c client.Client) error {
	components, err := fleet.ReadComponents(ctx, c, a.clock.Now)
	a.warnOf(components.Problems())
	return err
}

func (a *app) warnOf(problems []fleet.Problem) {
	for _, problem := range problems {
		a.notef("warning: %s", problem.Message)
	}
}

// requireOperator fails while the operator is not running, and warns of core and the provider.
func (a *app) requireOperator(ctx context.Context, c client.Client) error {
	for look := 0; ; look++ {
		components, err := fleet.ReadComponents(ctx, c, a.clock.Now)
		switch outage := components.Operator; {
		case err != nil:
			return err
		case outage == nil:
			a.warnOf(components.Problems())
			return nil
		case outage.Kind != fleet.Restarting || look == restartLooks:
			return outage
		case look == 0:
			a.notef("warning: %s; waiting a few seconds, in case it is restarting", outage.Summary())
		}
		if !sleep(ctx, 4*a.interval) {
			return errInterrupted
		}
	}
}

// outageWatch tells a wait that the component which it waits for has stopped.
type outageWatch struct {
	*app
	client client.Client
	// operatorOnly is for a wait during which core and the provider are meant to stop.
	operatorOnly bool

	looks int
	last  *fleet.Outage
}

// outage reads the cluster at every eighth call, and is nil while every component runs.
func (w *outageWatch) outage(ctx context.Context) *fleet.Outage {
	if w == nil {
		return nil
	}
	if w.looks++; w.looks%8 != 0 {
		return w.last
	}
	// After an error the last answer stands. The wait's own reads report it.
	if components, err := fleet.ReadComponents(ctx, w.client, w.clock.Now); err == nil {
		if w.last = components.Operator; w.last == nil && len(components.Operands) > 0 && !w.operatorOnly {
			w.last = components.Operands[0]
		}
	}
	return w.last
}
