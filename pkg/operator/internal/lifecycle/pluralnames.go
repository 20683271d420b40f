package lifecycle

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/plurals"
)

// pluralNames is what a reconcile found out about spec.pluralNames.
type pluralNames struct {
	// synced says that they are wanted, and that the APIService was looked after.
	synced   bool
	obstacle *plurals.Obstacle
}

func (s *scope) wantsPluralNames() bool {
	return s.config.Spec.PluralNames == bridgev1.PluralNamesMachineAPI && s.machineAPI && s.idle == nil
}

// withdrawUnwantedPluralNames comes before the install, which would prune their server.
func (r *reconciler) withdrawUnwantedPluralNames(ctx context.Context, s *scope) error {
	if s.wantsPluralNames() {
		return nil
	}
	return r.plurals.Withdraw(ctx)
}

// syncPluralNames runs under Unmanaged too, since an APIService with no server harms the whole cluster.
func (r *reconciler) syncPluralNames(ctx context.Context, s *scope) (err error) {
	if s.wantsPluralNames() {
		s.pluralNames.obstacle, err = r.plurals.Sync(ctx)
		s.pluralNames.synced = err == nil
	}
	return err
}

// sooner returns the earlier of two times to look again.
func (p pluralNames) sooner(recheck time.Duration) time.Duration {
	if p.obstacle != nil && p.obstacle.Recheck > 0 {
		return min(recheck, p.obstacle.Recheck)
	}
	return recheck
}

func (p pluralNames) problems(grace time.Duration) []problem {
	if p.obstacle == nil {
		return nil
	}
	return []problem{{cause: cause{"PluralNamesUnavailable", "plural names reach Cluster API, although spec.pluralNames is MachineAPI: " + p.obstacle.Message}, grace: grace}}
}

// reportPluralNames sets the condition of a CAPIBridge that asks for them, and removes it from one that does not.
func (s *scope) reportPluralNames(config *bridgev1.CAPIBridge) {
	is := func(status bool, reason, message string) {
		c := condition(bridgev1.PluralNamesCondition, status, reason, message)
		c.ObservedGeneration = config.Generation
		meta.SetStatusCondition(&config.Status.Conditions, c)
	}
	switch p := s.pluralNames; {
	case config.Spec.PluralNames != bridgev1.PluralNamesMachineAPI:
		meta.RemoveStatusCondition(&config.Status.Conditions, bridgev1.PluralNamesCondition)
	case p.obstacle != nil:
		is(false, p.obstacle.Reason, p.obstacle.Message)
	case p.synced:
		is(true, asExpected, "oc remembers the old names for up to six hours, or until you run oc api-resources")
	case s.failure != nil:
		// Not knowing changes nothing. Degraded tells of the failure.
	case s.idle == nil && !s.machineAPI:
		is(false, "NoMachineAPI", "this cluster has no Machine API")
	default:
		is(false, "NotInstalled", "capibridge's components are not installed")
	}
}
