package vm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

// The category by which the OpenShift installer finds what to destroy.
const (
	ownershipKeyPrefix = "kubernetes-io-cluster-"
	ownershipValue     = "owned"
)

// OwnershipCategory returns the category of a cluster's VMs, or nil if it does not exist.
func OwnershipCategory(ctx context.Context, acct *account.Account, clusterID string) (*prism.Category, error) {
	return acct.Category(ctx, ownershipKeyPrefix+clusterID, ownershipValue, "")
}

// Request is everything that decides what a VM will be.
type Request struct {
	// Name is the VM's name and hostname.
	Name string
	Spec *infrav1.NutanixMachineSpec
	// FailureDomain, if named, replaces the spec's cluster and subnets with Placement.
	FailureDomain string
	Placement     infrav1.NutanixFailureDomainSpec
	// ClusterID completes the ownership category's key. OpenShift means that the category is expected to exist.
	ClusterID       string
	OpenShift       bool
	CreateIfMissing infrav1.NutanixPrerequisites
	// KubernetesVersion is for imageLookup.
	KubernetesVersion string
	// UserData comes from the Secret named UserDataSecret.
	UserData       []byte
	UserDataSecret string
	Windows        bool
}

// Check reports what would keep a VM from being created. It only reads from
// Prism, and does not count free GPUs.
func Check(ctx context.Context, acct *account.Account, req Request) error {
	_, err := (&resolver{acct: acct, req: req, dry: true}).resolve(ctx)
	return err
}

// resolver turns names into UUIDs. Once a look-up has failed it makes no more.
type resolver struct {
	problems
	acct *account.Account
	req  Request
	// owner holds the claim on GPUs.
	owner     string
	downloads account.DownloadLog
	dry       bool
	// v4HasFailed means that the last of several failed attempts used v4.
	v4HasFailed bool

	// api is the dialect in which to create the VM, and project the UUID of its project.
	api     prism.Version
	project string
	// warnings say where the VM will differ from what was asked for.
	warnings []string
}

func (r *resolver) resolve(ctx context.Context) (prism.VMSpec, error) {
	spec := r.req.Spec
	out := prism.VMSpec{
		Name: r.req.Name, Sockets: spec.VCPUSockets, CoresPerSocket: spec.VCPUsPerSocket, Boot: boots[spec.BootType],
		MemoryMiB: r.memory(spec),
		Disks:     r.layOutDisks(spec),
	}
	r.warnings = specWarnings(spec)
	var err error
	if out.UserData, out.MetaData, err = customize(r.req.UserData, r.req.Name, r.req.Windows); err != nil {
		r.add("user data in Secret "+r.req.UserDataSecret, "%v", err)
	} else if size := len(out.UserData); size > prism.MaxUserData {
		r.add("user data in Secret "+r.req.UserDataSecret, "it has %d bytes as sent, and Prism Central takes at most %d", size, prism.MaxUserData)
	}

	if spec.Project != nil {
		r.project = r.findProject(ctx, *spec.Project)
	}
	element, subnets := r.placement(ctx)
	out.Project, out.Element, out.Subnets = r.project, element.UUID, subnets
	r.chooseAPI(ctx, out, element)
	out.Categories = r.categories(ctx)
	r.dataDisks(ctx, out.Element, out.Disks[1:])
	if bootsFromISO(spec) {
		id := infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: spec.BootstrapRef.Name}
		out.Disks[len(out.Disks)-1].Image = r.sourceImage(ctx, "spec.bootstrapRef", id, prism.ISOImage)
	}
	r.checkGPUs(ctx, out.Element)

	// These can write to Prism or claim something, so they come after every check.
	out.Disks[0].Image = r.systemImage(ctx)
	if owned := r.ownership(ctx); owned != nil && !slices.Contains(out.Categories, *owned) {
		out.Categories = append(out.Categories, *owned)
	}
	if len(spec.GPUs) > 0 && r.mayAct() && r.wait == nil {
		out.GPUs, r.err = r.acct.ClaimGPUs(ctx, r.owner, out.Element, func(stock []prism.GPUStock) ([]prism.GPU, error) {
			return chooseGPUs(spec.GPUs, stock)
		})
	}
	return out, r.result()
}

func (r *resolver) mayAct() bool { return !r.dry && r.err == nil && len(r.messages) == 0 }

func identifies(id infrav1.NutanixResourceIdentifier, uuid, name string) bool {
	if id.Type == infrav1.NutanixIdentifierUUID {
		return strings.EqualFold(id.UUID, uuid)
	}
	return id.Name == name
}

// lookUp returns the entities that match, unless an earlier look-up failed.
func lookUp[T any](ctx context.Context, r *resolver, find func(context.Context, func(T) bool) ([]T, error), match func(T) bool) []T {
	if r.err != nil {
		return nil
	}
	var found []T
	found, r.err = find(ctx, match)
	return found
}

// only returns the one entity found, or records why there is not exactly one.
func only[T any](r *resolver, field, kind string, id infrav1.NutanixResourceIdentifier, where string, found []T) (one T) {
	switch {
	case r.err != nil:
	case len(found) == 0:
		r.add(field, "no %s with %s %q exists %s", kind, id.Type, id, where)
	case len(found) > 1:
		r.add(field, "%d %ss are named %q %s: give a UUID", len(found), kind, id, where)
	default:
		one = found[0]
	}
	return one
}

const inPrism = "in Prism Central"

// inProject narrows the entities that a name has found to those that the VM's project means by it.
func inProject[T any](r *resolver, id infrav1.NutanixResourceIdentifier, found []T, scopeOf func(T) prism.Scope) []T {
	if id.Type == infrav1.NutanixIdentifierUUID {
		return found
	}
	return prism.InProject(r.project, found, scopeOf)
}

// forProject completes a message that says where something was looked for.
func (r *resolver) forProject(where string) string {
	if r.project == "" {
		return where
	}
	return where + " for the VM's project"
}

func (r *resolver) placement(ctx context.Context) (element prism.Cluster, subnets []string) {
	cluster, clusterField := r.req.Spec.Cluster, "spec.cluster"
	wanted, subnetField := r.req.Spec.Subnets, "spec.subnet"
	if name := r.req.FailureDomain; name != "" {
		cluster, clusterField = r.req.Placement.PrismElementCluster, "failure domain "+name+": prismElementCluster"
		wanted, subnetField = r.req.Placement.Subnets, "failure domain "+name+": subnets"
	}
	if len(wanted) == 0 {
		r.add(subnetField, "give at least one subnet, or give the Machine a failure domain")
	}
	if cluster.Type == "" {
		r.add(clusterField, "give a Prism Element, or give the Machine a failure domain")
		return element, nil
	}
	pe := only(r, clusterField, "Prism Element", cluster, inPrism, lookUp(ctx, r, r.acct.Clusters, func(c prism.Cluster) bool {
		return !c.Central && identifies(cluster, c.UUID, c.Name)
	}))
	if pe.UUID == "" {
		return element, nil
	}
	for i, id := range wanted {
		found := r.subnets(ctx, id, pe.UUID)
		subnets = append(subnets, only(r, fmt.Sprintf("%s[%d]", subnetField, i), "subnet", id, r.forProject("on Prism Element "+pe.Name), found).UUID)
	}
	return pe, subnets
}

// subnets returns those that match and reach an Element. Prism does not always say which Elements have a
// VLAN, so a UUID is taken at its word, and a VLAN with no Element will do if nothing else does.
func (r *resolver) subnets(ctx context.Context, id infrav1.NutanixResourceIdentifier, element string) []prism.Subnet {
	reaches := func(s prism.Subnet) bool { return s.Overlay || slices.Contains(s.Elements, element) }
	found := lookUp(ctx, r, r.acct.Subnets, func(s prism.Subnet) bool {
		return identifies(id, s.UUID, s.Name) && (id.Type == infrav1.NutanixIdentifierUUID || len(s.Elements) == 0 || reaches(s))
	})
	if slices.ContainsFunc(found, reaches) {
		found = slices.DeleteFunc(found, func(s prism.Subnet) bool { return !reaches(s) })
	}
	return inProject(r, id, found, func(s prism.Subnet) prism.Scope { return s.Scope })
}

func (r *resolver) findProject(ctx context.Context, id infrav1.NutanixResourceIdentifier) string {
	if r.err != nil {
		return ""
	}
	found := lookUp(ctx, r, r.acct.Projects, func(p prism.Project) bool { return identifies(id, p.UUID, p.Name) })
	if errors.Is(r.err, prism.ErrNotServed) && id.Type == infrav1.NutanixIdentifierUUID {
		r.err = nil
		return id.UUID
	}
	return only(r, "spec.project", "project", id, inPrism, found).UUID
}

func (r *resolver) dataDisks(ctx context.Context, element string, disks []prism.Disk) {
	for i, in := range r.req.Spec.DataDisks {
		field, disk := fmt.Sprintf("spec.dataDisks[%d]", i), &disks[i]
		if in.DataSource != nil {
			kind := prism.DiskImage
			if disk.CDROM {
				kind = prism.ISOImage
			}
			disk.Image = r.sourceImage(ctx, field+".dataSource", *in.DataSource, kind)
		}
		if in.StorageConfig == nil || in.StorageConfig.StorageContainer == nil {
			continue
		}
		// The Machine API passes a container's UUID unchecked, so its account may not be allowed to list them.
		id := *in.StorageConfig.StorageContainer
		if disk.Container = id.UUID; id.Type == infrav1.NutanixIdentifierName && element != "" {
			found := lookUp(ctx, r, r.acct.StorageContainers, func(c prism.StorageContainer) bool {
				return c.Element == element && c.Name == id.Name
			})
			disk.Container = only(r, field+".storageConfig.storageContainer", "storage container", id, "on the VM's Prism Element", found).UUID
		}
	}
}

func (r *resolver) categories(ctx context.Context) []prism.Category {
	var out []prism.Category
	for i, c := range r.req.Spec.AdditionalCategories {
		field := fmt.Sprintf("spec.additionalCategories[%d]", i)
		if c.Key == "" || c.Value == "" {
			r.add(field, "give both a key and a value")
			continue
		}
		if r.err != nil || r.req.CreateIfMissing.OwnershipCategory && c.Key == ownershipKeyPrefix+r.req.ClusterID && c.Value == ownershipValue {
			continue
		}
		var found *prism.Category
		if found, r.err = r.acct.Category(ctx, c.Key, c.Value, r.project); found == nil {
			r.add(field, "no category %q with value %q exists %s", c.Key, c.Value, r.forProject(inPrism))
		} else if !slices.Contains(out, *found) {
			out = append(out, *found)
		}
	}
	return out
}

// ownership returns the ownership category, or nil if it does not exist and may not be created.
func (r *resolver) ownership(ctx context.Context) *prism.Category {
	if r.err != nil || len(r.messages) > 0 {
		return nil
	}
	key := ownershipKeyPrefix + r.req.ClusterID
	var found *prism.Category
	if r.req.CreateIfMissing.OwnershipCategory && !r.dry {
		found = &prism.Category{}
		*found, r.err = r.acct.EnsureCategory(ctx, key, ownershipValue, r.project)
	} else if found, r.err = r.acct.Category(ctx, key, ownershipValue, r.project); r.err == nil && found == nil && r.req.OpenShift {
		r.warnings = append(r.warnings, fmt.Sprintf("the category %s=%s %s, so destroying the cluster with the OpenShift installer will not remove this VM",
			key, ownershipValue, r.forProject("does not exist")))
	}
	if r.err != nil {
		return nil
	}
	return found
}
