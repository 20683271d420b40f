package lifecycle

import (
	"context"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/components"
)

// releaseDeadLeases frees an operand's lease when its holder no longer exists:
// the operand has one container, which started after the lease was taken. A crash
// would otherwise stop all machine work until the lease ran out.
func (r *reconciler) releaseDeadLeases(ctx context.Context) error {
	for operand, leaseName := range components.Leases {
		pods, err := r.pods(ctx, operand)
		if err != nil {
			return err
		}
		if len(pods) != 1 || len(pods[0].Status.ContainerStatuses) != 1 {
			continue
		}
		container := pods[0].Status.ContainerStatuses[0]
		id := fmt.Sprint(pods[0].UID, container.RestartCount)
		if container.State.Running == nil || r.leaseChecked[operand] == id {
			continue
		}
		lease := &coordinationv1.Lease{}
		err = r.reader.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: leaseName}, lease)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		if taken := lease.Spec.AcquireTime; ptr.Deref(lease.Spec.HolderIdentity, "") != "" && taken != nil && taken.Time.Before(container.State.Running.StartedAt.Time) {
			ctrl.LoggerFrom(ctx).Info("Releasing the lease of a process that is gone", "lease", leaseName, "holder", *lease.Spec.HolderIdentity)
			lease.Spec.HolderIdentity = ptr.To("")
			if err := r.client.Update(ctx, lease); err != nil {
				return err
			}
		}
		r.leaseChecked[operand] = id
	}
	return nil
}

// pods returns an operand's pods that may have a process, terminating ones too.
func (r *reconciler) pods(ctx context.Context, operand string) ([]corev1.Pod, error) {
	pods := &corev1.PodList{}
	err := r.client.List(ctx, pods, client.InNamespace(names.OperatorNamespace), client.MatchingLabels{components.NameLabel: operand})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	}), err
}
