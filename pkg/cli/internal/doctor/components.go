package doctor

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

const fencePolicy = "capibridge-fence"

// stale says what only a component knows, and so cannot be checked while it is down.
var stale = map[*diagnosis]string{
	operatorNotRunning: "the installation's conditions, handovers, rollouts, and whether sets are in step",
	coreNotRunning:     "the progress of drains and of scaling on Cluster API",
	providerNotRunning: "Prism Central, templates and VMs",
}

func (e *exam) checkComponents(ctx context.Context) {
	if !e.reader.knows(names.OperatorNamespace, &appsv1.DeploymentList{}, &corev1.PodList{}, &coordinationv1.LeaseList{}) {
		e.skip("whether the operator, core and the provider are running", "their objects cannot be read, so any status may be out of date")
		return
	}
	var deployments appsv1.DeploymentList
	e.reader.list(ctx, &deployments, names.OperatorNamespace)
	if !e.snap.Fleet.Installed && len(deployments.Items) == 0 {
		e.add(notInstalled, place{}, "the cluster has neither capibridge's operator nor its Handovers")
		e.skip(stale[providerNotRunning], "capibridge is not installed")
		return
	}
	if o := e.snap.Components.Operator; o != nil {
		e.reportOutage(ctx, o)
	} else if e.awaitsInstall() {
		e.add(installing, configPlace, e.installMessage())
	}
	for _, o := range e.snap.Components.Operands {
		// With no Deployment, it may be that none is wanted. Only the CAPIBridge can tell.
		if o.Deployment != "" || e.reader.knows("", &e.config) {
			e.reportOutage(ctx, o)
		}
	}
}

func (e *exam) reportOutage(ctx context.Context, o *fleet.Outage) {
	d := byCode(operatorNotRunning, coreNotRunning, providerNotRunning)[o.Reason()]
	e.skip(stale[d], o.Summary()+", so what it last reported may be out of date")
	if o.Deployment == "" && e.blame(o.Summary(), operatorNotRunning, installing) {
		return
	}
	at := place{name: o.Deployment}
	switch {
	case o.Deployment == "":
	case o.Kind == fleet.Stopped:
		d = d.with("Start it again.", "oc scale deployment/{name}"+inOperator+" --replicas=1")
	default:
		d = d.with("Act on what its pod's events and its log say. A new process takes over within 11 seconds after a clean stop, "+
			"and about two and a half minutes after a crash. Do not delete the Lease.", describePods, "oc logs deployment/{name}"+inOperator)
	}
	if o.Deployment != "" {
		at.object = "deployment/" + o.Deployment
	}
	e.add(d, at, fmt.Sprintf("%s: %s%s. Until it runs, %s", o.Summary(), o.Cause(), e.podTrouble(ctx, o), o.Effect()))
}

// podTrouble is what the scheduler or the kubelet says of a component's pod, in brackets.
func (e *exam) podTrouble(ctx context.Context, o *fleet.Outage) string {
	var pods corev1.PodList
	e.reader.list(ctx, &pods, names.OperatorNamespace)
	for _, pod := range pods.Items {
		if !o.HasPod(&pod) {
			continue
		}
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
				return fmt.Sprintf(" (pod %s: %s: %s)", pod.Name, c.Reason, c.Message)
			}
		}
		for _, c := range pod.Status.ContainerStatuses {
			if ended := c.LastTerminationState.Terminated; ended != nil {
				return fmt.Sprintf(" (pod %s last ended with code %d: %s)", pod.Name, ended.ExitCode, ended.Reason)
			}
			if waiting := c.State.Waiting; waiting != nil {
				return fmt.Sprintf(" (pod %s: %s: %s)", pod.Name, waiting.Reason, waiting.Message)
			}
		}
	}
	return ""
}

// down says whether a component is not running, whether or not that has a finding of its own.
func (e *exam) down(component *diagnosis) bool {
	return e.has(notInstalled) || slices.ContainsFunc(e.skipped, func(s Skipped) bool { return s.What == stale[component] })
}

// checkFence looks only while the operator would not put the policy back.
func (e *exam) checkFence(ctx context.Context) {
	repaired := !e.down(operatorNotRunning) && e.config.Spec.ManagementState != bridgev1.Unmanaged
	if repaired || !slices.ContainsFunc(e.sets, func(s *set) bool { return s.Phase.Fenced() }) {
		return
	}
	for _, object := range []client.Object{&admissionv1.ValidatingAdmissionPolicy{}, &admissionv1.ValidatingAdmissionPolicyBinding{}} {
		if e.reader.Get(ctx, client.ObjectKey{Name: fencePolicy}, object) != nil && e.reader.knows("", object) {
			e.add(fenceMissing, place{object: e.reader.resource(object).Resource + "/" + fencePolicy},
				"it does not exist, so the Machine API can create and delete the machines of a migrated set")
		}
	}
}
