package cluster

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

type world struct {
	*WithT
	ctx     context.Context
	r       *reconciler
	clock   *clocktesting.FakeClock
	config  *bridgev1.CAPIBridge
	account *corev1.ServiceAccount
}

// newWorld is a UPI cluster, whose API server gives tokens an hour.
func newWorld(t *testing.T, others ...client.Object) *world {
	w, scheme := &world{WithT: NewWithT(t), ctx: t.Context(), clock: clocktesting.NewFakeClock(time.Unix(1_800_000_000, 0))}, runtime.NewScheme()
	w.Expect(errors.Join(corev1.AddToScheme(scheme), configv1.Install(scheme), clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme), bridgev1.AddToScheme(scheme))).To(Succeed())
	w.account = &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: components.WorkloadServiceAccount, UID: "first"}}
	w.config = &bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Spec: bridgev1.CAPIBridgeSpec{Prism: bridgev1.Prism{Address: "prism.example"}}}
	infra := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Status: configv1.InfrastructureStatus{InfrastructureName: "lab"}}
	issued := 0
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(append(others, infra, w.config, w.account)...).WithInterceptorFuncs(interceptor.Funcs{
		SubResourceCreate: func(_ context.Context, _ client.Client, _ string, _, request client.Object, _ ...client.SubResourceCreateOption) error {
			issued++
			request.(*authenticationv1.TokenRequest).Status = authenticationv1.TokenRequestStatus{
				Token: fmt.Sprint("token-", issued), ExpirationTimestamp: metav1.NewTime(w.clock.Now().Add(time.Hour)),
			}
			return nil
		},
	}).Build()
	w.r = &reconciler{client: c, reader: c, clock: w.clock, apiServer: &rest.Config{Host: "https://api.example:6443"}}
	return w
}

// after reconciles, and reads an object.
func (w *world) after(name string, object client.Object) error {
	w.Expect(w.r.Reconcile(w.ctx, ctrl.Request{})).Error().NotTo(HaveOccurred())
	return w.r.client.Get(w.ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: name}, object)
}

func (w *world) configure(edit func(*bridgev1.CAPIBridgeSpec)) {
	edit(&w.config.Spec)
	w.Expect(w.r.client.Update(w.ctx, w.config)).To(Succeed())
}

func TestTheTokenIsRenewedOnlyWhenItMustBe(t *testing.T) {
	w, secret := newWorld(t), &corev1.Secret{}
	token := func() string {
		w.Expect(w.after("lab-kubeconfig", secret)).To(Succeed())
		config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["value"])
		w.Expect(err).NotTo(HaveOccurred())
		return config.BearerToken
	}
	w.Expect(token()).To(Equal("token-1"))
	w.Expect(secret.Labels).To(HaveKeyWithValue(clusterv1.ClusterNameLabel, "lab"))

	version := secret.ResourceVersion
	w.clock.Step(29 * time.Minute)
	w.Expect(token()).To(Equal("token-1"))
	w.Expect(secret.ResourceVersion).To(Equal(version))

	w.clock.Step(time.Minute)
	w.Expect(token()).To(Equal("token-2"), "at half of its life")

	secret.Data["value"] = []byte("edited")
	w.Expect(w.r.client.Update(w.ctx, secret)).To(Succeed())
	w.Expect(token()).To(Equal("token-3"), "after an edit")

	w.Expect(w.r.client.Delete(w.ctx, w.account)).To(Succeed())
	w.account.UID, w.account.ResourceVersion = "second", ""
	w.Expect(w.r.client.Create(w.ctx, w.account)).To(Succeed())
	w.Expect(token()).To(Equal("token-4"), "for a new account")
}

func TestFailureDomainsFollowEditsButSettingsThatVanishAreKept(t *testing.T) {
	w, domain, nutanix := newWorld(t), &infrav1.NutanixFailureDomain{}, &infrav1.NutanixCluster{}
	rack := func(name, subnet string) bridgev1.FailureDomain {
		return bridgev1.FailureDomain{
			Name:    name,
			Cluster: machinev1.NutanixResourceIdentifier{Type: "name", Name: new("element")},
			Subnets: []machinev1.NutanixResourceIdentifier{{Type: "name", Name: &subnet}},
		}
	}
	w.configure(func(s *bridgev1.CAPIBridgeSpec) {
		s.Prism.FailureDomains = []bridgev1.FailureDomain{rack("a", "one"), rack("b", "one")}
	})
	w.Expect(w.after("b", domain)).To(Succeed())

	w.configure(func(s *bridgev1.CAPIBridgeSpec) { s.Prism.FailureDomains = []bridgev1.FailureDomain{rack("a", "two")} })
	w.Expect(w.after("b", domain)).To(MatchError(ContainSubstring("not found")))
	w.Expect(w.after("a", domain)).To(Succeed())
	w.Expect(domain.Spec.Subnets).To(ConsistOf(HaveField("Name", "two")))

	w.configure(func(s *bridgev1.CAPIBridgeSpec) { *s = bridgev1.CAPIBridgeSpec{} })
	w.Expect(w.after("a", domain)).To(Succeed())
	w.Expect(w.after("lab", nutanix)).To(Succeed())
	w.Expect(nutanix.Spec.PrismCentral.Address).To(Equal("prism.example"))
}

func TestAPlaceholderNeverReachesTheProvider(t *testing.T) {
	w, nutanix := newWorld(t), &infrav1.NutanixCluster{}
	w.configure(func(s *bridgev1.CAPIBridgeSpec) { s.Prism.Address = "prism.central.placeholder.address" })
	w.Expect(w.after("lab", nutanix)).To(Succeed())
	w.Expect(nutanix.Spec.PrismCentral).To(BeNil())
}

func TestTheBootImageComesFromTheClusterUnlessItIsSet(t *testing.T) {
	const stream = `{"architectures": {"x86_64": {"artifacts": {
		"metal": {"formats": {"qcow2": {"disk": {"location": "https://images.example/metal.qcow2"}}}},
		"nutanix": {"release": "9.6", "formats": {"qcow2": {"disk": {"location": "https://images.example/nutanix.qcow2"}}}}}}}}`
	w := newWorld(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: bootImages.Namespace, Name: bootImages.Name}, Data: map[string]string{"stream": stream}})
	nutanix := &infrav1.NutanixCluster{}
	w.Expect(w.after("lab", nutanix)).To(Succeed())
	w.Expect(nutanix.Spec.CreateIfMissing.Images).To(Equal([]infrav1.NutanixImageSource{{Name: "lab-rhcos", URL: "https://images.example/nutanix.qcow2"}}))

	w.configure(func(s *bridgev1.CAPIBridgeSpec) { s.BootImage.URL = "http://mirror.example/rhcos.qcow2" })
	w.Expect(w.after("lab", nutanix)).To(Succeed())
	w.Expect(nutanix.Spec.CreateIfMissing.Images).To(ConsistOf(HaveField("URL", "http://mirror.example/rhcos.qcow2")))
}
