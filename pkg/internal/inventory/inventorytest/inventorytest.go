// Package inventorytest builds the objects of a migrated set, for the tests of pure decisions.
package inventorytest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
)

// Born is when the set and its first machine were made. Each further machine came an hour later.
var Born = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Migrated returns a settled set whose machines are named NAME-0 and so on. Each VM's UUID is its machine's name.
func Migrated(name string, replicas int32) *inventory.Evidence {
	mapiLabels := map[string]string{names.MAPIMachineSetLabel: name}
	capiLabels := map[string]string{names.HandoverLabel: name, clusterv1.MachineDeploymentNameLabel: name}
	born := Born
	object := func(role, name string, labels map[string]string, ownerKind string, owner *metav1.ObjectMeta) metav1.ObjectMeta {
		o := metav1.ObjectMeta{
			Name: name, UID: types.UID(role + "/" + name), Generation: 1, CreationTimestamp: metav1.NewTime(born),
			Labels: maps.Clone(labels), Annotations: map[string]string{},
		}
		if owner != nil {
			o.OwnerReferences = []metav1.OwnerReference{{Kind: ownerKind, Name: owner.Name, UID: owner.UID, Controller: new(true)}}
		}
		return o
	}

	e := &inventory.Evidence{
		MAPISet:    &mapiv1beta1.MachineSet{ObjectMeta: object("mapi", name, nil, "", nil)},
		Deployment: &clusterv1.MachineDeployment{ObjectMeta: object("deployment", name, capiLabels, "", nil)},
	}
	e.MAPISet.Spec.Replicas, e.MAPISet.Spec.Selector.MatchLabels = new(replicas), mapiLabels
	set := clusterv1.MachineSet{ObjectMeta: object("set", name, capiLabels, "MachineDeployment", &e.Deployment.ObjectMeta)}
	set.Spec.Replicas, set.Spec.Template.Labels = new(replicas), maps.Clone(capiLabels)
	set.Status.Replicas, set.Status.ObservedGeneration = new(replicas), 1
	e.Sets = append(e.Sets, set)
	e.Deployment.Spec.Replicas, e.Deployment.Annotations[names.SyncedReplicasAnnotation] = new(replicas), fmt.Sprint(replicas)
	e.Deployment.Spec.Template.Annotations = map[string]string{names.ReleasedSetAnnotation: string(set.UID)}

	for i := range replicas {
		machine := fmt.Sprintf("%s-%d", name, i)
		id := infrav1.ProviderIDPrefix + machine
		twin := mapiv1beta1.Machine{ObjectMeta: object("twin", machine, mapiLabels, "MachineSet", &e.MAPISet.ObjectMeta)}
		twin.Finalizers, twin.Spec.ProviderID = []string{names.Finalizer}, &id
		twin.Status.NodeRef, twin.Status.Phase = &corev1.ObjectReference{Name: machine}, new(mapiv1beta1.PhaseRunning)
		capi := clusterv1.Machine{ObjectMeta: object("machine", machine, capiLabels, "MachineSet", &set.ObjectMeta)}
		capi.Spec.ProviderID, capi.Spec.InfrastructureRef.Name, capi.Status.NodeRef.Name = id, machine, machine
		infra := infrav1.NutanixMachine{ObjectMeta: object("infra", machine, capiLabels, "Machine", &capi.ObjectMeta)}
		infra.Spec.ProviderID, infra.Status.VMUUID = id, machine
		node := corev1.Node{ObjectMeta: object("node", machine, nil, "", nil), Spec: corev1.NodeSpec{ProviderID: id}}
		node.Annotations = map[string]string{
			clusterv1.ClusterNamespaceAnnotation: names.MachineNamespace, clusterv1.MachineAnnotation: machine,
			clusterv1.OwnerKindAnnotation: "MachineSet", clusterv1.OwnerNameAnnotation: name,
		}
		e.Twins, e.Machines, e.Infras, e.Nodes = append(e.Twins, twin), append(e.Machines, capi), append(e.Infras, infra), append(e.Nodes, node)
		born = born.Add(time.Hour)
	}
	return e
}

// Unprovision takes a machine back to before it had a VM.
func Unprovision(e *inventory.Evidence, i int) {
	e.Twins[i].Spec.ProviderID, e.Twins[i].Status = nil, mapiv1beta1.MachineStatus{Phase: new(mapiv1beta1.PhaseProvisioning)}
	e.Machines[i].Spec.ProviderID, e.Machines[i].Status = "", clusterv1.MachineStatus{}
	e.Infras[i].Spec.ProviderID, e.Infras[i].Status = "", infrav1.NutanixMachineStatus{}
	e.Nodes = slices.DeleteFunc(e.Nodes, func(node corev1.Node) bool { return node.Name == e.Twins[i].Name })
}

// Restore drops the owners and the status of each machine's objects, as a restore from a backup does.
func Restore(e *inventory.Evidence) {
	for i := range e.Twins {
		e.Twins[i].OwnerReferences, e.Twins[i].Status = nil, mapiv1beta1.MachineStatus{}
		e.Machines[i].OwnerReferences, e.Machines[i].Status = nil, clusterv1.MachineStatus{}
		e.Infras[i].OwnerReferences, e.Infras[i].Status = nil, infrav1.NutanixMachineStatus{}
	}
}

// Damage restores, copies and loses objects at random. It leaves the Nodes, and deletes nothing in order.
func Damage(e *inventory.Evidence, random *rand.Rand) {
	sometimes := func() bool { return random.IntN(3) == 0 }
	if sometimes() {
		Restore(e)
	}
	if sometimes() {
		e.MAPISet = nil
	}
	if sometimes() {
		e.Deployment = nil
	}
	e.Sets = slices.DeleteFunc(e.Sets, func(clusterv1.MachineSet) bool { return sometimes() })
	e.Twins, e.Machines, e.Infras = loseAndCopy(e.Twins, sometimes), loseAndCopy(e.Machines, sometimes), loseAndCopy(e.Infras, sometimes)
}

func loseAndCopy[T any, P interface {
	*T
	metav1.Object
}](objects []T, sometimes func() bool) (out []T) {
	for _, o := range objects {
		if sometimes() {
			continue
		}
		if out = append(out, o); sometimes() {
			P(&o).SetName("copy-of-" + P(&o).GetName())
			out = append(out, o)
		}
	}
	return out
}
