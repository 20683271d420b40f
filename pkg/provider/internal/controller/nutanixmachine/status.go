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
func (p *pass) Event(warning bool, reason, message string) {
	kind := corev1.EventTypeNormal
	if warning {
		kind = corev1.EventTypeWarning
	}
	if len(message) > maxNote {
		message = strings.ToValidUTF8(message[:maxNote], "")
	}
	p.Recorder.Eventf(p.object, nil, kind, reason, reason, "%s", message)
}

func (p *pass) reportPaused(ctx context.Context, by string) error {
	next := p.object.DeepCopy()
	p.setCondition(next, config.PausedCondition(by, next.Generation))
	return p.patchStatus(ctx, next)
}

// report derives the status from what the pass saw, and from what it ended on.
func (p *pass) report(ctx context.Context, wait *vm.Wait) error {
	next := p.object.DeepCopy()
	status := &next.Status
	p.setCondition(next, config.PausedCondition("", next.Generation))
	if seen := p.seen; seen != nil {
		status.Initialization.Provisioned = ptr.To(true)
		status.VMUUID, status.Addresses = p.vm.UUID, seen.MachineAddresses
		status.Region, status.Zone = cmp.Or(seen.Region, status.Region), cmp.Or(seen.Zone, status.Zone)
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
		p.setCondition(next, available)
		// Cluster API counts a Machine that is not ready as one it can spare, and
		// losing sight of Prism says nothing about a VM.
		if status.VMUUID == "" || !next.DeletionTimestamp.IsZero() {
			p.setCondition(next, ready)
		}
	default:
		p.setCondition(next, ready)
		if p.vm.Account != nil {
			p.setCondition(next, available)
		}
	}

	before := p.object
	if err := p.patchStatus(ctx, next); err != nil {
		return err
	}
	p.announce(ctx, before)
	return nil
}

// announce tells of a change in the Ready condition's reason.
func (p *pass) announce(ctx context.Context, before *infrav1.NutanixMachine) {
	was := meta.FindStatusCondition(before.Status.Conditions, infrav1.ReadyCondition)
	is := meta.FindStatusCondition(p.object.Status.Conditions, infrav1.ReadyCondition)
	if is == nil || was != nil && was.Reason == is.Reason {
		return
	}
	ctrl.LoggerFrom(ctx).Info("Machine changed state", "reason", is.Reason, "message", is.Message)
	switch {
	case !routine[is.Reason]:
		p.Event(true, is.Reason, is.Message)
	case is.Reason == infrav1.WaitingForImageReason:
		p.Event(false, is.Reason, is.Message)
	case is.Reason == infrav1.ReadyReason && p.memory.created:
		p.memory.created = false
		p.Provisioned(p.Clock.Since(p.object.CreationTimestamp.Time))
	case is.Reason == infrav1.ReadyReason && before.Status.VMUUID == "":
		p.Event(false, "VMAdopted", "Adopted VM "+p.vm.UUID)
	}
}

func (p *pass) setCondition(on *infrav1.NutanixMachine, c metav1.Condition) {
	c.ObservedGeneration, c.LastTransitionTime = on.Generation, metav1.NewTime(p.Clock.Now())
	meta.SetStatusCondition(&on.Status.Conditions, c)
}

func (p *pass) patchStatus(ctx context.Context, next *infrav1.NutanixMachine) error {
	if equality.Semantic.DeepEqual(p.object.Status, next.Status) {
		return nil
	}
	if err := p.Client.Status().Patch(ctx, next, client.MergeFrom(p.object)); err != nil {
		return err
	}
	p.wrote(next)
	return nil
}
