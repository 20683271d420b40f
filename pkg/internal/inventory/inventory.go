// Package inventory says which machines a MachineSet, a pool or a single Machine
// has. It is pure, and weighs all the evidence, so that a lost owner, label or
// object shows as a repair to make and never as a missing machine.
package inventory

import (
	"cmp"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// nodeMachineAnnotation is where the Machine API's nodelink records a Node's Machine, as namespace/name.
const nodeMachineAnnotation = "machine.openshift.io/machine"

// Evidence is what has been read. The lists may hold other subjects' objects too.
type Evidence struct {
	// MAPISet and Deployment are the subject's own, or nil.
	MAPISet    *mapiv1beta1.MachineSet
	Deployment *clusterv1.MachineDeployment
	// NoTwins is true of a subject with no twins, whose objects may have only core's labels.
	NoTwins bool

	Twins    []mapiv1beta1.Machine
	Sets     []clusterv1.MachineSet
	Machines []clusterv1.Machine
	Infras   []infrav1.NutanixMachine
	Nodes    []corev1.Node
}

// Inventory is a subject's machines. It points into the Evidence.
type Inventory struct {
	// Sets are its Cluster API MachineSets.
	Sets []*clusterv1.MachineSet
	// Machines are in the order in which they were first made.
	Machines []*Machine
	// Lost are machines of which only a Node is left, oldest first. They are not among Machines.
	Lost []*Machine
}

// Of takes a subject's inventory.
func Of(subject bridgev1.Subject, e *Evidence) Inventory {
	members := membershipOf(subject, e)
	var out Inventory
	setNames := map[string]bool{}
	for i := range e.Sets {
		if set := &e.Sets[i]; members.hasSet(set) {
			out.Sets, setNames[set.Name] = append(out.Sets, set), true
		}
	}

	all := byName(e)
	for _, m := range all {
		twin := m.Twin != nil && members.hasTwin(m.Twin)
		capi := m.CAPI != nil && members.hasObject(m.CAPI, setNames) || m.Infra != nil && members.hasObject(m.Infra, setNames)
		// A twin with no owner is weaker evidence than the label that the bridge gave its Machine.
		anothers := twin && !capi && len(m.Twin.OwnerReferences) == 0 && m.CAPI != nil && m.CAPI.Labels[names.HandoverLabel] != "" && oneMachine(m)
		if !twin && !capi || anothers {
			continue
		}
		member := *m
		if !oneMachine(m) {
			// The other side only has the same name.
			if !twin {
				member.Twin = nil
			}
			if !capi {
				member.CAPI, member.Infra = nil, nil
			}
		}
		if member.Twin != nil || member.CAPI != nil || member.MayHaveVM() {
			out.Machines = append(out.Machines, &member)
		}
	}
	out.Machines = slices.DeleteFunc(out.Machines, func(m *Machine) bool { return onlyDeletingInfra(m) && !runsOn(m, e) })
	slices.SortFunc(out.Machines, oldestFirst)
	markCopies(out.Machines, e)
	linkNodes(out.Machines, e.Nodes)
	out.Lost = lost(members, all, e.Nodes)
	return out
}

func onlyDeletingInfra(m *Machine) bool {
	return m.Twin == nil && m.CAPI == nil && marks.Deleting(m.Infra)
}

// runsOn says whether a pool's machine has lost its Machine before any drain began. In a set, the twin would be there to say so.
func runsOn(m *Machine, e *Evidence) bool {
	return e.NoTwins && slices.ContainsFunc(e.Nodes, func(node corev1.Node) bool {
		return m.ProviderID() != "" && VMKey(node.Spec.ProviderID) == VMKey(m.ProviderID()) && !node.Spec.Unschedulable && !marks.Deleting(&node)
	})
}

// byName groups every object by the Cluster API name of its machine.
func byName(e *Evidence) map[string]*Machine {
	all := map[string]*Machine{}
	entry := func(name string) *Machine {
		if all[name] == nil {
			all[name] = &Machine{Name: name}
		}
		return all[name]
	}
	referrers := map[string][]*Machine{}
	for i := range e.Machines {
		capi := &e.Machines[i]
		m := entry(capi.Name)
		m.CAPI = capi
		// A copy has the original's annotation.
		if twin := capi.Annotations[names.TwinAnnotation]; convert.Name(twin) == capi.Name {
			m.Name = twin
		}
		referrers[capi.Spec.InfrastructureRef.Name] = append(referrers[capi.Spec.InfrastructureRef.Name], m)
	}
	for i := range e.Infras {
		infra := &e.Infras[i]
		// A copy of a Machine refers to the original's, which is its owner or has its name.
		from, owner := referrers[infra.Name], cmp.Or(marks.Controller(infra, "Machine"), infra.Name)
		if len(from) > 0 {
			from[max(0, slices.IndexFunc(from, func(m *Machine) bool { return m.CAPI.Name == owner }))].Infra = infra
		} else if m := entry(infra.Name); m.CAPI == nil {
			m.Infra = infra
		}
	}
	for i := range e.Twins {
		m := entry(convert.Name(e.Twins[i].Name))
		m.Twin, m.Name = &e.Twins[i], e.Twins[i].Name
	}
	return all
}

// oneMachine says whether a twin and the Cluster API objects of its name stand for the same machine.
func oneMachine(m *Machine) bool {
	if m.Twin == nil || marks.HasFinalizer(m.Twin, names.Finalizer) {
		return true
	}
	capiSide := Machine{CAPI: m.CAPI, Infra: m.Infra}
	madeByBridge := m.CAPI != nil && m.CAPI.Labels[names.HandoverLabel] != ""
	return madeByBridge && m.TwinID() != "" && VMKey(m.TwinID()) == VMKey(capiSide.ProviderID())
}

func oldestFirst(a, b *Machine) int {
	return cmp.Or(a.Created().Compare(b.Created()), cmp.Compare(a.Name, b.Name))
}

// markCopies gives each VM to one machine: the one that the provider has confirmed,
// else the one that has its Node's name, else the one with most objects, else the oldest.
func markCopies(machines []*Machine, e *Evidence) {
	nodeNames := map[string]bool{}
	for i := range e.Nodes {
		nodeNames[machineOfNode(&e.Nodes[i])] = true
	}
	claim := func(m *Machine) (strength int) {
		for _, has := range []bool{m.ConfirmedID() != "", nodeNames[m.Name], m.Infra != nil, m.Twin != nil, m.CAPI != nil} {
			if strength *= 2; has {
				strength++
			}
		}
		return strength
	}
	holders, infraHolders := map[string]*Machine{}, map[string]*Machine{}
	for _, m := range machines {
		if vm := VMKey(m.ProviderID()); vm != "" && (holders[vm] == nil || claim(m) > claim(holders[vm])) {
			holders[vm] = m
		}
		if m.Infra != nil {
			infraHolders[m.Infra.Name] = m
		}
	}
	for _, m := range machines {
		holder := holders[VMKey(m.ProviderID())]
		if m.CAPI != nil && m.Infra == nil {
			holder = cmp.Or(infraHolders[m.CAPI.Spec.InfrastructureRef.Name], holder)
		}
		if holder != nil && holder != m {
			m.CopyOf = holder.Name
		}
	}
}

// linkNodes goes by provider ID, since a restore loses every nodeRef. A Node that has no ID yet goes by that reference.
func linkNodes(machines []*Machine, nodes []corev1.Node) {
	byVM, unidentified := map[string]*corev1.Node{}, map[string]*corev1.Node{}
	for i := range nodes {
		switch node := &nodes[i]; {
		case marks.Deleting(node):
		case node.Spec.ProviderID == "":
			unidentified[node.Name] = node
		default:
			byVM[VMKey(node.Spec.ProviderID)] = node
		}
	}
	for _, m := range machines {
		if m.CopyOf == "" {
			m.Node = cmp.Or(byVM[VMKey(m.ProviderID())], unidentified[m.NodeRef()])
		}
	}
}

// NodeRef is the name of the Node that either API has linked to the machine, or is empty.
func (m *Machine) NodeRef() string {
	switch {
	case m.Twin != nil && m.Twin.Status.NodeRef != nil:
		return m.Twin.Status.NodeRef.Name
	case m.CAPI != nil:
		return m.CAPI.Status.NodeRef.Name
	default:
		return ""
	}
}

// LinkedBefore says whether the Machine API has at some time recorded this machine on its Node.
func (m *Machine) LinkedBefore() bool {
	return m.Node != nil && m.Node.Annotations[nodeMachineAnnotation] == names.MachineNamespace+"/"+m.Name
}

// lost finds the subject's Nodes that no machine of any subject accounts for.
func lost(members membership, all map[string]*Machine, nodes []corev1.Node) []*Machine {
	held := map[string]bool{}
	for _, m := range all {
		held[VMKey(m.ProviderID())] = true
	}
	var found []*Machine
	for i := range nodes {
		node, name := &nodes[i], machineOfNode(&nodes[i])
		runsOnVM := strings.HasPrefix(node.Spec.ProviderID, infrav1.ProviderIDPrefix) && !marks.Deleting(node)
		if members.hasNode(node) && runsOnVM && !held[VMKey(node.Spec.ProviderID)] && all[convert.Name(name)] == nil {
			found = append(found, &Machine{Name: name, Node: node})
		}
	}
	slices.SortFunc(found, oldestFirst)
	return found
}

// machineOfNode is the name that a Node's machine had.
func machineOfNode(node *corev1.Node) string {
	twin := strings.TrimPrefix(node.Annotations[nodeMachineAnnotation], names.MachineNamespace+"/")
	capi := node.Annotations[clusterv1.MachineAnnotation]
	if capi == "" || convert.Name(twin) == capi {
		return cmp.Or(twin, node.Name)
	}
	return capi
}

// Living returns the machines that count towards the replicas.
func (i *Inventory) Living() []*Machine {
	return slices.DeleteFunc(slices.Clone(i.Machines), func(m *Machine) bool { return !m.Living() })
}
