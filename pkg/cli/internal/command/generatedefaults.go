package command

import (
	"fmt"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/pooledit"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/decode"
	"github.com/capibridge/capibridge/pkg/internal/platform"
)

// typicalWorker is how the cluster's workers are made. It is zero if there are none.
type typicalWorker struct {
	mapiv1.NutanixMachineProviderConfig
	// set names the set or pool that it was read from.
	set string
}

// typicalWorker prefers the installer's own sets, and passes over Windows.
func (g *generation) typicalWorker() typicalWorker {
	sets := slices.Clone(g.existing.mapiSets)
	options := convert.Options{Form: convert.Bridged, Infrastructure: platform.Resolve(g.infra, g.config).Infrastructure}
	for i, md := range g.existing.deployments {
		if member := g.existing.withTemplate(&g.existing.deployments[i]); member != nil && g.existing.mapiSet(md.Name) == "" {
			if set, err := convert.ToMachineSet(member, options); err == nil {
				sets = append(sets, *set)
			}
		}
	}
	sets = slices.DeleteFunc(sets, func(set mapiv1beta1.MachineSet) bool {
		return set.Spec.Template.Labels[names.MAPIOSLabel] == "Windows" || !convert.IsNutanix(set.Spec.Template.Spec.ProviderSpec)
	})
	if len(sets) == 0 {
		return typicalWorker{}
	}
	chosen := sets[max(0, slices.IndexFunc(sets, func(set mapiv1beta1.MachineSet) bool {
		return strings.HasPrefix(set.Name, g.infra.Status.InfrastructureName+"-worker")
	}))]
	out := typicalWorker{set: chosen.Name}
	// Whatever is used from it is checked with the pool.
	_, _ = decode.Decoder{FoldCase: true}.Decode(chosen.Spec.Template.Spec.ProviderSpec.Value.Raw, &out.NutanixMachineProviderConfig, nil)
	return out
}

// withDefaults fills in, from the cluster's workers, what neither the pool nor the CAPIBridge says.
func (g *generation) withDefaults(pool *bridgev1.WorkerPool, prism bridgev1.Prism, existing pooledit.Pool) {
	if pool.Image == nil && g.worker.Image.Type != "" {
		pool.Image = &g.worker.Image
	}
	// A pool that inherited from itself could never be reset.
	if !slices.ContainsFunc(existing.Members, func(m *convert.Set) bool { return m.Deployment.Name == convert.Name(g.worker.set) }) {
		g.inheritPolicy(pool)
	}
	if len(pool.FailureDomains) > 0 {
		return
	}
	noElement, noSubnets := pool.Cluster == nil && prism.Cluster == nil, len(pool.Subnets)+len(prism.Subnets) == 0
	if domain := ptr.Deref(g.worker.FailureDomain, mapiv1.NutanixFailureDomainReference{}).Name; domain != "" && noElement && noSubnets {
		pool.FailureDomains = []string{domain}
		g.inputNotef("pool %s goes in failure domain %s, as other workers do; choose with --failure-domain", pool.Name, domain)
		return
	}
	if noElement && g.worker.Cluster.Type != "" {
		pool.Cluster = &g.worker.Cluster
	}
	if noSubnets {
		pool.Subnets = g.worker.Subnets
	}
}

// inheritPolicy passes on the settings by which a site governs all its VMs: quotas, firewall rules, backups and secure boot.
func (g *generation) inheritPolicy(pool *bridgev1.WorkerPool) {
	var inherited []string
	if pool.Project == nil && g.worker.Project.Type != "" {
		pool.Project, inherited = &g.worker.Project, append(inherited, "project")
	}
	if pool.BootType == "" && g.worker.BootType != "" {
		pool.BootType, inherited = g.worker.BootType, append(inherited, "boot type")
	}
	others := slices.DeleteFunc(slices.Clone(g.worker.Categories), func(category mapiv1.NutanixCategory) bool {
		return slices.ContainsFunc(pool.Categories, func(given mapiv1.NutanixCategory) bool { return given.Key == category.Key })
	})
	if askedForNone := pool.Categories != nil && len(pool.Categories) == 0; len(others) > 0 && !askedForNone {
		pool.Categories, inherited = append(others, pool.Categories...), append(inherited, "categories")
	}
	if len(inherited) > 0 {
		g.inputNotef("pool %s inherits from %s: %s", pool.Name, g.worker.set, strings.Join(inherited, ", "))
	}
}

// findModel looks up --from, with or without the infrastructure name.
func (g *generation) findModel() error {
	if g.from == "" {
		return nil
	}
	for _, name := range []string{g.from, g.infra.Status.InfrastructureName + "-" + g.from} {
		model, err := g.standaloneForm(name)
		if err != nil {
			return fmt.Errorf("--from: %w", err)
		}
		if model == nil {
			continue
		}
		if g.model = model; model.Deployment.Spec.Template.Labels[names.MAPIOSLabel] == "Windows" {
			model.Warnings = append(model.Warnings, windowsNeedsMachineAPI+" unless the pool has --machineset")
		}
		for _, warning := range model.Warnings {
			g.inputWarningf("%s: %s", name, warning)
		}
		return nil
	}
	return fmt.Errorf("--from: there is no MachineSet or MachineDeployment named %s", g.from)
}

// standaloneForm returns nil if nothing has the name.
func (g *generation) standaloneForm(name string) (*convert.Set, error) {
	// A migrated set's MachineDeployment lacks its Node metadata and hooks, so the MachineSet comes first.
	if at := slices.IndexFunc(g.existing.mapiSets, func(set mapiv1beta1.MachineSet) bool { return set.Name == name }); at >= 0 {
		model, err := convert.MachineSet(&g.existing.mapiSets[at], convert.Options{
			ClusterName: g.infra.Status.InfrastructureName, Infrastructure: platform.Resolve(g.infra, g.config).Infrastructure, AllowUnknownFields: true,
		})
		if err != nil {
			return nil, fmt.Errorf("MachineSet %s: %w", name, err)
		}
		return model, nil
	}
	md := g.existing.deployment(name)
	if md == nil {
		return nil, nil
	}
	if set := g.existing.mapiSet(name); set != "" {
		return nil, fmt.Errorf("MachineDeployment %s has only some of the settings of MachineSet %s, which is needed in its place", name, set)
	}
	if model := g.existing.withTemplate(md); model != nil {
		return model, nil
	}
	return nil, unknownSettings(md)
}
