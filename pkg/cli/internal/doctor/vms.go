package doctor

import (
	"cmp"
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
)

// usualWaits are for the reasons that a healthy machine passes through. Any other is a problem at once.
var usualWaits = map[*diagnosis]time.Duration{
	waitingForCluster: moment, surplus: moment, vmCreating: slow, waitingForAddress: slow, vmDeleting: slow, waitingForImage: verySlow,
}

// checkVMs looks at every NutanixMachine, since one that has lost its Machine is in no set.
func (e *exam) checkVMs(ctx context.Context) {
	if e.down(providerNotRunning) {
		return
	}
	sets, members := map[string]*set{}, map[string]member{}
	for _, s := range e.sets {
		for _, m := range s.members {
			if m.Infra != nil {
				sets[m.Infra.Name], members[m.Infra.Name] = s, m
			}
		}
	}
	var vms infrav1.NutanixMachineList
	e.reader.list(ctx, &vms, names.MachineNamespace)
	for i := range vms.Items {
		vm := &vms.Items[i]
		m, known := members[vm.Name]
		if !known {
			m.Machine = &inventory.Machine{Name: vm.Name, Infra: vm}
		}
		// The provider does not update a paused machine.
		isPaused := marks.Has(vm, clusterv1.PausedAnnotation) || condition(vm.Status.Conditions, infrav1.PausedCondition).Status == metav1.ConditionTrue
		if !isPaused && m.CopyOf == "" {
			e.checkVM(sets[vm.Name], m)
		}
	}
}

func (e *exam) checkVM(s *set, m member) {
	at, ready := s.placeOf(m.Machine), m.Readiness()
	e.explained[m.Infra.Name] = ready.Status == metav1.ConditionFalse
	if c := prismhealth.Unavailable(m.Infra); c != nil {
		e.reportAccess(m.Infra, c, at)
		return
	}
	if ready.Status != metav1.ConditionFalse {
		return
	}
	d, since := cmp.Or(vmFaults[ready.Reason], vmNotReady), ready.LastTransitionTime.Time
	if marks.Deleting(m.Infra) {
		since = m.Infra.DeletionTimestamp.Time
	}
	usual := usualWaits[d]
	switch {
	case d == vmDeleting && (m.report.Reason == draining.code || m.report.Reason == waitingForHook.code):
		return
	case d == waitingForCluster && (e.blame(at.object, operatorNotRunning, clusterNotReady) || e.blameSet(at.object, s, clusterMissing)):
		return
	case d == waitingForImage && strings.Contains(ready.Message, "failed"):
		usual = 0
	case d == noUserData && m.CAPI != nil:
		if at.name = ptr.Deref(m.CAPI.Spec.Bootstrap.DataSecretName, ""); at.name == "" {
			usual = prompt
		}
	case d == invalidSpec && strings.Contains(ready.Message, "the ID was removed"):
		d = d.with("Delete this Machine, which is safe, or give it the ID of its own VM.", deleteMachine)
	case d == deletionBlocked && m.Deleting():
		// Core is about to drain its Node, or the Node to go down.
		usual = moment
	case d == deletionBlocked && m.CAPI != nil:
		d = d.with("Delete the Machine, which drains its Node and then deletes the VM.", deleteMachine)
	}
	e.await(d, at, ready.Message, since, usual)
}
