package movable

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ns", Name: name} }

func machineSpec(kind, userData string) clusterv1.MachineSpec {
	return clusterv1.MachineSpec{InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: kind}, Bootstrap: clusterv1.Bootstrap{DataSecretName: &userData}}
}

func TestWhatMachinesReferToIsLabelledAndNothingElse(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{corev1.AddToScheme, clusterv1.AddToScheme, infrav1.AddToScheme} {
		g.Expect(add(scheme)).To(Succeed())
	}
	template := &infrav1.NutanixMachineTemplate{ObjectMeta: named("template")}
	template.Spec.Template.Spec.CredentialsSecret = &infrav1.LocalReference{Name: "sets-credentials"}
	set := &clusterv1.MachineSet{ObjectMeta: named("empty")}
	set.Spec.Template.Spec = machineSpec(infrav1.NutanixMachineTemplateKind, "sets-user-data")
	owned := &corev1.Secret{ObjectMeta: named("owned")}
	owned.OwnerReferences = []metav1.OwnerReference{{Kind: "Cluster", Name: "demo"}}
	data := []client.Object{owned, &corev1.ConfigMap{ObjectMeta: named("trust")}, &corev1.ConfigMap{ObjectMeta: named("credentials")}}
	for _, name := range []string{"credentials", "sets-credentials", "user-data", "sets-user-data", "other-providers", "unused"} {
		data = append(data, &corev1.Secret{ObjectMeta: named(name)})
	}
	r := &Reconciler{Filter: "blue", Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(data...).WithObjects(template, set,
		&infrav1.NutanixCluster{ObjectMeta: named("demo"), Spec: infrav1.NutanixClusterSpec{PrismCentral: &infrav1.NutanixPrismEndpoint{
			CredentialRef:         &infrav1.NutanixCredentialReference{Name: "credentials"},
			AdditionalTrustBundle: &infrav1.NutanixTrustBundleReference{Kind: infrav1.NutanixTrustBundleKindConfigMap, Name: "trust"},
		}}},
		&clusterv1.Machine{ObjectMeta: named("a"), Spec: machineSpec(infrav1.NutanixMachineKind, "user-data")},
		&clusterv1.Machine{ObjectMeta: named("b"), Spec: machineSpec(infrav1.NutanixMachineKind, "owned")},
		&clusterv1.Machine{ObjectMeta: named("c"), Spec: machineSpec(infrav1.NutanixMachineKind, "not-made-yet")},
		&clusterv1.Machine{ObjectMeta: named("d"), Spec: machineSpec("AWSMachine", "other-providers")},
	).Build()}
	labelled := func() (names []string) {
		g.Expect(r.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKey{Namespace: "ns"}})).To(BeZero())
		for _, o := range data {
			g.Expect(r.Client.Get(t.Context(), client.ObjectKeyFromObject(o), o)).To(Succeed())
			if _, has := o.GetLabels()[Label]; has {
				names = append(names, o.GetName())
			}
		}
		return names
	}

	g.Expect(labelled()).To(BeEmpty(), "these are another provider's")
	r.Filter = ""
	g.Expect(labelled()).To(ConsistOf("trust", "credentials", "sets-credentials", "user-data", "sets-user-data"))
}
