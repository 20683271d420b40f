package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
)

// MachineState is one machine's VM and Node at one moment.
type MachineState struct {
	vm   string
	node *corev1.Node
}

// ReadMachineStates returns the subject's machines that have a VM and are not being deleted, by Cluster API name.
func ReadMachineStates(ctx context.Context, c client.Client, s *Subject) (map[string]MachineState, error) {
	e, err := readEvidence(ctx, c)
	if err != nil {
		return nil, err
	}
	found, out := e.inventory(s), map[string]MachineState{}
	for _, m := range found.Living() {
		// What counts is the VM that the API in control would act on.
		id := m.TwinID()
		if m.OnClusterAPI() && m.CAPI != nil {
			id = m.CAPI.Spec.ProviderID
		}
		if id = cmp.Or(id, m.ProviderID()); id != "" {
			out[convert.Name(m.Name)] = MachineState{strings.TrimPrefix(inventory.VMKey(id), infrav1.ProviderIDPrefix), m.Node}
		}
	}
	return out, nil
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
func Compare(subject string, before, after map[string]MachineState) *Comparison {
	c := &Comparison{Subject: subject, VMsBefore: len(before), VMsAfter: len(after), NodesBefore: countNodes(before), NodesAfter: countNodes(after)}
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
