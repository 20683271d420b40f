package pooledit

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// manifestOf copies a member without what the cluster wrote on it. Everything
// else has to be printed, because an apply removes what an earlier one set.
func manifestOf(member *convert.Set) *convert.Set {
	out := &convert.Set{
		Deployment: &clusterv1.MachineDeployment{
			TypeMeta:   metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineDeployment"},
			ObjectMeta: manifestMeta(*member.Deployment.ObjectMeta.DeepCopy()),
			Spec:       *member.Deployment.Spec.DeepCopy(),
		},
		Template: &infrav1.NutanixMachineTemplate{
			TypeMeta:   metav1.TypeMeta{APIVersion: infrav1.GroupVersion.String(), Kind: infrav1.NutanixMachineTemplateKind},
			ObjectMeta: manifestMeta(*member.Template.ObjectMeta.DeepCopy()),
			Spec:       *member.Template.Spec.DeepCopy(),
		},
	}
	dropBridgeMarks(out.Deployment.Spec.Template.Labels, out.Deployment.Spec.Template.Annotations)
	return out
}

// HealthCheckManifest copies a pool's health check without what the cluster wrote on it.
func HealthCheckManifest(live *clusterv1.MachineHealthCheck) *clusterv1.MachineHealthCheck {
	return &clusterv1.MachineHealthCheck{ObjectMeta: manifestMeta(*live.ObjectMeta.DeepCopy()), Spec: *live.Spec.DeepCopy()}
}

// dropBridgeMarks removes what the operator keeps on a pool. An apply leaves that alone, and a
// saved copy would put stale values back, or tie a new MachineDeployment to another's Handover.
func dropBridgeMarks(labels, annotations map[string]string) {
	delete(labels, names.HandoverLabel)
	for _, key := range []string{
		names.ReleasedSetAnnotation, names.SyncedReplicasAnnotation, names.PendingReplicasAnnotation, names.SyncedTemplateAnnotation,
		names.PreviousTemplateAnnotation, names.WorkingTemplateAnnotation, names.ClearanceAnnotation,
	} {
		delete(annotations, key)
	}
	for _, key := range []string{clusterv1.PausedAnnotation, clusterv1.MachineSkipRemediationAnnotation} {
		if annotations[key] == names.BridgeMark {
			delete(annotations, key)
		}
	}
}

func manifestMeta(live metav1.ObjectMeta) metav1.ObjectMeta {
	out := metav1.ObjectMeta{Name: live.Name, Namespace: names.MachineNamespace, Labels: live.Labels, Annotations: live.Annotations}
	for _, key := range []string{corev1.LastAppliedConfigAnnotation, clusterv1.RevisionAnnotation, names.GeneratedOfflineAnnotation} {
		delete(out.Annotations, key)
	}
	dropBridgeMarks(out.Labels, out.Annotations)
	// A client-side apply replaces a list whole, so one that holds more than the controllers' own entries is printed whole.
	if slices.ContainsFunc(live.Finalizers, func(f string) bool { return f != clusterv1.MachineDeploymentFinalizer && f != names.Finalizer }) {
		out.Finalizers = live.Finalizers
	}
	if slices.ContainsFunc(live.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind != clusterv1.ClusterKind }) {
		out.OwnerReferences = live.OwnerReferences
	}
	return out
}

// copyAs returns the metadata for a new object that is modelled on another. Tools'
// notes about the other are left out: Argo CD would prune a copy that bore its mark.
func copyAs(model metav1.ObjectMeta, name string) metav1.ObjectMeta {
	out := metav1.ObjectMeta{Name: name, Namespace: model.Namespace, Labels: maps.Clone(model.Labels), Annotations: maps.Clone(model.Annotations)}
	toolNote := func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		ours := domain == "capibridge.openshift.io" && key != names.MachineSetAnnotation
		flux := strings.HasSuffix(key, ".toolkit.fluxcd.io/name") || strings.HasSuffix(key, ".toolkit.fluxcd.io/namespace")
		return ours || flux || domain == "argocd.argoproj.io" || key == "app.kubernetes.io/instance"
	}
	maps.DeleteFunc(out.Labels, toolNote)
	maps.DeleteFunc(out.Annotations, toolNote)
	return out
}

// newMember returns an empty copy of a member, in another failure domain.
func newMember(model *convert.Set, pool, name, domain string) *convert.Set {
	member := manifestOf(model)
	md := member.Deployment
	md.ObjectMeta = copyAs(md.ObjectMeta, name)
	metav1.SetMetaDataAnnotation(&md.ObjectMeta, names.PoolAnnotation, pool)
	md.Spec.Replicas = ptr.To[int32](0)
	md.Spec.Template.Spec.FailureDomain = domain

	selector := map[string]string{clusterv1.ClusterNameLabel: md.Spec.ClusterName, clusterv1.MachineDeploymentNameLabel: name}
	md.Spec.Selector = metav1.LabelSelector{MatchLabels: selector}
	for key, value := range selector {
		setEntry(&md.Spec.Template.Labels, key, value)
	}
	if _, ok := md.Spec.Template.Labels[names.MAPIMachineSetLabel]; ok {
		md.Spec.Template.Labels[names.MAPIMachineSetLabel] = name
	}
	return member
}
