package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

// staleAfter is how long a Lease may go unrenewed. A leader renews it every 5 s, and in some releases every 26 s.
func staleAfter(lease coordinationv1.LeaseSpec) time.Duration {
	return max(20*time.Second, time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0))*time.Second/3)
}

// component is one of capibridge's three programs.
type component struct {
	title, reason string
	// deployments are the names that its Deployment can have. The first is also its pods' name label.
	deployments []string
	lease       string
	// effect is what users lose while it is not running.
	effect string
}

var (
	operator = component{
		"the operator", "OperatorNotRunning", []string{names.OperatorServiceAccount, packaging.OLMDeployment}, names.OperatorServiceAccount,
		"no set is migrated or rolled back, 'oc scale machineset' does nothing to a migrated set, and the status is out of date",
	}
	operands = []component{{
		"Cluster API core", "CoreNotRunning", []string{names.CoreServiceAccount}, names.CoreLease,
		"Cluster API scales, drains and repairs nothing, and migrations and rollbacks wait",
	}, {
		"the provider", "ProviderNotRunning", []string{names.ProviderServiceAccount}, names.ProviderServiceAccount,
		"Cluster API creates and deletes no VM, and migrations and rollbacks wait",
	}}
)

// OutageKind says how an outage can be expected to end.
type OutageKind int

const (
	// Stopped means that someone deleted the Deployment or scaled it to 0, so it lasts until that is undone.
	Stopped OutageKind = iota
	// Failed means a crash or a hang, which may end by itself after some minutes.
	Failed
	// Restarting means that the Lease is free, as it is for some seconds after a clean stop.
	Restarting
)

// Outage is a component that is not running.
type Outage struct {
	Kind          OutageKind
	component     component
	cause, remedy string
	// Deployment is its name, or is empty if there is none.
	Deployment string
}

// IsOperator is false for an outage of core or the provider.
func (o *Outage) IsOperator() bool { return o.component.reason == operator.reason }

// Reason is the code by which a script knows which component is not running.
func (o *Outage) Reason() string { return o.component.reason }

// Summary is the short form of Error.
func (o *Outage) Summary() string { return o.component.title + " is not running" }

// Cause says how it is known that the component is not running.
func (o *Outage) Cause() string { return o.cause }

// Effect says what users lose until it runs.
func (o *Outage) Effect() string { return o.component.effect }

// HasPod says whether a pod is the component's.
func (o *Outage) HasPod(pod *corev1.Pod) bool {
	return pod.Labels[packaging.NameLabel] == o.component.deployments[0]
}

func (o *Outage) Error() string {
	text := fmt.Sprintf("%s: %s\n  Until it runs, %s.\n  %s", o.Summary(), o.cause, o.component.effect, o.remedy)
	if o.IsOperator() {
		text += "\n  To give the machines back to the Machine API without it, see " + packaging.Repository + "/blob/main/docs/rollback-without-operator.md"
	}
	return text
}

// Components says which of capibridge's programs are not running. It goes by Deployments,
// pods and Leases, since a status is only as fresh as the program that writes it.
type Components struct {
	// Operator is nil while the operator runs, and where capibridge is not installed.
	Operator *Outage
	// Operands are the outages of core and the provider.
	Operands []*Outage
	// Unknown is why the user may not look.
	Unknown error
}

// ReadComponents takes the API server's time, which is closer to a Lease's than this computer's may be.
func ReadComponents(ctx context.Context, c client.Client, now func() time.Time) (Components, error) {
	found, err := readComponents(ctx, c, now)
	switch {
	case apierrors.IsForbidden(err):
		return Components{Unknown: fmt.Errorf("cannot tell whether the operator, Cluster API core and the provider are running: %w", err)}, nil
	case err != nil:
		return Components{}, fmt.Errorf("checking that the operator is running: %w", err)
	}
	return found, nil
}

func readComponents(ctx context.Context, c client.Client, now func() time.Time) (found Components, err error) {
	var w workloads
	for _, into := range []client.ObjectList{&w.deployments, &w.pods, &w.leases} {
		if err := c.List(ctx, into, client.InNamespace(names.OperatorNamespace)); err != nil {
			return found, err
		}
	}
	w.now = now()
	if len(w.deployments.Items) == 0 {
		// Deleting the namespace leaves the Handovers, and with them the fence.
		if err := c.List(ctx, &bridgev1.HandoverList{}, client.InNamespace(names.MachineNamespace), client.Limit(1)); Absent(err) {
			return found, nil
		} else if err != nil {
			return found, err
		}
	}
	found.Operator = w.outage(operator)
	for _, operand := range operands {
		if o := w.outage(operand); o != nil {
			found.Operands = append(found.Operands, o)
		}
	}
	if len(found.Operands) == 0 {
		return found, nil
	}
	config, err := ReadConfig(ctx, c)
	if idleMessage(config) != "" {
		found.Operands = nil
	}
	return found, err
}

// idleMessage says why the operator has installed no operand, if it means not to.
func idleMessage(config *bridgev1.CAPIBridge) string {
	if config == nil {
		return ""
	}
	available := meta.FindStatusCondition(config.Status.Conditions, bridgev1.AvailableCondition)
	if available == nil {
		return ""
	}
	conflict := meta.FindStatusCondition(config.Status.Conditions, bridgev1.ConflictingCondition)
	gaveWay := available.Status == metav1.ConditionTrue && conflict != nil && conflict.Status == metav1.ConditionTrue && conflict.Reason == available.Reason
	if gaveWay || slices.Contains([]string{"Removed", "Unmanaged", "UnsupportedPlatform", "NamespaceMissing"}, available.Reason) {
		return available.Message
	}
	return ""
}

// Problems lists the outages, or that they are unknown.
func (c Components) Problems() []Problem {
	if c.Unknown != nil {
		return []Problem{{"ComponentsUnknown", c.Unknown.Error()}}
	}
	var out []Problem
	for _, o := range append([]*Outage{c.Operator}, c.Operands...) {
		if o != nil {
			out = append(out, Problem{o.component.reason, o.Error()})
		}
	}
	return out
}

// workloads is one read of the operator's namespace.
type workloads struct {
	deployments appsv1.DeploymentList
	pods        corev1.PodList
	leases      coordinationv1.LeaseList
	now         time.Time
}

func (w workloads) outage(c component) *Outage {
	const in = " -n " + names.OperatorNamespace
	deployment := w.deployment(c)
	down := func(kind OutageKind, cause, remedy string) *Outage {
		return &Outage{kind, c, cause, remedy, ptr.Deref(deployment, appsv1.Deployment{}).Name}
	}
	switch {
	case deployment == nil && c.reason == operator.reason:
		return down(Stopped, "it has no Deployment in "+names.OperatorNamespace, "Install it again, the way that you did before, and it carries on.")
	case deployment == nil:
		return down(Stopped, "it has no Deployment in "+names.OperatorNamespace, "The operator installs it: check 'oc get capibridge "+names.Config+" -o yaml'.")
	case ptr.Deref(deployment.Spec.Replicas, 1) == 0:
		name := "deployment/" + deployment.Name
		return down(Stopped, name+" is scaled to 0", "Start it with 'oc scale "+name+in+" --replicas=1'.")
	}

	var lease coordinationv1.LeaseSpec
	if at := slices.IndexFunc(w.leases.Items, func(l coordinationv1.Lease) bool { return l.Name == c.lease }); at >= 0 {
		lease = w.leases.Items[at].Spec
	}
	name, started := "deployment/"+deployment.Name, w.oldestProcess(c)
	remedy := "See 'oc get pods" + in + "' and 'oc logs " + name + in + "'."
	const afterCrash = " After a crash, the next process waits about two and a half minutes for the Lease."
	switch free := ptr.Deref(lease.HolderIdentity, "") == "" || lease.RenewTime == nil; {
	case free && started.IsZero():
		return down(Restarting, name+" has no running pod", remedy)
	case free:
		return down(Restarting, "no pod of "+name+" has taken its Lease", remedy)
	case started.IsZero():
		return down(Failed, name+" has no running pod", remedy+afterCrash)
	case started.After(lease.RenewTime.Time):
		return down(Failed, "the process that held its Lease has ended", remedy+afterCrash)
	case w.now.Sub(lease.RenewTime.Time) > staleAfter(lease):
		return down(Failed, "its Lease was last renewed at "+lease.RenewTime.UTC().Format(time.RFC3339), remedy+afterCrash)
	}
	return nil
}

// deployment returns the first that exists, since OLM's copy of the operator stands by while the other does.
func (w workloads) deployment(c component) *appsv1.Deployment {
	for _, name := range c.deployments {
		if at := slices.IndexFunc(w.deployments.Items, func(d appsv1.Deployment) bool { return d.Name == name && d.DeletionTimestamp == nil }); at >= 0 {
			return &w.deployments.Items[at]
		}
	}
	return nil
}

// oldestProcess is when the component's longest-running container started, or zero if none runs.
func (w workloads) oldestProcess(c component) (started time.Time) {
	for _, pod := range w.pods.Items {
		for _, container := range pod.Status.ContainerStatuses {
			if running := container.State.Running; running != nil && pod.Labels[packaging.NameLabel] == c.deployments[0] &&
				(started.IsZero() || running.StartedAt.Time.Before(started)) {
				started = running.StartedAt.Time
			}
		}
	}
	return started
}
