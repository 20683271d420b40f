package installer

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/placeholder"
	"github.com/capibridge/capibridge/pkg/internal/uuids"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

var nutanixPath = field.NewPath("platform", "nutanix")

// Identifier takes what has the shape of a UUID as one, and anything else as a name.
func Identifier(value string) mapiv1.NutanixResourceIdentifier {
	if uuids.Valid(value) {
		return byUUID(value)
	}
	return byName(value)
}

func byUUID(uuid string) mapiv1.NutanixResourceIdentifier {
	return mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierUUID, UUID: &uuid}
}

func byName(name string) mapiv1.NutanixResourceIdentifier {
	return mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierName, Name: &name}
}

// fromInstallConfig serves the installers that write no MachineSet. It returns nil only after an error.
func (p *preparation) fromInstallConfig() *installConfig {
	config := p.findInstallConfig()
	switch {
	case len(p.errs) > 0:
		return nil
	case config == nil && p.Method == Agent:
		p.fail("%s: not found; run this before 'openshift-install agent create image', or name a copy with --install-config", p.path(installConfigFile))
		return nil
	case config == nil:
		// The Assisted service keeps the install-config itself, and on day two it is long gone.
		config = &installConfig{}
	case config.Platform.Nutanix == nil && config.Platform.None == nil:
		p.fail("%s: platform: must be nutanix or none", config.source)
		return nil
	}
	if config.Platform.Nutanix != nil {
		p.readPlatform(config)
	}
	p.CloudController = config.Platform.Nutanix != nil || config.source == "" && p.Method == Assisted
	prism := &p.Config.Prism
	if p.Method == Agent {
		// Infrastructure will have the address, and should stay the one place to change it.
		prism.Address, prism.Port = "", 0
	}
	p.overlay()
	if (config.Platform.None != nil || p.Method == UPI) && prism.Address == "" {
		p.fail("Prism Central is unknown: give --prism-central, as a cluster on platform none has no Nutanix settings")
	}
	if p.Method == Assisted && prism.Address == "" {
		p.warn("Prism Central is unknown, and the installer's placeholder is never dialled: give --prism-central, or after the install set spec.prism.address in capibridge/cluster")
	}
	p.Config.WorkerPools = p.computePools(config)
	return config
}

// overlay lays the request's settings over the installer's.
func (p *preparation) overlay() {
	prism := &p.Config.Prism
	if p.Prism.Address != "" {
		prism.Address, prism.Port = p.Prism.Address, p.Prism.Port
		if !validHost(prism.Address) {
			p.fail("--prism-central: must be a host name or IP address, with a port if it is not 9440")
		}
	}
	prism.Cluster = cmp.Or(p.Prism.Cluster, prism.Cluster)
	if len(p.Prism.Subnets) > 0 {
		prism.Subnets = p.Prism.Subnets
	}
	if p.BootImageURL != "" {
		if problem := imageURLProblem(p.BootImageURL); problem != "" {
			p.fail("--boot-image-url: %s", problem)
		}
		p.Config.BootImage.URL = p.BootImageURL
	}
}

func validHost(host string) bool {
	return net.ParseIP(host) != nil || len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(host, ".")))) == 0
}

// imageURLProblem never quotes the address, which may hold a password.
func imageURLProblem(address string) string {
	switch u, err := url.Parse(address); {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return "is not an http or https address"
	case u.User != nil:
		return "holds a user name or password, which would be stored where every reader of the CAPIBridge sees it"
	}
	return ""
}

func (p *preparation) readPlatform(config *installConfig) {
	nutanix, prism := config.Platform.Nutanix, &p.Config.Prism
	central, path := nutanix.PrismCentral.Endpoint, nutanixPath.Child("prismCentral", "endpoint")
	switch {
	case placeholder.FromInstaller(central.Address) || central.Address == "" && (p.Method != Agent || p.Prism.Address != ""):
	case !validHost(central.Address):
		p.fail("%s: %s: must be a host name or IP address, with no scheme or port", config.source, path.Child("address"))
	case central.Port < 1 || central.Port > 65535:
		p.fail("%s: %s: must be from 1 to 65535; Prism's usual port is 9440", config.source, path.Child("port"))
	default:
		prism.Address, prism.Port = central.Address, central.Port
	}

	if len(nutanix.PrismElements) > 1 {
		p.fail("%s: %s: must list one Prism Element; put the others in failureDomains", config.source, nutanixPath.Child("prismElements"))
	} else if len(nutanix.PrismElements) == 1 {
		prism.Cluster = p.uuid(config, nutanix.PrismElements[0].UUID, nutanixPath.Child("prismElements").Index(0).Child("uuid"))
	}
	prism.Subnets = p.subnets(config, nutanix.SubnetUUIDs, nutanixPath.Child("subnetUUIDs"))

	for i, domain := range nutanix.FailureDomains {
		path := nutanixPath.Child("failureDomains").Index(i)
		element := p.uuid(config, domain.PrismElement.UUID, path.Child("prismElement", "uuid"))
		subnets := p.subnets(config, domain.SubnetUUIDs, path.Child("subnetUUIDs"))
		switch {
		case domain.Name == "" || len(domain.Name) > 64 || slices.ContainsFunc(nutanix.FailureDomains[:i], func(d failureDomain) bool { return d.Name == domain.Name }):
			p.fail("%s: %s: must be unique, with 1 to 64 characters", config.source, path.Child("name"))
		case element == nil || len(subnets) == 0:
			p.fail("%s: %s: needs a real prismElement.uuid and subnetUUIDs", config.source, path)
		default:
			prism.FailureDomains = append(prism.FailureDomains, bridgev1.FailureDomain{Name: domain.Name, Cluster: *element, Subnets: subnets})
		}
	}
	p.readBootImage(config)
}

func (p *preparation) readBootImage(config *installConfig) {
	nutanix := config.Platform.Nutanix
	if nutanix.LoadBalancer.Type == "UserManaged" {
		p.warn("the load balancer is user-managed, and will not learn of new workers: add those that run routers to it")
	}
	if nutanix.ClusterOSImage == "" || p.BootImageURL != "" {
		return
	}
	if problem := imageURLProblem(nutanix.ClusterOSImage); problem != "" {
		p.warn("%s: %s: is left out, because it %s; give --boot-image-url", config.source, nutanixPath.Child("clusterOSImage"), problem)
		return
	}
	p.Config.BootImage.URL = nutanix.ClusterOSImage
}

// uuid returns nil for the Assisted Installer's placeholders. The installer
// itself does not check a UUID's form, so an odd one is only a warning.
func (p *preparation) uuid(config *installConfig, value string, path *field.Path) *mapiv1.NutanixResourceIdentifier {
	switch {
	case placeholder.FromInstaller(value):
		return nil
	case value == "":
		p.fail("%s: %s: is required", config.source, path)
		return nil
	case strings.ContainsAny(value, "<>${}"):
		p.fail("%s: %s: %q is a placeholder; replace it with a UUID", config.source, path, value)
		return nil
	case !uuids.Valid(value):
		p.warn("%s: %s: %q is not a UUID, so no worker can be made with it", config.source, path, value)
	}
	id := byUUID(value)
	return &id
}

func (p *preparation) subnets(config *installConfig, values []string, path *field.Path) []mapiv1.NutanixResourceIdentifier {
	if len(values) > vmspec.MaxSubnets {
		p.fail("%s: %s: has %d subnets; the most is %d", config.source, path, len(values), vmspec.MaxSubnets)
		return nil
	}
	var out []mapiv1.NutanixResourceIdentifier
	for i, uuid := range values {
		if slices.Contains(values[:i], uuid) {
			p.fail("%s: %s: lists subnet %s again", config.source, path.Index(i), uuid)
		} else if id := p.uuid(config, uuid, path.Index(i)); id != nil {
			out = append(out, *id)
		}
	}
	return out
}
