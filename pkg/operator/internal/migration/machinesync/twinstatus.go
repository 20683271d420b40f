package machinesync

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// syncTwinStatus reports on the twin what the Machine API's own controller
// would. The autoscaler and machine-approver read it there.
func syncTwinStatus(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if m.CAPI != nil && !marks.PausedByBridge(m.CAPI) && m.Twin.Status.AuthoritativeAPI != "" {
		if err := protocol.SetAuthority(ctx, s, m.Twin, protocol.ClusterAPI); err != nil {
			return err
		}
	}
	status, err := twinStatus(m, s.Now)
	if err != nil {
		return err
	}
	if equality.Semantic.DeepEqual(status, &m.Twin.Status) {
		return nil
	}
	status.LastUpdated = new(metav1.NewTime(s.Now))
	return s.PatchStatus(ctx, m.Twin, func() { m.Twin.Status = *status })
}

func twinStatus(m *inventory.Machine, now time.Time) (*mapiv1beta1.MachineStatus, error) {
	status := m.Twin.Status.DeepCopy()
	if m.Infra != nil {
		// Until the provider has seen an adopted VM, what the Machine API last saw stands.
		if len(m.Infra.Status.Addresses) > 0 {
			status.Addresses = nil
			for _, a := range m.Infra.Status.Addresses {
				status.Addresses = append(status.Addresses, corev1.NodeAddress{Type: corev1.NodeAddressType(a.Type), Address: a.Address})
			}
		}
	}
	if err := setVMUUID(status, m); err != nil {
		return nil, err
	}
	// nodelink links each Node only once for as long as it runs, so it passes over a twin that was
	// restored or made again. With no link, the Machine API would not drain the Node after a rollback.
	if status.NodeRef == nil && m.LinkedBefore() {
		status.NodeRef = &corev1.ObjectReference{Kind: "Node", Name: m.Node.Name, UID: m.Node.UID}
	}
	failed, failure := m.Failed(), m.Readiness()
	status.ErrorReason, status.ErrorMessage = nil, nil
	if failed {
		status.ErrorMessage = ptr.To(failure.Message)
		if failure.Reason == infrav1.InvalidSpecReason {
			status.ErrorReason = ptr.To(mapiv1beta1.InvalidConfigurationMachineError)
		}
	}
	hasVM := m.TwinID() != ""
	switch {
	case m.Deleting():
		status.Phase = ptr.To(mapiv1beta1.PhaseDeleting)
	case failed:
		status.Phase = ptr.To(mapiv1beta1.PhaseFailed)
	case hasVM && status.NodeRef != nil:
		status.Phase = ptr.To(mapiv1beta1.PhaseRunning)
	case hasVM:
		status.Phase = ptr.To(mapiv1beta1.PhaseProvisioned)
	default:
		status.Phase = ptr.To(mapiv1beta1.PhaseProvisioning)
	}

	exists := mapiv1beta1.Condition{Type: mapiv1beta1.InstanceExistsCondition, Status: corev1.ConditionTrue}
	if !hasVM {
		exists = warning(exists.Type, mapiv1beta1.InstanceNotCreatedReason, "Instance has not been created")
		// That it is on its way is not worth a write, after which the Machine API would try the fence again.
		if m.Readiness().Reason != infrav1.VMCreatingReason {
			exists.Message += m.Detail()
		}
	} else if failed {
		exists = warning(exists.Type, mapiv1beta1.InstanceMissingReason, failure.Message)
	}
	SetCondition(&status.Conditions, now, exists)
	SetCondition(&status.Conditions, now, hookCondition(mapiv1beta1.MachineDrainable, m.Twin.Spec.LifecycleHooks.PreDrain))
	SetCondition(&status.Conditions, now, hookCondition(mapiv1beta1.MachineTerminable, m.Twin.Spec.LifecycleHooks.PreTerminate))
	if m.CAPI == nil || !marks.Deleting(m.CAPI) {
		return status, nil
	}
	if c := conditions.Get(m.CAPI, clusterv1.MachineDeletingCondition); c != nil {
		if slices.Contains(pastDrain, c.Reason) {
			SetCondition(&status.Conditions, now, mapiv1beta1.Condition{Type: mapiv1beta1.MachineDrained, Status: corev1.ConditionTrue})
		} else if c.Reason == clusterv1.MachineDeletingDrainingNodeReason {
			SetCondition(&status.Conditions, now, warning(mapiv1beta1.MachineDrained, mapiv1beta1.MachineDrainError, c.Message))
		}
	}
	return status, nil
}

// pastDrain lists the stages of a deletion that follow the drain.
var pastDrain = []string{
	clusterv1.MachineDeletingWaitingForVolumeDetachReason,
	clusterv1.MachineDeletingWaitingForPreTerminateHookReason,
	clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason,
	clusterv1.MachineDeletingWaitingForBootstrapDeletionReason,
	clusterv1.MachineDeletingDeletingNodeReason,
	clusterv1.MachineDeletingDeletionCompletedReason,
}

func setVMUUID(status *mapiv1beta1.MachineStatus, m *inventory.Machine) error {
	var provider mapiv1.NutanixMachineProviderStatus
	if status.ProviderStatus != nil && len(status.ProviderStatus.Raw) > 0 {
		if err := json.Unmarshal(status.ProviderStatus.Raw, &provider); err != nil {
			return err
		}
	}
	known := ptr.Deref(provider.VmUUID, "")
	uuid := cmp.Or(strings.TrimPrefix(m.ConfirmedID(), infrav1.ProviderIDPrefix), known, strings.TrimPrefix(m.TwinID(), infrav1.ProviderIDPrefix))
	if uuid == known {
		return nil
	}
	provider.VmUUID = &uuid
	raw, err := json.Marshal(provider)
	status.ProviderStatus = &runtime.RawExtension{Raw: raw}
	return err
}

func hookCondition(kind mapiv1beta1.ConditionType, hooks []mapiv1beta1.LifecycleHook) mapiv1beta1.Condition {
	if len(hooks) == 0 {
		return mapiv1beta1.Condition{Type: kind, Status: corev1.ConditionTrue}
	}
	// The Machine API writes these too while a twin is being deleted. Its words, so that neither undoes the other.
	operation := "Drain"
	if kind == mapiv1beta1.MachineTerminable {
		operation = "Terminate"
	}
	return warning(kind, mapiv1beta1.MachineHookPresent, fmt.Sprintf("%s operation currently blocked by: %+v", operation, hooks))
}

func warning(kind mapiv1beta1.ConditionType, reason, message string) mapiv1beta1.Condition {
	return mapiv1beta1.Condition{
		Type: kind, Status: corev1.ConditionFalse, Severity: mapiv1beta1.ConditionSeverityWarning, Reason: reason, Message: message,
	}
}

// SetCondition sets a Machine API condition, keeping its time unless its status changes.
func SetCondition(list *[]mapiv1beta1.Condition, now time.Time, c mapiv1beta1.Condition) {
	c.LastTransitionTime = metav1.NewTime(now).Rfc3339Copy()
	i := slices.IndexFunc(*list, func(old mapiv1beta1.Condition) bool { return old.Type == c.Type })
	if i < 0 {
		*list = append(*list, c)
		return
	}
	if (*list)[i].Status == c.Status {
		c.LastTransitionTime = (*list)[i].LastTransitionTime
	}
	(*list)[i] = c
}
