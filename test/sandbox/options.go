package sandbox

import (
	"cmp"
	"path/filepath"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"

	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox/installer"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// DefaultVersion is the version of a Release that names none, and by default of the cluster.
const DefaultVersion = "4.22.0"

// Delivery is how capibridge is installed.
type Delivery int

const (
	// Payload applies manifests/, as the cluster-version operator does.
	Payload Delivery = iota
	// Bundle installs bundle/, as OLM does.
	Bundle
	// NoOperator leaves capibridge out.
	NoOperator
)

// Release is one build of capibridge. The zero value is this checkout's.
type Release struct {
	// Version replaces the placeholder in the manifests. Each build needs its own.
	Version string
	// Source is a directory that holds manifests/ and bundle/.
	Source string
	// BinDir holds the binaries. The default is bin/ in Source.
	BinDir string
}

// Options describes a sandbox. The zero value, with a Dir, is a Nutanix cluster
// with the Default feature set, capibridge installed, and no workers.
type Options struct {
	// Dir gets the files kubeconfig and env, and the directories logs and state.
	Dir string
	// FeatureSet chooses the CRDs and feature gates.
	FeatureSet configv1.FeatureSet
	// OpenShiftVersion is the release that the cluster reports, by default the newest.
	OpenShiftVersion OpenShiftVersion
	// Platform is Nutanix if empty. The Machine API's controllers run only there.
	Platform configv1.PlatformType
	// NoMachineAPI leaves out the MachineAPI capability, with its CRDs.
	NoMachineAPI bool
	// Infrastructure gives the cluster's name, Prism Elements and failure domains. Its addresses are replaced.
	Infrastructure *configv1.Infrastructure
	// MachineSets are created, with Prism and Secrets to suit. Start waits for their Nodes.
	MachineSets []*mapiv1beta1.MachineSet
	// Objects are applied before capibridge is installed.
	Objects []manifest.Object

	// PrismAPI limits what capibridge's provider is served. The Machine API always gets v3.
	PrismAPI prismsim.API
	// PrismRelease and PrismSize say which Prism Central is imitated. With no size it has no limits.
	PrismRelease prismsim.Release
	PrismSize    prismsim.Size
	// PrismProfile is how long Prism takes. The default is prismsim.Fast.
	PrismProfile prismsim.Profile
	// PrismRateLimit is how many requests a second Prism allows. Zero is no limit.
	PrismRateLimit int
	// SharePrismWith names a running sandbox whose Prism this one uses. VMs join that one.
	SharePrismWith *Sandbox

	// MAPIProvider is a build of OpenShift's Nutanix machine controller, to run in place of the test actuator.
	MAPIProvider string
	// Autoscaler is run if it has a Path.
	Autoscaler Autoscaler

	// Delivery and Release say how capibridge is installed, and which build.
	Delivery Delivery
	Release  Release
	// Installation, if it has a Method, replaces Delivery and MachineSets.
	Installation Installation
	// Args adds arguments to the pods' binaries, by name.
	Args map[string][]string
	// Intercept sends the pods' requests through a proxy, for OnOperatorWrite and HoldWatch.
	Intercept bool

	// Bare makes a management cluster with Cluster API core, as upstream ships
	// it, and with nothing of OpenShift's but service-ca. No VM joins it.
	Bare bool
}

func (o Options) withDefaults() (Options, error) {
	o.PrismProfile = cmp.Or(o.PrismProfile, prismsim.Fast)
	o.OpenShiftVersion = cmp.Or(o.OpenShiftVersion, OpenShift422)
	o.Platform = cmp.Or(o.Platform, configv1.NutanixPlatformType)
	if o.Installation.Method == installer.UPI {
		o.Platform = configv1.NonePlatformType
	}
	if o.Bare {
		o.Delivery, o.NoMachineAPI = NoOperator, true
	}
	var err error
	o.Dir, err = filepath.Abs(o.Dir)
	return o, err
}

func (o Options) featureSetName() string { return cmp.Or(string(o.FeatureSet), "Default") }

func (o Options) runsMachineAPI() bool {
	return !o.NoMachineAPI && o.Platform == configv1.NutanixPlatformType
}

func (r Release) withDefaults() (_ Release, err error) {
	r.Version = cmp.Or(r.Version, DefaultVersion)
	if r.Source == "" {
		r.Source, err = tools.Checkout()
	}
	r.BinDir = cmp.Or(r.BinDir, filepath.Join(r.Source, "bin"))
	return r, err
}
