package fleet

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// Standalone says that the Handover is a pool's. It stays so until an attach has made the MachineSet.
func (s *Subject) Standalone() bool { return s.Handover != nil && s.Handover.Spec.Standalone }

// IsPool says that the subject is a MachineDeployment with no MachineSet in front of it.
// One that asks for RollingUpdate has no Handover, and nor has one that the operator has yet to see.
func (s *Subject) IsPool() bool {
	switch {
	case s.Object != nil || s.hasCAPISet:
		return false
	case s.Handover != nil:
		return s.Standalone()
	}
	return s.Deployment != nil && s.Deployment.Labels[names.HandoverLabel] == ""
}

// PoolTitle is the subject's MachineDeployment, as oc prints it.
func (s *Subject) PoolTitle() string { return "machinedeployment/" + convert.Name(s.Name) }

// MachineSetRequest is what the MachineDeployment asks for: "true" for an attach, "false" for a detach, or "".
func (s *Subject) MachineSetRequest() string {
	if s.Deployment == nil {
		return ""
	}
	return s.Deployment.Annotations[names.MachineSetAnnotation]
}

// AttachRefusal says why the operator does not look after a pool, and so will never attach it, or returns "".
func (s *Subject) AttachRefusal(cluster string) string {
	switch md := s.Deployment; {
	case md == nil:
		return "its MachineDeployment is gone"
	case md.DeletionTimestamp != nil:
		return "it is being deleted"
	case cluster != "" && md.Spec.ClusterName != cluster:
		return fmt.Sprintf("its clusterName is %q, and this cluster is %s", md.Spec.ClusterName, cluster)
	case md.Spec.Rollout.Strategy.Type != clusterv1.OnDeleteMachineDeploymentStrategyType:
		return "it replaces its machines after an edit, which a MachineSet never does; set spec.rollout.strategy to {type: OnDelete} first"
	}
	return ""
}

// Attachable returns the pools, and the sets whose attach may still be under way, by name.
func (f *Fleet) Attachable() (out []*Subject) {
	for _, name := range slices.Sorted(maps.Keys(f.deployments)) {
		s := f.ofDeployment(name)
		if s.IsPool() || s.Standalone() || s.Object != nil && s.Phase().Fenced() && s.MachineSetRequest() == "true" {
			out = append(out, s)
		}
	}
	return out
}

// ofDeployment returns the subject that a MachineDeployment stands for, whose own name may be longer.
func (f *Fleet) ofDeployment(name string) *Subject {
	if at := slices.IndexFunc(f.subjects, func(s *Subject) bool { return s.Deployment != nil && s.Deployment.Name == name }); at >= 0 {
		return f.subjects[at]
	}
	return &Subject{Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: name}, Deployment: f.deployments[name]}
}

// PoolMembers returns the MachineDeployments that one name stands for: its own, or else
// those of a pool that is spread over failure domains. It returns the name's subject if there are none.
func (f *Fleet) PoolMembers(id bridgev1.Subject) []*Subject {
	named := f.Find(id)
	members := slices.DeleteFunc(f.Attachable(), func(s *Subject) bool { return s.Deployment.Annotations[names.PoolAnnotation] != id.Name })
	if id.Kind != bridgev1.SubjectMachineSet || named.Deployment != nil || len(members) == 0 {
		return []*Subject{named}
	}
	return members
}

// Pool is something that is on Cluster API alone.
type Pool struct {
	// Kind is MachineDeployment, MachineSet or Machine, in Cluster API's group.
	Kind, Name string
}

// Pools returns the MachineDeployments, sets and Machines that are on Cluster API alone.
func (snap *Snapshot) Pools() (out []Pool) {
	for _, s := range snap.Fleet.subjects {
		if s.Standalone() && (s.Deployment != nil || snap.HasMachines(s)) {
			out = append(out, Pool{DeploymentKind, convert.Name(s.Name)})
		}
	}
	unbridged := snap.unbridged()
	add := func(kind string, object client.Object) {
		if unbridged(object) {
			out = append(out, Pool{kind, object.GetName()})
		}
	}
	for i := range snap.deployments.Items {
		add(DeploymentKind, &snap.deployments.Items[i])
	}
	for i := range snap.capiSets.Items {
		add(bridgev1.SubjectMachineSet, &snap.capiSets.Items[i])
	}
	for i := range snap.capiMachines.Items {
		add(bridgev1.SubjectMachine, &snap.capiMachines.Items[i])
	}
	return out
}

// unbridged returns a test for a Cluster API object that neither the bridge nor another such
// object looks after. One of a subject's is not among them, whichever labels and owners it has lost.
func (snap *Snapshot) unbridged() func(client.Object) bool {
	bridged := map[client.Object]bool{}
	for _, s := range snap.Fleet.subjects {
		if !s.Phase().Fenced() {
			continue
		}
		found := snap.inventory(s)
		bridged[snap.deployment(s)] = true
		for _, set := range found.Sets {
			bridged[set] = true
		}
		for _, machine := range found.Machines {
			bridged[machine.CAPI] = true
		}
	}
	return func(object client.Object) bool {
		return !bridged[object] && object.GetLabels()[names.HandoverLabel] == "" && metav1.GetControllerOf(object) == nil
	}
}
