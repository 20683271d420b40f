package fleet

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// The reasons of a set's report, beside those of its Handover's conditions and of its machines.
const (
	reasonPaused          = "Paused"
	reasonClusterMissing  = "ClusterMissing"
	reasonTemplateMissing = "TemplateMissing"
	reasonScaling         = "Scaling"
	reasonDeleting        = "Deleting"
	reasonNotAutoscaled   = "NotAutoscaled"
)

// unsettle records something that a set is waiting for. The first stands, so causes go before their effects.
func (r *SetReport) unsettle(reason, message string) {
	if r.Settled || r.Message == "" {
		r.Settled, r.Reason, r.Message = false, reason, message
	}
}

// remark records something that is worth knowing, and that no wait will end.
func (r *SetReport) remark(reason, message string) {
	if r.Settled && r.Message == "" {
		r.Reason, r.Message = reason, message
	}
}

// judgeHandover passes on what the operator has found, and what it has yet to look at.
func (snap *Snapshot) judgeHandover(r *SetReport, s *Subject) {
	progressing, synchronized := s.Condition(bridgev1.ProgressingCondition), s.Condition(bridgev1.SynchronizedCondition)
	switch migratable := s.Condition(bridgev1.MigratableCondition); {
	case s.Handover == nil && snap.Fleet.Installed:
		r.unsettle(bridgev1.SyncingReason, "the operator has not seen it yet")
	case s.Handover == nil:
	case progressing.Status == metav1.ConditionTrue || progressing.Reason == bridgev1.BlockedReason:
		r.unsettle(cmp.Or(progressing.Reason, bridgev1.SyncingReason), progressing.Message)
	case synchronized.Status == metav1.ConditionFalse && s.Phase().Fenced():
		r.unsettle(synchronized.Reason, synchronized.Message)
	case !s.Observed() || s.hasUnmetRequest():
		r.unsettle(bridgev1.SyncingReason, "the operator has not acted on its last change yet")
	case synchronized.Status == metav1.ConditionFalse:
		r.remark(synchronized.Reason, synchronized.Message)
	case r.Migratable == metav1.ConditionFalse:
		r.remark(migratable.Reason, "cannot migrate: "+migratable.Message)
	}
	if s.Object != nil && (Autoscalers{}).Targeting(s) != "" && s.askedByField() {
		r.remark(reasonNotAutoscaled, skippedByAutoscaler+"; "+askByAnnotation)
	}
}

// hasUnmetRequest covers the changes that leave the subject's generation as it was.
func (s *Subject) hasUnmetRequest() bool {
	switch {
	case s.Object == nil:
		return s.Standalone() && s.MachineSetRequest() == "true"
	case s.Standalone() || s.Requested() != s.Phase().Authority():
		return true
	case s.Phase() != bridgev1.PhaseClusterAPI:
		return false
	}
	scaled := s.Deployment != nil && ptr.Deref(s.Deployment.Spec.Replicas, 1) != s.replicas()
	return scaled || s.Object.GetAnnotations()[names.DetachAnnotation] != "" || s.MachineSetRequest() == "false"
}

// judgeOwner finds what keeps Cluster API from making and deleting the machines of a MachineDeployment or a MachineSet.
func (snap *Snapshot) judgeOwner(r *SetReport, kind string, owner metav1.Object, template *clusterv1.MachineSpec) {
	title, ref := kind+" "+owner.GetName(), template.InfrastructureRef
	at := slices.IndexFunc(snap.clusters.Items, func(c clusterv1.Cluster) bool { return c.Name == template.ClusterName })
	switch {
	case marks.ByAdmin(owner, clusterv1.PausedAnnotation):
		r.unsettle(reasonPaused, fmt.Sprintf("%s is paused, and is not scaled until its annotation %s is removed", title, clusterv1.PausedAnnotation))
	case at >= 0 && ptr.Deref(snap.clusters.Items[at].Spec.Paused, false):
		r.unsettle(reasonPaused, fmt.Sprintf("Cluster %s is paused, so no machine is made or deleted until its spec.paused is false", template.ClusterName))
	case at < 0 && snap.clustersKnown && template.ClusterName != "":
		r.unsettle(reasonClusterMissing, fmt.Sprintf("%s has the clusterName %s, and there is no such Cluster, so no machine is made or deleted", title, template.ClusterName))
	case marks.Deleting(owner):
		r.unsettle(reasonDeleting, title+" is being deleted")
	case ref.Kind == infrav1.NutanixMachineTemplateKind && snap.template(ref.Name) == nil:
		r.unsettle(reasonTemplateMissing, fmt.Sprintf("%s %s does not exist, so no machine can be made: create it again, or name another in %s", ref.Kind, ref.Name, title))
	}
}

func (snap *Snapshot) judgeDeployment(r *SetReport, md *clusterv1.MachineDeployment) {
	template := md.Spec.Template.Spec
	template.ClusterName = md.Spec.ClusterName
	snap.judgeOwner(r, DeploymentKind, md, &template)
	if ptr.Deref(md.Spec.Paused, false) {
		r.unsettle(reasonPaused, fmt.Sprintf("%s %s is paused, and rolls out nothing until its spec.paused is false", DeploymentKind, md.Name))
	}
	for i := range snap.capiSets.Items {
		if set := &snap.capiSets.Items[i]; marks.Controller(set, DeploymentKind) == md.Name && marks.ByAdmin(set, clusterv1.PausedAnnotation) {
			r.unsettle(reasonPaused, fmt.Sprintf("Cluster API's MachineSet %s is paused, and is not scaled until its annotation %s is removed", set.Name, clusterv1.PausedAnnotation))
		}
	}
}

func (snap *Snapshot) template(name string) *infrav1.NutanixMachineTemplate {
	return named(snap.templates.Items, name)
}

// named returns nil if no item has the name.
func named[T any, P interface {
	*T
	metav1.Object
}](items []T, name string) P {
	for i := range items {
		if item := P(&items[i]); item.GetName() == name {
			return item
		}
	}
	return nil
}
