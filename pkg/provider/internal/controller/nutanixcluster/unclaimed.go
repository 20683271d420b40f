package nutanixcluster

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/summary"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/unclaimed"
)

const (
	// maxListed is the CRD's limit on status.unclaimedVMs.
	maxListed = 20
	// failuresToReport keeps one failed step from flapping the condition.
	failuresToReport = 2
)

// search is the state of one NutanixCluster's search for unclaimed VMs.
type search struct {
	uid      types.UID
	finder   *unclaimed.Finder
	lastStep time.Time
	failures int
}

func (r *Reconciler) searchOf(object *infrav1.NutanixCluster) *search {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := client.ObjectKeyFromObject(object)
	if known := r.searches[key]; known != nil && known.uid == object.UID {
		return known
	}
	if r.searches == nil {
		r.searches = map[client.ObjectKey]*search{}
	}
	r.searches[key] = &search{uid: object.UID, finder: unclaimed.NewFinder(r.Client, r.Live, object.Status.UnclaimedVMs)}
	return r.searches[key]
}

func (r *Reconciler) forget(key client.ObjectKey) {
	r.outages.Forget(key.String())
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.searches, key)
}

// reportUnclaimed takes at most one step of the search in each idle slot.
func (r *Reconciler) reportUnclaimed(ctx context.Context, object *infrav1.NutanixCluster, cluster *clusterv1.Cluster, acct *account.Account) {
	s, now := r.searchOf(object), r.Clock.Now()
	if !s.lastStep.Before(acct.Slots.Start(now, account.IdleSlot)) {
		return
	}
	s.lastStep = now
	found, complete, err := s.finder.Step(ctx, acct, cluster)
	if err != nil {
		if s.failures++; s.failures >= failuresToReport {
			r.setClaimsUnknown(object, err.Error())
		}
		return
	}
	s.failures = 0
	// Part of a scan can add to a report, but cannot take from it.
	if !complete && len(found) <= int(object.Status.UnclaimedVMCount) {
		return
	}

	object.Status.UnclaimedVMs, object.Status.UnclaimedVMCount = found[:min(len(found), maxListed)], int32(len(found))
	claimed := metav1.Condition{Type: infrav1.VMsClaimedCondition, Status: metav1.ConditionTrue, Reason: infrav1.ClaimedReason}
	if len(found) > 0 {
		described := make([]string, len(found))
		for i, vm := range found {
			described[i] = fmt.Sprintf("%q (%s)", vm.Name, vm.UUID)
		}
		claimed.Status, claimed.Reason = metav1.ConditionFalse, infrav1.UnclaimedVMsReason
		claimed.Message = "no Machine or Node accounts for these VMs, which have the cluster's category and are left alone: " + summary.Join(described, ", ")
	}
	r.setCondition(object, claimed)
}

// setClaimsUnknown keeps the last list, since not knowing is not zero.
func (r *Reconciler) setClaimsUnknown(object *infrav1.NutanixCluster, why string) {
	r.setCondition(object, metav1.Condition{
		Type: infrav1.VMsClaimedCondition, Status: metav1.ConditionUnknown, Reason: infrav1.CheckFailedReason,
		Message: "it is not known whether any VM is unclaimed: " + why,
	})
}

// withdrawClaims takes back an earlier answer while Prism Central cannot be used.
func (r *Reconciler) withdrawClaims(object *infrav1.NutanixCluster) {
	if meta.FindStatusCondition(object.Status.Conditions, infrav1.VMsClaimedCondition) != nil {
		r.setClaimsUnknown(object, "Prism Central cannot be used")
	}
}
