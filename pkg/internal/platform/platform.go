// Package platform works out where a cluster's machines go, from its
// Infrastructure and its CAPIBridge. It is pure.
package platform

import (
	"cmp"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/placeholder"
)

const defaultPort = 9440

// Platform is a cluster's settings, with CAPIBridge's laid over Infrastructure's.
type Platform struct {
	// Type is the platform that the cluster was installed on.
	Type configv1.PlatformType
	// Supported says whether the cluster's machines are on Nutanix.
	Supported bool
	// Infrastructure is a copy whose spec.platformSpec.nutanix is never nil.
	Infrastructure *configv1.Infrastructure
	// Unconfigured says what to set before Prism Central can be dialled, or is empty.
	Unconfigured string

	// overridden holds the Infrastructure's own entries for the failure domains that the CAPIBridge changes.
	overridden map[string]configv1.NutanixFailureDomain
}

// Resolve lays config, which may be nil, over infra.
func Resolve(infra *configv1.Infrastructure, config *bridgev1.CAPIBridge) Platform {
	var prism bridgev1.Prism
	if config != nil {
		prism = config.Spec.Prism
	}
	p := Platform{Type: platformType(infra), Infrastructure: infra.DeepCopy(), overridden: map[string]configv1.NutanixFailureDomain{}}
	p.Supported = p.Type == configv1.NutanixPlatformType || p.Type == configv1.NonePlatformType && prism.Address != ""

	nutanix := cmp.Or(p.Infrastructure.Spec.PlatformSpec.Nutanix, &configv1.NutanixPlatformSpec{})
	p.Infrastructure.Spec.PlatformSpec.Nutanix = nutanix
	if prism.Address != "" {
		nutanix.PrismCentral = configv1.NutanixPrismEndpoint{Address: prism.Address}
	}
	nutanix.PrismCentral.Port = cmp.Or(prism.Port, nutanix.PrismCentral.Port, defaultPort)
	for _, domain := range prism.FailureDomains {
		p.override(failureDomain(domain))
	}

	const fix = "set spec.platformSpec.nutanix.prismCentral in infrastructure/cluster, or spec.prism.address in capibridge/cluster"
	switch address := nutanix.PrismCentral.Address; {
	case address == "" && p.Type != configv1.NutanixPlatformType:
		p.Unconfigured = "Prism Central's address is unset: set spec.prism.address in capibridge/cluster"
	case address == "":
		p.Unconfigured = "Prism Central's address is unset: " + fix
	case placeholder.FromInstaller(address):
		p.Unconfigured = "Prism Central's address is the installer's placeholder " + address + ": " + fix
	}
	return p
}

// RunsMachineAPI says whether OpenShift runs the Machine API's controllers, where it has that API's kinds.
func (p Platform) RunsMachineAPI() bool { return p.Type == configv1.NutanixPlatformType }

// Name is the cluster's infrastructure name, which its Cluster API Cluster shares.
func (p Platform) Name() string { return p.Infrastructure.Status.InfrastructureName }

// PrismCentral is where Prism Central is, unless the platform is Unconfigured.
func (p Platform) PrismCentral() configv1.NutanixPrismEndpoint {
	return p.Infrastructure.Spec.PlatformSpec.Nutanix.PrismCentral
}

func platformType(infra *configv1.Infrastructure) configv1.PlatformType {
	if status := infra.Status.PlatformStatus; status != nil && status.Type != "" {
		return status.Type
	}
	return cmp.Or(infra.Spec.PlatformSpec.Type, configv1.NonePlatformType)
}

func failureDomain(domain bridgev1.FailureDomain) configv1.NutanixFailureDomain {
	out := configv1.NutanixFailureDomain{Name: domain.Name, Cluster: identifier(domain.Cluster)}
	for _, subnet := range domain.Subnets {
		out.Subnets = append(out.Subnets, identifier(subnet))
	}
	return out
}

func identifier(id machinev1.NutanixResourceIdentifier) configv1.NutanixResourceIdentifier {
	if id.Type == machinev1.NutanixIdentifierUUID {
		return configv1.NutanixResourceIdentifier{Type: configv1.NutanixIdentifierUUID, UUID: id.UUID}
	}
	return configv1.NutanixResourceIdentifier{Type: configv1.NutanixIdentifierName, Name: id.Name}
}
