package invariants

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/test/sandbox"
)

// part is one of the two Cluster API objects of a machine.
type part struct{ kind, name string }

// health is what the operator says of each set, and what it should have noticed.
type health struct {
	// well has the sets that are said to be on Cluster API and Synchronized.
	well map[string]bool
	lost map[part]bool
	// An operator that has stopped cannot take its word back. oc capi status then says that it has stopped.
	operatorRan, operatorRuns bool
}

func newHealth() health { return health{well: map[string]bool{}, lost: map[part]bool{}} }

func (h health) onHandover(handover *bridgev1.Handover, gone bool) {
	h.well[handover.Spec.Subject.Name] = !gone && handover.Spec.Phase == bridgev1.PhaseClusterAPI &&
		meta.IsStatusConditionTrue(handover.Status.Conditions, bridgev1.SynchronizedCondition)
}

func (w *Watcher) watchOperator() {
	w.health.operatorRuns = len(w.sandbox.Instances(sandbox.Operator)) > 0
	w.health.operatorRan = w.health.operatorRan || w.health.operatorRuns
}

// onPart suspects a set that stays healthy when a machine that stays has lost a part.
func (w *Watcher) onPart(p part, gone bool) {
	if w.health.lost[p] = gone; !gone {
		return
	}
	w.suspect(HonestHealth, func() error {
		twins := w.history.byName[p.name]
		i := slices.IndexFunc(twins, func(m *machine) bool { return m.api == machineAPI && !m.deleting })
		if i < 0 || !w.health.lost[p] || !w.health.well[twins[i].set] || w.health.operatorRan && !w.health.operatorRuns {
			return nil
		}
		return fmt.Errorf("%s is said to be Synchronized, and its machine %s has lost its Cluster API %s", twins[i].set, p.name, p.kind)
	})
}
