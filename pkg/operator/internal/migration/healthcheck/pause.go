package healthcheck

import (
	"context"
	"fmt"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// paused serves both APIs, since the Machine API pauses a check by Cluster API's annotation.
func paused(check metav1.Object) bool { return marks.Has(check, clusterv1.PausedAnnotation) }

// pauseChanged says whether someone has paused or resumed a translation since the operator last wrote it.
func pauseChanged(translated *clusterv1.MachineHealthCheck) bool {
	return paused(translated) != marks.Has(translated, names.SyncedPauseAnnotation)
}

func pauseSettled(check *mapiv1beta1.MachineHealthCheck, translated *clusterv1.MachineHealthCheck) bool {
	return !pauseChanged(translated) && paused(check) == paused(translated)
}

// passPauseOn pauses or resumes the original if someone has done so to its translation.
func (r *reconciler) passPauseOn(ctx context.Context, check *mapiv1beta1.MachineHealthCheck, translated *clusterv1.MachineHealthCheck) error {
	if !pauseChanged(translated) || paused(check) == paused(translated) {
		return nil
	}
	before, reason := check.DeepCopy(), "Resumed"
	if paused(translated) {
		reason = "Paused"
	}
	setAnnotation(check, clusterv1.PausedAnnotation, paused(translated))
	if err := r.client.Patch(ctx, check, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("passing on the pause of %s: %w", translated.Name, err)
	}
	r.events.Eventf(check, translated, corev1.EventTypeNormal, reason, "Update", "%s, as someone did to its Cluster API copy", reason)
	return nil
}

// copyPause gives a translation the original's pause, and records that the two agree.
func copyPause(from *mapiv1beta1.MachineHealthCheck, to *clusterv1.MachineHealthCheck) {
	setAnnotation(to, clusterv1.PausedAnnotation, paused(from))
	setAnnotation(to, names.SyncedPauseAnnotation, paused(from))
}

// setAnnotation keeps the value of one that is there, which may say who paused the check and why.
func setAnnotation(o metav1.Object, key string, on bool) {
	if !on {
		delete(o.GetAnnotations(), key)
	} else if !marks.Has(o, key) {
		marks.Annotate(o, key, "")
	}
}
