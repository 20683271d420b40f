package nutanixmachine

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
)

// rollBack puts an earlier version of a NutanixMachine back, as an etcd restore does.
func (f *fixture) rollBack(to *infrav1.NutanixMachine) {
	f.store.put(to)
	f.wake()
}

// recreate makes a NutanixMachine and its Machine anew, as Velero does. The owner comes later.
func (f *fixture) recreate(from *infrav1.NutanixMachine) {
	restored := from.DeepCopy()
	restored.UID, restored.OwnerReferences, restored.Status = from.UID+"-restored", nil, infrav1.NutanixMachineStatus{}
	restored.CreationTimestamp = metav1.NewTime(f.clock.Now())
	f.rollBack(restored)
	f.run(20 * time.Second)
	f.Expect(f.ready(from.Name).Reason).To(Equal(infrav1.WaitingForClusterReason))
	edit(f, from.Name, func(m *clusterv1.Machine) { m.UID = restored.UID })
	edit(f, from.Name, func(m *infrav1.NutanixMachine) {
		m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(restored, clusterv1.GroupVersion.WithKind("Machine"))}
	})
}

// provisionThenForget makes the VM of a machine, and rolls back to before it was asked for.
func (f *fixture) provisionThenForget(name string) prismsim.VM {
	backup := f.machine(name)
	vm := f.awaitVM(name)
	f.rollBack(backup)
	f.restart()
	return vm
}

func TestABackupFromAnyMomentFindsItsVM(t *testing.T) {
	for name, restore := range map[string]func(*fixture, *infrav1.NutanixMachine){
		"etcd":                     func(f *fixture, m *infrav1.NutanixMachine) { f.rollBack(m); f.restart() },
		"etcd, with no restart":    (*fixture).rollBack,
		"Velero":                   (*fixture).recreate,
		"Velero, and no finalizer": func(f *fixture, m *infrav1.NutanixMachine) { m.Finalizers = nil; f.recreate(m) },
	} {
		t.Run(name, func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				// Two attempts fail first, so that some backups hold an intent that made nothing.
				f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 422})
				f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, FailTask: "no space"})
				f.add("worker-a")
				f.cloneFrom("template", "worker-a")
				backups := []*infrav1.NutanixMachine{f.machine("worker-a").DeepCopy()}
				f.afterEach = func() {
					if m := f.machine("worker-a"); m.ResourceVersion != backups[len(backups)-1].ResourceVersion {
						backups = append(backups, m.DeepCopy())
					}
				}
				vm := f.awaitVM("worker-a")
				f.afterEach = nil
				f.Expect(f.count(prismsim.CreateVM)).To(Equal(3))

				writes := len(f.prism.Writes())
				for i, backup := range backups {
					edit(f, "worker-a", func(m *clusterv1.Machine) { m.UID = backup.OwnerReferences[0].UID })
					restore(f, backup)
					f.run(10 * time.Minute)
					f.Expect(f.awaitVM("worker-a").UUID).To(Equal(vm.UUID), "backup %d", i)
					f.Expect(f.machine("worker-a").Annotations).NotTo(HaveKey(infrav1.CreateIntentAnnotation))
					f.Expect(f.prism.Writes()[writes:]).To(BeEmpty(), "backup %d", i)
				}
			})
		})
	}
}

func TestARollbackBeforeTheVMIsListedMakesOneVM(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, ListDelay: time.Hour})
		f.add("a")
		backup := f.machine("a")
		for _, wait := range []time.Duration{time.Second, time.Minute, time.Minute} {
			f.run(wait)
			f.rollBack(backup)
		}
		f.awaitVM("a")
		f.Expect(f.count(prismsim.CreateVM)).To(Equal(1))
	})
}

func TestWhatKeepsANewVMFromBeingMadeHidesNoOldOne(t *testing.T) {
	for name, obstruct := range map[string]func(*fixture){
		"no user data": func(f *fixture) { f.store.remove(&corev1.Secret{}, "user-data") },
		"no image":     func(f *fixture) { f.prism.Remove(f.image.UUID) },
		"a set that asks for none": func(f *fixture) {
			edit(f, "set", func(s *clusterv1.MachineSet) { s.Spec.Replicas = new(int32(0)) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, prismsim.Both)
			f.addSet(1, "a")
			vm := f.provisionThenForget("a")
			obstruct(f)
			f.Expect(f.awaitVM("a").UUID).To(Equal(vm.UUID))
		})
	}
}

func TestNoVMIsMadeWhileAnOldOneCannotBeRuledOut(t *testing.T) {
	for name, hide := range map[string]func(*fixture) (undo func()){
		"lists fail": func(f *fixture) func() {
			return f.prism.Inject(prismsim.Fault{Op: prismsim.ListVMs, Status: 500, Times: prismsim.Always})
		},
		"it is listed, and not found": func(f *fixture) func() {
			return f.prism.Inject(prismsim.Fault{Op: prismsim.GetVM, Status: 404, Times: prismsim.Always})
		},
		"its Element is disconnected": func(f *fixture) func() {
			f.prism.SetClusterAvailable(f.element.UUID, false)
			return func() { f.prism.SetClusterAvailable(f.element.UUID, true) }
		},
		"its Element is unregistered": func(f *fixture) func() {
			f.prism.UnregisterCluster(f.element.UUID)
			return func() { f.prism.AddCluster(f.element) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				f.add("a")
				vm := f.provisionThenForget("a")
				undo := hide(f)
				f.run(10 * time.Minute)
				f.Expect(f.ready("a").Status).To(Equal(metav1.ConditionFalse))
				undo()
				f.Expect(f.awaitVM("a").UUID).To(Equal(vm.UUID))
				f.Expect(f.count(prismsim.CreateVM)).To(Equal(1))
			})
		})
	}
}

func TestANamesakeIsAdoptedOnlyOnProof(t *testing.T) {
	const ours = "Created by capibridge for NutanixMachine machines/a. Request 1."
	for name, c := range map[string]struct {
		descriptions []string
		heldByMAPI   bool
		// waits is part of the message, or empty if the machine gets a VM of its own.
		waits string
	}{
		"someone else's":                {descriptions: []string{"the database"}},
		"another namespace's":           {descriptions: []string{"Created by capibridge for NutanixMachine other/a. Request 1. Cluster demo."}},
		"another cluster's":             {descriptions: []string{ours + " Cluster production."}},
		"a cluster of the same name":    {descriptions: []string{ours + " Cluster demo at api.elsewhere.invalid."}, waits: "set spec.providerID"},
		"no cluster is named":           {descriptions: []string{ours}, waits: "set spec.providerID"},
		"it has been cloned":            {descriptions: []string{ours + " Cluster demo.", ours + " Cluster demo."}, waits: "set spec.providerID"},
		"the Machine API has it by now": {descriptions: []string{ours + " Cluster demo."}, heldByMAPI: true, waits: "Machine API Machine machines/other"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				var namesakes []prismsim.VM
				for _, description := range c.descriptions {
					namesakes = append(namesakes, f.prism.AddVM(prismsim.VM{Name: "a", Description: description, Settings: prismsim.Settings{ClusterUUID: f.element.UUID}}))
				}
				if c.heldByMAPI {
					f.addMAPIMachine("other", namesakes[0], mapiv1beta1.MachineFinalizer)
				}
				f.add("a")
				f.run(10 * time.Minute)
				if c.waits == "" {
					f.Expect(f.awaitVM("a").UUID).NotTo(Equal(namesakes[0].UUID))
				} else {
					f.Expect(f.ready("a").Message).To(And(ContainSubstring(c.waits), ContainSubstring(namesakes[0].UUID)))
					f.Expect(f.prism.Writes()).To(BeEmpty())
				}
				f.delete("a")
				f.awaitGone("a")
				f.Expect(f.prism.VMs()).To(Equal(namesakes))
			})
		})
	}
}

func TestARestoredFailureDiscardsNoVMThatHasANode(t *testing.T) {
	f := newFixture(t, prismsim.V3)
	f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, ErrorState: "no memory"})
	f.add("a")
	f.awaitRequest(prismsim.CreateVM)
	// The intent is from before the VM ran, and the error from after.
	vm := f.prism.VMs()[0]
	f.join("a", vm)
	f.run(10 * time.Minute)
	f.Expect(f.machine("a").Spec.ProviderID).To(Equal("nutanix://" + vm.UUID))
	f.Expect(f.count(prismsim.DeleteVM)).To(BeZero())
}

func TestARestoredMachineOutwaitsItsTwin(t *testing.T) {
	for name, finalizers := range map[string][]string{"no finalizer": nil, "the Machine API's finalizer": {mapiv1beta1.MachineFinalizer}} {
		t.Run("with "+name, func(t *testing.T) {
			f := newFixture(t, prismsim.Both)
			f.onOpenShift()
			vm := f.adopt("a")
			f.addMAPIMachine("a", vm, names.Finalizer)
			edit(f, "a", func(m *clusterv1.Machine) { m.Labels = map[string]string{names.HandoverLabel: "worker"} })
			f.awaitVM("a")

			edit(f, "a", func(m *mapiv1beta1.Machine) { m.Finalizers = finalizers })
			f.recreate(f.machine("a"))
			f.run(10 * time.Minute)
			f.Expect(f.ready("a").Message).To(ContainSubstring("has not been handed over"))
			f.Expect(f.machine("a").Status.VMUUID).To(BeEmpty(), "core must not act on it yet")

			edit(f, "a", func(m *mapiv1beta1.Machine) { m.Finalizers = []string{names.Finalizer} })
			f.Expect(f.awaitVM("a").UUID).To(Equal(vm.UUID))
			f.Expect(f.prism.Writes()).To(BeEmpty())
		})
	}
}

// Core finds a Node only by status.vmUUID, and a health check replaces a machine that has no Node.
func TestARestoredMachineKeepsItsNodeWhilePrismIsAway(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.onOpenShift()
	vm := f.adopt("joined")
	f.join("joined", vm)
	f.add("mistyped", func(s *spec) { s.ProviderID = "nutanix://00000000-0000-0000-0000-000000000001" })
	f.prism.Inject(prismsim.Fault{Status: 503, Times: prismsim.Always})
	f.run(time.Minute)
	f.Expect(f.machine("joined").Status.VMUUID).To(Equal(vm.UUID))
	f.Expect(f.ready("mistyped").Reason).To(Equal(infrav1.UnreachableReason))
	f.Expect(f.machine("mistyped").Status.VMUUID).To(BeEmpty(), "it can still be corrected")
}
