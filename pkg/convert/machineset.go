package convert

import (
	"cmp"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
)

const (
	// argoInstanceLabel is how Argo CD marks its objects by default before version 3.
	argoInstanceLabel = "app.kubernetes.io/instance"
)

// MachineSet converts a Machine API MachineSet into a MachineDeployment that
// replaces no machine when its template changes, and a template that is named
// after its content.
func MachineSet(in *mapiv1beta1.MachineSet, opts Options) (*Set, error) {
	c := &conversion{Options: opts}
	c.checkMachineSet(in)
	cluster := c.clusterName(in.Spec.Template.Labels, in.Labels)
	machine, vm := c.machine(&in.Spec.Template, cluster, origin{}, field.NewPath("spec", "template"))
	meta := c.deploymentMeta(in, cluster)
	if err := c.err(); err != nil {
		return nil, err
	}

	if c.Form == Bridged {
		// Whatever a template holds is pushed to existing Machines, so keep only what cannot change.
		machine.Annotations = nil
		machine.Labels = pick(machine.Labels, func(key string) bool {
			_, selected := in.Spec.Selector.MatchLabels[key]
			return selected || key == names.MAPIClusterLabel || key == names.MAPIOSLabel
		})
	}
	selector := map[string]string{clusterv1.ClusterNameLabel: cluster, clusterv1.MachineDeploymentNameLabel: meta.Name}
	machine.Labels, machine.Annotations = merge(machine.Labels, selector), merge(machine.Annotations)
	if in.Spec.MinReadySeconds > 0 {
		machine.Spec.MinReadySeconds = ptr.To(in.Spec.MinReadySeconds)
	}

	template := &infrav1.NutanixMachineTemplate{
		TypeMeta: infrastructureType("NutanixMachineTemplate"),
		ObjectMeta: metav1.ObjectMeta{
			Name: hashname.Template(in.Name, vm), Namespace: meta.Namespace,
			Labels: map[string]string{clusterv1.ClusterNameLabel: cluster},
		},
	}
	template.Spec.Template.Spec = vm
	machine.Spec.InfrastructureRef = infrastructureRef(template.Kind, template.Name)

	deployment := &clusterv1.MachineDeployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineDeployment"},
		ObjectMeta: meta,
		Spec: clusterv1.MachineDeploymentSpec{
			ClusterName: cluster,
			Replicas:    ptr.To(ptr.Deref(in.Spec.Replicas, 1)),
			Selector:    metav1.LabelSelector{MatchLabels: selector},
			Template:    machine,
		},
	}
	deployment.Spec.Rollout.Strategy.Type = clusterv1.OnDeleteMachineDeploymentStrategyType
	deployment.Spec.Deletion.Order = cmp.Or(clusterv1.MachineSetDeletionOrder(in.Spec.DeletePolicy), clusterv1.RandomMachineSetDeletionOrder)
	return &Set{Deployment: deployment, Template: template, Warnings: c.warnings.strings()}, nil
}

func (c *conversion) checkMachineSet(in *mapiv1beta1.MachineSet) {
	spec := field.NewPath("spec")
	c.checkName(in.Name, field.NewPath("metadata", "name"))
	if ptr.Deref(in.Spec.Replicas, 0) < 0 {
		c.fail(spec.Child("replicas"), "%d is negative", *in.Spec.Replicas)
	}
	if !slices.Contains([]string{"", "Random", "Newest", "Oldest"}, in.Spec.DeletePolicy) {
		c.fail(spec.Child("deletePolicy"), "%s", invalid(in.Spec.DeletePolicy, "Random, Newest or Oldest"))
	}
	if selector, err := metav1.LabelSelectorAsSelector(&in.Spec.Selector); err != nil {
		c.fail(spec.Child("selector"), "%v", err)
	} else if !selector.Matches(labels.Set(in.Spec.Template.Labels)) {
		c.fail(spec.Child("selector"), "does not match spec.template.metadata.labels")
	}
	if ptr.Deref(in.Spec.Template.Spec.ProviderID, "") != "" {
		c.warn(spec.Child("template", "spec", "providerID"), "is left out: each machine gets the ID of its own VM")
	}
}

func (c *conversion) deploymentMeta(in *mapiv1beta1.MachineSet, cluster string) metav1.ObjectMeta {
	out := metav1.ObjectMeta{
		Name: Name(in.Name), Namespace: cmp.Or(in.Namespace, names.MachineNamespace),
		Labels: map[string]string{clusterv1.ClusterNameLabel: cluster},
	}
	if c.Form == Bridged {
		// The Machine API MachineSet keeps the rest, and stays the target of autoscalers and GitOps tools.
		return out
	}
	meta := field.NewPath("metadata")
	c.checkLabels(in.Labels, meta.Child("labels"))
	c.checkKeys(in.Annotations, meta.Child("annotations"))
	out.Labels = merge(portable(in.Labels), out.Labels)
	if _, ok := out.Labels[argoInstanceLabel]; ok {
		delete(out.Labels, argoInstanceLabel)
		c.warn(meta.Child("labels").Key(argoInstanceLabel), "is left out, so that Argo CD does not prune the MachineDeployment")
	}

	annotations := portable(in.Annotations)
	rename(annotations, names.MAPIAutoscalerMinAnnotation, clusterv1.AutoscalerMinSizeAnnotation)
	rename(annotations, names.MAPIAutoscalerMaxAnnotation, clusterv1.AutoscalerMaxSizeAnnotation)
	from := origin{Name: shortened(in.Name)}
	if usual := usualSelector(in.Name, in.Spec.Template.Labels); !equality.Semantic.DeepEqual(in.Spec.Selector, usual) {
		from.Selector = &in.Spec.Selector
	}
	from.record(annotations)
	out.Annotations = merge(annotations)
	return out
}

// usualSelector is the selector that the installer gives a set.
func usualSelector(set string, templateLabels map[string]string) metav1.LabelSelector {
	return metav1.LabelSelector{MatchLabels: map[string]string{
		names.MAPIClusterLabel:    templateLabels[names.MAPIClusterLabel],
		names.MAPIMachineSetLabel: cmp.Or(templateLabels[names.MAPIMachineSetLabel], Name(set)),
	}}
}

// ToMachineSet is MachineSet reversed. It treats settings that only Cluster API
// acts on as ToMachine does.
func ToMachineSet(in *Set, opts Options) (*mapiv1beta1.MachineSet, error) {
	c := &conversion{Options: opts}
	md := in.Deployment
	from := c.readOrigin(md.Annotations, field.NewPath("metadata", "annotations"))
	source := md.Spec.Template.DeepCopy()
	source.Spec.ClusterName = md.Spec.ClusterName
	template, _ := c.toMachine(source, &in.Template.Spec.Template.Spec, field.NewPath("spec", "template"))
	if err := c.err(); err != nil {
		return nil, err
	}

	selector := ptr.Deref(from.Selector, usualSelector(md.Name, template.Labels))
	template.Labels = merge(template.Labels, selector.MatchLabels)
	setLabels, annotations := portable(md.Labels), portable(md.Annotations)
	delete(setLabels, argoInstanceLabel)
	for capi, mapi := range map[string]string{
		clusterv1.AutoscalerMinSizeAnnotation: names.MAPIAutoscalerMinAnnotation,
		clusterv1.AutoscalerMaxSizeAnnotation: names.MAPIAutoscalerMaxAnnotation,
	} {
		if value, ok := md.Annotations[capi]; ok {
			annotations[mapi] = value
		}
	}
	return &mapiv1beta1.MachineSet{
		TypeMeta: metav1.TypeMeta{APIVersion: mapiv1beta1.GroupVersion.String(), Kind: "MachineSet"},
		ObjectMeta: metav1.ObjectMeta{
			Name: from.nameFor(md.Name), Namespace: md.Namespace,
			Labels: merge(setLabels), Annotations: merge(annotations),
		},
		Spec: mapiv1beta1.MachineSetSpec{
			Replicas:        ptr.To(ptr.Deref(md.Spec.Replicas, 1)),
			MinReadySeconds: ptr.Deref(md.Spec.Template.Spec.MinReadySeconds, 0),
			DeletePolicy:    string(md.Spec.Deletion.Order),
			Selector:        selector,
			Template:        template,
		},
	}, nil
}
