package sandbox

import (
	"cmp"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox/installer"
)

// What a sandbox has when its options name nothing else. They match the files in test/inputs.
const (
	DefaultName        = "lab-x7k2p"
	DefaultElementName = "element-a"
	DefaultElementUUID = "00061a2b-3c4d-d5e6-0f70-ac1f6b3d9e01"
	DefaultSubnetName  = "vlan-120"
	DefaultSubnetUUID  = "7d1f0c52-9a34-4be1-8c07-52e6a1b0c301"

	baseDomain = "lab.example"
)

// ClusterName returns the infrastructure name: the Infrastructure's, or else that in the first set's labels.
func (o Options) ClusterName() string {
	var given, labelled string
	if o.Infrastructure != nil {
		given = o.Infrastructure.Status.InfrastructureName
	}
	if len(o.MachineSets) > 0 {
		set := o.MachineSets[0]
		labelled = cmp.Or(set.Spec.Template.Labels[names.MAPIClusterLabel], set.Labels[names.MAPIClusterLabel])
	}
	return cmp.Or(given, labelled, DefaultName)
}

// infrastructure returns the cluster's Infrastructure as the installer would write it.
func (s *Sandbox) infrastructure() *configv1.Infrastructure {
	platform := s.options.Platform
	infra := &configv1.Infrastructure{
		ObjectMeta: singleton,
		Spec:       configv1.InfrastructureSpec{PlatformSpec: configv1.PlatformSpec{Type: platform}},
		Status: configv1.InfrastructureStatus{
			InfrastructureName: s.Name, APIServerURL: s.Config.Host, APIServerInternalURL: s.Config.Host,
			ControlPlaneTopology: configv1.HighlyAvailableTopologyMode, InfrastructureTopology: configv1.HighlyAvailableTopologyMode,
			CPUPartitioning: configv1.CPUPartitioningNone,
			PlatformStatus:  &configv1.PlatformStatus{Type: platform},
			Platform:        platform,
		},
	}
	if platform != configv1.NutanixPlatformType {
		return infra
	}

	infra.Spec.PlatformSpec.Nutanix = s.prismSpec()
	if s.options.Installation.Method == installer.Assisted {
		infra.Spec.PlatformSpec.Nutanix = installer.Placeholders()
	}
	infra.Status.PlatformStatus.Nutanix = &configv1.NutanixPlatformStatus{
		APIServerInternalIPs: []string{"198.51.100.2"}, IngressIPs: []string{"198.51.100.3"},
	}
	return infra
}

// prismSpec returns the settings that lead to the simulator.
func (s *Sandbox) prismSpec() *configv1.NutanixPlatformSpec {
	endpoint := configv1.NutanixPrismEndpoint{Address: s.PrismServer.Host, Port: s.PrismServer.Port}
	nutanix := &configv1.NutanixPlatformSpec{PrismElements: []configv1.NutanixPrismElementEndpoint{{Name: DefaultElementName}}}
	if given := s.options.Infrastructure; given != nil && given.Spec.PlatformSpec.Nutanix != nil {
		elements := nutanix.PrismElements
		if nutanix = given.Spec.PlatformSpec.Nutanix.DeepCopy(); len(nutanix.PrismElements) == 0 {
			nutanix.PrismElements = elements
		}
	}
	nutanix.PrismCentral = endpoint
	for i := range nutanix.PrismElements {
		nutanix.PrismElements[i].Endpoint = endpoint
	}
	for _, set := range s.options.MachineSets {
		if config, err := ProviderSpec(&set.Spec.Template.Spec); err == nil {
			nutanix.FailureDomains = withFailureDomain(nutanix.FailureDomains, config)
		}
	}
	return nutanix
}

// withFailureDomain adds a domain that a machine names and the cluster lacks, from the machine's own placement.
func withFailureDomain(domains []configv1.NutanixFailureDomain, config *machinev1.NutanixMachineProviderConfig) []configv1.NutanixFailureDomain {
	ref := config.FailureDomain
	if ref == nil || ref.Name == "" || slices.ContainsFunc(domains, func(d configv1.NutanixFailureDomain) bool { return d.Name == ref.Name }) {
		return domains
	}
	convert := func(id machinev1.NutanixResourceIdentifier) configv1.NutanixResourceIdentifier {
		if id.Type == machinev1.NutanixIdentifierName {
			return configv1.NutanixResourceIdentifier{Type: configv1.NutanixIdentifierName, Name: id.Name}
		}
		return configv1.NutanixResourceIdentifier{Type: configv1.NutanixIdentifierUUID, UUID: id.UUID}
	}
	cluster, subnets := config.Cluster, config.Subnets
	if cluster.Type == "" || len(subnets) == 0 {
		cluster, subnets = byUUID(DefaultElementUUID), []machinev1.NutanixResourceIdentifier{byUUID(DefaultSubnetUUID)}
	}
	domain := configv1.NutanixFailureDomain{Name: ref.Name, Cluster: convert(cluster)}
	for _, subnet := range subnets {
		domain.Subnets = append(domain.Subnets, convert(subnet))
	}
	return append(domains, domain)
}
