package doctor

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clienttesting "k8s.io/client-go/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/bootimage"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

const (
	operator = names.OperatorServiceAccount
	core     = names.CoreServiceAccount
	provider = names.ProviderServiceAccount
	checksum = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
)

var (
	now    = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	scheme = runtime.NewScheme()
)

func init() {
	builder := runtime.NewSchemeBuilder(
		corev1.AddToScheme, appsv1.AddToScheme, coordinationv1.AddToScheme, admissionv1.AddToScheme, certificatesv1.AddToScheme,
		configv1.Install, mapiv1beta1.Install, clusterv1.AddToScheme, infrav1.AddToScheme, bridgev1.AddToScheme,
	)
	utilruntime.Must(builder.AddToScheme(scheme))
}

// world is a healthy cluster with the migrated set "worker", for a test to break.
type world struct {
	objects []client.Object
	// age is how long ago each change that a test makes happened.
	age time.Duration
	// failRead is asked before each read.
	failRead func(runtime.Object) error
	// meanwhile runs between two looks.
	meanwhile func(client.Client)

	config     *bridgev1.CAPIBridge
	version    *configv1.ClusterVersion
	prism      *infrav1.NutanixCluster
	set        *mapiv1beta1.MachineSet
	handover   *bridgev1.Handover
	deployment *clusterv1.MachineDeployment
	template   *infrav1.NutanixMachineTemplate
	preflight  *infrav1.NutanixPreflight
	fence      *admissionv1.ValidatingAdmissionPolicy
	components map[string]*component
	// machine is the first of two.
	*machine
	second *machine
}

type component struct {
	deployment *appsv1.Deployment
	pod        *corev1.Pod
	lease      *coordinationv1.Lease
}

type machine struct {
	twin *mapiv1beta1.Machine
	capi *clusterv1.Machine
	vm   *infrav1.NutanixMachine
	node *corev1.Node
}

func put[T client.Object](w *world, namespace, name string, object T) T {
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetUID(types.UID(reflect.TypeOf(object).String() + name))
	object.SetCreationTimestamp(metav1.NewTime(now.Add(-24 * time.Hour)))
	w.objects = append(w.objects, object)
	return object
}

func (w *world) remove(objects ...client.Object) {
	w.objects = slices.DeleteFunc(w.objects, func(o client.Object) bool { return slices.Contains(objects, o) })
}

func (w *world) then() metav1.Time { return metav1.NewTime(now.Add(-w.age)) }

func (w *world) say(conditions *[]metav1.Condition, kind string, status metav1.ConditionStatus, reason, message string) {
	meta.RemoveStatusCondition(conditions, kind)
	meta.SetStatusCondition(conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, LastTransitionTime: w.then()})
}

func newWorld(t *testing.T) *world {
	const in = names.MachineNamespace
	w := &world{age: time.Hour, components: map[string]*component{}}
	for name, lease := range map[string]string{operator: operator, core: names.CoreLease, provider: provider} {
		w.components[name] = &component{
			put(w, names.OperatorNamespace, name, &appsv1.Deployment{}),
			put(w, names.OperatorNamespace, name, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{packaging.NameLabel: name}},
				Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: w.then()}}}}},
			}),
			put(w, names.OperatorNamespace, lease, &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
				HolderIdentity: &name, LeaseDurationSeconds: new(int32(137)), RenewTime: &metav1.MicroTime{Time: now},
			}}),
		}
	}
	w.config = put(w, "", names.Config, &bridgev1.CAPIBridge{})
	w.operatorSays("Available", "True", "AsExpected", "Cluster API is running")
	w.fence = put(w, "", fencePolicy, &admissionv1.ValidatingAdmissionPolicy{})
	put(w, "", fencePolicy, &admissionv1.ValidatingAdmissionPolicyBinding{})
	put(w, "", "cluster", &configv1.Infrastructure{Status: configv1.InfrastructureStatus{InfrastructureName: "prod"}})
	w.version = put(w, "", "version", &configv1.ClusterVersion{Status: configv1.ClusterVersionStatus{History: []configv1.UpdateHistory{{State: configv1.CompletedUpdate, Version: "4.20.1"}}}})
	put(w, bootimage.ConfigMap.Namespace, bootimage.ConfigMap.Name, &corev1.ConfigMap{Data: map[string]string{"stream": `{"architectures": {"x86_64": {"artifacts": {"nutanix":
		{"release": "9.6", "formats": {"qcow2": {"disk": {"location": "https://images.example/rhcos.qcow2", "sha256": "` + checksum + `"}}}}}}}}`}})
	put(w, in, "prod", &clusterv1.Cluster{})
	w.prism = put(w, in, "prod", &infrav1.NutanixCluster{})
	w.say(&w.prism.Status.Conditions, "PrismCentralAvailable", "True", "Available", "")

	w.set = &mapiv1beta1.MachineSet{}
	sample, err := os.ReadFile("../../../../test/inputs/gpu.yaml")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	NewWithT(t).Expect(yaml.Unmarshal(sample, w.set)).To(Succeed())
	w.set.Annotations, w.set.Spec.Replicas = nil, new(int32(2))
	w.set.Spec.Template.Spec.ProviderSpec.Value.Raw = []byte(`{"apiVersion": "machine.openshift.io/v1", "kind": "NutanixMachineProviderConfig",
		"image": {"type": "name", "name": "` + workerpool.ImageName("prod") + `"}}`)
	put(w, in, "worker", w.set)
	w.handover = put(w, in, "worker", &bridgev1.Handover{
		Spec:   bridgev1.HandoverSpec{Subject: bridgev1.Subject{Kind: "MachineSet", Name: "worker"}, Phase: "ClusterAPI", Target: "ClusterAPI"},
		Status: bridgev1.HandoverStatus{TemplateName: "worker-1", SubjectGeneration: w.set.Generation},
	})
	w.handoverSays("Synchronized", "True", "AsExpected", "")
	w.deployment = put(w, in, "worker", &clusterv1.MachineDeployment{ObjectMeta: ofWorker(), Spec: clusterv1.MachineDeploymentSpec{ClusterName: "prod", Replicas: new(int32(2))}})
	w.deployment.Spec.Template.Spec = machineSpec("NutanixMachineTemplate", "worker-1")
	put(w, in, "worker", &clusterv1.MachineSet{ObjectMeta: ofWorker()})
	w.template = put(w, in, "worker-1", &infrav1.NutanixMachineTemplate{})
	w.preflight = put(w, in, "worker", &infrav1.NutanixPreflight{Spec: infrav1.NutanixPreflightSpec{TemplateName: "worker-1"}})
	w.preflight.Status.Checks = []infrav1.NutanixPreflightCheck{{Name: "PrismAccess", Passed: true}}
	w.machine, w.second = w.addMachine("worker-a"), w.addMachine("worker-b")
	return w
}

func ofWorker() metav1.ObjectMeta {
	return metav1.ObjectMeta{Labels: map[string]string{names.HandoverLabel: "worker", clusterv1.MachineSetNameLabel: "worker"}}
}

func machineSpec(kind, name string) clusterv1.MachineSpec {
	return clusterv1.MachineSpec{
		Bootstrap:         clusterv1.Bootstrap{DataSecretName: new("worker-user-data")},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: kind, Name: name},
	}
}

func (w *world) addMachine(name string) *machine {
	const in = names.MachineNamespace
	id := "nutanix://uuid-" + name
	m := &machine{
		put(w, in, name, &mapiv1beta1.Machine{Spec: *w.set.Spec.Template.Spec.DeepCopy()}),
		put(w, in, name, &clusterv1.Machine{ObjectMeta: ofWorker(), Spec: machineSpec("NutanixMachine", name)}),
		put(w, in, name, &infrav1.NutanixMachine{ObjectMeta: ofWorker(), Spec: infrav1.NutanixMachineSpec{ProviderID: id}}),
		put(w, "", name, &corev1.Node{Spec: corev1.NodeSpec{ProviderID: id}}),
	}
	m.twin.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w.set, mapiv1beta1.GroupVersion.WithKind("MachineSet"))}
	m.twin.Finalizers, m.twin.Spec.ProviderID, m.capi.Spec.ProviderID, m.capi.Status.NodeRef.Name = []string{names.Finalizer}, &id, id, name
	m.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	w.say(&m.vm.Status.Conditions, "Ready", "True", "Ready", "")
	return m
}

func (w *world) operatorSays(kind string, status metav1.ConditionStatus, reason, message string) {
	w.say(&w.config.Status.Conditions, kind, status, reason, message)
}

func (w *world) handoverSays(kind string, status metav1.ConditionStatus, reason, message string) {
	w.say(&w.handover.Status.Conditions, kind, status, reason, message)
}

func (w *world) stop(name string) { w.components[name].deployment.Spec.Replicas = new(int32(0)) }

// unmigrate leaves the set on the Machine API.
func (w *world) unmigrate() {
	w.handover.Spec.Phase, w.handover.Spec.Target = "MachineAPI", "MachineAPI"
	for _, m := range []*machine{w.machine, w.second} {
		w.remove(m.capi, m.vm)
		m.twin.Finalizers = nil
	}
}

// boot takes a machine back to when its VM had started, and its kubelet had not.
func (w *world) boot(m *machine) {
	w.remove(m.node)
	m.capi.Status.NodeRef.Name, m.capi.CreationTimestamp, m.twin.CreationTimestamp = "", w.then(), w.then()
	w.say(&m.vm.Status.Conditions, "Ready", "True", "Ready", "")
}

// create takes a machine back to before it had a VM, and has the provider say why.
func (w *world) create(m *machine, reason, message string) {
	w.boot(m)
	m.twin.Spec.ProviderID, m.capi.Spec.ProviderID, m.vm.Spec.ProviderID, m.vm.Status.Conditions = nil, "", "", nil
	if reason != "" {
		w.say(&m.vm.Status.Conditions, "Ready", "False", reason, message)
	}
}

func (w *world) beginDeleting(objects ...client.Object) {
	for _, o := range objects {
		o.SetFinalizers(append(o.GetFinalizers(), "example.com/hold"))
		o.SetDeletionTimestamp(new(w.then()))
	}
}

// scaleDown has core's deletion of the first machine stand at a step.
func (w *world) scaleDown(step, message string) {
	w.set.Spec.Replicas, w.deployment.Spec.Replicas = new(int32(1)), new(int32(1))
	w.beginDeleting(w.twin, w.capi)
	w.say(&w.capi.Status.Conditions, "Deleting", "True", step, message)
}

func (w *world) addEvent(about client.Object, reason, message string) {
	put(w, names.MachineNamespace, reason, &corev1.Event{
		InvolvedObject: corev1.ObjectReference{Kind: reflect.TypeOf(about).Elem().Name(), Name: about.GetName(), UID: about.GetUID()},
		Reason:         reason, Message: message, EventTime: metav1.NewMicroTime(now.Add(-time.Minute)),
	})
}

func (w *world) askToJoin(node string) {
	_, key, err := ed25519.GenerateKey(nil)
	utilruntime.Must(err)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:node:" + node}}, key)
	utilruntime.Must(err)
	put(w, "", "csr-1", &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName, Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}),
	}}).CreationTimestamp = w.then()
}

func (w *world) roll(phase bridgev1.RolloutPhase, reason, message string) {
	r := put(w, names.MachineNamespace, "worker", rollout.New("worker", w.deployment))
	rollout.State{Phase: phase, Reason: reason, Message: message}.Set(r, now)
}

func (w *world) examine(t *testing.T) Report {
	t.Helper()
	fail := func(o runtime.Object) error {
		if w.failRead == nil {
			return nil
		}
		return w.failRead(o)
	}
	// The default tracker takes far longer to build, for the sake of writes.
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).WithObjects(w.objects...).
		WithIndex(&corev1.Event{}, "reason", func(o client.Object) []string { return []string{o.(*corev1.Event).Reason} }).
		WithInterceptorFuncs(interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				if err := fail(list); err != nil {
					return err
				}
				return c.List(ctx, list, options...)
			},
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
				if err := fail(o); err != nil {
					return err
				}
				return c.Get(ctx, key, o, options...)
			},
		}).Build()
	report, err := Examine(t.Context(), c, func() time.Time { return now }, func() {
		if w.meanwhile != nil {
			w.meanwhile(c)
		}
	})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return report
}

func codes(findings []Finding) []string {
	out := []string{}
	for _, f := range findings {
		out = append(out, f.Code)
	}
	return out
}
