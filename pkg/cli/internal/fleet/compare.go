package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// MachineState is one machine's VM and Node at one moment.
type MachineState struct {
	vm   string
	node *corev1.Node
}

// ReadMachineStates returns the subject's machines that have a VM and are not being
// deleted, by Cluster API name, as one of the two APIs has them.
func ReadMachineStates(ctx context.Context, c client.Client, s *Subject, inClusterAPI bool) (map[string]MachineState, error) {
	nodes, err := readNodes(ctx, c)
	if err != nil {
		return nil, err
	}
	out := map[string]MachineState{}
	add := func(object client.Object, providerID, node string) {
		if providerID != "" && object.GetDeletionTimestamp() == nil {
			out[convert.Name(object.GetName())] = MachineState{strings.TrimPrefix(providerID, infrav1.ProviderIDPrefix), nodes.find(node, providerID)}
		}
	}
	if inClusterAPI {
		var machines clusterv1.MachineList
		if err := list(ctx, c, "Cluster API Machines", &machines); err != nil {
			return nil, err
		}
		for _, machine := range clusterAPIMachines(s.Subject, machines.Items) {
			add(machine, machine.Spec.ProviderID, machine.Status.NodeRef.Name)
		}
		return out, nil
	}
	f, err := Read(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, machine := range f.Find(s.Subject).Machines {
		add(machine, ptr.Deref(machine.Spec.ProviderID, ""), ptr.Deref(machine.Status.NodeRef, corev1.ObjectReference{}).Name)
	}
	return out, nil
}

// clusterAPIMachines picks the Machines that stand for a subject.
func clusterAPIMachines(id bridgev1.Subject, all []clusterv1.Machine) []*clusterv1.Machine {
	var out []*clusterv1.Machine
	for i := range all {
		if handover.IsMember(id, &all[i]) {
			out = append(out, &all[i])
		}
	}
	return out
}

// nodeIndex holds Nodes by name and by provider ID.
type nodeIndex map[string]*corev1.Node

func readNodes(ctx context.Context, c client.Client) (nodeIndex, error) {
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes); err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	index := nodeIndex{}
	for i, node := range nodes.Items {
		index[node.Name], index[node.Spec.ProviderID] = &nodes.Items[i], &nodes.Items[i]
	}
	delete(index, "")
	return index, nil
}

// find falls back on the provider ID, as a Machine that was just adopted has no Node reference yet.
func (n nodeIndex) find(name, providerID string) *corev1.Node {
	return cmp.Or(n[name], n[providerID])
}

// Comparison is how a subject's VMs and Nodes differ after a move.
type Comparison struct {
	Subject                                      string
	VMsBefore, VMsAfter, NodesBefore, NodesAfter int
	Changes                                      []string
	// Replaced is true if a machine has another VM or Node, which no scaling explains.
	Replaced bool
}

// Compare lists the differences between two results of ReadMachineStates.
func Compare(s *Subject, before, after map[string]MachineState) *Comparison {
	c := &Comparison{Subject: s.String(), VMsBefore: len(before), VMsAfter: len(after), NodesBefore: countNodes(before), NodesAfter: countNodes(after)}
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		was, is := before[name], after[name]
		changed := func(format string, args ...any) {
			c.Changes = append(c.Changes, name+": "+fmt.Sprintf(format, args...))
		}
		switch {
		case was.vm == "":
			changed("new, with VM %s", is.vm)
		case is.vm == "":
			changed("gone or being deleted, with VM %s", was.vm)
		case was.vm != is.vm:
			changed("had VM %s, and has VM %s", was.vm, is.vm)
			c.Replaced = true
		case was.node == nil && is.node == nil:
		case was.node == nil:
			changed("Node %s has joined", is.node.Name)
		case is.node == nil || was.node.UID != is.node.UID:
			changed("Node %s was deleted or recreated", was.node.Name)
			c.Replaced = true
		default:
			for _, change := range nodeChanges(was.node, is.node) {
				changed("Node %s %s", is.node.Name, change)
			}
		}
	}
	return c
}

func countNodes(states map[string]MachineState) int {
	n := 0
	for _, s := range states {
		if s.node != nil {
			n++
		}
	}
	return n
}

func nodeChanges(was, is *corev1.Node) []string {
	before, after := nodeTraits(was), nodeTraits(is)
	var out []string
	for _, trait := range before {
		if !slices.Contains(after, trait) {
			out = append(out, "lost "+trait)
		}
	}
	for _, trait := range after {
		if !slices.Contains(before, trait) {
			out = append(out, "gained "+trait)
		}
	}
	return out
}

func nodeTraits(node *corev1.Node) []string {
	var out []string
	for key, value := range node.Labels {
		out = append(out, fmt.Sprintf("label %s=%s", key, value))
	}
	for _, taint := range node.Spec.Taints {
		out = append(out, "taint "+taint.ToString())
	}
	if node.Spec.Unschedulable {
		out = append(out, "a cordon")
	}
	if id := node.Status.NodeInfo.BootID; id != "" {
		out = append(out, "boot ID "+id)
	}
	slices.Sort(out)
	return out
}
