// Package migration is the bridge. It keeps each Nutanix MachineSet of the Machine
// API, and each Machine that has no set, in step with its Cluster API objects, and
// hands it over from one API to the other. It runs each pool as a set with no MachineSet.
//
// A pass reads a snapshot, decides in package decide, and then writes. phases.go
// lists the steps of each phase.
package migration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/authority"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/preflight"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/rollouts"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/status"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/write"
)

const (
	workers = 4
	// recheck covers what no watch reports: Secrets, Nodes, the other components, and the end of a restore.
	recheck = 30 * time.Second
	// maxPasses is more than any run of phases needs that waits for nobody.
	maxPasses = 12
	// DefaultRestoreGrace is how long the objects of a restore are given to arrive.
	DefaultRestoreGrace = 30 * time.Second
)

// Options connect the bridge to the rest of the operator.
type Options struct {
	// Ready returns why no migration may start, or nil. A preflight.Temporary error makes a request wait instead of failing.
	Ready        func(context.Context) error
	Clock        clock.PassiveClock
	RestoreGrace time.Duration
	// MachineAPI is false on a cluster that lacks the Machine API's kinds, and so has only pools.
	MachineAPI bool
}

type reconciler struct {
	client client.Client
	reader *snapshot.Reader
	events events.EventRecorder
	ready  func(context.Context) error

	memories memories
}

// Setup adds the bridge to a manager whose cache holds the Machine API's namespace.
func Setup(mgr ctrl.Manager, options Options) error {
	r := &reconciler{
		client: mgr.GetClient(),
		reader: &snapshot.Reader{Cache: mgr.GetClient(), API: mgr.GetAPIReader(), Clock: options.Clock, RestoreGrace: options.RestoreGrace, MachineAPI: options.MachineAPI},
		events: mgr.GetEventRecorder("capibridge"),
		ready:  options.Ready,
	}
	if err := snapshot.AddIndexes(context.Background(), mgr.GetFieldIndexer(), options.MachineAPI); err != nil {
		return err
	}
	b := ctrl.NewControllerManagedBy(mgr).Named("bridge").WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](20*time.Millisecond, 10*time.Second),
	})
	for _, kind := range watched(options.MachineAPI) {
		b = b.Watches(kind, handler.EnqueueRequestsFromMapFunc(r.requestsFor))
	}
	return b.Complete(r)
}

// Reconcile works from the cache for as long as it writes only what a later pass
// can put right. Any other write starts the pass again on reads from the API server.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if left := time.Until(r.memories.of(subjectOf(request)).restUntil); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	for pass := 1; ; pass++ {
		s, err := r.read(ctx, subjectOf(request), pass > 1)
		if clash, ok := errors.AsType[*snapshot.NameClashError](err); ok {
			return reconcile.Result{RequeueAfter: recheck}, r.reportClash(ctx, subjectOf(request), clash)
		} else if err != nil {
			return reconcile.Result{}, err
		}
		machines := len(s.Machines)
		result := run(ctx, s)
		if errors.Is(result, outcome.ErrReload) {
			if pass < maxPasses {
				continue
			}
			result = fmt.Errorf("the objects kept changing through %d passes", maxPasses)
		}
		after, err := finish(ctx, s, result)
		r.memories.passEnded(s, machines, err)
		if outcome.Stale(err) {
			return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
		}
		if rolling := rollouts.Recheck(s); err == nil && rolling > 0 && (after == 0 || rolling < after) {
			after = rolling
		}
		return reconcile.Result{RequeueAfter: after}, err
	}
}

func (r *reconciler) read(ctx context.Context, id bridgev1.Subject, live bool) (*scope.Scope, error) {
	read, err := r.reader.Read(ctx, id, live)
	if err != nil {
		return nil, err
	}
	w := &write.Writer{Client: r.client, API: r.reader.API, Events: r.events, FromLive: live, Label: read.HandoverName()}
	// Events get a copy, because they are recorded while the object is being written.
	if o := read.Subject().Object(); o != nil {
		w.Regarding = o.DeepCopyObject().(client.Object)
	} else if read.Standalone && read.Deployment != nil {
		w.Regarding = read.Deployment.DeepCopy()
	} else {
		w.Regarding = read.Handover.DeepCopy()
	}
	return &scope.Scope{Snapshot: read, Writer: w, Reader: r.reader, Ready: r.ready, InStep: &r.memories.of(id).inStep}, nil
}

// run makes one pass. It returns nil if there is nothing left to do.
func run(ctx context.Context, s *scope.Scope) error {
	if s.Handover == nil {
		return authority.Open(ctx, s)
	}
	if len(s.Lost) > 0 && s.Phase().Fenced() && !s.Live {
		return outcome.ErrReload // The cache may show a Machine's deletion before its Node's.
	}
	if err := authority.NoticeRestore(ctx, s); err != nil {
		return err
	}
	for _, step := range steps(s.Snapshot) {
		if err := step(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// finish reports how a pass ended, and says when to look again.
func finish(ctx context.Context, s *scope.Scope, result error) (time.Duration, error) {
	if outcome.Stale(result) {
		return 0, result
	}
	if s.Handover == nil {
		return 0, cmp.Or(result, rollouts.ReportPolicy(ctx, s))
	}
	preflight.Recall(ctx, s)
	if err := cmp.Or(status.Report(ctx, s, result), rollouts.ReportWait(ctx, s, result), rollouts.ReportPolicy(ctx, s)); err != nil {
		return 0, err
	}
	wait, waiting := errors.AsType[*outcome.Wait](result)
	switch {
	case waiting:
		return wait.After, nil
	case result != nil:
		return 0, result
	case len(s.Problems) > 0 || s.Phase() == bridgev1.PhaseMachineAPI && preflight.Verdict(s.Checks) != metav1.ConditionTrue:
		return outcome.Retry, nil
	case s.Phase() == bridgev1.PhaseMachineAPI || preflight.Pending(s.Checks) || len(s.Lost) > 0 || s.Handover.Spec.Restored && (s.MAPISet != nil || s.Standalone):
		return recheck, nil
	default:
		return 0, nil
	}
}

// reportClash tells a MachineSet that can have no Handover why.
func (r *reconciler) reportClash(ctx context.Context, id bridgev1.Subject, clash error) error {
	if !r.reader.MachineAPI {
		return clash
	}
	set, err := snapshot.Find[mapiv1beta1.MachineSet](ctx, r.client, id.Name)
	if set == nil || id.Kind != bridgev1.SubjectMachineSet {
		return err
	}
	w := &write.Writer{Client: r.client}
	return w.PatchStatus(ctx, set, func() {
		status.SetSynchronized(set, metav1.Condition{Status: metav1.ConditionFalse, Reason: bridgev1.SyncFailedReason, Message: clash.Error()}, r.reader.Clock.Now())
	})
}
