package approver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/capibridge/capibridge/api/names"
)

var born = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// scene starts as a request that should be approved.
type scene struct {
	csr     *certificatesv1.CertificateSigningRequest
	x509    x509.CertificateRequest
	machine *clusterv1.Machine
	others  []client.Object
}

func joining() *scene {
	return &scene{
		x509: x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:node:worker-a", Organization: []string{"system:nodes"}}},
		csr: &certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{Name: "csr", CreationTimestamp: metav1.NewTime(born.Add(5 * time.Minute))},
			Spec: certificatesv1.CertificateSigningRequestSpec{
				SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
				Username:   "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper",
				Groups:     []string{"system:serviceaccounts", "system:serviceaccounts:openshift-machine-config-operator", "system:authenticated"},
				Usages:     []certificatesv1.KeyUsage{"digital signature", "client auth"},
			},
		},
		machine: &clusterv1.Machine{
			ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "worker-a", CreationTimestamp: metav1.NewTime(born)},
			Status: clusterv1.MachineStatus{Addresses: clusterv1.MachineAddresses{
				{Type: clusterv1.MachineInternalDNS, Address: "worker-a"},
				{Type: clusterv1.MachineInternalIP, Address: "192.0.2.7"},
				{Type: clusterv1.MachineInternalIP, Address: "2001:DB8:0::7"},
			}},
		},
	}
}

func serving() *scene {
	s := joining()
	s.x509.DNSNames, s.x509.IPAddresses = []string{"worker-a"}, []net.IP{net.ParseIP("192.0.2.7"), net.ParseIP("2001:db8::7")}
	s.csr.Spec = certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeletServingSignerName,
		Username:   "system:node:worker-a",
		Groups:     []string{"system:nodes", "system:authenticated"},
		Usages:     []certificatesv1.KeyUsage{"digital signature", "server auth"},
	}
	s.machine.Status.NodeRef.Name = "worker-a"
	s.others = []client.Object{&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-a"}}}
	return s
}

func (s *scene) madeAfter(d time.Duration) { s.csr.CreationTimestamp = metav1.NewTime(born.Add(d)) }

func (s *scene) vmStartedAfter(d time.Duration, status metav1.ConditionStatus) {
	s.machine.Status.Conditions = []metav1.Condition{{
		Type: clusterv1.MachineInfrastructureReadyCondition, Status: status, LastTransitionTime: metav1.NewTime(born.Add(d)),
	}}
}

func (s *scene) twinAfter(d time.Duration) {
	s.machine.Labels, s.machine.Annotations = map[string]string{names.HandoverLabel: "worker"}, map[string]string{names.MirroredAnnotation: ""}
	twin := &mapiv1beta1.Machine{}
	twin.Namespace, twin.Name, twin.CreationTimestamp = s.machine.Namespace, s.machine.Name, metav1.NewTime(born.Add(d))
	s.others = append(s.others, twin)
}

func (s *scene) strays(n int, age time.Duration) {
	for i := range n {
		stray := s.csr.DeepCopy()
		stray.Name, stray.CreationTimestamp = fmt.Sprint("stray-", i), metav1.NewTime(s.csr.CreationTimestamp.Add(-age))
		s.others = append(s.others, stray)
	}
}

func (s *scene) start(g *WithT) (*reconciler, *events.FakeRecorder) {
	if s.csr.Spec.Request == nil {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		g.Expect(err).NotTo(HaveOccurred())
		der, err := x509.CreateCertificateRequest(rand.Reader, &s.x509, key)
		g.Expect(err).NotTo(HaveOccurred())
		s.csr.Spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
	}
	scheme := runtime.NewScheme()
	g.Expect(clientgoscheme.AddToScheme(scheme)).To(Succeed())
	g.Expect(mapiv1beta1.Install(scheme)).To(Succeed())
	g.Expect(clusterv1.AddToScheme(scheme)).To(Succeed())
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(append(s.others, s.csr, s.machine)...).
		WithIndex(&clusterv1.Machine{}, nameIndex, nodeNames).
		WithIndex(&certificatesv1.CertificateSigningRequest{}, pendingIndex, pending).Build()
	recorder := events.NewFakeRecorder(10)
	return &reconciler{client: c, reader: c, events: recorder, clock: clocktesting.NewFakePassiveClock(s.csr.CreationTimestamp.Time)}, recorder
}

func TestRules(t *testing.T) {
	const approved, ignored = "Approved csr/csr", ""
	for _, test := range []struct {
		name  string
		scene func() *scene
		edit  func(*scene)
		event string
	}{
		{"a new kubelet", joining, func(*scene) {}, approved},
		{"an RSA kubelet", joining, func(s *scene) { s.csr.Spec.Usages = append(s.csr.Spec.Usages, "key encipherment") }, approved},
		{"a name in another case, with a dot", joining, func(s *scene) { s.machine.Status.Addresses[0].Address = "Worker-A." }, approved},
		{"at the start of the window", joining, func(s *scene) { s.madeAfter(-10 * time.Second) }, approved},
		{"at the end of the window", joining, func(s *scene) { s.madeAfter(2 * time.Hour) }, approved},
		{"before the window", joining, func(s *scene) { s.madeAfter(-11 * time.Second) }, "must be made within"},
		{"after the window", joining, func(s *scene) { s.madeAfter(2*time.Hour + time.Second) }, "must be made within"},
		{"a VM that started a day late", joining, func(s *scene) { s.vmStartedAfter(24*time.Hour, "True"); s.madeAfter(26 * time.Hour) }, approved},
		{"a request that came before the VM was seen", joining, func(s *scene) { s.vmStartedAfter(24*time.Hour, "True"); s.madeAfter(23 * time.Hour) }, approved},
		{"long after the VM started", joining, func(s *scene) { s.vmStartedAfter(24*time.Hour, "True"); s.madeAfter(27 * time.Hour) }, "must be made within"},
		{"a VM that has stopped", joining, func(s *scene) { s.vmStartedAfter(24*time.Hour, "False"); s.madeAfter(25 * time.Hour) }, "must be made within"},
		{"a late VM whose twin is too old for machine-approver", joining, func(s *scene) {
			s.twinAfter(time.Second)
			s.vmStartedAfter(24*time.Hour, "True")
			s.madeAfter(25 * time.Hour)
		}, approved},
		{"another requester", joining, func(s *scene) { s.csr.Spec.Username = "system:serviceaccount:default:default" }, ignored},
		{"an extra group", joining, func(s *scene) { s.csr.Spec.Groups = append(s.csr.Spec.Groups, "system:masters") }, ignored},
		{"a missing group", joining, func(s *scene) { s.csr.Spec.Groups = s.csr.Spec.Groups[1:] }, ignored},
		{"another name", joining, func(s *scene) { s.x509.Subject.CommonName = "system:node:worker-b" }, ignored},
		{"a subject that is no Node", joining, func(s *scene) { s.x509.Subject.CommonName = "worker-a" }, ignored},
		{"an extra organization", joining, func(s *scene) { s.x509.Subject.Organization = []string{"system:nodes", "system:masters"} }, ignored},
		{"a name that is only a Hostname", joining, func(s *scene) { s.machine.Status.Addresses[0].Type = clusterv1.MachineHostName }, ignored},
		{"a client certificate with addresses", joining, func(s *scene) { s.x509.DNSNames = []string{"worker-a"} }, ignored},
		{"a client certificate that can serve", joining, func(s *scene) { s.csr.Spec.Usages = append(s.csr.Spec.Usages, "server auth") }, ignored},
		{"another signer", joining, func(s *scene) { s.csr.Spec.SignerName = certificatesv1.KubeAPIServerClientSignerName }, ignored},
		{"no PEM", joining, func(s *scene) { s.csr.Spec.Request = []byte("nonsense") }, ignored},
		{"a Machine with a twin", joining, func(s *scene) { s.twinAfter(time.Second) }, ignored},
		{"a Machine whose twin came late", joining, func(s *scene) { s.twinAfter(time.Hour) }, approved},
		{"a Machine whose twin is still to come", joining, func(s *scene) { s.twinAfter(0); s.others = nil }, approved},
		{"a Machine that is being handed over", joining, func(s *scene) {
			s.twinAfter(time.Hour)
			s.machine.Annotations[clusterv1.PausedAnnotation] = ""
		}, ignored},
		{"a Node that exists", joining, func(s *scene) { s.others = serving().others }, "exists already"},
		{"a Machine that has had a Node", joining, func(s *scene) { s.machine.Status.NodeRef.Name = "other" }, "has the Node other"},
		{"a deleting Machine", joining, func(s *scene) {
			s.machine.DeletionTimestamp, s.machine.Finalizers = &metav1.Time{Time: born}, []string{clusterv1.MachineFinalizer}
		}, "being deleted"},
		{"approval turned off", joining, func(s *scene) {
			s.others = []client.Object{&corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: machineApproverConfig.Namespace, Name: machineApproverConfig.Name},
				Data:       map[string]string{"config.yaml": "nodeClientCert:\n  disabled: true\n"},
			}}
		}, "turns off"},
		{"pending requests at the limit", joining, func(s *scene) { s.strays(100, time.Minute) }, approved},
		{"a flood", joining, func(s *scene) { s.strays(101, time.Minute) }, "over the limit of 101"},
		{"an old flood", joining, func(s *scene) { s.strays(101, time.Hour) }, approved},

		{"serving", serving, func(*scene) {}, approved},
		{"serving, with a twin", serving, func(s *scene) { s.twinAfter(time.Hour) }, ignored},
		{"serving, renewed a month later", serving, func(s *scene) { s.madeAfter(720 * time.Hour) }, approved},
		{"serving, asked for by another Node", serving, func(s *scene) { s.csr.Spec.Username = "system:node:worker-b" }, ignored},
		{"serving, asked for outside system:nodes", serving, func(s *scene) { s.csr.Spec.Groups = s.csr.Spec.Groups[1:] }, ignored},
		{"serving, before the Node is linked", serving, func(s *scene) { s.machine.Status.NodeRef.Name = "" }, ignored},
		{"serving, and client too", serving, func(s *scene) { s.csr.Spec.Usages = append(s.csr.Spec.Usages, "client auth") }, ignored},
		{"serving, for a pool's Machine, which has a Handover and no twin", serving, func(s *scene) { s.twinAfter(0); s.others = serving().others }, approved},
		{"serving, with an email address", serving, func(s *scene) { s.x509.EmailAddresses = []string{"a@example.com"} }, ignored},
		{"serving, for another name", serving, func(s *scene) { s.x509.DNSNames = append(s.x509.DNSNames, "api.example") }, "name api.example is not"},
		{"serving, for another address", serving, func(s *scene) { s.x509.IPAddresses[0] = net.ParseIP("192.0.2.8") }, "address 192.0.2.8 is not"},
	} {
		t.Run(test.name, func(t *testing.T) {
			g, s := NewWithT(t), test.scene()
			test.edit(s)
			r, recorder := s.start(g)
			g.Expect(r.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(s.csr)})).Error().NotTo(HaveOccurred())

			g.Expect(r.client.Get(t.Context(), client.ObjectKeyFromObject(s.csr), s.csr)).To(Succeed())
			if test.event == approved {
				g.Expect(s.csr.Status.Conditions).To(ConsistOf(HaveField("Type", certificatesv1.CertificateApproved)))
			} else {
				g.Expect(s.csr.Status.Conditions).To(BeEmpty(), "a request is never denied")
			}
			if test.event == ignored {
				g.Expect(recorder.Events).NotTo(Receive())
			} else {
				g.Expect(recorder.Events).To(Receive(ContainSubstring(test.event)))
			}
		})
	}
}

func TestADeniedRequestStaysDenied(t *testing.T) {
	g, s := NewWithT(t), joining()
	s.csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateDenied}}
	r, _ := s.start(g)
	g.Expect(r.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(s.csr)})).Error().NotTo(HaveOccurred())
	g.Expect(r.client.Get(t.Context(), client.ObjectKeyFromObject(s.csr), s.csr)).To(Succeed())
	g.Expect(s.csr.Status.Conditions).To(HaveLen(1))
}

func TestAMachineWakesItsOwnRequests(t *testing.T) {
	g, s := NewWithT(t), joining()
	r, _ := s.start(g)
	g.Expect(r.pendingFor(t.Context(), s.machine)).To(ConsistOf(HaveField("Name", "csr")))
	before := s.machine.DeepCopy()
	s.vmStartedAfter(time.Hour, "True")
	g.Expect(identityChanged(event.UpdateEvent{ObjectOld: before, ObjectNew: s.machine})).To(BeTrue())
	s.machine.Status.Addresses[0].Address = "worker-b"
	g.Expect(r.pendingFor(t.Context(), s.machine)).To(BeEmpty())
}

// Nothing watches machine-approver's configuration, other requests, or twins.
func TestAPendingRequestIsSoonLookedAtAgain(t *testing.T) {
	for name, edit := range map[string]func(*scene){
		"refused":                  func(s *scene) { s.others = serving().others },
		"left to machine-approver": func(s *scene) { s.twinAfter(time.Second) },
	} {
		g, s := NewWithT(t), joining()
		edit(s)
		r, _ := s.start(g)
		g.Expect(r.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(s.csr)})).
			To(HaveField("RequeueAfter", And(BeNumerically(">", 0), BeNumerically("<=", 10*time.Second))), name)
	}
}
