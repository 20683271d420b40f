package e2e

import (
	"fmt"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/guest"
)

// MachineSet returns a worker set as the installer writes one, for a cluster with the default name.
func MachineSet(name string, replicas int32) *mapiv1beta1.MachineSet {
	return sandbox.MachineSet(sandbox.DefaultName, name, replicas)
}

// Machine returns a Machine that has no set. Its role is worker or master.
func Machine(name, role string) *mapiv1beta1.Machine {
	return &mapiv1beta1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name, Labels: map[string]string{
			names.MAPIClusterLabel: sandbox.DefaultName, names.MAPIRoleLabel: role, names.MAPITypeLabel: role,
		}},
		Spec: specWithUserData(role + "-user-data"),
	}
}

func specWithUserData(secret string) mapiv1beta1.MachineSpec {
	spec := MachineSet("", 0).Spec.Template.Spec
	EditProviderSpec(&spec, func(config *machinev1.NutanixMachineProviderConfig) { config.UserDataSecret.Name = secret })
	return spec
}

// EditProviderSpec changes a machine's Nutanix settings. It panics if there are none.
func EditProviderSpec(spec *mapiv1beta1.MachineSpec, edit func(*machinev1.NutanixMachineProviderConfig)) {
	config, err := sandbox.ProviderSpec(spec)
	utilruntime.Must(err)
	edit(config)
	sandbox.SetProviderSpec(spec, config)
}

// Stock adds to Prism, and to the cluster's Secrets, whatever the settings name.
func (c *Cluster) Stock(t testing.TB, config *machinev1.NutanixMachineProviderConfig) {
	t.Helper()
	must(t, c.Sandbox.Stock(t.Context(), config, nil))
}

// AddMachineSet stocks the cluster for a set, creates it, and waits for its workers.
func (c *Cluster) AddMachineSet(t testing.TB, set *mapiv1beta1.MachineSet) []mapiv1beta1.Machine {
	t.Helper()
	must(t, c.CreateMachineSet(t.Context(), set))
	return c.WaitForWorkers(t, set.Name, int(ptr.Deref(set.Spec.Replicas, 1)))
}

// AddMachine does the same for a Machine that has no set, and leaves its latest state in it.
func (c *Cluster) AddMachine(t testing.TB, machine *mapiv1beta1.Machine) {
	t.Helper()
	must(t, c.CreateMachine(t.Context(), machine))
	c.Eventually(t, machine.Name+" is Running", func() error {
		if err := c.Client.Get(t.Context(), client.ObjectKeyFromObject(machine), machine); err != nil {
			return err
		}
		return c.MachinesReady(t.Context(), *machine)
	})
}

// Machines lists the Machine API Machines that a set owns, by name.
func (c *Cluster) Machines(t testing.TB, set string) []mapiv1beta1.Machine {
	t.Helper()
	machines, err := c.Sandbox.Machines(t.Context(), set)
	must(t, err)
	return machines
}

// WaitForWorkers waits until a Machine API set has exactly n Machines, all Running and linked to Ready Nodes.
func (c *Cluster) WaitForWorkers(t testing.TB, set string, n int) (machines []mapiv1beta1.Machine) {
	t.Helper()
	c.Eventually(t, fmt.Sprintf("the MachineSet %s has %d Ready workers", set, n), func() (err error) {
		machines, err = c.ReadyWorkers(t.Context(), set, n)
		return err
	})
	return machines
}

// WaitForDeployment waits until a MachineDeployment has exactly n Machines, all linked to Ready Nodes.
func (c *Cluster) WaitForDeployment(t testing.TB, name string, n int) (machines []clusterv1.Machine) {
	t.Helper()
	c.Eventually(t, fmt.Sprintf("the MachineDeployment %s has %d Ready workers", name, n), func() (err error) {
		machines, err = c.ReadyClusterAPIMachines(t.Context(), map[string]string{clusterv1.MachineDeploymentNameLabel: name}, n)
		return err
	})
	return machines
}

// SetNodeReady hangs or revives a worker's kubelet, and waits for its Node to show it.
// While it hangs, Ready is Unknown, as when a kubelet stops reporting.
func (c *Cluster) SetNodeReady(t testing.TB, name string, ready bool) {
	t.Helper()
	must(t, c.SetKubeletHung(name, !ready))
	c.Eventually(t, "the Node "+name+" changes", func() error {
		node := &corev1.Node{}
		err := c.Client.Get(t.Context(), client.ObjectKey{Name: name}, node)
		if err == nil && guest.IsReady(node) != ready {
			return fmt.Errorf("its readiness is still %t", !ready)
		}
		// A health check can be quicker than this one.
		return client.IgnoreNotFound(err)
	})
}

// Snapshot is what a migration or a rollback must leave as it was.
type Snapshot struct {
	// VMs and Nodes are keyed by name.
	VMs         map[string]VMState
	Nodes       map[string]NodeState
	PrismWrites int
}

// VMState is a VM's identity and how it has run.
type VMState struct {
	UUID, PowerState string
	Boots            int
}

// NodeState is a Node's identity and what decides which pods it gets.
type NodeState struct {
	UID           types.UID
	Labels        map[string]string
	Taints        []corev1.Taint
	Unschedulable bool
}

// StateOf returns a Node's.
func StateOf(node *corev1.Node) NodeState {
	return NodeState{UID: node.UID, Labels: node.Labels, Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable}
}

// Snapshot records the state of every VM and Node.
func (c *Cluster) Snapshot(t testing.TB) Snapshot {
	t.Helper()
	snapshot := Snapshot{VMs: map[string]VMState{}, Nodes: map[string]NodeState{}, PrismWrites: len(c.Prism.Writes())}
	for _, vm := range c.Prism.VMs() {
		snapshot.VMs[vm.Name] = VMState{UUID: vm.UUID, PowerState: vm.PowerState, Boots: vm.Boots}
	}
	var nodes corev1.NodeList
	must(t, c.Client.List(t.Context(), &nodes))
	for _, node := range nodes.Items {
		snapshot.Nodes[node.Name] = StateOf(&node)
	}
	return snapshot
}
