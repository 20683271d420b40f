package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox/guest"
	"github.com/capibridge/capibridge/test/sandbox/installer"
	"github.com/capibridge/capibridge/test/sandbox/loopback"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

// Installation describes a new cluster that gets its workers from Cluster API.
type Installation struct {
	Method  installer.Method
	Workers int32
	// MachineSets gives each pool a Machine API MachineSet, as the flag --machinesets does.
	MachineSets bool
	// Unconfigured stops before the administrator's steps after the install,
	// which are ConfigurePrism. Start then waits for no worker. IPI has no such steps.
	Unconfigured bool
}

// InstallDir returns the directory that oc capi install was given.
func (s *Sandbox) InstallDir() string { return s.stateFile("install") }

// install goes from an installer's files, through the real oc capi install, to Ready workers.
func (s *Sandbox) install(ctx context.Context) error {
	in := s.options.Installation
	release, err := s.options.Release.withDefaults()
	if err != nil {
		return err
	}
	image := "sandbox.invalid/capibridge:" + release.Version
	s.AddImage(image, release.BinDir)
	prism := s.prismSpec()
	s.stockPrism(&machinev1.NutanixMachineProviderConfig{}, prism.FailureDomains)

	flags, err := s.prepareInstallDir(ctx, prism)
	if err != nil {
		return err
	}
	if in.MachineSets {
		flags = append(flags, "--machinesets")
	}
	plugin := filepath.Join(release.BinDir, "oc-capi")
	if err := s.run(ctx, plugin, append([]string{"install", string(in.Method), "--dir", s.InstallDir(), "--image", image}, flags...)...); err != nil {
		return err
	}
	if err := s.loadInstallDir(ctx); err != nil {
		return err
	}
	if in.Unconfigured {
		return s.Wait(ctx, func() error { return s.ComponentReady(ctx, Operator) })
	}
	if in.Method != installer.IPI {
		if err := s.ConfigurePrism(ctx); err != nil {
			return err
		}
	}
	return s.Wait(ctx, func() error {
		_, err := s.ReadyClusterAPIMachines(ctx, map[string]string{clusterv1.ClusterNameLabel: s.Name}, int(in.Workers))
		return errors.Join(s.operatorReady(ctx), s.machineAPI.ready(ctx), err)
	})
}

// prepareInstallDir does what comes before oc capi install, and returns the flags that the method needs.
func (s *Sandbox) prepareInstallDir(ctx context.Context, prism *configv1.NutanixPlatformSpec) (flags []string, err error) {
	in := s.options.Installation
	config := installer.Config{
		BaseDomain: baseDomain, Workers: in.Workers, Prism: *prism, Username: prismsim.Username, Password: prismsim.Password,
		ElementUUID: DefaultElementUUID, SubnetUUID: DefaultSubnetUUID,
	}
	userData := userDataSecret(names.DefaultUserDataSecret, IgnitionUserData("worker"))
	if in.Method == installer.IPI {
		s.stockTeardownCategory()
		s.Prism.AddImage(prismsim.Image{Name: s.Name + "-rhcos", Categories: map[string][]string{s.TeardownCategory(): {"owned"}}})
		return nil, installer.WriteManifests(s.InstallDir(), config, installer.Manifests{
			Infrastructure: s.infrastructure(), MachineSets: s.installerMachineSets(prism.FailureDomains),
			UserData: userData, Credentials: CredentialsSecret(names.MachineNamespace, names.DefaultCredentialsSecret),
		})
	}

	// The others keep the workers' user data, and leave nothing in Prism.
	if err := errors.Join(s.Client.Create(ctx, userData), os.MkdirAll(s.InstallDir(), 0o700)); err != nil {
		return nil, err
	}
	flags = []string{"--workers", strconv.Itoa(int(in.Workers)), "--element", DefaultElementName, "--subnet", DefaultSubnetName}
	switch in.Method {
	case installer.Agent:
		return nil, installer.WriteAgentConfig(s.InstallDir(), config)
	case installer.Assisted:
		return flags, nil
	case installer.UPI:
		return append(flags, "--prism-central", loopback.Address(int(s.PrismServer.Port))), nil
	default:
		return nil, fmt.Errorf("there is no installer named %q", in.Method)
	}
}

// installerMachineSets deals the workers round the failure domains. A domain that is dealt none gets no set.
func (s *Sandbox) installerMachineSets(domains []configv1.NutanixFailureDomain) (sets []*mapiv1beta1.MachineSet) {
	workers := s.options.Installation.Workers
	if len(domains) == 0 {
		return append(sets, MachineSet(s.Name, s.Name+"-worker", workers))
	}
	for i := range min(int32(len(domains)), workers) {
		// The installer numbers the sets in no particular order. Backwards catches whoever relies on one.
		number := min(int32(len(domains)), workers) - 1 - i
		set := MachineSet(s.Name, fmt.Sprintf("%s-worker-%d", s.Name, number), (workers-i-1)/int32(len(domains))+1)
		config := defaultProviderSpec(s.Name)
		config.FailureDomain = &machinev1.NutanixFailureDomainReference{Name: domains[i].Name}
		config.Cluster.UUID, config.Subnets = domains[i].Cluster.UUID, nil
		for _, subnet := range domains[i].Subnets {
			config.Subnets = append(config.Subnets, machinev1.NutanixResourceIdentifier{Type: machinev1.NutanixIdentifierUUID, UUID: subnet.UUID})
		}
		SetProviderSpec(&set.Spec.Template.Spec, config)
		sets = append(sets, set)
	}
	return sets
}

func (s *Sandbox) loadInstallDir(ctx context.Context) error {
	if s.options.Installation.Method != installer.UPI {
		// A new cluster has all its manifests long before it has a Node to run a pod on.
		s.runner.Stop(Operator)
		defer s.runner.Resume(Operator)
		return installer.Bootstrap(ctx, s.Client, s.InstallDir())
	}
	if err := s.run(ctx, "oc", "apply", "-f", filepath.Join(s.InstallDir(), "capibridge", "operator")); err != nil {
		return err
	}
	config, err := manifest.Read(filepath.Join(s.InstallDir(), "capibridge", "config.yaml"))
	if err != nil {
		return err
	}
	return manifest.Apply(ctx, s.Client, "kubectl", config...)
}

// ConfigurePrism does what an administrator does after an Assisted, Agent-based
// or UPI install: it replaces any placeholders in the Infrastructure, and adds the
// credentials for the machines and for the cloud controller.
func (s *Sandbox) ConfigurePrism(ctx context.Context) error {
	if s.options.Installation.Method == installer.Assisted {
		infra := &configv1.Infrastructure{ObjectMeta: singleton}
		before := infra.DeepCopy()
		infra.Spec.PlatformSpec.Nutanix = s.prismSpec()
		if err := s.Client.Patch(ctx, infra, client.MergeFrom(before)); err != nil {
			return err
		}
	}
	if s.options.Platform == configv1.NutanixPlatformType {
		if err := s.Client.Create(ctx, CredentialsSecret(guest.CloudControllerNamespace, guest.CloudControllerSecret)); err != nil {
			return err
		}
	}
	return s.Client.Create(ctx, CredentialsSecret(names.MachineNamespace, names.DefaultCredentialsSecret))
}
