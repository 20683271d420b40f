package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox/guest"
	"github.com/capibridge/capibridge/test/sandbox/process"
	"github.com/capibridge/capibridge/test/sandbox/runner"
)

// Wait polls until check returns nil. It gives up, with check's last error, when
// ctx ends or a part of the sandbox dies.
func (s *Sandbox) Wait(ctx context.Context, check func() error) error {
	var last error
	for pause := 50 * time.Millisecond; ; pause = min(pause*5/4, 400*time.Millisecond) {
		start := time.Now()
		err := check()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		if err := s.Err(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), last)
		// A check that is slow, on a busy machine or a large cluster, is made less often.
		case <-time.After(pause + min(2*time.Since(start), 2*time.Second)):
		}
	}
}

// Machines lists the Machine API Machines that a set owns, by name.
func (s *Sandbox) Machines(ctx context.Context, set string) ([]mapiv1beta1.Machine, error) {
	var list mapiv1beta1.MachineList
	err := s.Client.List(ctx, &list, client.InNamespace(names.MachineNamespace))
	return slices.DeleteFunc(list.Items, func(machine mapiv1beta1.Machine) bool {
		owner := metav1.GetControllerOf(&machine)
		return owner == nil || owner.Kind != "MachineSet" || owner.Name != set
	}), err
}

// ReadyWorkers returns a set's Machines if there are exactly n, all Running and linked to Ready Nodes.
func (s *Sandbox) ReadyWorkers(ctx context.Context, set string, n int) ([]mapiv1beta1.Machine, error) {
	machines, err := s.Machines(ctx, set)
	if err != nil {
		return nil, err
	}
	if len(machines) != n {
		return nil, fmt.Errorf("the MachineSet %s has %d Machines, not %d", set, len(machines), n)
	}
	return machines, s.MachinesReady(ctx, machines...)
}

// MachinesReady returns nil if each Machine is Running and linked to a Ready Node.
func (s *Sandbox) MachinesReady(ctx context.Context, machines ...mapiv1beta1.Machine) error {
	var nodes []string
	for _, machine := range machines {
		if phase := ptr.Deref(machine.Status.Phase, "new"); phase != mapiv1beta1.PhaseRunning || machine.DeletionTimestamp != nil || machine.Status.NodeRef == nil {
			return fmt.Errorf("the Machine %s is not Running with a Node (phase %s, deleting %t) %s",
				machine.Name, phase, machine.DeletionTimestamp != nil, ptr.Deref(machine.Status.ErrorMessage, ""))
		}
		nodes = append(nodes, machine.Status.NodeRef.Name)
	}
	return s.nodesReady(ctx, nodes)
}

// ReadyClusterAPIMachines returns the Cluster API Machines with those labels if
// there are exactly n, all linked to Ready Nodes.
func (s *Sandbox) ReadyClusterAPIMachines(ctx context.Context, labels map[string]string, n int) ([]clusterv1.Machine, error) {
	var list clusterv1.MachineList
	if err := s.Client.List(ctx, &list, client.InNamespace(names.MachineNamespace), client.MatchingLabels(labels)); err != nil {
		return nil, err
	}
	if len(list.Items) != n {
		return nil, fmt.Errorf("%d Cluster API Machines are labelled %v, not %d", len(list.Items), labels, n)
	}
	var nodes []string
	for _, machine := range list.Items {
		if machine.DeletionTimestamp != nil || !machine.Status.NodeRef.IsDefined() {
			return nil, fmt.Errorf("the Cluster API Machine %s is %s, without a Node or deleting", machine.Name, machine.Status.Phase)
		}
		nodes = append(nodes, machine.Status.NodeRef.Name)
	}
	return list.Items, s.nodesReady(ctx, nodes)
}

func (s *Sandbox) nodesReady(ctx context.Context, wanted []string) error {
	var list corev1.NodeList
	if err := s.Client.List(ctx, &list); err != nil {
		return err
	}
	ready := map[string]bool{}
	for i := range list.Items {
		ready[list.Items[i].Name] = guest.IsReady(&list.Items[i])
	}
	for _, name := range wanted {
		if !ready[name] {
			return fmt.Errorf("the Node %s is not Ready", name)
		}
	}
	return nil
}

// OperatorAvailable returns nil if the ClusterOperator is Available and reports that version. With "", any will do.
func (s *Sandbox) OperatorAvailable(ctx context.Context, version string) error {
	operator := &configv1.ClusterOperator{}
	if err := s.Client.Get(ctx, client.ObjectKey{Name: names.ClusterOperator}, operator); err != nil {
		return err
	}
	available := slices.ContainsFunc(operator.Status.Conditions, func(c configv1.ClusterOperatorStatusCondition) bool {
		return c.Type == configv1.OperatorAvailable && c.Status == configv1.ConditionTrue
	})
	current := slices.ContainsFunc(operator.Status.Versions, func(v configv1.OperandVersion) bool {
		return v.Name == "operator" && (version == "" || v.Version == version)
	})
	// On a cluster that does not use it, the ClusterOperator does not count an install or upgrade that is stuck.
	excused := slices.ContainsFunc(operator.Status.Conditions, func(c configv1.ClusterOperatorStatusCondition) bool { return c.Reason == "NotInUse" })
	if available && current && !excused {
		return nil
	}
	summary := fmt.Sprintf("versions %v", operator.Status.Versions)
	for _, c := range operator.Status.Conditions {
		summary += fmt.Sprintf("; %s=%s (%s) %s", c.Type, c.Status, c.Reason, c.Message)
	}
	return fmt.Errorf("the operator is not Available at the version wanted: %s", summary)
}

// stuckPods explains why pods are not running.
func (s *Sandbox) stuckPods(ctx context.Context) error {
	var list corev1.PodList
	errs := []error{s.Client.List(ctx, &list)}
	for _, pod := range list.Items {
		for _, status := range pod.Status.ContainerStatuses {
			if waiting := status.State.Waiting; waiting != nil {
				errs = append(errs, fmt.Errorf("pod %s: %s: %s", pod.Name, waiting.Reason, waiting.Message))
			}
			if status.LastTerminationState.Terminated != nil && !status.Ready {
				errs = append(errs, errors.New(process.Tail(s.LogFile(runner.Binary(&pod.Spec.Containers[0])), 5)))
			}
		}
	}
	return errors.Join(errs...)
}
