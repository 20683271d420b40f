package guest

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

const nodeNameIndex = "spec.nodeName"

// StopTimeAnnotation on a pod is how long it takes to stop, such as "5s". Its grace period is the limit.
const StopTimeAnnotation = "sandbox.capibridge.openshift.io/stop-time"

// pods starts and ends pods, on Nodes whose kubelet is working.
type pods struct {
	client    client.Client
	isProcess func(*corev1.Pod) bool
	// stopping has the time at which each slow pod will have stopped, by its UID.
	stopping *cache.Expiring
}

func setupPods(ctx context.Context, mgr ctrl.Manager, isProcess func(*corev1.Pod) bool) error {
	p := &pods{client: mgr.GetClient(), isProcess: isProcess, stopping: cache.NewExpiring()}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, nodeNameIndex, func(o client.Object) []string {
		return []string{o.(*corev1.Pod).Spec.NodeName}
	}); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("guest-pods").
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		For(&corev1.Pod{}).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(p.onNode)).
		Complete(p)
}

func (p *pods) onNode(ctx context.Context, node client.Object) (requests []ctrl.Request) {
	var list corev1.PodList
	if err := p.client.List(ctx, &list, client.MatchingFields{nodeNameIndex: node.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing a Node's pods")
	}
	for i := range list.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
	}
	return requests
}

func (p *pods) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	pod, node := &corev1.Pod{}, &corev1.Node{}
	if err := p.client.Get(ctx, req.NamespacedName, pod); err != nil || pod.Spec.NodeName == "" || p.isProcess(pod) {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := p.client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	ready := IsReady(node)
	if ready && pod.DeletionTimestamp != nil {
		if left := p.untilStopped(pod); left > 0 {
			return ctrl.Result{RequeueAfter: left}, nil
		}
		return ctrl.Result{}, client.IgnoreNotFound(p.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}))
	}
	if ready == isPodReady(pod) {
		return ctrl.Result{}, nil
	}

	before := pod.DeepCopy()
	pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodRunning, nil
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: ready,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}},
		})
	}
	SetPodReady(pod, ready)
	return ctrl.Result{}, client.IgnoreNotFound(p.client.Status().Patch(ctx, pod, client.StrategicMergeFrom(before)))
}

// untilStopped counts from the kubelet's first sight of the deletion, whose own timestamp is in whole seconds.
func (p *pods) untilStopped(pod *corev1.Pod) time.Duration {
	takes, err := time.ParseDuration(pod.Annotations[StopTimeAnnotation])
	if err != nil {
		return 0
	}
	stopped, known := p.stopping.Get(pod.UID)
	if !known {
		stopped = time.Now().Add(takes)
		p.stopping.Set(pod.UID, stopped, takes+time.Minute)
	}
	return min(time.Until(stopped.(time.Time)), time.Until(pod.DeletionTimestamp.Time))
}

func isPodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// SetPodReady sets the conditions in a pod's status that follow its readiness.
func SetPodReady(pod *corev1.Pod, ready bool) {
	status := corev1.ConditionFalse
	if ready {
		status = corev1.ConditionTrue
	}
	for _, kind := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		want := corev1.PodCondition{Type: kind, Status: status, LastTransitionTime: metav1.Now()}
		switch i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
		case i < 0:
			pod.Status.Conditions = append(pod.Status.Conditions, want)
		case pod.Status.Conditions[i].Status != status:
			pod.Status.Conditions[i] = want
		}
	}
}
