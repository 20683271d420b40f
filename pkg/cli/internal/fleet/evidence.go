package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
)

// evidence is every object that says which machines a subject or a pool has.
type evidence struct {
	twins        mapiv1beta1.MachineList
	deployments  clusterv1.MachineDeploymentList
	capiSets     clusterv1.MachineSetList
	capiMachines clusterv1.MachineList
	vms          infrav1.NutanixMachineList
	nodeList     corev1.NodeList
}

func readEvidence(ctx context.Context, c client.Client) (e evidence, err error) {
	if err := c.List(ctx, &e.nodeList); err != nil {
		return e, fmt.Errorf("listing Nodes: %w", err)
	}
	err = cmp.Or(
		list(ctx, c, "Machines", &e.twins), list(ctx, c, "MachineDeployments", &e.deployments), list(ctx, c, "Cluster API MachineSets", &e.capiSets),
		list(ctx, c, "Cluster API Machines", &e.capiMachines), list(ctx, c, "NutanixMachines", &e.vms),
	)
	return e, err
}

// inventory takes a subject with neither an object nor a Handover for one that is on Cluster API alone.
// It reads core's labels for a pool with a Handover too, since the bridge's come a moment later.
func (e *evidence) inventory(s *Subject) inventory.Inventory {
	given := &inventory.Evidence{
		Deployment: e.deployment(s), NoTwins: s.Standalone() || s.Object == nil && s.Handover == nil && !s.hasCAPISet,
		Sets: e.capiSets.Items, Machines: e.capiMachines.Items, Infras: e.vms.Items, Nodes: e.nodeList.Items,
	}
	given.MAPISet, _ = s.Object.(*mapiv1beta1.MachineSet)
	// A Machine API set may have a pool's name.
	if !given.NoTwins {
		given.Twins = e.twins.Items
	}
	return inventory.Of(s.Subject, given)
}

func (e *evidence) deployment(s *Subject) *clusterv1.MachineDeployment {
	at := slices.IndexFunc(e.deployments.Items, func(md clusterv1.MachineDeployment) bool { return md.Name == convert.Name(s.Name) })
	if at < 0 || s.Kind != bridgev1.SubjectMachineSet {
		return nil
	}
	return &e.deployments.Items[at]
}

// HasMachines says whether anything is left of any machine of the subject.
func (snap *Snapshot) HasMachines(s *Subject) bool {
	found := snap.inventory(s)
	return len(found.Machines)+len(found.Lost) > 0
}

// Behind returns the subject and the inventory that a report was made from.
func (snap *Snapshot) Behind(r SetReport) (*Subject, inventory.Inventory) {
	s := &Subject{Subject: bridgev1.Subject{Kind: r.Kind, Name: r.Name}}
	switch known := snap.Fleet.index[s.Subject]; {
	case r.Kind == DeploymentKind:
		s.Kind = bridgev1.SubjectMachineSet
		s.Deployment = snap.deployment(s)
		if pool := cmp.Or(snap.Fleet.index[s.Subject], snap.Fleet.ofDeployment(r.Name)); pool.Standalone() {
			s = pool
		}
	// A set on Cluster API alone may have the name of one that the Machine API controls.
	case known != nil && known.Phase().Authority() == r.Authority:
		s = known
	}
	return s, snap.inventory(s)
}
