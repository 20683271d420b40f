package integration_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/test/sandbox"
)

// The MachineDeployment is scaled and put back, while one or other of the bridge's writes fails.
func scaledAndPutBack(t *testing.T, c *cluster) {
	s := newSet(t, c, "flap", 0)
	s.moveTo(toCAPI)
	// No machine is wanted here.
	update(s, s.name, func(d *clusterv1.MachineDeployment) { d.Annotations[clusterv1.PausedAnnotation] = "" })
	writes := func(resource string) func(*http.Request) bool {
		return func(r *http.Request) bool {
			return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, resource+"/"+s.name)
		}
	}
	for _, failing := range []string{"machinesets", "machinedeployments"} {
		resume := s.fail(sandbox.Operator, writes(failing))
		s.scaleDeployment(1)
		s.synchronized(corev1.ConditionFalse, "updating")
		s.scaleDeployment(0)
		resume()
		s.synchronized(corev1.ConditionTrue, "")
		s.bothWant(0)
	}
	update(s, s.name, func(d *clusterv1.MachineDeployment) { delete(d.Annotations, clusterv1.PausedAnnotation) })
}

func templateEdits(t *testing.T, c *cluster) {
	s := newSet(t, c, "edited", 0)
	s.moveTo(toCAPI)
	inForce := func() string { return s.deployment().Spec.Template.Spec.InfrastructureRef.Name }
	original := get[infrav1.NutanixMachineTemplate](s, inForce())
	s.refused("oc edit machineset edited", func() error {
		return s.patch(original.DeepCopy(), `{"spec":{"template":{"spec":{"memorySize":"4Gi"}}}}`)
	})
	use := func(name string, change func(*infrav1.NutanixMachineSpec)) {
		template := &infrav1.NutanixMachineTemplate{ObjectMeta: named(name), Spec: *original.Spec.DeepCopy()}
		change(&template.Spec.Template.Spec)
		s.must(c.client.Create(background, template))
		t.Cleanup(func() { s.must(c.client.Delete(background, template)) })
		update(s, s.name, func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.InfrastructureRef.Name = name })
	}

	use("byname", func(vm *infrav1.NutanixMachineSpec) {
		container := &infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: "encrypted"}
		vm.DataDisks = []infrav1.NutanixMachineVMDisk{{DiskSize: resource.MustParse("50Gi"), StorageConfig: &infrav1.NutanixMachineVMStorageConfig{
			DiskMode: infrav1.NutanixMachineDiskModeStandard, StorageContainer: container,
		}}}
	})
	s.event("EditUndone", "storageContainer.name")
	s.eventually("the edit is undone", func() error { return is("template", inForce(), original.Name) })

	use("bigger", func(vm *infrav1.NutanixMachineSpec) { vm.MemorySize = resource.MustParse("24Gi") })
	s.event("TemplateSynced", "bigger")
	s.must(is("the new VM's memory", s.vm(s.grow()).MemoryMiB, 24<<10))
	s.must(is("Cluster API's sets", len(s.capiSets()), 1))

	// The operator first sees these edits together with the request for a rollback.
	resume := s.fail(sandbox.Operator, func(*http.Request) bool { return true })
	use("last", func(vm *infrav1.NutanixMachineSpec) { vm.MemorySize = resource.MustParse("28Gi") })
	update(s, s.name, func(d *clusterv1.MachineDeployment) {
		d.Spec.Template.Annotations[names.NodeLabelsAnnotation] = `{"` + tier + `":"gold"}`
	})
	s.askByAnnotation(toMAPI)
	resume()
	s.waitFor(toMAPI)
	spec := s.mapiSet().Spec.Template.Spec
	config, err := sandbox.ProviderSpec(&spec)
	s.must(err)
	s.must(is("the MachineSet's memory and label", []string{config.MemorySize.String(), spec.Labels[tier]}, []string{"28Gi", "gold"}))
}

// A detach that was refused must not lie in wait for a later migration.
func leftoverDetach(t *testing.T, c *cluster) {
	s := newSet(t, c, "leftover", 0)
	s.moveTo(toCAPI)
	askToDetach := func() {
		s.edit(func(ms *mapiv1beta1.MachineSet) {
			ms.Annotations[names.DetachAnnotation], ms.Annotations["machine.openshift.io/cluster-api-autoscaler-node-group-max-size"] = "true", "5"
		})
	}
	blocked := func(text string) {
		t.Helper()
		s.eventually("the request is refused", func() error {
			progress := ptr.Deref(meta.FindStatusCondition(s.handover().Status.Conditions, bridgev1.ProgressingCondition), metav1.Condition{})
			return cmp.Or(is("reason", progress.Reason, bridgev1.BlockedReason), is(progress.Message, strings.Contains(progress.Message, text), true))
		})
	}
	askToDetach()
	blocked("autoscaled")
	s.moveTo(toMAPI)
	s.must(is("the request", s.mapiSet().Annotations[names.DetachAnnotation], ""))
	askToDetach()
	s.ask(toCAPI)
	blocked("would detach it as soon as")
}

func aSetNamedAsAnothersShortenedName(t *testing.T, c *cluster) {
	long := sandbox.MachineSet(sandbox.DefaultName, "long", 0)
	long.Name = strings.Repeat("long", 20)
	must(t, c.client.Create(background, long))
	s := set{t, c, convert.Name(long.Name)}
	s.eventually("the long one has a Handover", func() error { return c.client.Get(background, key(s.name), &bridgev1.Handover{}) })
	short := sandbox.MachineSet(sandbox.DefaultName, s.name, 0)
	must(t, c.client.Create(background, short))
	s.eventually("the short one is told", func() error {
		return is("told", strings.Contains(fmt.Sprint(s.mapiSet().Status.Conditions), "is that of MachineSet "+long.Name), true)
	})
	s.must(errors.Join(c.client.Delete(background, short), c.client.Delete(background, long)))
	s.waitUntilGone()
}
