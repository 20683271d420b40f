package convert

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// Machine converts a Machine API Machine, with its provider ID, its hooks, its
// delete mark and its drain exclusion. Owner references are left to the caller.
func Machine(in *mapiv1beta1.Machine, opts Options) (*Pair, error) {
	providerID := ptr.Deref(in.Spec.ProviderID, "")
	c := &conversion{Options: opts, running: opts.Form == Bridged && providerID != ""}
	c.checkName(in.Name, field.NewPath("metadata", "name"))
	cluster := c.clusterName(in.Labels)

	source := &mapiv1beta1.MachineTemplateSpec{
		ObjectMeta: mapiv1beta1.ObjectMeta{Labels: in.Labels, Annotations: in.Annotations},
		Spec:       in.Spec,
	}
	machine, vm := c.machine(source, cluster, origin{Name: shortened(in.Name)}, nil)
	if err := c.err(); err != nil {
		return nil, err
	}

	name, namespace := Name(in.Name), cmp.Or(in.Namespace, names.MachineNamespace)
	machine.Spec.ProviderID, vm.ProviderID = providerID, providerID
	machine.Spec.InfrastructureRef = infrastructureRef("NutanixMachine", name)
	return &Pair{
		Machine: &clusterv1.Machine{
			TypeMeta:   metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: machine.Labels, Annotations: merge(machine.Annotations)},
			Spec:       machine.Spec,
		},
		NutanixMachine: &infrav1.NutanixMachine{
			TypeMeta:   infrastructureType("NutanixMachine"),
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: map[string]string{clusterv1.ClusterNameLabel: cluster}},
			Spec:       vm,
		},
		Warnings: c.warnings.strings(),
	}, nil
}

// ToMachine is Machine reversed. In the Bridged form the result is a twin, so
// settings that only Cluster API acts on, such as a drain timeout, are left
// out; in the Standalone form they are errors.
func ToMachine(in *Pair, opts Options) (*mapiv1beta1.Machine, error) {
	c := &conversion{Options: opts}
	source := &clusterv1.MachineTemplateSpec{
		ObjectMeta: clusterv1.ObjectMeta{Labels: in.Machine.Labels, Annotations: in.Machine.Annotations},
		Spec:       in.Machine.Spec,
	}
	machine, from := c.toMachine(source, &in.NutanixMachine.Spec, nil)
	if err := c.err(); err != nil {
		return nil, err
	}
	if id := cmp.Or(in.Machine.Spec.ProviderID, in.NutanixMachine.Spec.ProviderID); id != "" {
		machine.Spec.ProviderID = &id
	}
	return &mapiv1beta1.Machine{
		TypeMeta: metav1.TypeMeta{APIVersion: mapiv1beta1.GroupVersion.String(), Kind: "Machine"},
		ObjectMeta: metav1.ObjectMeta{
			Name: from.nameFor(in.Machine.Name), Namespace: in.Machine.Namespace,
			Labels: machine.Labels, Annotations: machine.Annotations,
		},
		Spec: machine.Spec,
	}, nil
}

// machine converts what a Machine and a MachineSet's template have in common.
// The maps of the result are not nil.
func (c *conversion) machine(in *mapiv1beta1.MachineTemplateSpec, cluster string, from origin, path *field.Path) (clusterv1.MachineTemplateSpec, infrav1.NutanixMachineSpec) {
	meta := path.Child("metadata")
	c.checkLabels(in.Labels, meta.Child("labels"))
	settings := c.providerSpec(in.Spec.ProviderSpec, path.Child("spec", "providerSpec", "value"))

	out := clusterv1.MachineTemplateSpec{
		ObjectMeta: clusterv1.ObjectMeta{
			Labels:      pick(portable(in.Labels), func(key string) bool { return !labelReachesNode(key) }),
			Annotations: portable(in.Annotations),
		},
		Spec: clusterv1.MachineSpec{
			ClusterName:   cluster,
			Bootstrap:     clusterv1.Bootstrap{DataSecretName: &settings.userDataSecret},
			FailureDomain: settings.failureDomain,
			// The Machine API tries to delete a Node until it is gone. By default, core gives up after 10 seconds.
			Deletion: clusterv1.MachineDeletionSpec{NodeDeletionTimeoutSeconds: ptr.To[int32](0)},
		},
	}
	out.Labels[clusterv1.ClusterNameLabel] = cluster

	// The Machine API heeds a delete mark only if it has a value; Cluster API heeds any.
	mark := cmp.Or(in.Annotations[names.MAPIDeleteAnnotation], in.Annotations[names.MAPILegacyDeleteAnnotation])
	delete(out.Annotations, names.MAPIDeleteAnnotation)
	delete(out.Annotations, names.MAPILegacyDeleteAnnotation)
	if mark != "" {
		out.Annotations[clusterv1.DeleteMachineAnnotation] = mark
	}
	rename(out.Annotations, names.MAPIExcludeDrainAnnotation, clusterv1.ExcludeNodeDrainingAnnotation)
	maps.Copy(out.Annotations, HookAnnotations(in.Spec.LifecycleHooks))
	from.Hooks = rewrittenHooks(in.Spec.LifecycleHooks)

	if c.Form == Standalone {
		c.checkKeys(in.Annotations, meta.Child("annotations"))
		from.Labels = pick(in.Labels, func(key string) bool { return labelReachesNode(key) || reservedByClusterAPI(key) })
		from.Annotations = pick(in.Annotations, reservedByClusterAPI)
		c.warnSetAside(from.Labels, in.Spec.Labels, meta.Child("labels"))
		c.warnSetAside(from.Annotations, in.Spec.Annotations, meta.Child("annotations"))
		c.addNodeMetadata(&in.Spec, &out, path.Child("spec"))
		c.warnOfOtherOwners(settings.vm.AdditionalCategories, cluster, path.Child("spec", "providerSpec", "value", "categories"))
	}
	from.record(out.Annotations)
	return out, settings.vm
}

func (c *conversion) warnOfOtherOwners(categories []infrav1.NutanixCategoryIdentifier, cluster string, path *field.Path) {
	for _, category := range categories {
		if owner, ok := strings.CutPrefix(category.Key, "kubernetes-io-cluster-"); ok && owner != cluster && category.Value == "owned" {
			c.warn(path, "%s gives the VMs to cluster %s, and destroying that cluster deletes them", category.Key, owner)
		}
	}
}

func (c *conversion) warnSetAside(aside, onNode map[string]string, path *field.Path) {
	for _, key := range slices.Sorted(maps.Keys(aside)) {
		if value, ok := onNode[key]; !ok || value != aside[key] {
			c.warn(path.Key(key), "is left off the Machine, because Cluster API would act on it or copy it to the Node")
		}
	}
}

// toMachine is machine reversed.
func (c *conversion) toMachine(in *clusterv1.MachineTemplateSpec, vm *infrav1.NutanixMachineSpec, path *field.Path) (mapiv1beta1.MachineTemplateSpec, origin) {
	from := c.readOrigin(in.Annotations, path.Child("metadata", "annotations"))
	spec := path.Child("spec")
	c.noEquivalent(in.Spec.Version != "", spec.Child("version"))
	c.noEquivalent(len(in.Spec.ReadinessGates) > 0, spec.Child("readinessGates"))
	c.noEquivalent(ptr.Deref(in.Spec.Deletion.NodeDrainTimeoutSeconds, 0) > 0, spec.Child("deletion", "nodeDrainTimeoutSeconds"))
	c.noEquivalent(ptr.Deref(in.Spec.Deletion.NodeVolumeDetachTimeoutSeconds, 0) > 0, spec.Child("deletion", "nodeVolumeDetachTimeoutSeconds"))

	annotations := portable(in.Annotations)
	if mark, ok := in.Annotations[clusterv1.DeleteMachineAnnotation]; ok {
		annotations[names.MAPIDeleteAnnotation] = cmp.Or(mark, "true")
	}
	if value, ok := in.Annotations[clusterv1.ExcludeNodeDrainingAnnotation]; ok {
		annotations[names.MAPIExcludeDrainAnnotation] = value
	}

	var out mapiv1beta1.MachineTemplateSpec
	out.Labels = merge(
		map[string]string{names.MAPIClusterLabel: in.Spec.ClusterName},
		pick(portable(in.Labels), func(key string) bool { return !labelReachesNode(key) }),
		from.Labels,
	)
	out.Annotations = merge(annotations, from.Annotations)
	out.Spec.LifecycleHooks = toHooks(in.Annotations, from.Hooks)
	out.Spec.ProviderSpec = c.toProviderSpec(&in.Spec, vm, spec)
	c.toNodeMetadata(in, &out.Spec, path)
	return out, from
}

// noEquivalent reports a setting that only Cluster API acts on, if it is set and would be lost.
func (c *conversion) noEquivalent(set bool, path *field.Path) {
	if set && c.Form == Standalone {
		c.fail(path, "has no Machine API equivalent")
	}
}

// clusterName returns the name of the Cluster, given the label maps to look in.
func (c *conversion) clusterName(labels ...map[string]string) string {
	name := c.ClusterName
	for _, l := range labels {
		name = cmp.Or(name, l[names.MAPIClusterLabel])
	}
	if c.Infrastructure != nil {
		name = cmp.Or(name, c.Infrastructure.Status.InfrastructureName)
	}
	path := field.NewPath("metadata", "labels").Key(names.MAPIClusterLabel)
	switch {
	case name == "":
		c.fail(path, "is needed to name the Cluster; add it, or supply the cluster's Infrastructure")
	case len(name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0:
		c.fail(path, "%s", invalid(name, "the cluster's infrastructure name"))
	}
	return name
}

func infrastructureRef(kind, name string) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: kind, Name: name}
}

func infrastructureType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: infrav1.GroupVersion.String(), Kind: kind}
}
