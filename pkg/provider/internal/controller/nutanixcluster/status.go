package nutanixcluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// probe sets the conditions from one read of Prism Central, and returns when to try again.
func (r *Reconciler) probe(ctx context.Context, object *infrav1.NutanixCluster) (time.Duration, error) {
	err := r.reach(ctx, object)
	wait := vm.Explain(err)
	if wait == nil && err != nil {
		return 0, err
	}
	now := r.Clock.Now()
	available := metav1.Condition{Type: infrav1.PrismCentralAvailableCondition, Status: metav1.ConditionTrue, Reason: infrav1.AvailableReason}
	ready := metav1.Condition{Type: infrav1.ReadyCondition, Status: metav1.ConditionTrue, Reason: infrav1.ReadyReason}
	after := r.Config.UntilIdlePoll()
	if wait = r.outages.Debounce(client.ObjectKeyFromObject(object).String(), now, wait); wait != nil {
		if after = wait.After; wait.Reason == "" {
			return after, nil
		}
		available.Status, available.Reason, available.Message = metav1.ConditionFalse, wait.Reason, wait.Message
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, wait.Reason, wait.Message
	}
	r.setCondition(object, available)
	r.setCondition(object, ready)
	return after, nil
}

func (r *Reconciler) reach(ctx context.Context, object *infrav1.NutanixCluster) error {
	acct, err := r.Config.Account(ctx, object, nil)
	if err != nil {
		return err
	}
	if _, err := acct.RecentClusters(ctx, probeLife); err != nil {
		return err
	}
	api, err := acct.API(ctx)
	if err == nil {
		object.Status.PrismAPI = infrav1.PrismAPI(api.Version())
	}
	return err
}

func (r *Reconciler) setCondition(on *infrav1.NutanixCluster, c metav1.Condition) {
	c.ObservedGeneration, c.LastTransitionTime = on.Generation, metav1.NewTime(r.Clock.Now())
	meta.SetStatusCondition(&on.Status.Conditions, c)
}

func (r *Reconciler) announce(before, after *infrav1.NutanixCluster) {
	was := meta.FindStatusCondition(before.Status.Conditions, infrav1.PrismCentralAvailableCondition)
	is := meta.FindStatusCondition(after.Status.Conditions, infrav1.PrismCentralAvailableCondition)
	switch {
	case is == nil, was != nil && was.Reason == is.Reason:
	case is.Status == metav1.ConditionTrue:
		r.Recorder.Eventf(after, nil, corev1.EventTypeNormal, is.Reason, "Connect", "Connected to Prism Central through API %s", after.Status.PrismAPI)
	default:
		r.Recorder.Eventf(after, nil, corev1.EventTypeWarning, is.Reason, "Connect", "%s", is.Message)
	}
}
