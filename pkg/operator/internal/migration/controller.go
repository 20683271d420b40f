// Package migration keeps each Nutanix MachineSet of the Machine API, and each
// Machine that has no set, in step with its Cluster API twin, and hands it over
// from one API to the other.
//
// Authority moves one machine at a time, in one write: the patch that swaps the
// Machine API's finalizer on the twin for ours, or back. Everything before that
// write is paused and can be thrown away; everything after it can be repeated.
package migration

import (
	"context"
	"errors"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

const (
	workers = 4
	// recheck covers what no watch reports: Secrets, and the other components.
	recheck = 30 * time.Second
	// retry is how soon a wait is looked at again, should no event come.
	retry = 2 * time.Second
)

// Options connect the bridge to the rest of the operator.
type Options struct {
	// Ready returns why no migration may start, or nil. An error whose
	// Temporary method returns true makes a request wait instead of failing.
	Ready func(context.Context) error
}

type reconciler struct {
	client client.Client
	api    client.Reader
	events events.EventRecorder
	ready  func(context.Context) error
}

// Setup adds the bridge to a manager whose cache holds the Machine API's namespace.
func Setup(mgr ctrl.Manager, options Options) error {
	r := &reconciler{
		client: mgr.GetClient(),
		api:    mgr.GetAPIReader(),
		events: mgr.GetEventRecorder("capibridge"),
		ready:  options.Ready,
	}
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), &mapiv1beta1.Machine{}, ownerIndex, ownerIndexValues); err != nil {
		return err
	}
	b := ctrl.NewControllerManagedBy(mgr).Named("bridge").WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](20*time.Millisecond, 10*time.Second),
	})
	for _, kind := range watched() {
		b = b.Watches(kind, handler.EnqueueRequestsFromMapFunc(r.requestsFor))
	}
	return b.Complete(r)
}

// Reconcile works from the cache for as long as nothing but a twin's upkeep is
// needed. Any other write starts the pass again on uncached reads.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	subject := subjectOf(request)
	live := false
	for {
		w, err := r.load(ctx, subject, live)
		if err != nil {
			return reconcile.Result{}, err
		}
		after, err := w.reconcile(ctx)
		switch {
		case errors.Is(err, errReload):
			live = true
		case stale(err):
			return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
		default:
			return reconcile.Result{RequeueAfter: after}, err
		}
	}
}

func (w *world) reconcile(ctx context.Context) (time.Duration, error) {
	if w.handover == nil {
		return 0, w.createHandover(ctx)
	}
	phase := w.handover.Spec.Phase
	if phase != bridgev1.PhaseDetaching && !w.wanted() {
		return w.finish(ctx, w.retire(ctx))
	}
	if cause := w.cascade(); cause != "" && phase != bridgev1.PhaseDetaching {
		return w.finish(ctx, w.escapeCascade(ctx, cause))
	}
	if err := w.recordRequest(ctx); err != nil {
		return 0, err
	}
	err := w.run(ctx)
	if next := handover.After(phase, w.handover.Spec.Target); err == nil && next != phase {
		err = w.enter(ctx, next)
	}
	return w.finish(ctx, err)
}

// run does the work of the current phase. It returns nil once that is done.
func (w *world) run(ctx context.Context) error {
	var steps []func(context.Context) error
	switch w.handover.Spec.Phase {
	case bridgev1.PhaseMachineAPI:
		steps = append(steps, w.mirror, w.runChecks, w.admit)
	case bridgev1.PhaseFencing:
		steps = append(steps, w.syncTwins, w.proveFence, w.stopMachineAPI, w.settleMachineAPI)
	case bridgev1.PhaseAdopting:
		steps = append(steps, w.syncTwins, w.ensureDeployment, w.stopClusterAPI, w.buildSet, w.adoptMachines, w.dropOtherSets)
	case bridgev1.PhaseReleasing:
		steps = append(steps, w.repair, w.syncTwins, w.releaseMachines, w.releaseSet, w.releaseDeployment)
	case bridgev1.PhaseClusterAPI:
		steps = append(steps, w.syncTwins, w.followDeletion, w.repair, w.syncTemplate, w.syncReplicas, w.prune, w.startDetach)
	case bridgev1.PhasePausing:
		steps = append(steps, w.syncTwins, w.stopClusterAPI, w.syncReplicas, w.settleClusterAPI)
	case bridgev1.PhaseReturning:
		steps = append(steps, w.syncTwins, w.returnMachines, w.dropSets, w.syncReplicas)
	case bridgev1.PhaseUnfencing:
		steps = append(steps, w.proveNoFence, w.syncReplicas, w.resumeMachineAPI)
	case bridgev1.PhaseDetaching:
		steps = append(steps, w.standAlone, w.dropFront, w.dropMarks)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// finish reports the outcome of a pass, and says when to look again.
func (w *world) finish(ctx context.Context, outcome error) (time.Duration, error) {
	if errors.Is(outcome, errReload) || stale(outcome) {
		return 0, outcome
	}
	if err := w.report(ctx, outcome); err != nil {
		return 0, err
	}
	var wait *waiting
	switch {
	case errors.As(outcome, &wait):
		return wait.after, nil
	case outcome != nil:
		return 0, outcome
	case w.handover.Spec.Phase != bridgev1.PhaseMachineAPI:
		return 0, nil
	case verdict(w.checks) != metav1.ConditionTrue:
		return retry, nil
	default:
		return recheck, nil
	}
}

// enter records a new phase, which the next pass carries out.
func (w *world) enter(ctx context.Context, phase bridgev1.Phase) error {
	if err := w.patch(ctx, w.handover, func() { w.handover.Spec.Phase = phase }); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Entered phase", "phase", phase)
	w.event(corev1.EventTypeNormal, string(phase), "%s", phaseMessages[phase])
	return errReload
}

var phaseMessages = map[bridgev1.Phase]string{
	bridgev1.PhaseMachineAPI: "The Machine API is in control",
	bridgev1.PhaseFencing:    "Stopping the Machine API",
	bridgev1.PhaseAdopting:   "Building the Cluster API objects, paused",
	bridgev1.PhaseReleasing:  "Releasing the Cluster API objects",
	bridgev1.PhaseClusterAPI: "Cluster API is in control",
	bridgev1.PhasePausing:    "Stopping Cluster API",
	bridgev1.PhaseReturning:  "Returning the machines to the Machine API",
	bridgev1.PhaseUnfencing:  "Letting the Machine API resume",
	bridgev1.PhaseDetaching:  "Removing the Machine API objects, and keeping the machines",
}

func (w *world) event(eventType, reason, format string, args ...any) {
	regarding := w.front()
	if regarding == nil {
		regarding = w.handover
	}
	w.events.Eventf(regarding, nil, eventType, reason, "Handover", format, args...)
}
