package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// gatherer collects the evidence for one subject's inventory, without listing the whole namespace.
type gatherer struct {
	id       bridgev1.Subject
	from     client.Reader
	evidence *inventory.Evidence
	// noTwins means that there are none to read.
	noTwins bool
	// manyNames is how many reads by name cost the API server more than a list of all the names, or 0 for the cache.
	manyNames int
	// taken is the last inventory, which stands until the evidence grows.
	taken *takenInventory
}

type takenInventory struct {
	inventory.Inventory
	// objects is how many the evidence had, or -1 if the inventory is out of date.
	objects int
}

// takeInventory starts from the cache, whose indexes find objects by more than the API server can.
// A live pass then lists by label, and asks by name for whatever else the cache knew.
func (r *Reader) takeInventory(ctx context.Context, s *Snapshot) (none inventory.Inventory, _ error) {
	start := func(from client.Reader) gatherer {
		return gatherer{
			id: s.ID, from: from, noTwins: !s.MachineAPI, taken: &takenInventory{objects: -1},
			evidence: &inventory.Evidence{MAPISet: s.MAPISet, Deployment: s.Deployment, NoTwins: s.Standalone && s.Deployment != nil},
		}
	}
	g := start(r.Cache)
	claimed := client.MatchingFields{claimsIndex: s.HandoverName()}
	if err := g.list(ctx, claimed, claimed, client.MatchingFields{claimsIndex: unowned}); err != nil {
		return none, err
	}
	if s.Live {
		cached := g.inventory()
		g = start(r.API)
		var nodes corev1.NodeList
		if err := r.Cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
			return none, fmt.Errorf("listing Nodes: %w", err)
		}
		g.manyNames = max(fewestForAList, len(nodes.Items)/listedForOneRead)
		// Asking for each twin that a pool does not have would cost a request for each machine.
		g.noTwins = g.noTwins || s.Standalone && !slices.ContainsFunc(cached.Machines, func(m *inventory.Machine) bool { return m.Twin != nil })
		var twins []client.ListOption
		if s.MAPISet != nil {
			twins = append(twins, client.MatchingLabels(s.MAPISet.Spec.Selector.MatchLabels))
		}
		if err := g.list(ctx, client.MatchingLabels{names.HandoverLabel: s.HandoverName()}, twins...); err != nil {
			return none, err
		}
		// Until a pool has been adopted, core makes objects that have only its own label.
		if s.Standalone && (s.Handover == nil || s.Phase() != bridgev1.PhaseClusterAPI) {
			if err := g.list(ctx, client.MatchingLabels{clusterv1.MachineDeploymentNameLabel: s.CAPIName()}); err != nil {
				return none, err
			}
		}
		if err := g.confirm(ctx, cached); err != nil {
			return none, err
		}
	}
	if err := g.complete(ctx); err != nil {
		return none, err
	}
	if err := g.addNodes(ctx, r.Cache, claimed); err != nil {
		return none, err
	}
	if s.Live {
		if err := g.confirmNodes(ctx); err != nil {
			return none, err
		}
	}
	return g.inventory(), nil
}

func (g gatherer) inventory() inventory.Inventory {
	e := g.evidence
	if objects := len(e.Sets) + len(e.Machines) + len(e.Infras) + len(e.Twins) + len(e.Nodes); objects != g.taken.objects {
		*g.taken = takenInventory{inventory.Of(g.id, e), objects}
	}
	return g.taken.Inventory
}

// list reads the Cluster API side first. A twin that is missing from the later
// read was then really gone, and a hook added before a deletion is seen.
func (g gatherer) list(ctx context.Context, capi client.ListOption, twins ...client.ListOption) error {
	var sets clusterv1.MachineSetList
	var machines clusterv1.MachineList
	var infras infrav1.NutanixMachineList
	for _, list := range []client.ObjectList{&sets, &machines, &infras} {
		if err := g.from.List(ctx, list, InNamespace, capi); err != nil {
			return fmt.Errorf("listing Cluster API's objects: %w", err)
		}
	}
	e := g.evidence
	e.Sets, e.Machines, e.Infras = union(sets.Items, e.Sets), union(machines.Items, e.Machines), union(infras.Items, e.Infras)
	if g.noTwins || g.id.Kind == bridgev1.SubjectMachine {
		return g.addTwins(ctx, g.id.Name)
	}
	for _, selector := range twins {
		var list mapiv1beta1.MachineList
		if err := g.from.List(ctx, &list, InNamespace, selector); err != nil {
			return fmt.Errorf("listing the Machine API's Machines: %w", err)
		}
		e.Twins = append(e.Twins, list.Items...)
	}
	return nil
}

// union adds to the later of two lists the objects that only the earlier has.
func union[T any, P Object[T]](later, earlier []T) []T {
	known := map[string]bool{}
	for i := range later {
		known[P(&later[i]).GetName()] = true
	}
	return append(later, slices.DeleteFunc(earlier, func(o T) bool { return known[P(&o).GetName()] })...)
}

func (g gatherer) addTwins(ctx context.Context, wanted ...string) error {
	if g.noTwins {
		return nil
	}
	return add(ctx, g, &g.evidence.Twins, wanted...)
}

// confirm reads what the cache had and the lists lack: it is gone, or has lost its label.
func (g gatherer) confirm(ctx context.Context, cached inventory.Inventory) error {
	var sets, machines, twins []string
	for _, set := range cached.Sets {
		sets = append(sets, set.Name)
	}
	for _, m := range cached.Machines {
		if m.CAPI != nil {
			machines = append(machines, m.CAPI.Name)
		}
		if m.Twin != nil {
			twins = append(twins, m.Name)
		}
	}
	e := g.evidence
	return errors.Join(add(ctx, g, &e.Sets, sets...), add(ctx, g, &e.Machines, machines...), g.addTwins(ctx, twins...))
}

// complete reads by name the objects that each machine lacks, so that none is taken for lost for want of a label.
func (g gatherer) complete(ctx context.Context) error {
	var machines, twins, infras []string
	for _, m := range g.inventory().Machines {
		if twins = append(twins, m.Name); m.Twin == nil || m.Infra != nil || marks.HasFinalizer(m.Twin, names.Finalizer) {
			machines = append(machines, convert.Name(m.Name))
		}
	}
	e := g.evidence
	if err := errors.Join(add(ctx, g, &e.Machines, machines...), g.addTwins(ctx, twins...)); err != nil {
		return err
	}
	for i := range e.Machines {
		infras = append(infras, e.Machines[i].Spec.InfrastructureRef.Name)
	}
	return add(ctx, g, &e.Infras, slices.Concat(infras, machines)...)
}

// addNodes takes the Nodes from the cache, without copying them.
func (g gatherer) addNodes(ctx context.Context, cache client.Reader, claimed client.ListOption) error {
	e, seen := g.evidence, map[string]bool{}
	read := func(selector client.ListOption) error {
		var list corev1.NodeList
		if err := cache.List(ctx, &list, selector, client.UnsafeDisableDeepCopy); err != nil {
			return fmt.Errorf("listing Nodes: %w", err)
		}
		for _, node := range list.Items {
			if !seen[node.Name] {
				seen[node.Name], e.Nodes = true, append(e.Nodes, node)
			}
		}
		return nil
	}
	if err := errors.Join(read(claimed), read(client.MatchingFields{vmIndex: ""})); err != nil {
		return err
	}
	found := g.inventory()
	for _, m := range found.Machines {
		if m.Node == nil && m.ProviderID() != "" {
			if err := read(client.MatchingFields{vmIndex: inventory.VMKey(m.ProviderID())}); err != nil {
				return err
			}
		}
	}
	// A Node is not lost if another subject has its machine.
	var twins, machines []string
	for _, m := range found.Lost {
		twins, machines = append(twins, m.Name), append(machines, convert.Name(m.Name))
	}
	return errors.Join(g.addTwins(ctx, twins...), add(ctx, g, &e.Machines, machines...))
}

// confirmNodes asks the API server about each Node that decides whether a machine was lost or deleted.
func (g gatherer) confirmNodes(ctx context.Context) error {
	found := g.inventory()
	var doubtful []string
	for _, m := range slices.Concat(found.Machines, found.Lost) {
		twinOnly := m.CAPI == nil && m.OnClusterAPI()
		pausedWithNoTwin := m.Twin == nil && (m.CAPI == nil || marks.PausedByBridge(m.CAPI))
		switch {
		case !twinOnly && !pausedWithNoTwin:
		case m.Node != nil:
			doubtful = append(doubtful, m.Node.Name)
		case m.NodeRef() != "":
			doubtful = append(doubtful, m.NodeRef())
		}
	}
	if len(doubtful) == 0 {
		return nil
	}
	e := g.evidence
	e.Nodes, g.taken.objects = slices.DeleteFunc(e.Nodes, func(node corev1.Node) bool { return slices.Contains(doubtful, node.Name) }), -1
	return add(ctx, g, &e.Nodes, doubtful...)
}
