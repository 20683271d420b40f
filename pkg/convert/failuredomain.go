package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
)

// FailureDomains converts the failure domains of an Infrastructure. With an
// error it still returns the good ones, so that one bad entry stops no other.
func FailureDomains(in *configv1.Infrastructure) ([]*infrav1.NutanixFailureDomain, error) {
	c := &conversion{}
	var out []*infrav1.NutanixFailureDomain
	domains := definedDomains(in)
	for i, domain := range domains {
		path := field.NewPath("spec", "platformSpec", "nutanix", "failureDomains").Index(i)
		before := len(c.errs)
		if domain.Name == "" || slices.ContainsFunc(domains[:i], func(d configv1.NutanixFailureDomain) bool { return d.Name == domain.Name }) {
			c.fail(path.Child("name"), "is required, and must be unique")
		}
		cluster, subnets := placement(domain)
		converted := &infrav1.NutanixFailureDomain{
			TypeMeta:   infrastructureType(infrav1.NutanixFailureDomainKind),
			ObjectMeta: metav1.ObjectMeta{Name: failureDomainName(domain.Name), Namespace: names.MachineNamespace},
			Spec: infrav1.NutanixFailureDomainSpec{
				PrismElementCluster: c.identifier(cluster, path.Child("cluster")),
				Subnets:             c.subnets(subnets, path.Child("subnets")),
			},
		}
		if name := in.Status.InfrastructureName; name != "" {
			converted.Labels = map[string]string{clusterv1.ClusterNameLabel: name}
		}
		if len(c.errs) == before {
			out = append(out, converted)
		}
	}
	return out, c.err()
}

// FailureDomainWarnings names each failure domain that is in the same place as an earlier one, as a pasted one is.
func FailureDomainWarnings(in *configv1.Infrastructure) []string {
	var warnings []string
	first := map[string]string{}
	for _, domain := range definedDomains(in) {
		c := &conversion{}
		cluster, subnets := placement(domain)
		var place []string
		for _, subnet := range c.subnets(subnets, nil) {
			place = append(place, subnet.String())
		}
		slices.Sort(place)
		key := strings.Join(append(place, c.identifier(cluster, nil).String()), "\n")
		switch earlier, repeated := first[key]; {
		case c.err() != nil:
			// FailureDomains reports that.
		case repeated:
			warnings = append(warnings, fmt.Sprintf("failure domains %q and %q have the same Prism Element and subnets, so they fail together", earlier, domain.Name))
		default:
			first[key] = domain.Name
		}
	}
	return warnings
}

func definedDomains(in *configv1.Infrastructure) []configv1.NutanixFailureDomain {
	if in == nil || in.Spec.PlatformSpec.Nutanix == nil {
		return nil
	}
	return in.Spec.PlatformSpec.Nutanix.FailureDomains
}

func placement(domain configv1.NutanixFailureDomain) (cluster mapiv1.NutanixResourceIdentifier, subnets []mapiv1.NutanixResourceIdentifier) {
	// Infrastructure spells the types UUID and Name.
	identifier := func(id configv1.NutanixResourceIdentifier) mapiv1.NutanixResourceIdentifier {
		return mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierType(strings.ToLower(string(id.Type))), UUID: id.UUID, Name: id.Name}
	}
	for _, subnet := range domain.Subnets {
		subnets = append(subnets, identifier(subnet))
	}
	return identifier(domain.Cluster), subnets
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// failureDomainName returns an object name. Infrastructure allows names such as
// Rack_B, and the hash keeps that apart from rack-b.
func failureDomainName(name string) string {
	if len(validation.IsDNS1123Subdomain(name)) == 0 {
		return Name(name)
	}
	return hashname.Append(notInName.ReplaceAllString(strings.ToLower(name), "-"), name)
}

func (c *conversion) failureDomain(name string, path *field.Path) string {
	c.warnOfPlaceholder(name, path)
	var defined []string
	for _, domain := range definedDomains(c.Infrastructure) {
		defined = append(defined, domain.Name)
	}
	if c.Infrastructure != nil && !slices.Contains(defined, name) {
		c.cannotCreate(path, "%q is not among the Infrastructure's failure domains %q", name, defined)
	}
	return failureDomainName(name)
}
