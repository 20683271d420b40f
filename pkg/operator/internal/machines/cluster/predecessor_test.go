package cluster

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

func memberOf(cluster string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "worker", Labels: map[string]string{clusterv1.ClusterNameLabel: cluster}}
}

func ownedBy(cluster string) metav1.ObjectMeta {
	meta := memberOf(cluster)
	meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: cluster, UID: "gone"}}
	return meta
}

func deleting(meta metav1.ObjectMeta) metav1.ObjectMeta {
	meta.DeletionTimestamp, meta.Finalizers = new(metav1.Unix(1, 0)), []string{"example.com/hold"}
	return meta
}

func TestTheClusterIsNotMadeAgainOverTheLeftoversOfTheLast(t *testing.T) {
	for name, test := range map[string]struct {
		object  client.Object
		refusal string
	}{
		"its MachineDeployment":     {&clusterv1.MachineDeployment{ObjectMeta: ownedBy("lab")}, "MachineDeployment worker"},
		"its MachineSet":            {&clusterv1.MachineSet{ObjectMeta: ownedBy("lab")}, "MachineSet worker"},
		"its deleting Machine":      {&clusterv1.Machine{ObjectMeta: deleting(memberOf("lab"))}, "Machine worker"},
		"a restored Machine":        {object: &clusterv1.Machine{ObjectMeta: memberOf("lab")}},
		"another Cluster's Machine": {object: &clusterv1.Machine{ObjectMeta: deleting(ownedBy("other"))}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, test.object)
			if test.refusal != "" {
				f.Expect(f.r.Reconcile(f.ctx, ctrl.Request{})).Error().To(MatchError(ContainSubstring(test.refusal)))
				f.Expect(f.get("lab", &clusterv1.Cluster{})).To(MatchError(ContainSubstring("not found")))
				f.forceDelete(test.object)
			}
			f.Expect(f.after("lab", &clusterv1.Cluster{})).To(Succeed())
		})
	}
}

func TestNothingIsMadeWhileTheClusterIsBeingDeleted(t *testing.T) {
	cluster := &clusterv1.Cluster{ObjectMeta: deleting(metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "lab"})}
	f := newFixture(t, cluster)
	f.Expect(f.after("lab", &infrav1.NutanixCluster{})).To(MatchError(ContainSubstring("not found")))
	f.forceDelete(cluster)
	f.Expect(f.after("lab", &infrav1.NutanixCluster{})).To(Succeed())
}

func TestTheClusterIsNotMadeWhileLeftoversCannotBeListed(t *testing.T) {
	f, away := newFixture(t), errors.New("the API server is away")
	f.r.reader = interceptor.NewClient(f.r.client.(client.WithWatch), interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return away },
	})
	f.Expect(f.r.Reconcile(f.ctx, ctrl.Request{})).Error().To(MatchError(away))
	f.Expect(f.get("lab", &clusterv1.Cluster{})).To(MatchError(ContainSubstring("not found")))
}

func (f *fixture) forceDelete(object client.Object) {
	f.Expect(f.get(object.GetName(), object)).To(Succeed())
	object.SetFinalizers(nil)
	f.Expect(f.r.client.Update(f.ctx, object)).To(Succeed())
	f.Expect(client.IgnoreNotFound(f.r.client.Delete(f.ctx, object))).To(Succeed())
}
