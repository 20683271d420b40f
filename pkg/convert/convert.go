// Package convert translates Nutanix MachineSets and Machines between
// OpenShift's Machine API and Cluster API. It is pure: it reads no cluster,
// changes no argument, and gives equal output for equal input.
package convert

import (
	configv1 "github.com/openshift/api/config/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
)

// Form says who passes labels, annotations and taints to Nodes.
type Form int

const (
	// Standalone objects need no Machine API object: they carry the Node
	// metadata and the hooks themselves.
	Standalone Form = iota
	// Bridged objects have Machine API twins, which keep the Node
	// metadata. Cluster API would push a template's to existing Nodes.
	Bridged
)

// Options configure a conversion. The zero value is ready to use.
type Options struct {
	Form Form
	// ClusterName names the Cluster API Cluster. The default is the object's
	// Machine API cluster label, and then the Infrastructure's name.
	ClusterName string
	// Infrastructure, if set, is where failure domains are looked up.
	Infrastructure *configv1.Infrastructure
	// AllowUnknownFields makes an unknown key in a providerSpec a warning. The Machine API ignores such a key.
	AllowUnknownFields bool
}

// Set is what a Machine API MachineSet becomes.
type Set struct {
	Deployment *clusterv1.MachineDeployment
	Template   *infrav1.NutanixMachineTemplate
	// Warnings name the fields that were left out or now act differently.
	Warnings []string
}

// Pair is what a Machine API Machine becomes.
type Pair struct {
	Machine        *clusterv1.Machine
	NutanixMachine *infrav1.NutanixMachine
	// Warnings name the fields that were left out or now act differently.
	Warnings []string
}

// Name returns the Cluster API name of a Machine API object: the same name,
// or, above 63 characters, its start and a hash of the whole.
func Name(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	return hashname.Append(name, name)
}
