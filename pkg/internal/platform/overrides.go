package platform

import (
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

// Overrides says whether the CAPIBridge puts a failure domain elsewhere than the Infrastructure does.
func (p Platform) Overrides(name string) bool {
	_, ok := p.overridden[name]
	return ok
}

// MigratedDomain returns the failure domain of a migrated set's new machines. It is empty for a pool.
func MigratedDomain(set *clusterv1.MachineSet) string {
	if set.Annotations[names.SyncedTemplateAnnotation] == "" {
		return ""
	}
	return set.Spec.Template.Spec.FailureDomain
}

// KeepMigratedSetsInPlace undoes the CAPIBridge's override of each failure domain that a migrated
// set uses, and returns their names. The Machine API knows only the Infrastructure, so that set's
// new VMs would otherwise go one place after a migration and another after a rollback.
func (p Platform) KeepMigratedSetsInPlace(sets []clusterv1.MachineSet) (Platform, []string) {
	var restored []string
	p.Infrastructure = p.Infrastructure.DeepCopy()
	domains := p.Infrastructure.Spec.PlatformSpec.Nutanix.FailureDomains
	for i, domain := range domains {
		usedByMigratedSet := slices.ContainsFunc(sets, func(set clusterv1.MachineSet) bool { return MigratedDomain(&set) == domain.Name })
		if usedByMigratedSet && p.Overrides(domain.Name) {
			domains[i], restored = p.overridden[domain.Name], append(restored, domain.Name)
		}
	}
	return p, restored
}

// override adds a failure domain, in place of any of its name.
func (p *Platform) override(domain configv1.NutanixFailureDomain) {
	nutanix := p.Infrastructure.Spec.PlatformSpec.Nutanix
	sameName := func(d configv1.NutanixFailureDomain) bool { return d.Name == domain.Name }
	if at := slices.IndexFunc(nutanix.FailureDomains, sameName); at >= 0 && !equality.Semantic.DeepEqual(nutanix.FailureDomains[at], domain) {
		p.overridden[domain.Name] = nutanix.FailureDomains[at]
	}
	nutanix.FailureDomains = append(slices.DeleteFunc(nutanix.FailureDomains, sameName), domain)
}
