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

type fixture struct {
	*WithT
	ctx     context.Context
	r       *reconciler
	clock   *clocktesting.FakeClock
	config  *bridgev1.CAPIBridge
	account *corev1.ServiceAccount
	// longestToken is the API server's limit on a token's life, and expiry is that of the last one.
	longestToken time.Duration
	expiry       time.Time
}

// newFixture is a UPI cluster, whose API server gives tokens an hour.
func newFixture(t *testing.T, others ...client.Object) *fixture {
	f, scheme := &fixture{WithT: NewWithT(t), ctx: t.Context(), clock: clocktesting.NewFakeClock(time.Unix(1_800_000_000, 0))}, runtime.NewScheme()
	f.Expect(errors.Join(corev1.AddToScheme(scheme), configv1.Install(scheme), clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme), bridgev1.AddToScheme(scheme))).To(Succeed())
	f.account = &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: components.WorkloadServiceAccount, UID: "first"}}
	f.config = &bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Spec: bridgev1.CAPIBridgeSpec{Prism: bridgev1.Prism{Address: "prism.example"}}}
	infra := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Status: configv1.InfrastructureStatus{InfrastructureName: "lab"}}
	issued := 0
	f.longestToken = time.Hour
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(append(others, infra, f.config, f.account)...).WithInterceptorFuncs(interceptor.Funcs{
		SubResourceCreate: func(_ context.Context, _ client.Client, _ string, _, request client.Object, _ ...client.SubResourceCreateOption) error {
			issued++
			asked := time.Duration(*request.(*authenticationv1.TokenRequest).Spec.ExpirationSeconds) * time.Second
			f.expiry = f.clock.Now().Add(min(asked, f.longestToken))
			request.(*authenticationv1.TokenRequest).Status = authenticationv1.TokenRequestStatus{
				Token: fmt.Sprint("token-", issued), ExpirationTimestamp: metav1.NewTime(f.expiry),
			}
			return nil
		},
	}).Build()
	f.r = &reconciler{client: c, reader: c, clock: f.clock, apiServer: &rest.Config{Host: "https://api.example:6443"}}
	return f
}

// after reconciles, and reads an object.
func (f *fixture) after(name string, object client.Object) error {
	f.Expect(f.r.Reconcile(f.ctx, ctrl.Request{})).Error().NotTo(HaveOccurred())
	return f.get(name, object)
}

func (f *fixture) get(name string, object client.Object) error {
	return f.r.client.Get(f.ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: name}, object)
}

func (f *fixture) configure(edit func(*bridgev1.CAPIBridgeSpec)) {
	edit(&f.config.Spec)
	f.Expect(f.r.client.Update(f.ctx, f.config)).To(Succeed())
}

func TestTheTokenIsRenewedOnlyWhenItMustBe(t *testing.T) {
	f, secret := newFixture(t), &corev1.Secret{}
	token := func() string {
		f.Expect(f.after("lab-kubeconfig", secret)).To(Succeed())
		config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["value"])
		f.Expect(err).NotTo(HaveOccurred())
		return config.BearerToken
	}
	f.Expect(token()).To(Equal("token-1"))
	f.Expect(secret.Labels).To(HaveKeyWithValue(clusterv1.ClusterNameLabel, "lab"))

	version := secret.ResourceVersion
	f.clock.Step(29 * time.Minute)
	f.Expect(token()).To(Equal("token-1"))
	f.Expect(secret.ResourceVersion).To(Equal(version))

	f.clock.Step(time.Minute)
	f.Expect(token()).To(Equal("token-2"), "at half of its life")

	secret.Data["value"] = []byte("edited")
	f.Expect(f.r.client.Update(f.ctx, secret)).To(Succeed())
	f.Expect(token()).To(Equal("token-3"), "after an edit")

	f.Expect(f.r.client.Delete(f.ctx, f.account)).To(Succeed())
	f.account.UID, f.account.ResourceVersion = "second", ""
	f.Expect(f.r.client.Create(f.ctx, f.account)).To(Succeed())
	f.Expect(token()).To(Equal("token-4"), "for a new account")
}

func TestTheTokenOutlastsMonthsWithoutTheOperator(t *testing.T) {
	const day = 24 * time.Hour
	f := newFixture(t)
	f.longestToken = 1000 * day
	for range 60 {
		f.Expect(f.after("lab-kubeconfig", &corev1.Secret{})).To(Succeed())
		f.Expect(f.expiry.Sub(f.clock.Now())).To(BeNumerically(">=", 180*day))
		f.clock.Step(7 * day)
	}
}

func TestAMigratedSetsFailureDomainIsTheInfrastructures(t *testing.T) {
	f, infra := newFixture(t), &configv1.Infrastructure{}
	f.Expect(f.r.client.Get(f.ctx, client.ObjectKey{Name: "cluster"}, infra)).To(Succeed())
	infra.Spec.PlatformSpec.Nutanix = &configv1.NutanixPlatformSpec{}
	for _, name := range []string{"a", "b"} {
		infra.Spec.PlatformSpec.Nutanix.FailureDomains = append(infra.Spec.PlatformSpec.Nutanix.FailureDomains, configv1.NutanixFailureDomain{
			Name:    name,
			Cluster: configv1.NutanixResourceIdentifier{Type: configv1.NutanixIdentifierName, Name: new("element")},
			Subnets: []configv1.NutanixResourceIdentifier{{Type: configv1.NutanixIdentifierName, Name: new("infrastructure")}},
		})
	}
	f.Expect(f.r.client.Update(f.ctx, infra)).To(Succeed())
	f.configure(func(s *bridgev1.CAPIBridgeSpec) {
		s.Prism.FailureDomains = []bridgev1.FailureDomain{rack("a", "capibridge"), rack("b", "capibridge")}
	})
	subnetOf := func(name string) string {
		domain := &infrav1.NutanixFailureDomain{}
		f.Expect(f.after(name, domain)).To(Succeed())
		return domain.Spec.Subnets[0].Name
	}
	migrated, pool := &clusterv1.MachineSet{ObjectMeta: memberOf("lab")}, &clusterv1.MachineSet{ObjectMeta: memberOf("lab")}
	migrated.Annotations, migrated.Spec.Template.Spec.FailureDomain = map[string]string{names.SyncedTemplateAnnotation: "1"}, "a"
	pool.Name, pool.Spec.Template.Spec.FailureDomain = "pool", "b"
	f.Expect(errors.Join(f.r.client.Create(f.ctx, migrated), f.r.client.Create(f.ctx, pool))).To(Succeed())
	f.Expect(subnetOf("a")).To(Equal("infrastructure"))
	f.Expect(subnetOf("b")).To(Equal("capibridge"))

	f.forceDelete(migrated)
	f.Expect(subnetOf("a")).To(Equal("capibridge"))
}

func rack(name, subnet string) bridgev1.FailureDomain {
	return bridgev1.FailureDomain{
		Name:    name,
		Cluster: machinev1.NutanixResourceIdentifier{Type: "name", Name: new("element")},
		Subnets: []machinev1.NutanixResourceIdentifier{{Type: "name", Name: &subnet}},
	}
}

func TestFailureDomainsFollowEditsButSettingsThatVanishAreKept(t *testing.T) {
	f, domain, nutanix := newFixture(t), &infrav1.NutanixFailureDomain{}, &infrav1.NutanixCluster{}
	f.configure(func(s *bridgev1.CAPIBridgeSpec) {
		s.Prism.FailureDomains = []bridgev1.FailureDomain{rack("a", "one"), rack("b", "one")}
	})
	f.Expect(f.after("b", domain)).To(Succeed())

	f.configure(func(s *bridgev1.CAPIBridgeSpec) { s.Prism.FailureDomains = []bridgev1.FailureDomain{rack("a", "two")} })
	f.Expect(f.after("b", domain)).To(MatchError(ContainSubstring("not found")))
	f.Expect(f.after("a", domain)).To(Succeed())
	f.Expect(domain.Spec.Subnets).To(ConsistOf(HaveField("Name", "two")))

	f.configure(func(s *bridgev1.CAPIBridgeSpec) { *s = bridgev1.CAPIBridgeSpec{} })
	f.Expect(f.after("a", domain)).To(Succeed())
	f.Expect(f.after("lab", nutanix)).To(Succeed())
	f.Expect(nutanix.Spec.PrismCentral.Address).To(Equal("prism.example"))
}

func TestAPlaceholderNeverReachesTheProvider(t *testing.T) {
	f, nutanix := newFixture(t), &infrav1.NutanixCluster{}
	f.configure(func(s *bridgev1.CAPIBridgeSpec) { s.Prism.Address = "prism.central.placeholder.address" })
	f.Expect(f.after("lab", nutanix)).To(Succeed())
	f.Expect(nutanix.Spec.PrismCentral).To(BeNil())
}

func TestTheBootImageComesFromTheClusterUnlessItIsSet(t *testing.T) {
	const digest = "42e227cac6f11ac37ee8a2f9528bb3665146566890577fd55f9b950949e5a54b"
	const stream = `{"architectures": {"x86_64": {"artifacts": {
		"metal": {"formats": {"qcow2": {"disk": {"location": "https://images.example/metal.qcow2"}}}},
		"nutanix": {"release": "9.6", "formats": {"qcow2": {"disk": {"location": "https://images.example/nutanix.qcow2", "sha256": "` + digest + `"}}}}}}}}`
	f := newFixture(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "openshift-machine-config-operator", Name: "coreos-bootimages"}, Data: map[string]string{"stream": stream}})
	nutanix := &infrav1.NutanixCluster{}
	f.Expect(f.after("lab", nutanix)).To(Succeed())
	f.Expect(nutanix.Spec.CreateIfMissing.Images).To(Equal([]infrav1.NutanixImageSource{{Name: "lab-rhcos", URL: "https://images.example/nutanix.qcow2", SHA256: digest}}))

	f.configure(func(s *bridgev1.CAPIBridgeSpec) { s.BootImage.URL = "http://mirror.example/rhcos.qcow2" })
	f.Expect(f.after("lab", nutanix)).To(Succeed())
	f.Expect(nutanix.Spec.CreateIfMissing.Images).To(ConsistOf(infrav1.NutanixImageSource{Name: "lab-rhcos", URL: "http://mirror.example/rhcos.qcow2"}))
}
