package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

// TeardownCategory returns the key of the category that marks what the installer destroys.
func (s *Sandbox) TeardownCategory() string { return "kubernetes-io-cluster-" + s.Name }

// Populate is the second half of Start: it installs capibridge, and has the workers made.
func (s *Sandbox) Populate(ctx context.Context) error {
	if s.options.Bare {
		return s.installUpstreamCore(ctx)
	}
	if err := s.applyObjects(ctx); err != nil {
		return err
	}
	if s.options.Installation.Method != "" {
		return s.install(ctx)
	}
	if s.options.runsMachineAPI() {
		s.stockTeardownCategory()
		if err := s.Stock(ctx, defaultProviderSpec(s.Name), nil); err != nil {
			return err
		}
	}
	if err := s.installFirst(ctx); err != nil {
		return err
	}
	for _, set := range s.options.MachineSets {
		if err := s.CreateMachineSet(ctx, set.DeepCopy()); err != nil {
			return err
		}
	}
	return s.Wait(ctx, func() error {
		errs := []error{s.machineAPI.ready(ctx), s.operatorReady(ctx)}
		for _, set := range s.options.MachineSets {
			_, err := s.ReadyWorkers(ctx, set.Name, int(ptr.Deref(set.Spec.Replicas, 1)))
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
}

// applyObjects refuses at once a kind that no CRD among the objects can be about to add.
func (s *Sandbox) applyObjects(ctx context.Context) error {
	for _, object := range s.options.Objects {
		if object.GetKind() == "CustomResourceDefinition" {
			break
		}
		if _, err := s.Client.IsObjectNamespaced(object); err != nil {
			return fmt.Errorf("%s %s: a new sandbox has no such kind: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return manifest.Apply(ctx, s.Client, "sandbox", s.options.Objects...)
}

func (s *Sandbox) stockTeardownCategory() {
	s.Prism.AddCategory(s.TeardownCategory(), "owned")
	s.Prism.AddCategory(s.TeardownCategory(), "shared")
}

// installFirst installs capibridge, and returns once the operator has installed its CRDs.
//
// A Machine made before then would fill the API server's admission cache of
// kinds, and for up to 30 seconds it would refuse to believe in the new ones.
func (s *Sandbox) installFirst(ctx context.Context) error {
	if s.options.Delivery == NoOperator {
		return nil
	}
	if err := s.InstallRelease(ctx, s.options.Delivery, s.options.Release); err != nil || len(s.options.MachineSets) == 0 {
		return err
	}
	return s.Wait(ctx, func() error {
		err := s.Client.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: names.CoreServiceAccount}, &appsv1.Deployment{})
		if err != nil {
			return s.operatorReady(ctx)
		}
		return nil
	})
}

func (s *Sandbox) operatorReady(ctx context.Context) error {
	// Without the capability, the payload leaves the operator out.
	if s.options.Delivery == NoOperator || s.options.Delivery == Payload && s.options.NoMachineAPI {
		return nil
	}
	if err := s.OperatorAvailable(ctx, ""); err != nil {
		return errors.Join(err, s.stuckPods(ctx))
	}
	return nil
}

// InstallRelease installs or upgrades capibridge. It does not wait for the operator.
func (s *Sandbox) InstallRelease(ctx context.Context, how Delivery, release Release) error {
	release, err := release.withDefaults()
	switch {
	case err != nil:
		return err
	case s.installer == nil:
		return errors.New("a bare cluster has no cluster-version operator or OLM")
	case how == Bundle:
		return s.installer.ApplyBundle(ctx, filepath.Join(release.Source, "bundle"), release.Version, release.BinDir)
	default:
		return s.installer.ApplyPayload(ctx, filepath.Join(release.Source, "manifests"), release.Version, release.BinDir)
	}
}

// CreateMachineSet stocks the sandbox for a set, and creates it.
func (s *Sandbox) CreateMachineSet(ctx context.Context, set *mapiv1beta1.MachineSet) error {
	if err := s.create(ctx, set, &set.Spec.Template.Spec, set.Spec.Template.Labels); err != nil {
		return fmt.Errorf("MachineSet %s: %w", set.Name, err)
	}
	return nil
}

// CreateMachine stocks the sandbox for a Machine that has no set, and creates it.
func (s *Sandbox) CreateMachine(ctx context.Context, machine *mapiv1beta1.Machine) error {
	if err := s.create(ctx, machine, &machine.Spec, machine.Labels); err != nil {
		return fmt.Errorf("the Machine %s: %w", machine.Name, err)
	}
	return nil
}

func (s *Sandbox) create(ctx context.Context, object client.Object, spec *mapiv1beta1.MachineSpec, labels map[string]string) error {
	if s.options.Platform != configv1.NutanixPlatformType || s.options.NoMachineAPI {
		return errNoMachineAPI
	}
	config, err := ProviderSpec(spec)
	if err != nil {
		return err
	}
	if err := s.Stock(ctx, config, labels); err != nil {
		return err
	}
	// The Machine API's webhooks let anything through while they are down.
	if err := s.Wait(ctx, func() error { return s.machineAPI.ready(ctx) }); err != nil {
		return err
	}
	return manifest.Retry(ctx, func() error { return s.Client.Create(ctx, object) })
}
