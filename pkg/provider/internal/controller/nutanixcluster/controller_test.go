package nutanixcluster

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/test/prismsim"
)

const login = `[{"type":"basic_auth","data":{"prismCentral":{"username":"` + prismsim.Username + `","password":"` + prismsim.Password + `"},"prismElements":null}}]`

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ns", Name: name} }

type fixture struct {
	*WithT
	t       *testing.T
	prism   *prismsim.Sim
	server  *prismsim.Server
	clock   *clocktesting.FakeClock
	cluster *infrav1.NutanixCluster
	secret  *corev1.Secret
	trust   *corev1.ConfigMap
	r       *Reconciler
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{WithT: NewWithT(t), t: t, prism: prismsim.New(prismsim.Options{}), clock: clocktesting.NewFakeClock(time.Now())}
	var err error
	f.server, err = f.prism.Listen("127.0.0.1:0")
	f.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(f.server.Close)
	f.cluster = &infrav1.NutanixCluster{ObjectMeta: named("demo"), Spec: infrav1.NutanixClusterSpec{PrismCentral: &infrav1.NutanixPrismEndpoint{
		Address: f.server.Host, Port: f.server.Port,
		CredentialRef:         &infrav1.NutanixCredentialReference{Kind: "Secret", Name: "credentials", Namespace: "ns"},
		AdditionalTrustBundle: &infrav1.NutanixTrustBundleReference{Kind: "ConfigMap", Name: "trust"},
	}}}
	f.secret = &corev1.Secret{ObjectMeta: named("credentials"), Data: map[string][]byte{"credentials": []byte(login)}}
	f.trust = &corev1.ConfigMap{ObjectMeta: named("trust"), Data: map[string]string{"ca-bundle.crt": string(f.server.CAPEM)}}
	return f
}

func (f *fixture) start(more ...client.Object) {
	scheme := runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{corev1.AddToScheme, clusterv1.AddToScheme, infrav1.AddToScheme, mapiv1beta1.AddToScheme} {
		f.Expect(add(scheme)).To(Succeed())
	}
	c := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(f.cluster).WithObjects(append(more, f.cluster, f.secret, f.trust)...).Build()
	f.r = &Reconciler{Client: c}
	f.restart()
}

// restart loses everything that the provider holds in memory.
func (f *fixture) restart() {
	c := f.r.Client
	pool := account.NewPool(account.Options{Clock: f.clock, UserAgent: "capibridge-test"})
	f.r = &Reconciler{Client: c, Live: c, Config: config.NewReader(c, c, pool), Recorder: &events.FakeRecorder{}, Clock: f.clock}
}

// available reconciles, and returns the PrismCentralAvailable condition.
func (f *fixture) available() metav1.Condition {
	key := client.ObjectKeyFromObject(f.cluster)
	f.Expect(f.r.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: key})).Error().NotTo(HaveOccurred())
	f.Expect(f.r.Client.Get(f.t.Context(), key, f.cluster)).To(Succeed())
	return ptr.Deref(meta.FindStatusCondition(f.cluster.Status.Conditions, infrav1.PrismCentralAvailableCondition), metav1.Condition{})
}

func (f *fixture) central() *infrav1.NutanixPrismEndpoint { return f.cluster.Spec.PrismCentral }

func (f *fixture) replaceInLogin(old, with string) {
	f.secret.Data["credentials"] = []byte(strings.Replace(login, old, with, 1))
}

func TestSettingsThatWork(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"as the operator writes them": func(*fixture) {},
		"CAPX's key":                  func(f *fixture) { f.trust.Data, f.trust.BinaryData = nil, map[string][]byte{"ca.crt": f.server.CAPEM} },
		"an inline bundle": func(f *fixture) {
			f.central().AdditionalTrustBundle = &infrav1.NutanixTrustBundleReference{Kind: "String", Data: string(f.server.CAPEM)}
		},
		"insecure":                    func(f *fixture) { f.central().AdditionalTrustBundle, f.central().Insecure = nil, true },
		"a Secret saved by an editor": func(f *fixture) { f.secret.Data["credentials"] = []byte("\ufeff" + login + "\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			change(f)
			f.start()
			f.Expect(f.available().Reason).To(Equal(infrav1.AvailableReason))
			f.Expect(f.cluster.Status.PrismAPI).To(Equal(infrav1.PrismAPIV4))

			version := f.cluster.ResourceVersion
			f.clock.Step(time.Minute)
			f.available()
			f.Expect(f.cluster.ResourceVersion).To(Equal(version))
		})
	}
}

func TestSettingsThatAreNeverDialled(t *testing.T) {
	for message, c := range map[string]struct {
		reason string
		change func(*fixture)
	}{
		"spec.prismCentral: set the address":  {infrav1.NotConfiguredReason, func(f *fixture) { f.cluster.Spec.PrismCentral = nil }},
		"is the installer's placeholder":      {infrav1.NotConfiguredReason, func(f *fixture) { f.central().Address = "prism.central.placeholder.address" }},
		"with no scheme, port or path":        {infrav1.NotConfiguredReason, func(f *fixture) { f.central().Address = f.server.URL }},
		"credentialRef: name the Secret":      {infrav1.NotConfiguredReason, func(f *fixture) { f.central().CredentialRef = nil }},
		"credentialRef.namespace":             {infrav1.NotConfiguredReason, func(f *fixture) { f.central().CredentialRef.Namespace = "other" }},
		"Secret ns/credentials does not":      {infrav1.CredentialsMissingReason, func(f *fixture) { f.secret.Name = "other" }},
		"it must be JSON":                     {infrav1.CredentialsMissingReason, func(f *fixture) { f.replaceInLogin(`}}]`, "") }},
		"holds the installer's placeholders":  {infrav1.CredentialsMissingReason, func(f *fixture) { f.replaceInLogin(prismsim.Password, "password_placeholder") }},
		"needs both a username and":           {infrav1.CredentialsMissingReason, func(f *fixture) { f.replaceInLogin(prismsim.Username, "") }},
		"type must be basic_auth or api_key":  {infrav1.CredentialsMissingReason, func(f *fixture) { f.replaceInLogin("basic_auth", prismsim.Password) }},
		"ConfigMap ns/trust does not exist":   {infrav1.CertificateNotTrustedReason, func(f *fixture) { f.trust.Name = "other" }},
		"neither ca-bundle.crt nor ca.crt":    {infrav1.CertificateNotTrustedReason, func(f *fixture) { f.trust.Data = map[string]string{"ca.pem": "x"} }},
		"the trust bundle holds no PEM certi": {infrav1.CertificateNotTrustedReason, func(f *fixture) { f.trust.Data["ca-bundle.crt"] = "x" }},
	} {
		t.Run(message, func(t *testing.T) {
			f := newFixture(t)
			c.change(f)
			f.start()
			// No account exists, so nothing can dial.
			_, err := f.r.Config.Account(t.Context(), f.cluster, nil)
			f.Expect(err).To(HaveOccurred())
			f.Expect(f.available()).To(And(
				HaveField("Reason", c.reason), HaveField("Message", ContainSubstring(message)), HaveField("Message", Not(ContainSubstring(prismsim.Password)))))
			f.Expect(f.cluster.Status.Initialization.Provisioned).To(HaveValue(BeTrue()))
			f.Expect(f.prism.Requests()).To(BeEmpty())
		})
	}
}

func TestAChangedBundleOrPasswordTakesEffectAtOnce(t *testing.T) {
	f := newFixture(t)
	f.trust.Data = nil
	f.replaceInLogin(prismsim.Password, "stale")
	f.start()
	f.Expect(f.available().Reason).To(Equal(infrav1.CertificateNotTrustedReason))
	f.trust.Data = map[string]string{"ca-bundle.crt": string(f.server.CAPEM)}
	f.Expect(f.r.Client.Update(t.Context(), f.trust)).To(Succeed())
	f.Expect(f.available().Reason).To(Equal(infrav1.CredentialsRejectedReason))
	f.secret.Data["credentials"] = []byte(login)
	f.Expect(f.r.Client.Update(t.Context(), f.secret)).To(Succeed())
	f.Expect(f.available().Reason).To(Equal(infrav1.AvailableReason))
}

func TestOnlyALastingOutageIsReported(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.available()
	restore := f.prism.Inject(prismsim.Fault{Status: 503, Times: prismsim.Always})
	f.clock.Step(time.Minute)
	f.Expect(f.available().Reason).To(Equal(infrav1.AvailableReason))
	f.clock.Step(10 * time.Second)
	f.Expect(f.available().Reason).To(Equal(infrav1.UnreachableReason))
	restore()
	f.clock.Step(time.Minute)
	f.Expect(f.available().Reason).To(Equal(infrav1.AvailableReason))
}

// Core's health checks judge no machine while the NutanixCluster is not Ready.
func TestTheClusterIsReadyWhateverPrismDoes(t *testing.T) {
	for reason, trouble := range map[string]func(*fixture){
		infrav1.NotConfiguredReason:         func(f *fixture) { f.cluster.Spec.PrismCentral = nil },
		infrav1.CredentialsMissingReason:    func(f *fixture) { f.secret.Name = "other" },
		infrav1.CredentialsRejectedReason:   func(f *fixture) { f.replaceInLogin(prismsim.Password, "stale") },
		infrav1.CertificateNotTrustedReason: func(f *fixture) { f.trust.Data = nil },
		infrav1.PermissionDeniedReason:      func(f *fixture) { f.prism.Inject(prismsim.Fault{Status: 403, Times: prismsim.Always}) },
		infrav1.UnreachableReason:           func(f *fixture) { f.prism.Inject(prismsim.Fault{Status: 503, Times: prismsim.Always}) },
	} {
		t.Run(reason, func(t *testing.T) {
			f := newFixture(t)
			trouble(f)
			f.cluster.Status.Conditions = []metav1.Condition{{Type: infrav1.ReadyCondition, Status: metav1.ConditionFalse, Reason: reason}}
			f.start()
			for range 2 {
				f.available()
				f.Expect(meta.IsStatusConditionTrue(f.cluster.Status.Conditions, infrav1.ReadyCondition)).To(BeTrue())
				f.clock.Step(time.Minute)
			}
			f.Expect(f.available().Reason).To(Equal(reason))
		})
	}
}

func TestTheClusterIsReadyBeforePrismAnswers(t *testing.T) {
	f := newFixture(t)
	f.start()
	var readyWhenAsked atomic.Bool
	key := client.ObjectKeyFromObject(f.cluster)
	f.prism.Chaos(func(prismsim.Request) prismsim.Fault {
		var stored infrav1.NutanixCluster
		err := f.r.Client.Get(t.Context(), key, &stored)
		readyWhenAsked.Store(err == nil && meta.IsStatusConditionTrue(stored.Status.Conditions, infrav1.ReadyCondition))
		return prismsim.Fault{}
	})
	f.available()
	f.Expect(readyWhenAsked.Load()).To(BeTrue())
}

func TestFailureDomainsThatExistAreOffered(t *testing.T) {
	f := newFixture(t)
	f.cluster.Spec.ControlPlaneFailureDomains = []corev1.LocalObjectReference{{Name: "east"}, {Name: "absent"}}
	f.start(&infrav1.NutanixFailureDomain{ObjectMeta: named("east")})
	f.available()
	f.Expect(f.cluster.Status.FailureDomains).To(ConsistOf(clusterv1.FailureDomain{Name: "east", ControlPlane: ptr.To(true)}))
}

func TestAWatchFilterLeavesOtherClustersAlone(t *testing.T) {
	f := newFixture(t)
	f.cluster.Labels = map[string]string{clusterv1.WatchLabel: "green"}
	f.start()
	f.r.Filter = "blue"
	f.available()
	f.Expect(f.cluster.Status).To(BeZero())
	f.r.Filter = "green"
	f.Expect(f.available().Reason).To(Equal(infrav1.AvailableReason))
}

func TestAPausedClusterIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	f.start(&clusterv1.Cluster{ObjectMeta: named("owner"), Spec: clusterv1.ClusterSpec{
		Paused: ptr.To(true), InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixClusterKind, Name: "demo"},
	}})
	f.available()
	f.Expect(f.cluster.Status.Conditions).To(ConsistOf(And(HaveField("Type", "Paused"), HaveField("Status", metav1.ConditionTrue))))
	f.Expect(f.prism.Requests()).To(BeEmpty())
}
