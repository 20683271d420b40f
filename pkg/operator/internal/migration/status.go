package migration

import (
	"context"
	"errors"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

// report writes the Handover's status, and the Machine API MachineSet's, from the outcome of a pass.
func (w *world) report(ctx context.Context, outcome error) error {
	synchronized := w.synchronized(outcome)
	// The set goes first. Writing to it wakes the Machine API after a rollback,
	// which a client that waits on the Handover may then rely on.
	if w.set != nil && !deleting(w.set) {
		if err := w.patchStatus(ctx, w.set, func() { w.fillSetStatus(synchronized) }); err != nil {
			return err
		}
	}
	h := w.handover
	return w.patchStatus(ctx, h, func() {
		h.Status.ObservedGeneration = h.Generation
		h.Status.Authority = h.Spec.Phase.Authority()
		if front := w.front(); front != nil {
			h.Status.SubjectGeneration = front.GetGeneration()
		}
		if w.deployment != nil {
			h.Status.TemplateName = w.deployment.Spec.Template.Spec.InfrastructureRef.Name
		}
		h.Status.Machines = int32(len(w.active()))
		h.Status.OutdatedMachines = w.outdated()
		h.Status.Checks = w.checks
		for _, c := range []metav1.Condition{synchronized, w.migratable(outcome), w.progressing(outcome)} {
			c.ObservedGeneration = h.Generation
			c.Message = clip(c.Message)
			meta.SetStatusCondition(&h.Status.Conditions, c)
		}
	})
}

// clip keeps a message within what a condition may hold.
func clip(message string) string {
	const most = 4000
	if runes := []rune(message); len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return message
}

func (w *world) synchronized(outcome error) metav1.Condition {
	c := metav1.Condition{Type: bridgev1.SynchronizedCondition, Status: metav1.ConditionFalse, Reason: bridgev1.SyncFailedReason}
	var wait *waiting
	steady := w.handover.Spec.Phase == bridgev1.PhaseClusterAPI
	switch {
	case w.conversionErr != nil:
		c.Reason, c.Message = bridgev1.ConversionFailedReason, w.conversionErr.Error()
		if steady {
			c.Message += "; the last template that converted stays in force"
		}
	case w.nameTaken:
		c.Message = w.nameTakenMessage()
	case outcome != nil && !errors.As(outcome, &wait):
		c.Message = outcome.Error()
	case len(w.twinProblems) > 0:
		c.Message = summarize(w.twinProblems)
	case wait != nil && (steady || wait.reason == reasonNoFront) && wait.reason != bridgev1.BlockedReason:
		c.Reason, c.Message = bridgev1.SyncingReason, wait.message
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, bridgev1.AsExpectedReason, phaseMessages[w.handover.Spec.Phase]
	}
	return c
}

func (w *world) migratable(outcome error) metav1.Condition {
	c := metav1.Condition{Type: bridgev1.MigratableCondition, Status: verdict(w.checks), Reason: bridgev1.AsExpectedReason}
	var wait *waiting
	switch {
	case w.handover.Spec.Phase != bridgev1.PhaseMachineAPI:
		c.Status, c.Message = metav1.ConditionTrue, "the checks passed when the migration started"
	case c.Status == metav1.ConditionFalse:
		c.Reason, c.Message = bridgev1.BlockedReason, summarize(findings(w.checks, bridgev1.CheckFailed))
	case c.Status == metav1.ConditionUnknown:
		c.Reason, c.Message = bridgev1.ChecksPendingReason, summarize(findings(w.checks, bridgev1.CheckPending))
	case outcome != nil && (!errors.As(outcome, &wait) || len(w.checks) == 0):
		c.Status, c.Reason, c.Message = metav1.ConditionUnknown, bridgev1.ChecksPendingReason, outcome.Error()
	}
	return c
}

func (w *world) progressing(outcome error) metav1.Condition {
	spec := w.handover.Spec
	c := metav1.Condition{Type: bridgev1.ProgressingCondition, Status: metav1.ConditionTrue}
	var wait *waiting
	switch {
	case errors.As(outcome, &wait) && wait.reason == bridgev1.BlockedReason:
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, wait.reason, wait.message
	case spec.Phase.Authority() == spec.Target && !w.detachAsked() || outcome == nil:
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, bridgev1.AsExpectedReason, phaseMessages[spec.Phase]
	case wait != nil:
		c.Reason, c.Message = wait.reason, wait.message
	default:
		c.Reason, c.Message = bridgev1.SyncFailedReason, outcome.Error()
	}
	return c
}

// active returns the machines that count towards the replicas.
func (w *world) active() []*pair {
	var active []*pair
	for _, p := range w.pairs {
		if !p.deleting() && (p.twin != nil || p.onClusterAPI()) {
			active = append(active, p)
		}
	}
	return active
}

// outdated names the machines that a template edit has left behind. Core cannot tell, because they share one set.
func (w *world) outdated() []string {
	if w.set == nil {
		return nil
	}
	desired, err := w.inForce()
	if err != nil {
		return nil
	}
	template := vmspec.Settings{Machine: desired.Deployment.Spec.Template.Spec, VM: desired.Template.Spec.Template.Spec}
	var outdated []string
	for _, p := range w.active() {
		is := &convert.Pair{Machine: p.machine, NutanixMachine: p.infra}
		if p.machine == nil || p.infra == nil {
			if p.twin == nil {
				continue
			}
			if is, err = convert.Machine(p.twin, w.options()); err != nil {
				outdated = append(outdated, p.name)
				continue
			}
		}
		if vmspec.Outdated(vmspec.Settings{Machine: is.Machine.Spec, VM: is.NutanixMachine.Spec}, template) {
			outdated = append(outdated, p.name)
		}
	}
	return outdated
}

func (w *world) fillSetStatus(synchronized metav1.Condition) {
	status := &w.set.Status
	c := mapiv1beta1.Condition{
		Type: bridgev1.SynchronizedCondition, Status: corev1.ConditionStatus(synchronized.Status),
		Reason: synchronized.Reason, Message: clip(synchronized.Message),
	}
	if synchronized.Status == metav1.ConditionFalse {
		c.Severity = mapiv1beta1.ConditionSeverityWarning
	}
	setCondition(&status.Conditions, c)
	if !w.followsProtocol() {
		return
	}
	if synchronized.Status == metav1.ConditionTrue {
		if status.AuthoritativeAPI == toMachineAPI {
			status.SynchronizedGeneration = max(status.SynchronizedGeneration, w.set.Generation)
		} else if status.AuthoritativeAPI == toClusterAPI && w.deployment != nil {
			status.SynchronizedGeneration = max(status.SynchronizedGeneration, w.deployment.Generation)
		}
	}
	if status.AuthoritativeAPI != toMachineAPI {
		w.countMachines(status)
	}
}

// countMachines does the counting that the Machine API stops once it is paused.
func (w *world) countMachines(status *mapiv1beta1.MachineSetStatus) {
	status.ObservedGeneration = w.set.Generation
	status.Replicas, status.FullyLabeledReplicas, status.ReadyReplicas, status.AvailableReplicas = 0, 0, 0, 0
	templateLabels := labels.SelectorFromValidatedSet(w.set.Spec.Template.Labels)
	for _, p := range w.active() {
		if p.twin == nil {
			continue
		}
		status.Replicas++
		if templateLabels.Matches(labels.Set(p.twin.Labels)) {
			status.FullyLabeledReplicas++
		}
		// Until core has looked at the Node, the twin's last word stands.
		ready := phase(p.twin) == mapiv1beta1.PhaseRunning
		available := ready
		if p.machine != nil && p.machine.Status.NodeRef.IsDefined() && !hasAnnotation(p.machine, clusterv1.MachineSkipRemediationAnnotation) {
			ready = conditions.IsTrue(p.machine, clusterv1.MachineNodeReadyCondition)
			available = ready && (w.set.Spec.MinReadySeconds == 0 || conditions.IsTrue(p.machine, clusterv1.MachineAvailableCondition))
		}
		if ready {
			status.ReadyReplicas++
		}
		if available {
			status.AvailableReplicas++
		}
	}
}
