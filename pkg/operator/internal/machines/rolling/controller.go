// Package rolling watches over the pools that core rolls by itself. It has their templates
// checked, tells core whether a rollout may go on, and reports each in a MachineRollout.
package rolling

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
	"github.com/capibridge/capibridge/pkg/internal/rollingupdate"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/holds"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/members"
)

// These cover what no watch reports: the holds, Nodes and the clock.
const (
	recheckRolling = 5 * time.Second
	recheckIdle    = 30 * time.Second
)

// Grants returns what the controller needs.
func Grants() components.Grants {
	rule := components.Rule
	return members.Grants().Add(components.Grants{Cluster: holds.Rules(), MachineNamespace: []rbacv1.PolicyRule{
		rule(bridgev1.GroupVersion.Group, "handovers", "list watch"),
		rule(bridgev1.GroupVersion.Group, "machinerollouts", "list watch create delete"),
		rule(bridgev1.GroupVersion.Group, "machinerollouts/status", "patch"),
		rule(clusterv1.GroupVersion.Group, "clusters machinesets", "list watch"),
		rule(clusterv1.GroupVersion.Group, "machinedeployments", "list watch patch"),
		rule(infrav1.GroupVersion.Group, "nutanixmachinetemplates", "list watch"),
		rule(infrav1.GroupVersion.Group, "nutanixpreflights", "list watch create patch"),
		rule("events.k8s.io", "events", "create patch"),
	}})
}

type reconciler struct {
	client client.Client
	api    client.Reader
	events events.EventRecorder
	clock  clock.PassiveClock
}

// Setup adds the controller to a manager whose cache holds the machines' namespace.
func Setup(mgr ctrl.Manager, clock clock.PassiveClock) error {
	r := &reconciler{client: mgr.GetClient(), api: mgr.GetAPIReader(), events: mgr.GetEventRecorder("capibridge"), clock: clock}
	sameName := &handler.EnqueueRequestForObject{}
	return ctrl.NewControllerManagedBy(mgr).Named("rolling").For(&clusterv1.MachineDeployment{}).
		WithOptions(controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, recheckRolling)}).
		Watches(&bridgev1.Handover{}, sameName).Watches(&bridgev1.MachineRollout{}, sameName).Watches(&infrav1.NutanixPreflight{}, sameName).
		Watches(&clusterv1.MachineSet{}, members.EnqueuePool).Watches(&clusterv1.Machine{}, members.EnqueuePool).
		Watches(&infrav1.NutanixMachineTemplate{}, handler.EnqueueRequestsFromMapFunc(r.usersOf)).
		Complete(r)
}

func (r *reconciler) usersOf(ctx context.Context, template client.Object) (requests []ctrl.Request) {
	var deployments clusterv1.MachineDeploymentList
	if err := r.client.List(ctx, &deployments, client.InNamespace(template.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing MachineDeployments")
	}
	for i := range deployments.Items {
		if d := &deployments.Items[i]; d.Spec.Template.Spec.InfrastructureRef.Name == template.GetName() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(d)})
		}
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	after, err := r.reconcile(ctx, request.NamespacedName)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	deployment, err := find[clusterv1.MachineDeployment](ctx, r.client, key)
	if deployment == nil {
		return 0, err
	}
	cluster, err := find[clusterv1.Cluster](ctx, r.client, client.ObjectKey{Namespace: key.Namespace, Name: deployment.Spec.ClusterName})
	if cluster == nil {
		return recheckIdle, err
	}
	record, err := find[bridgev1.Handover](ctx, r.client, key)
	if err != nil {
		return 0, err
	}
	if record != nil || !rollingupdate.Applies(deployment, cluster) {
		return 0, r.tellCore(ctx, deployment, rollingupdate.Undecided)
	}
	p, err := r.read(ctx, deployment, cluster)
	if err != nil {
		return 0, err
	}
	// Each step is tried whatever became of the last, so that a failed write cannot keep a hold from core.
	err = errors.Join(r.askProvider(ctx, p), r.turnOver(ctx, p))
	if !rollout.Active(p.rollout, deployment) {
		return recheckIdle, errors.Join(err, r.tellCore(ctx, deployment, rollingupdate.Undecided))
	}
	state, clearance := p.next(r.findHold(ctx, p))
	return recheckRolling, errors.Join(err, r.tellCore(ctx, deployment, clearance), r.report(ctx, p, state))
}

func (r *reconciler) read(ctx context.Context, deployment *clusterv1.MachineDeployment, cluster *clusterv1.Cluster) (*pool, error) {
	p, key := &pool{deployment: deployment, cluster: cluster, now: r.clock.Now()}, client.ObjectKeyFromObject(deployment)
	var (
		sets clusterv1.MachineSetList
		errs [5]error
	)
	errs[0] = r.client.List(ctx, &sets, client.InNamespace(key.Namespace), client.UnsafeDisableDeepCopy)
	p.machines, errs[1] = members.Of(ctx, r.client, deployment)
	p.rollout, errs[2] = find[bridgev1.MachineRollout](ctx, r.client, key)
	p.preflight, errs[3] = find[infrav1.NutanixPreflight](ctx, r.client, key)
	p.template, errs[4] = find[infrav1.NutanixMachineTemplate](ctx, r.client, client.ObjectKey{Namespace: key.Namespace, Name: p.templateName()})
	p.sets = rollingupdate.SetsOf(deployment, sets.Items, p.now)
	p.kept = rollingupdate.KeptOf(deployment, p.sets, p.machines)
	return p, errors.Join(errs[:]...)
}

// find returns nil if there is no such object.
func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, from client.Reader, key client.ObjectKey) (P, error) {
	o := P(new(T))
	if err := from.Get(ctx, key, o); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return o, nil
}

// askProvider keeps a NutanixPreflight for the pool's present template. p keeps the one that was read.
func (r *reconciler) askProvider(ctx context.Context, p *pool) error {
	if p.preflight == nil {
		question := &infrav1.NutanixPreflight{ObjectMeta: metav1.ObjectMeta{Namespace: p.deployment.Namespace, Name: p.deployment.Name}}
		prismhealth.Ask(question, p.deployment, p.template)
		return r.client.Create(ctx, question)
	}
	question := p.preflight.DeepCopy()
	if prismhealth.Ask(question, p.deployment, p.template); equality.Semantic.DeepEqual(question, p.preflight) {
		return nil
	}
	return r.client.Patch(ctx, question, client.MergeFrom(p.preflight))
}

// turnOver ends a MachineRollout that is not about this pool's rollout, and makes one for a rollout that has none.
func (r *reconciler) turnOver(ctx context.Context, p *pool) error {
	if why := p.cancellation(); why.Phase != "" {
		if err := r.writeStatus(ctx, p, why, p.rollout.DeepCopy()); err != nil {
			return err
		}
	}
	if rollout.Active(p.rollout, p.deployment) || !rollingupdate.Due(p.sets, p.kept) {
		return nil
	}
	if last := p.rollout; last != nil {
		if err := r.client.Delete(ctx, last, client.Preconditions{UID: &last.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	next := rollout.New(p.deployment.Name, p.deployment)
	next.Spec.Automatic = true
	if err := r.client.Create(ctx, next); err != nil {
		return err
	}
	p.rollout = next
	return nil
}

// findHold takes a failed read for a hold.
func (r *reconciler) findHold(ctx context.Context, p *pool) rollout.State {
	var nodes []*corev1.Node
	for _, m := range p.machines {
		if m.Node != nil {
			nodes = append(nodes, m.Node)
		}
	}
	hold, err := holds.Find(ctx, r.api, nodes)
	if err != nil {
		return state(bridgev1.RolloutHeld, bridgev1.SyncingReason, "%v", err)
	}
	return hold
}

// tellCore needs no lock, as a clearance names the spec that it is for.
func (r *reconciler) tellCore(ctx context.Context, deployment *clusterv1.MachineDeployment, clearance rollingupdate.Clearance) error {
	value := clearance.AnnotationFor(deployment)
	if deployment.Annotations[names.ClearanceAnnotation] == value {
		return nil
	}
	text := "null"
	if value != "" {
		text = strconv.Quote(value)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, names.ClearanceAnnotation, text)
	return client.IgnoreNotFound(r.client.Patch(ctx, deployment.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}

func (r *reconciler) report(ctx context.Context, p *pool, s rollout.State) error {
	next := p.rollout.DeepCopy()
	p.count(&next.Status, s)
	return r.writeStatus(ctx, p, s, next)
}

func (r *reconciler) writeStatus(ctx context.Context, p *pool, s rollout.State, next *bridgev1.MachineRollout) error {
	before := p.rollout
	if s.Set(next, p.now); equality.Semantic.DeepEqual(next.Status, before.Status) {
		return nil
	}
	if err := r.client.Status().Patch(ctx, next, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("writing the status of MachineRollout %s: %w", next.Name, err)
	}
	if p.rollout = next; s.Phase != before.Status.Phase {
		eventType := corev1.EventTypeNormal
		if s.Phase == bridgev1.RolloutStalled {
			eventType = corev1.EventTypeWarning
		}
		r.events.Eventf(p.deployment, nil, eventType, "Rollout"+string(s.Phase), "Roll", "The rollout is %s: %.900s", s.Phase, s.Message)
	}
	return nil
}
