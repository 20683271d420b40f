package rollout

import (
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// New returns a rollout of the set or pool that has a name and a MachineDeployment.
func New(name string, deployment *clusterv1.MachineDeployment) *bridgev1.MachineRollout {
	return &bridgev1.MachineRollout{ObjectMeta: metav1.ObjectMeta{
		Namespace: names.MachineNamespace, Name: name,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineDeployment", Name: deployment.Name, UID: deployment.UID}},
	}}
}

// Active says whether a rollout is under way. A restore gives the MachineDeployment a new UID, and so ends it. Either may be nil.
func Active(r *bridgev1.MachineRollout, deployment *clusterv1.MachineDeployment) bool {
	return r != nil && deployment != nil && !marks.Deleting(r) && !r.Status.Phase.Final() &&
		slices.ContainsFunc(r.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == deployment.UID })
}

// Surge is how many machines a rollout has added to a set that asks for so many replicas. It never more than doubles the set.
func Surge(set *clusterv1.MachineSet, replicas int32) int32 {
	if set == nil {
		return 0
	}
	surge, _ := strconv.ParseUint(set.Annotations[names.SurgeAnnotation], 10, 31)
	return min(int32(surge), replicas)
}
