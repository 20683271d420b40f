package core

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

// followKubelet shows a Machine that names no version with its kubelet's. OpenShift upgrades
// kubelets in place, and core takes any difference to mean that the Machine is not up to date.
func (c machineClient) followKubelet(ctx context.Context, machine *clusterv1.Machine) {
	if machine.Spec.Version != "" || machine.Spec.ProviderID == "" {
		return
	}
	// Where the Node cannot be read, core keeps what it last saw too.
	if node, _ := c.cachedNode(ctx, clusterOf(machine), machine.Spec.ProviderID); node != nil {
		machine.Spec.Version = node.Status.NodeInfo.KubeletVersion
	} else if machine.Status.NodeInfo != nil {
		machine.Spec.Version = machine.Status.NodeInfo.KubeletVersion
	}
}

// showOrigin shows an outdated Machine a set with another template. Core compares only
// the set with its MachineDeployment, and a set that is kept for life always matches that.
func (c machineClient) showOrigin(ctx context.Context, set *clusterv1.MachineSet, machine *clusterv1.Machine) error {
	ref := &set.Spec.Template.Spec.InfrastructureRef
	if set.Labels[names.HandoverLabel] == "" || ref.Kind != infrav1.NutanixMachineTemplateKind {
		return nil
	}
	var wanted infrav1.NutanixMachineSpec
	has, err := c.specOf(ctx, machine.Namespace, infrav1.NutanixMachineKind, machine.Spec.InfrastructureRef.Name)
	if err == nil {
		wanted, err = c.specOf(ctx, set.Namespace, ref.Kind, ref.Name)
	}
	// With nothing to compare, as at the end of a deletion, the last answer stands.
	outdated := conditions.IsFalse(machine, clusterv1.MachineUpToDateCondition)
	if err == nil {
		outdated = vmspec.Outdated(vmspec.Settings{Machine: machine.Spec, VM: has}, vmspec.Settings{Machine: set.Spec.Template.Spec, VM: wanted})
	}
	if outdated || marks.Has(machine, names.ReplaceAnnotation) {
		ref.Name = "earlier-than-" + ref.Name
	}
	return client.IgnoreNotFound(err)
}

// keepUserData leaves a Machine the name of the Secret that its VM was made from. Upstream would give it the
// set's present one, and it would never be outdated. One with no VM does get that, which mends a mistyped name.
func (c *setClient) keepUserData(ctx context.Context, o runtime.ApplyConfiguration) error {
	content, ok := o.(runtime.Unstructured)
	if !ok {
		return nil
	}
	applied, machine := &unstructured.Unstructured{Object: content.UnstructuredContent()}, &clusterv1.Machine{}
	if applied.GetKind() != "Machine" || applied.GetUID() == "" {
		return nil
	}
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(applied), machine, client.UnsafeDisableDeepCopy); err != nil {
		return client.IgnoreNotFound(err)
	}
	if bootstrap := machine.Spec.Bootstrap; machine.Spec.ProviderID != "" && bootstrap.DataSecretName != nil && !bootstrap.ConfigRef.IsDefined() {
		return unstructured.SetNestedField(applied.Object, *bootstrap.DataSecretName, "spec", "bootstrap", "dataSecretName")
	}
	return nil
}

// specOf reads the VM's settings from one of the provider's objects. Core's cache of those is untyped, and decoding is slow.
func (c machineClient) specOf(ctx context.Context, namespace, kind, name string) (infrav1.NutanixMachineSpec, error) {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(infrav1.GroupVersion.WithKind(kind))
	if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, o, client.UnsafeDisableDeepCopy); err != nil {
		return infrav1.NutanixMachineSpec{}, err
	}
	if known, ok := c.specs.Get(o.GetUID()); ok && known.(decodedSpec).generation == o.GetGeneration() {
		return known.(decodedSpec).spec, nil
	}
	// One that cannot be decoded must not hold up its Machine, and compares as empty.
	var decoded infrav1.NutanixMachine
	if kind == infrav1.NutanixMachineTemplateKind {
		var template infrav1.NutanixMachineTemplate
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &template)
		decoded.Spec = template.Spec.Template.Spec
	} else {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &decoded)
	}
	c.specs.Set(o.GetUID(), decodedSpec{o.GetGeneration(), decoded.Spec}, syncPeriod)
	return decoded.Spec, nil
}

type decodedSpec struct {
	generation int64
	spec       infrav1.NutanixMachineSpec
}
