package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Untouched says whether the Machine API has done nothing about a Machine. It adds its
// finalizer first, so behind the fence such a Machine has a VM only if Cluster API makes one.
func Untouched(m *inventory.Machine) bool {
	return !marks.HasFinalizer(m.Twin, mapiv1beta1.MachineFinalizer) && m.TwinID() == "" && m.Twin.Status.Phase == nil
}

// TwinFailed says whether a machine's twin is in the phase Failed.
func TwinFailed(m *inventory.Machine) bool {
	return ptr.Deref(m.Twin.Status.Phase, "") == mapiv1beta1.PhaseFailed
}

// Unsettled says what the Machine API has yet to finish on a machine of its own, or is empty.
func Unsettled(m *inventory.Machine) string {
	switch {
	case m.TwinDeleting():
		return fmt.Sprintf("Machine %s is being deleted", m.Name)
	case TwinFailed(m):
		return fmt.Sprintf("Machine %s has failed: %s", m.Name, ptr.Deref(m.Twin.Status.ErrorMessage, "no reason was given"))
	case m.TwinID() == "" && !Untouched(m):
		return fmt.Sprintf("Machine %s has no VM yet", m.Name)
	default:
		return ""
	}
}

// Movable returns what a machine of the Machine API becomes, or why it cannot move now.
func Movable(s *snapshot.Snapshot, m *inventory.Machine) (*convert.Pair, string) {
	if obstacle := cmp.Or(Unsettled(m), unselected(s, m)); obstacle != "" {
		return nil, obstacle
	}
	if m.CopyOf != "" {
		return nil, fmt.Sprintf("Machine %s has the provider ID of Machine %s", m.Name, m.CopyOf)
	}
	converted, err := convert.Machine(m.Twin, s.Options())
	if err != nil {
		return nil, fmt.Sprintf("Machine %s does not convert: %v", m.Name, err)
	}
	return converted, ""
}

// unselected is the obstacle of a twin that its set owns and does not count. Handing it over would cost the set a machine, or add one.
func unselected(s *snapshot.Snapshot, m *inventory.Machine) string {
	if s.MAPISet != nil && !inventory.Selects(s.MAPISet, m.Twin) {
		return fmt.Sprintf("Machine %s belongs to the set, but its labels no longer match the set's selector", m.Name)
	}
	return ""
}

// Unreturnable says why a machine cannot go back to the Machine API now, or is empty.
func Unreturnable(s *snapshot.Snapshot, m *inventory.Machine) string {
	switch {
	case !m.OnClusterAPI():
		return ""
	case !m.Living():
		return fmt.Sprintf("Machine %s is being deleted", m.Name)
	case m.Twin == nil:
		return fmt.Sprintf("Machine %s has no twin yet", m.Name)
	case m.Failed():
		return fmt.Sprintf("Machine %s has failed%s", m.Name, m.Detail())
	case m.CAPI == nil:
		return unselected(s, m)
	case m.Infra != nil && m.Infra.Spec.ProviderID == "", m.TwinID() == "" && m.Infra != nil:
		return fmt.Sprintf("Machine %s has no VM yet%s", m.Name, m.Detail())
	}
	_, mirrored := MirroredKeys(m.CAPI)
	for _, key := range slices.Sorted(maps.Keys(m.CAPI.Annotations)) {
		// Those of an attached pool's template go back with the machine.
		if IsHook(key) && !slices.Contains(mirrored, key) && (s.Deployment == nil || s.Deployment.Spec.Template.Annotations[key] == "") {
			return fmt.Sprintf("Machine %s has the hook %s, which the Machine API would not honour: move it to the twin's spec.lifecycleHooks", m.Name, key)
		}
	}
	return unselected(s, m)
}

// IsHook says whether an annotation is one of Cluster API's deletion hooks.
func IsHook(key string) bool {
	return strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix) || strings.HasPrefix(key, clusterv1.PreTerminateDeleteHookAnnotationPrefix)
}

// MirroredKeys returns the keys of the labels and hooks that a Machine has from its twin.
func MirroredKeys(m *clusterv1.Machine) (labelKeys, hooks []string) {
	for key := range strings.SplitSeq(m.Annotations[names.MirroredAnnotation], ",") {
		if IsHook(key) {
			hooks = append(hooks, key)
		} else {
			labelKeys = append(labelKeys, key)
		}
	}
	return labelKeys, hooks
}

// PauseAcknowledged says whether core has stopped acting on an object. The condition
// cannot be a leftover, because core writes it false before it acts again.
func PauseAcknowledged(o conditions.Getter) bool {
	return conditions.IsTrue(o, clusterv1.PausedCondition)
}

// ResumeAcknowledged says whether core has seen an object unpaused.
func ResumeAcknowledged(o conditions.Getter) bool {
	return conditions.IsFalse(o, clusterv1.PausedCondition)
}

// AwaitsAdoption says what Cluster API has yet to take up of a machine that the bridge built, or is empty.
func AwaitsAdoption(m *inventory.Machine) string {
	switch {
	case !ResumeAcknowledged(m.CAPI):
		return fmt.Sprintf("Cluster API has not resumed Machine %s yet", m.Name)
	case m.CAPI.Spec.ProviderID != "" && (m.ConfirmedID() == "" || !ptr.Deref(m.CAPI.Status.Initialization.InfrastructureProvisioned, false)):
		return fmt.Sprintf("the provider has not adopted the VM of Machine %s yet%s", m.Name, m.Detail())
	case m.Node != nil && !m.CAPI.Status.NodeRef.IsDefined():
		return fmt.Sprintf("Cluster API has not found the Node of Machine %s yet", m.Name)
	default:
		return ""
	}
}
