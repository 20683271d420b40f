package doctor

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

func TestAHealthyClusterHasNoFindings(t *testing.T) {
	for name, change := range map[string]func(*world){
		"migrated":     func(*world) {},
		"not migrated": (*world).unmigrate,
		"an operator that renews its Lease every 26 s": func(w *world) { w.components[operator].lease.Spec.RenewTime.Time = now.Add(-30 * time.Second) },
		"a kept VM that a machine has again":           func(w *world) { w.addEvent(w.vm, "VMKept", "VM worker-a (uuid-worker-a) is not deleted") },
	} {
		w := newWorld(t)
		change(w)
		NewWithT(t).Expect(w.examine(t).String()).To(Equal("No problems found."), name)
	}
}

func TestOrdinaryWaitsBecomeProblemsOnlyOnceTheyLast(t *testing.T) {
	for code, step := range map[string]func(*world){
		"Scaling": func(w *world) {
			w.set.Spec.Replicas, w.deployment.Spec.Replicas, w.deployment.CreationTimestamp = new(int32(3)), new(int32(3)), w.then()
		},
		"Syncing": outOfSync("Syncing", "core has not seen it yet"),
		"ObjectMissing": func(w *world) {
			w.create(w.machine, "", "")
			w.remove(w.capi)
		},
		"VMNotReady":        cannotCreate("", ""),
		"WaitingForCluster": cannotCreate("WaitingForCluster", "no Machine owns this NutanixMachine"),
		"WaitingForImage":   cannotCreate("WaitingForImage", `Prism Central is downloading the image "rhcos"`),
		"VMCreating":        cannotCreate("VMCreating", "Prism Central is creating the VM"),
		"WaitingForAddress": cannotCreate("WaitingForAddress", "the VM is on, and has no IP address yet"),
		"KubeletNotSeen":    func(w *world) { w.boot(w.machine) },
		"CertificateNotApproved": func(w *world) {
			w.boot(w.machine)
			w.askToJoin("worker-a")
		},
		"NodeNotReady":  func(w *world) { w.node.CreationTimestamp, w.node.Status.Conditions[0].Status = w.then(), "False" },
		"Draining":      func(w *world) { w.scaleDown("DrainingNode", "evicting") },
		"VMDeleting":    cannotDelete("VMDeleting", "Prism Central is deleting the VM"),
		"HandoverStuck": waitsFor("WaitingForPause"),
	} {
		t.Run(code, func(t *testing.T) {
			g, w := NewWithT(t), newWorld(t)
			w.age = 30 * time.Second
			step(w)
			report := w.examine(t)
			g.Expect(report.Healthy).To(BeTrue(), "%s", report)
			g.Expect(report.Notes).To(ConsistOf(And(HaveField("Code", code), HaveField("UnderWay", true), HaveField("Commands", BeEmpty()))))

			w = newWorld(t)
			step(w)
			g.Expect(codes(w.examine(t).Problems)).To(Equal([]string{code}))
		})
	}
}

func TestASetThatHasJustBeenScaledGetsASecondLook(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	w.unmigrate()
	w.set.Spec.Replicas = new(int32(3))
	w.meanwhile = func(c client.Client) {
		twin := w.twin.DeepCopy()
		twin.Name, twin.ResourceVersion, twin.Spec.ProviderID, twin.CreationTimestamp.Time = "worker-new", "", nil, now
		g.Expect(c.Create(t.Context(), twin)).To(Succeed())
	}
	g.Expect(w.examine(t)).To(And(HaveField("Healthy", true), HaveField("Notes", ConsistOf(HaveField("Objects", ConsistOf("machine/worker-new"))))))
}

func TestACordonedNodeMayReboot(t *testing.T) {
	w := newWorld(t)
	w.age, w.node.Spec.Unschedulable = 5*time.Minute, true
	w.node.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: w.then()}
	NewWithT(t).Expect(w.examine(t)).To(And(HaveField("Healthy", true), HaveField("Notes", HaveLen(1))))
}

func TestCausesComeFirstWithTheirEffects(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	losePrism("CredentialsRejected")(w)
	w.remove(w.node)
	w.stop(operator)
	report := w.examine(t)
	g.Expect(codes(report.Problems)).To(Equal([]string{"OperatorNotRunning", "CredentialsRejected", "NodeMissing"}))
	g.Expect(report.Problems[0].Commands).To(ConsistOf("oc scale deployment/capibridge-operator -n openshift-capibridge --replicas=1"))
	g.Expect(report.Problems[1].HoldsUp).To(ConsistOf("machine/worker-b"))
	g.Expect(report.Problems[2].Commands).To(ConsistOf("oc delete machine.machine.openshift.io/worker-a -n openshift-machine-api"))
}

func TestALostAddressIsReportedWhileTheProviderStillHasTheOldOne(t *testing.T) {
	w := newWorld(t)
	losePrism("CredentialsMissing")(w)
	w.operatorSays("PrismConfigured", "False", "NotConfigured", "set spec.prism.address")
	NewWithT(t).Expect(codes(w.examine(t).Problems)).To(ConsistOf("CredentialsMissing", "NotConfigured"))
}

func TestEachLineOfDegradedGoesToItsOwnReason(t *testing.T) {
	w := newWorld(t)
	degradedBy("ClusterNotReady_RemovalRefused_SyncFailed", "spec.managementState is Removed, but\nthe API server said no\ncluster/prod is not initialized yet")(w)
	found := func(code, cause string) OmegaMatcher { return And(HaveField("Code", code), HaveField("Cause", cause)) }
	NewWithT(t).Expect(w.examine(t).Problems).To(ConsistOf(found("RemovalRefused", "spec.managementState is Removed, but"),
		found("SyncFailed", "the API server said no"), found("ClusterNotReady", "cluster/prod is not initialized yet")))
}

func TestTheStatusOfAComponentThatIsDownIsNotBelieved(t *testing.T) {
	for name, lastWord := range map[string]func(*world){
		operator: func(w *world) {
			degradedBy("SyncFailed", "long ago")(w)
			outOfSync("ConversionFailed", "long ago")(w)
			w.roll("Stalled", "NoProgress", "long ago")
		},
		core: func(w *world) { w.scaleDown("DrainingNode", "long ago") },
		provider: func(w *world) {
			w.say(&w.prism.Status.Conditions, "PrismCentralAvailable", "False", "Unreachable", "long ago")
		},
	} {
		g, w := NewWithT(t), newWorld(t)
		lastWord(w)
		w.stop(name)
		report := w.examine(t)
		g.Expect(report.Problems).To(ConsistOf(HaveField("Objects", ConsistOf("deployment/"+name))))
		g.Expect(report.NotChecked).To(ConsistOf(HaveField("Why", ContainSubstring("is not running"))))
		g.Expect(report.String()).NotTo(ContainSubstring("long ago"))
	}
}

func TestAConversionWebhookThatIsDownIsPutDownToCore(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	w.stop(core)
	failing[*clusterv1.MachineList](apierrors.NewInternalError(errors.New("conversion webhook for cluster.x-k8s.io/v1beta1, Kind=Machine failed")))(w)
	report := w.examine(t)
	g.Expect(codes(report.Problems)).To(Equal([]string{"CoreNotRunning"}))
	g.Expect(report.NotChecked).To(ContainElement(HaveField("What", "machines.cluster.x-k8s.io in openshift-machine-api")))
}

func TestAnyForbiddenReadIsAProblemAndInventsNoOther(t *testing.T) {
	read, w := map[reflect.Type]bool{}, newWorld(t)
	w.failRead = func(o runtime.Object) error {
		read[reflect.TypeOf(o)] = true
		return nil
	}
	w.examine(t)
	NewWithT(t).Expect(read).To(And(HaveKey(reflect.TypeFor[*corev1.NodeList]()), Not(HaveKey(reflect.TypeFor[*corev1.SecretList]())), Not(HaveKey(reflect.TypeFor[*corev1.Secret]()))))
	for kind := range read {
		t.Run(kind.Elem().Name(), func(t *testing.T) {
			g := NewWithT(t)
			w.failRead = func(o runtime.Object) error {
				if reflect.TypeOf(o) == kind {
					return errForbidden
				}
				return nil
			}
			report := w.examine(t)
			if forBootImages := strings.Fields("ConfigMap ClusterVersion Infrastructure"); slices.Contains(forBootImages, kind.Elem().Name()) {
				g.Expect(report.Notes).NotTo(BeEmpty())
				return
			}
			g.Expect(codes(report.Problems)).To(Equal([]string{"ReadForbidden"}), "%s", report)
			g.Expect(report).To(And(HaveField("Healthy", false), HaveField("NotChecked", Not(BeEmpty()))))
		})
	}
}

func TestVMsAreCheckedForAReaderWhoMayNotSeeNodes(t *testing.T) {
	w := newWorld(t)
	vmFails("VMPoweredOff", "the VM is off")(w)
	failing[*corev1.NodeList](errForbidden)(w)
	NewWithT(t).Expect(codes(w.examine(t).Problems)).To(Equal([]string{"ReadForbidden", "VMPoweredOff"}))
}

func TestTextFromTheClusterStaysText(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	w.vm.Spec.CredentialsSecret = &infrav1.LocalReference{Name: "my secret; echo $HOME"}
	w.say(&w.vm.Status.Conditions, "PrismCentralAvailable", "False", "CredentialsRejected", "no\n\nNo problems found.\nvia http://admin:planted@proxy.example:3128")
	report := w.examine(t)
	g.Expect(report.Problems).To(ConsistOf(HaveField("Commands", BeEmpty())))
	g.Expect(report.String()).NotTo(Or(ContainSubstring("\nNo problems"), ContainSubstring("planted")))
}
