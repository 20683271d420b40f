package fleet

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// Snapshot is one read of everything that status reports on.
type Snapshot struct {
	Fleet      *Fleet
	Components Components
	evidence
	config          bridgev1.CAPIBridge
	templates       infrav1.NutanixMachineTemplateList
	nutanixClusters infrav1.NutanixClusterList
}

// ReadSnapshot reads the objects of both APIs, the Nodes, and which components run.
func ReadSnapshot(ctx context.Context, c client.Client, now func() time.Time) (snap *Snapshot, err error) {
	snap = &Snapshot{}
	if snap.Fleet, err = Read(ctx, c); err != nil {
		return nil, err
	}
	if snap.evidence, err = readEvidence(ctx, c); err != nil {
		return nil, err
	}
	if snap.Components, err = ReadComponents(ctx, c, now); err != nil {
		return nil, err
	}
	if config, err := ReadConfig(ctx, c); err != nil {
		return nil, err
	} else if config != nil {
		snap.config = *config
	}
	return snap, cmp.Or(list(ctx, c, "NutanixMachineTemplates", &snap.templates), list(ctx, c, "NutanixClusters", &snap.nutanixClusters))
}

// Pools names the MachineDeployments, sets and Machines that are on Cluster API alone.
func (snap *Snapshot) Pools() (titles []string) {
	isStandalone := snap.standalone()
	add := func(kind string, object client.Object) {
		if isStandalone(object) {
			titles = append(titles, kind+"."+clusterv1.GroupVersion.Group+"/"+object.GetName())
		}
	}
	for i := range snap.deployments.Items {
		add("machinedeployment", &snap.deployments.Items[i])
	}
	for i := range snap.capiSets.Items {
		add("machineset", &snap.capiSets.Items[i])
	}
	for i := range snap.capiMachines.Items {
		add("machine", &snap.capiMachines.Items[i])
	}
	return titles
}

// standalone returns a test for a Cluster API object that neither the bridge nor another such
// object looks after. One of a migrated subject's is no pool, whichever labels and owners it has lost.
func (snap *Snapshot) standalone() func(client.Object) bool {
	bridged := map[client.Object]bool{}
	for _, s := range snap.Fleet.subjects {
		if !s.Phase().Fenced() {
			continue
		}
		found := snap.inventory(s)
		bridged[snap.deployment(s)] = true
		for _, set := range found.Sets {
			bridged[set] = true
		}
		for _, machine := range found.Machines {
			bridged[machine.CAPI] = true
		}
	}
	return func(object client.Object) bool {
		return !bridged[object] && object.GetLabels()[names.HandoverLabel] == "" && metav1.GetControllerOf(object) == nil
	}
}
