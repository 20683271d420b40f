package machinesync

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// unconvertibleError is a machine that has no form in the other API.
type unconvertibleError struct{ error }

// Blueprint returns what a machine's lost Cluster API objects should be. Its twin knows
// best. With no twin, the set's template stands in for what the VM was made from.
func Blueprint(s *snapshot.Snapshot, m *inventory.Machine) (*convert.Pair, error) {
	var out *convert.Pair
	if m.Twin != nil {
		converted, err := convert.Machine(m.Twin, s.Options())
		if err != nil {
			return nil, fmt.Errorf("the twin %s does not convert: %w", m.Name, err)
		}
		out = converted
	} else {
		set, err := s.LastGoodConversion()
		if err != nil {
			return nil, fmt.Errorf("the objects of Machine %s cannot be made again: %w", m.Name, err)
		}
		template := set.Deployment.Spec.Template.DeepCopy()
		out = &convert.Pair{
			Machine:        &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: convert.Name(m.Name), Labels: template.Labels}, Spec: template.Spec},
			NutanixMachine: &infrav1.NutanixMachine{Spec: *set.Template.Spec.Template.Spec.DeepCopy()},
		}
		out.Machine.Spec.InfrastructureRef.Kind, out.Machine.Spec.InfrastructureRef.Name = infrav1.NutanixMachineKind, out.Machine.Name
		marks.Label(out.NutanixMachine, clusterv1.ClusterNameLabel, template.Spec.ClusterName)
	}
	out.Machine.Spec.ProviderID, out.NutanixMachine.Spec.ProviderID = m.ProviderID(), m.ProviderID()
	return out, nil
}

// Build creates whichever of the Machine and NutanixMachine is missing, in a set unless that is nil.
// Both start with their finalizers, so a deletion cannot outrun their controllers. They start paused
// where there is a twin: with none, a paused Machine would pass for one that the Machine API has deleted.
func Build(ctx context.Context, s *scope.Scope, m *inventory.Machine, from *convert.Pair, set *clusterv1.MachineSet) error {
	if m.CAPI == nil {
		capi := from.Machine
		capi.Finalizers = []string{clusterv1.MachineFinalizer}
		// The twin's hooks, marks and labels are mirrored below, so that they can be taken away again. A health
		// check would take a Machine that waited long, with no Node linked yet, for a failed one.
		capi.Annotations = map[string]string{clusterv1.MachineSkipRemediationAnnotation: names.BridgeMark, names.CreatedAnnotation: createdValue(m)}
		if !s.Standalone {
			capi.Annotations[names.MirroredAnnotation] = ""
		}
		if capi.Name != m.Name {
			capi.Annotations[names.TwinAnnotation] = m.Name
		}
		if set != nil {
			// Core would take off the Node whatever the Machine lacked until its set next ran.
			settings, _ := convert.NodeSettings(&set.Spec.Template)
			capi.Labels, capi.Annotations = labels.Merge(capi.Labels, set.Spec.Template.Labels), labels.Merge(capi.Annotations, settings.Annotations)
			capi.Spec.Taints = slices.Clone(set.Spec.Template.Spec.Taints)
		}
		JoinSet(capi, set)
		if m.Twin != nil {
			marks.Set(capi, clusterv1.PausedAnnotation, true)
			mirror(m.Twin, capi, set)
		}
		if err := s.Create(ctx, capi); err != nil {
			return err
		}
		m.CAPI = capi
	}
	if m.Infra == nil {
		infra := from.NutanixMachine
		infra.Name, infra.Finalizers = m.CAPI.Spec.InfrastructureRef.Name, []string{infrav1.NutanixMachineFinalizer}
		marks.Set(infra, clusterv1.PausedAnnotation, marks.PausedByBridge(m.CAPI))
		marks.SetController(infra, metav1.NewControllerRef(m.CAPI, clusterv1.GroupVersion.WithKind("Machine")))
		if err := s.Create(ctx, infra); err != nil {
			return err
		}
		m.Infra = infra
	}
	return nil
}

func createdValue(m *inventory.Machine) string {
	created := m.Created()
	if m.Node != nil && m.Node.CreationTimestamp.Time.Before(created) {
		created = m.Node.CreationTimestamp.Time // The objects were restored.
	}
	return created.UTC().Format(time.RFC3339)
}

// JoinSet gives a Machine the owner of a set and the labels that it selects by, unless the set is nil.
// Core adds the template's other labels, and can remove only those that it has added.
func JoinSet(m *clusterv1.Machine, set *clusterv1.MachineSet) {
	if set != nil {
		m.Labels = labels.Merge(m.Labels, set.Spec.Selector.MatchLabels)
		m.Labels[clusterv1.MachineSetNameLabel] = format.MustFormatValue(set.Name)
		marks.SetController(m, metav1.NewControllerRef(set, clusterv1.GroupVersion.WithKind("MachineSet")))
	}
}
