package nutanixmachine

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// maxNote is the API server's limit on an event's text.
const maxNote = 1024

// routine are the reasons that a healthy machine passes through.
var routine = map[string]bool{
	infrav1.ReadyReason: true, infrav1.VMCreatingReason: true, infrav1.WaitingForAddressReason: true, infrav1.VMDeletingReason: true,
	infrav1.WaitingForImageReason: true, infrav1.WaitingForBootstrapDataReason: true,
}

// Event implements vm.Host.
func (s *scope) Event(warning bool, reason, message string) {
	kind := corev1.EventTypeNormal
	if warning {
		kind = corev1.EventTypeWarning
	}
	if len(message) > maxNote {
		message = strings.ToValidUTF8(message[:maxNote], "")
	}
	s.Recorder.Eventf(s.nutanixMachine, nil, kind, reason, reason, "%s", message)
}

func (s *scope) reportPaused(ctx context.Context, by string) error {
	next := s.nutanixMachine.DeepCopy()
	s.setCondition(next, config.PausedCondition(by, next.Generation))
	return s.patchStatus(ctx, next)
}

// report derives the status from what the reconcile saw, and from what it ended on.
func (s *scope) report(ctx context.Context, wait *vm.Wait) error {
	next := s.nutanixMachine.DeepCopy()
	status := &next.Status
	s.setCondition(next, config.PausedCondition("", next.Generation))
	if seen := s.observed; seen != nil {
		var err error
		if status.FailureDomain, err = s.failureDomain(ctx, seen); err != nil {
			return err
		}
		status.Initialization.Provisioned = ptr.To(true)
		status.VMUUID, status.Addresses = s.vm.UUID, seen.MachineAddresses
		status.Region, status.Zone = cmp.Or(seen.Region, status.Region), cmp.Or(seen.Zone, status.Zone)
		status.ZoneUUID = cmp.Or(seen.Element, status.ZoneUUID)
		status.InstanceType = cmp.Or(seen.Hypervisor, status.InstanceType)
		status.PowerState, status.InstanceState = seen.PowerState, seen.State
	}

	ready := metav1.Condition{Type: infrav1.ReadyCondition, Status: metav1.ConditionTrue, Reason: infrav1.ReadyReason}
	available := metav1.Condition{Type: infrav1.PrismCentralAvailableCondition, Status: metav1.ConditionTrue, Reason: infrav1.AvailableReason}
	if wait != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, wait.Reason, wait.Message
	}
	switch {
	case wait != nil && wait.Reason == "":
	case wait != nil && wait.AboutAccess():
		available.Status, available.Reason, available.Message = metav1.ConditionFalse, wait.Reason, wait.Message
		if own := next.Spec.CredentialsSecret; own != nil {
			available.Message = "with the credentials in Secret " + own.Name + ": " + wait.Message
		}
		s.setCondition(next, available)
		// Cluster API counts a Machine that is not ready as one it can spare, and
		// losing sight of Prism says nothing about a VM.
		if !isProvisioned(status.Initialization) || !next.DeletionTimestamp.IsZero() {
			s.setCondition(next, ready)
		}
	default:
		s.setCondition(next, ready)
		if s.vm.Account != nil {
			s.setCondition(next, available)
		}
	}

	before := s.nutanixMachine
	if err := s.patchStatus(ctx, next); err != nil {
		return err
	}
	s.announce(ctx, before)
	s.announceOwnCredentials(before)
	return nil
}

// failureDomain returns the Machine's failure domain if the VM is there. An edit of
// the domain is for later machines, so the answer stands until the VM moves.
func (s *scope) failureDomain(ctx context.Context, seen *vm.Observation) (string, error) {
	name, was := s.machine.Spec.FailureDomain, s.nutanixMachine.Status
	if name == "" || was.FailureDomain == name && was.ZoneUUID == seen.Element {
		return name, nil
	}
	placement, err := s.Config.Placement(ctx, s.nutanixCluster, name)
	if vm.Explain(err) != nil {
		return "", nil //nolint:nilerr // Only a new VM needs its failure domain to exist.
	}
	if err != nil || !seen.IsOn(placement.PrismElementCluster) {
		return "", err
	}
	return name, nil
}

// announceOwnCredentials warns of what neither the NutanixCluster nor the Ready condition shows.
func (s *scope) announceOwnCredentials(before *infrav1.NutanixMachine) {
	conditions := s.nutanixMachine.Status.Conditions
	if s.nutanixMachine.Spec.CredentialsSecret == nil || !meta.IsStatusConditionTrue(conditions, infrav1.ReadyCondition) {
		return
	}
	was := meta.FindStatusCondition(before.Status.Conditions, infrav1.PrismCentralAvailableCondition)
	is := meta.FindStatusCondition(conditions, infrav1.PrismCentralAvailableCondition)
	if is != nil && is.Status == metav1.ConditionFalse && (was == nil || was.Reason != is.Reason) {
		s.Event(true, is.Reason, is.Message)
	}
}

// announce tells of a change in the Ready condition's reason.
func (s *scope) announce(ctx context.Context, before *infrav1.NutanixMachine) {
	was := meta.FindStatusCondition(before.Status.Conditions, infrav1.ReadyCondition)
	is := meta.FindStatusCondition(s.nutanixMachine.Status.Conditions, infrav1.ReadyCondition)
	if is == nil || was != nil && was.Reason == is.Reason {
		return
	}
	ctrl.LoggerFrom(ctx).Info("Machine changed state", "reason", is.Reason, "message", is.Message)
	switch {
	case !routine[is.Reason]:
		s.Event(true, is.Reason, is.Message)
	case is.Reason == infrav1.WaitingForImageReason:
		s.Event(false, is.Reason, is.Message)
	case is.Reason == infrav1.ReadyReason && s.memory.created:
		s.memory.created = false
		s.Provisioned(s.Clock.Since(s.nutanixMachine.CreationTimestamp.Time))
	case is.Reason == infrav1.ReadyReason && before.Status.VMUUID == "":
		s.Event(false, "VMAdopted", "Adopted VM "+s.vm.UUID)
	}
}

func (s *scope) setCondition(on *infrav1.NutanixMachine, c metav1.Condition) {
	c.ObservedGeneration, c.LastTransitionTime = on.Generation, metav1.NewTime(s.Clock.Now())
	meta.SetStatusCondition(&on.Status.Conditions, c)
}

func (s *scope) patchStatus(ctx context.Context, next *infrav1.NutanixMachine) error {
	if equality.Semantic.DeepEqual(s.nutanixMachine.Status, next.Status) {
		return nil
	}
	if err := s.Client.Status().Patch(ctx, next, client.MergeFrom(s.nutanixMachine)); err != nil {
		return err
	}
	s.wrote(next)
	return nil
}
