package core

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// deploymentClient shows the MachineDeployment controller a MachineDeployment and its sets as they are now.
type deploymentClient struct {
	readers
	events events.EventRecorder
}

func (c deploymentClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	if deployment, ok := o.(*clusterv1.MachineDeployment); ok && c.guard.recordReconciled(ctx, deployment) {
		if err := c.live.Get(ctx, key, o, options...); err != nil {
			return err
		}
		ensureStatusWrite(deployment, deployment.Status.ObservedGeneration, &deployment.Status.Selector)
		return cmp.Or(c.paceRollout(ctx, deployment), c.addSurge(ctx, deployment))
	}
	return c.Client.Get(ctx, key, o, options...)
}

func (c deploymentClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	sets, ok := list.(*clusterv1.MachineSetList)
	if !ok {
		return c.Client.List(ctx, list, options...)
	}
	if err := c.live.List(ctx, sets, options...); err != nil {
		return err
	}
	deployment, ok := c.guard.state(ctx).reconciled.(*clusterv1.MachineDeployment)
	switch {
	case !ok:
		return nil
	case deleting(deployment):
		sets.Items = slices.DeleteFunc(sets.Items, func(set clusterv1.MachineSet) bool { return !cascadesTo(deployment, &set) })
		return nil
	}
	leaveOutOfSets(deployment, sets)
	return c.dropCopies(deployment, sets)
}

// dropCopies leaves out each set that someone made with the labels of one of the deployment's own.
// Upstream would take the larger of the two for the current one, and scale the other down to nothing.
func (c deploymentClient) dropCopies(deployment *clusterv1.MachineDeployment, sets *clusterv1.MachineSetList) error {
	selector, err := metav1.LabelSelectorAsSelector(&deployment.Spec.Selector)
	if err != nil {
		return err
	}
	owned := slices.DeleteFunc(slices.Clone(sets.Items), func(set clusterv1.MachineSet) bool { return !metav1.IsControlledBy(&set, deployment) })
	sets.Items = slices.DeleteFunc(sets.Items, func(set clusterv1.MachineSet) bool {
		adoptable := metav1.GetControllerOfNoCopy(&set) == nil && selector.Matches(labels.Set(set.Labels))
		if !adoptable && !metav1.IsControlledBy(&set, deployment) {
			return false
		}
		i := slices.IndexFunc(owned, func(original clusterv1.MachineSet) bool { return isCopy(&set, &original) })
		if i >= 0 {
			c.events.Eventf(&set, deployment, corev1.EventTypeWarning, "CopyIgnored", "Adopt",
				"MachineDeployment %s ignores this copy of MachineSet %s; delete it, and scale the MachineDeployment or make another", deployment.Name, owned[i].Name)
		}
		return i >= 0
	})
	return nil
}

// isCopy relies on core giving each set of a MachineDeployment a hash and a revision of its own.
func isCopy(set, original *clusterv1.MachineSet) bool {
	if cmp.Or(set.CreationTimestamp.Compare(original.CreationTimestamp.Time), cmp.Compare(set.Name, original.Name)) <= 0 {
		return false
	}
	hash, revision := set.Labels[clusterv1.MachineDeploymentUniqueLabel], set.Annotations[clusterv1.RevisionAnnotation]
	if hash != "" && hash == original.Labels[clusterv1.MachineDeploymentUniqueLabel] {
		return true
	}
	if revision == "" {
		return metav1.GetControllerOfNoCopy(set) == nil
	}
	return revision == original.Annotations[clusterv1.RevisionAnnotation]
}

// Patch ends the reconcile if an adoption fails. Upstream would go on, and make a second set.
func (c deploymentClient) Patch(ctx context.Context, o client.Object, patch client.Patch, options ...client.PatchOption) error {
	err := c.Client.Patch(ctx, o, patch, options...)
	if _, ok := o.(*clusterv1.MachineSet); ok {
		return c.guard.check(ctx, err)
	}
	return err
}
