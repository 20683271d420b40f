package guest

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	rolePrefix = "node-role.kubernetes.io/"
	masterRole = "master"
)

// ControlPlaneNode returns a Ready control-plane Node that has no VM.
func ControlPlaneNode(name, address string) *corev1.Node {
	return newNode(identity{hostname: name, role: masterRole, os: "linux"}, address, corev1.ConditionTrue)
}

// IsReady says whether a Node's kubelet is working.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func newNode(id identity, address string, ready corev1.ConditionStatus) *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi"), corev1.ResourcePods: resource.MustParse("250"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: id.hostname, Labels: map[string]string{
			corev1.LabelHostname: id.hostname, corev1.LabelOSStable: id.os, corev1.LabelArchStable: "amd64", rolePrefix + id.role: "",
		}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}, {Type: corev1.NodeHostName, Address: id.hostname}},
			NodeInfo:   corev1.NodeSystemInfo{OperatingSystem: id.os, Architecture: "amd64", KubeletVersion: "v1.34.0", OSImage: "Simulated guest"},
			Conditions: conditions(ready),
		},
	}
	if id.role == masterRole {
		node.Labels[rolePrefix+"control-plane"] = ""
		node.Spec.Taints = []corev1.Taint{{Key: rolePrefix + masterRole, Effect: corev1.TaintEffectNoSchedule}}
	}
	node.Spec.Taints = withReadinessTaint(node.Spec.Taints, ready)
	return node
}

func conditions(ready corev1.ConditionStatus) []corev1.NodeCondition {
	now := metav1.Now()
	reason := map[corev1.ConditionStatus]string{
		corev1.ConditionTrue: "KubeletReady", corev1.ConditionFalse: "KubeletNotReady", corev1.ConditionUnknown: "NodeStatusUnknown",
	}[ready]
	all := []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, Reason: reason, LastHeartbeatTime: now, LastTransitionTime: now}}
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		all = append(all, corev1.NodeCondition{Type: pressure, Status: corev1.ConditionFalse, LastHeartbeatTime: now, LastTransitionTime: now})
	}
	return all
}

// withReadinessTaint does the node-lifecycle controller's job of keeping new pods off a Node that is not Ready.
func withReadinessTaint(taints []corev1.Taint, ready corev1.ConditionStatus) []corev1.Taint {
	taints = slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
	switch ready {
	case corev1.ConditionFalse:
		return append(taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	case corev1.ConditionUnknown:
		return append(taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule})
	default:
		return taints
	}
}

func (g *Guests) register(ctx context.Context, guest *guest) error {
	node := newNode(guest.identity, guest.vm.Addresses[0], corev1.ConditionFalse)
	node.Status.NodeInfo.SystemUUID = guest.vm.UUID
	if g.cloudController {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: uninitializedTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule})
		done, err := g.initialize(ctx, guest, node)
		if err != nil {
			return err
		}
		guest.uninitialized = !done
	}
	return client.IgnoreAlreadyExists(g.client.Create(ctx, node))
}

// report sets the Node's readiness. Like a kubelet, it does not bring back a Node that was deleted.
func (g *Guests) report(ctx context.Context, guest *guest, ready corev1.ConditionStatus) error {
	if guest.reported == ready {
		return nil
	}
	api, err := coreclient.NewForConfig(g.config)
	if err != nil {
		return err
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := api.Nodes().Get(ctx, guest.identity.hostname, metav1.GetOptions{})
		if err != nil || node.Status.NodeInfo.SystemUUID != guest.vm.UUID {
			return err
		}
		// The taint goes first, so that a test that has seen Ready sees no more changes.
		node.Spec.Taints = withReadinessTaint(node.Spec.Taints, ready)
		if node, err = api.Nodes().Update(ctx, node, metav1.UpdateOptions{}); err != nil {
			return err
		}
		node.Status.Conditions = conditions(ready)
		_, err = api.Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
	if err := client.IgnoreNotFound(err); err != nil {
		return err
	}
	guest.reported, guest.changed = ready, time.Now()
	return nil
}
