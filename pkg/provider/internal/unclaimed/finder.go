// Package unclaimed finds the VMs that have a cluster's category, and that no Machine
// or Node accounts for. It only reads.
package unclaimed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

const (
	// scanInterval is the least time from the start of one scan to that of the next.
	scanInterval = 2 * account.IdleSlot
	// grace covers a VM that is still listed just after its Machine has gone.
	grace = time.Minute
	// bootstrapGrace is how long the installer's bootstrap VM, which has no Machine or Node here, may be needed.
	bootstrapGrace = 24 * time.Hour
)

// Finder follows one cluster's VMs. Like the OpenShift installer it lists all VMs and
// compares their categories, but it reads only one page at each step.
type Finder struct {
	cache, live client.Reader

	// These belong to the scan that is under way.
	api          prism.Version
	category     *prism.Category
	page, offset int
	started      time.Time

	scannedOnce bool
	// suspects were unclaimed at the last step, by UUID.
	suspects map[string]suspect
	// elements are the UUIDs of those that the cluster is known to have VMs on.
	elements sets.Set[string]
}

type suspect struct {
	prism.VM
	since time.Time
}

// NewFinder returns a Finder that starts from what was last reported. live must bypass the cache.
func NewFinder(cache, live client.Reader, reported []infrav1.UnclaimedVM) *Finder {
	f := &Finder{cache: cache, live: live, suspects: map[string]suspect{}, elements: sets.New[string]()}
	for _, r := range reported {
		f.suspects[r.UUID] = suspect{VM: prism.VM{UUID: r.UUID, Name: r.Name}}
	}
	return f
}

// Step reads the next page, checks again what it found before, and returns the unclaimed
// VMs in order. They are not all known until every page has been read once.
func (f *Finder) Step(ctx context.Context, acct *account.Account, cluster *clusterv1.Cluster) (found []infrav1.UnclaimedVM, complete bool, err error) {
	if err := f.requireElements(ctx, acct, cluster); err != nil {
		return nil, false, err
	}
	listed, last, err := f.readPage(ctx, acct, cluster.Name)
	if err != nil {
		return nil, false, err
	}
	vms, err := f.rereadSuspects(ctx, acct)
	if err != nil {
		return nil, false, err
	}
	now := acct.Now()
	vms = slices.DeleteFunc(append(vms, listed...), func(v prism.VM) bool { return !f.concerns(cluster, v, now) })
	for _, v := range vms {
		f.elements.Insert(v.Element)
	}
	// The claims are read after the VMs, since a Machine exists before its VM does.
	if vms, err = f.withoutClaimed(ctx, cluster.Namespace, vms); err != nil {
		return nil, false, err
	}

	f.advance(len(listed), last, acct.Slots.Start(now, account.IdleSlot))
	f.updateSuspects(vms, now)
	for uuid, s := range f.suspects {
		if now.Sub(s.since) >= grace {
			found = append(found, infrav1.UnclaimedVM{Name: s.Name, UUID: uuid})
		}
	}
	slices.SortFunc(found, func(a, b infrav1.UnclaimedVM) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UUID, b.UUID))
	})
	return found, f.scannedOnce, nil
}

// requireElements fails while Prism Central hides the VMs of an Element that the cluster uses.
func (f *Finder) requireElements(ctx context.Context, acct *account.Account, cluster *clusterv1.Cluster) error {
	var machines infrav1.NutanixMachineList
	err := f.cache.List(ctx, &machines, client.InNamespace(cluster.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return fmt.Errorf("listing NutanixMachines: %w", err)
	}
	for i := range machines.Items {
		f.elements.Insert(machines.Items[i].Status.ZoneUUID)
	}
	elements, err := acct.RecentClusters(ctx, account.IdleSlot)
	for _, element := range elements {
		if element.Disconnected && f.elements.Has(element.UUID) {
			return fmt.Errorf("no VM is listed on Prism Element %s, which is disconnected", element.Name)
		}
	}
	return err
}

// readPage returns the next page, which is empty between scans, and whether it ends a scan.
func (f *Finder) readPage(ctx context.Context, acct *account.Account, cluster string) (vms []prism.VM, last bool, err error) {
	api, err := acct.API(ctx)
	if err != nil {
		return nil, false, err
	}
	// The dialects differ in their pages, and in how they name a category.
	if api.Version() != f.api {
		f.api, f.page, f.offset, f.started = api.Version(), 0, 0, time.Time{}
	}
	if f.page == 0 {
		if acct.Now().Sub(f.started) < scanInterval {
			return nil, false, nil
		}
		category, err := vm.OwnershipCategory(ctx, acct, cluster)
		if err != nil {
			return nil, false, err
		}
		if f.category = category; category == nil {
			return nil, true, nil
		}
	}
	page, err := account.Call(ctx, acct, func(prism.API) (prism.VMPage, error) { return api.VMPage(ctx, f.page, f.offset) })
	return page.VMs, len(page.VMs) == 0 || f.offset+len(page.VMs) >= page.Total, err
}

// advance moves on from a page that has been dealt with. A step that fails reads it again.
func (f *Finder) advance(listed int, last bool, now time.Time) {
	if f.page == 0 && (last || listed > 0) {
		f.started = now
	}
	switch {
	case last:
		f.page, f.offset, f.scannedOnce = 0, 0, true
	case listed > 0:
		f.page, f.offset = f.page+1, f.offset+listed
	}
}

// rereadSuspects returns those that still exist, so that a report need not wait for the next scan to end.
func (f *Finder) rereadSuspects(ctx context.Context, acct *account.Account) (vms []prism.VM, _ error) {
	var refs []prism.VMRef
	for _, uuid := range slices.Sorted(maps.Keys(f.suspects)) {
		refs = append(refs, prism.VMRef{UUID: uuid, Name: f.suspects[uuid].Name})
	}
	for _, ref := range refs {
		acct.ExpectVMs(ref, func() []prism.VMRef { return refs })
		switch v, err := acct.VM(ctx, ref, account.IdleSlot); {
		case err == nil:
			vms = append(vms, v)
		case !errors.Is(err, prism.ErrNotFound):
			return nil, err
		}
	}
	return vms, nil
}

// concerns says whether a VM is one that a Machine or a Node here should account for.
func (f *Finder) concerns(cluster *clusterv1.Cluster, v prism.VM, now time.Time) bool {
	if f.category == nil || !v.HasCategory(*f.category) {
		return false
	}
	if cluster.Spec.ControlPlaneRef.Kind == bridgev1.ExternalControlPlaneKind {
		installing := now.Sub(cluster.CreationTimestamp.Time) < bootstrapGrace
		return !installing || v.Name != cluster.Name+"-bootstrap"
	}
	// A workload cluster's Nodes are out of sight, and it can make VMs of its own.
	origin := vm.OriginOf(v)
	return origin.Cluster == cluster.Name && strings.HasPrefix(origin.Owner, cluster.Namespace+"/")
}

func (f *Finder) updateSuspects(unclaimed []prism.VM, now time.Time) {
	suspects := map[string]suspect{}
	for _, v := range unclaimed {
		uuid, since := strings.ToLower(v.UUID), now
		if known, ok := f.suspects[uuid]; ok {
			since = known.since
		}
		suspects[uuid] = suspect{v, since}
	}
	f.suspects = suspects
}
