package fleet

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// Snapshot is one read of everything that status reports on.
type Snapshot struct {
	Fleet           *Fleet
	config          bridgev1.CAPIBridge
	nodes           nodeIndex
	deployments     clusterv1.MachineDeploymentList
	capiSets        clusterv1.MachineSetList
	capiMachines    clusterv1.MachineList
	templates       infrav1.NutanixMachineTemplateList
	nutanixMachines map[string]*infrav1.NutanixMachine
}

// ReadSnapshot reads the objects of both APIs, and the Nodes.
func ReadSnapshot(ctx context.Context, c client.Client) (snap *Snapshot, err error) {
	snap = &Snapshot{nutanixMachines: map[string]*infrav1.NutanixMachine{}}
	if snap.Fleet, err = Read(ctx, c); err != nil {
		return nil, err
	}
	if snap.nodes, err = readNodes(ctx, c); err != nil {
		return nil, err
	}
	if err := c.Get(ctx, client.ObjectKey{Name: names.Config}, &snap.config); err != nil && !Absent(err) {
		return nil, fmt.Errorf("reading the CAPIBridge: %w", err)
	}
	var vms infrav1.NutanixMachineList
	err = cmp.Or(
		list(ctx, c, "MachineDeployments", &snap.deployments), list(ctx, c, "Cluster API MachineSets", &snap.capiSets),
		list(ctx, c, "Cluster API Machines", &snap.capiMachines), list(ctx, c, "NutanixMachines", &vms),
		list(ctx, c, "NutanixMachineTemplates", &snap.templates),
	)
	for i, vm := range vms.Items {
		snap.nutanixMachines[vm.Name] = &vms.Items[i]
	}
	return snap, err
}

// Warnings says what is wrong with capibridge as a whole.
func (snap *Snapshot) Warnings() []string {
	if !snap.Fleet.Installed {
		return []string{"warning: " + NotInstalled}
	}
	var out []string
	conditions := snap.config.Status.Conditions
	for _, bad := range []metav1.Condition{
		{Type: bridgev1.AvailableCondition, Status: metav1.ConditionFalse},
		{Type: bridgev1.DegradedCondition, Status: metav1.ConditionTrue},
		{Type: bridgev1.PrismConfiguredCondition, Status: metav1.ConditionFalse},
	} {
		if c := meta.FindStatusCondition(conditions, bad.Type); c != nil && c.Status == bad.Status {
			out = append(out, fmt.Sprintf("warning: capibridge has %s=%s: %s", c.Type, c.Status, c.Message))
		}
	}
	for _, pool := range snap.config.Status.WorkerPools {
		if pool.State != bridgev1.WorkerPoolCreated {
			out = append(out, fmt.Sprintf("warning: worker pool %s is %s: %s", pool.Name, pool.State, pool.Message))
		}
	}
	return out
}
