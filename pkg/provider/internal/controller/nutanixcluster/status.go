package nutanixcluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// probe sets the conditions that depend on Prism Central, and returns when to look again.
func (r *Reconciler) probe(ctx context.Context, object *infrav1.NutanixCluster, cluster *clusterv1.Cluster) (time.Duration, error) {
	acct, err := r.reach(ctx, object)
	wait := vm.Explain(err)
	if wait == nil && err != nil {
		return 0, err
	}
	if wait = r.outages.Debounce(client.ObjectKeyFromObject(object).String(), r.Clock.Now(), wait); wait != nil {
		if wait.Reason != "" {
			r.setCondition(object, metav1.Condition{Type: infrav1.PrismCentralAvailableCondition, Status: metav1.ConditionFalse, Reason: wait.Reason, Message: wait.Message})
			r.withdrawClaims(object)
		}
		return wait.After, nil
	}
	r.setCondition(object, metav1.Condition{Type: infrav1.PrismCentralAvailableCondition, Status: metav1.ConditionTrue, Reason: infrav1.AvailableReason})
	if cluster != nil {
		r.reportUnclaimed(ctx, object, cluster, acct)
	}
	return r.Config.UntilIdlePoll(), nil
}

func (r *Reconciler) reach(ctx context.Context, object *infrav1.NutanixCluster) (*account.Account, error) {
	acct, err := r.Config.Account(ctx, object, nil)
	if err != nil {
		return nil, err
	}
	if _, err := acct.RecentClusters(ctx, probeLife); err != nil {
		return nil, err
	}
	api, err := acct.API(ctx)
	if err == nil {
		object.Status.PrismAPI = infrav1.PrismAPI(api.Version())
	}
	return acct, err
}

func (r *Reconciler) setCondition(on *infrav1.NutanixCluster, c metav1.Condition) {
	c.ObservedGeneration, c.LastTransitionTime = on.Generation, metav1.NewTime(r.Clock.Now())
	meta.SetStatusCondition(&on.Status.Conditions, c)
}

func (r *Reconciler) announce(before, after *infrav1.NutanixCluster) {
	if after.Status.UnclaimedVMCount > before.Status.UnclaimedVMCount {
		r.Recorder.Eventf(after, nil, corev1.EventTypeWarning, infrav1.UnclaimedVMsReason, "Search",
			"No Machine or Node accounts for %d of the cluster's VMs; see status.unclaimedVMs", after.Status.UnclaimedVMCount)
	}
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
