package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	configv1 "github.com/openshift/api/config/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox/guest"
	"github.com/capibridge/capibridge/test/sandbox/installer"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
	"github.com/capibridge/capibridge/test/sandbox/serviceca"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// singleton names each of OpenShift's configuration objects.
var singleton = metav1.ObjectMeta{Name: "cluster"}

// The CRDs that come from the openshift/api module, by the start of their file names.
var (
	configCRDs = []string{
		"config/v1/zz_generated.crd-manifests/0000_00_cluster-version-operator_01_clusteroperators",
		"config/v1/zz_generated.crd-manifests/0000_00_cluster-version-operator_01_clusterversions",
		"config/v1/zz_generated.crd-manifests/0000_03_config-operator_01_proxies",
		"config/v1/zz_generated.crd-manifests/0000_10_config-operator_01_apiservers",
		"config/v1/zz_generated.crd-manifests/0000_10_config-operator_01_dnses",
		"config/v1/zz_generated.crd-manifests/0000_10_config-operator_01_featuregates",
		"config/v1/zz_generated.crd-manifests/0000_10_config-operator_01_infrastructures",
		"machineconfiguration/v1/zz_generated.crd-manifests/0000_80_machine-config_01_machineconfigpools-SelfManagedHA",
	}
	machineCRDs = []string{
		"machine/v1beta1/zz_generated.crd-manifests/0000_10_machine-api_01_machinehealthchecks",
		"machine/v1beta1/zz_generated.crd-manifests/0000_10_machine-api_01_machines",
		"machine/v1beta1/zz_generated.crd-manifests/0000_10_machine-api_01_machinesets",
	}
)

// knownCapabilities are those that matter to machines.
var knownCapabilities = []configv1.ClusterVersionCapability{
	configv1.ClusterVersionCapabilityCloudControllerManager, configv1.ClusterVersionCapabilityCloudCredential,
	configv1.ClusterVersionCapabilityConsole, configv1.ClusterVersionCapabilityMachineAPI, configv1.ClusterVersionCapabilityOperatorLifecycleManager,
}

func (s *Sandbox) capabilities() []configv1.ClusterVersionCapability {
	return slices.DeleteFunc(slices.Clone(knownCapabilities), func(c configv1.ClusterVersionCapability) bool {
		return s.options.NoMachineAPI && c == configv1.ClusterVersionCapabilityMachineAPI
	})
}

// configureOpenShift adds the CRDs and objects that a new OpenShift cluster has and capibridge reads.
func (s *Sandbox) configureOpenShift(ctx context.Context) error {
	if s.options.Bare {
		return nil
	}
	module, err := tools.ModuleDir(ctx, s.checkout, "github.com/openshift/api")
	if err != nil {
		return err
	}
	gates := &configv1.FeatureGate{}
	if err := readYAML(filepath.Join(module, "payload-manifests/featuregates/featureGate-4-10-SelfManagedHA-"+s.options.featureSetName()+".yaml"), gates); err != nil {
		return fmt.Errorf("feature set %s: %w", s.options.featureSetName(), err)
	}
	gates.ObjectMeta, gates.Status.FeatureGates[0].Version = singleton, DefaultVersion

	if err := s.installCRDs(ctx, module); err != nil {
		return err
	}
	for _, object := range s.namespacedObjects() {
		if err := s.Client.Create(ctx, object); err != nil {
			return err
		}
	}
	for _, object := range append(s.configObjects(), gates) {
		if err := s.applyWithStatus(ctx, object); err != nil {
			return fmt.Errorf("creating %T: %w", object, err)
		}
	}
	if s.options.FeatureSet == configv1.TechPreviewNoUpgrade {
		return s.ApplyPreview(ctx, s.options.OpenShiftVersion)
	}
	return nil
}

func readYAML(path string, into client.Object) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(data, into)
}

func (s *Sandbox) installCRDs(ctx context.Context, module string) error {
	// Their modules are not ours, and nothing here reads them, so these have no schema.
	crds := []*apiextensionsv1.CustomResourceDefinition{
		schemalessCRD("cloudcredential.openshift.io", "v1", "CredentialsRequest"),
		schemalessCRD("monitoring.coreos.com", "v1", "ServiceMonitor"),
		schemalessCRD("monitoring.coreos.com", "v1", "PodMonitor"),
		schemalessCRD("monitoring.coreos.com", "v1", "PrometheusRule"),
		schemalessCRD("operators.coreos.com", "v1alpha1", "ClusterServiceVersion"),
		schemalessCRD("operators.coreos.com", "v1alpha1", "Subscription"),
	}
	files := configCRDs
	if !s.options.NoMachineAPI {
		files = slices.Concat(configCRDs, machineCRDs)
	}
	for _, file := range files {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		err := readYAML(filepath.Join(module, file+"-"+s.options.featureSetName()+".crd.yaml"), crd)
		if errors.Is(err, os.ErrNotExist) {
			err = readYAML(filepath.Join(module, file+".crd.yaml"), crd)
		}
		if err != nil {
			return err
		}
		crds = append(crds, crd)
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, crd := range crds {
		group.Go(func() error {
			if err := s.Client.Create(ctx, crd); err != nil {
				return fmt.Errorf("creating the CRD %s: %w", crd.Name, err)
			}
			return s.Wait(ctx, func() error {
				if err := s.Client.Get(ctx, client.ObjectKeyFromObject(crd), crd); err != nil {
					return err
				}
				if !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
					return fmt.Errorf("the CRD %s is not established", crd.Name)
				}
				// Discovery lags behind that condition.
				_, err := s.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}, crd.Spec.Versions[0].Name)
				return err
			})
		})
	}
	return group.Wait()
}

func schemalessCRD(group, version, kind string) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind) + "s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
			}},
		},
	}
}

// BootImageURL is the RHCOS image that the cluster's release names. Nothing downloads it.
const BootImageURL = "https://mirror.sandbox.invalid/rhcos-9.6.20260801-0-nutanix.x86_64.qcow2"

const userCABundle = "user-ca-bundle"

func (s *Sandbox) namespacedObjects() (objects []client.Object) {
	// The machines' namespace is in every payload, with or without the MachineAPI capability.
	namespaces := []string{
		serviceca.ConfigNamespace, "openshift-config-managed", "openshift-cloud-credential-operator", "openshift-monitoring",
		guest.BootstrapNamespace, guest.CloudControllerNamespace, names.MachineNamespace,
	}
	for _, name := range namespaces {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	// ccoctl writes this for IPI. The Agent-based and Assisted installers leave it to the administrator.
	if method := s.options.Installation.Method; method == "" || method == installer.IPI {
		objects = append(objects, CredentialsSecret(guest.CloudControllerNamespace, guest.CloudControllerSecret))
	}
	return append(objects,
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: guest.BootstrapNamespace, Name: guest.BootstrapAccount}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "system-bootstrap-node-bootstrapper"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:node-bootstrapper"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: guest.BootstrapNamespace, Name: guest.BootstrapAccount}},
		},
		&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: guest.BootstrapNamespace, Name: "coreos-bootimages"},
			Data: map[string]string{"releaseVersion": string(s.options.OpenShiftVersion) + ".0", "stream": `{"stream":"rhcos-4.22","architectures":{"x86_64":{"artifacts":{"nutanix":{` +
				`"release":"9.6.20260801-0","formats":{"qcow2":{"disk":{"location":"` + BootImageURL + `","sha256":"` + strings.Repeat("ab", 32) + `"}}}}}}}}`},
		},
		// This is where the installer puts additionalTrustBundle.
		&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: serviceca.ConfigNamespace, Name: userCABundle},
			Data:       map[string]string{serviceca.TrustKey: string(s.PrismServer.CAPEM)},
		},
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: "openshift-config-managed", Name: "trusted-ca-bundle", Labels: map[string]string{serviceca.TrustLabel: "true"},
		}},
	)
}

func (s *Sandbox) configObjects() []client.Object {
	now, release := metav1.Now(), string(s.options.OpenShiftVersion)+".0"
	history := []configv1.UpdateHistory{{State: configv1.CompletedUpdate, StartedTime: now, CompletionTime: &now, Version: release}}
	// A cluster that no installer has just made is an old one, whose boot image is behind its release.
	if s.options.Installation.Method == "" {
		history = append(history, configv1.UpdateHistory{State: configv1.CompletedUpdate, StartedTime: now, CompletionTime: &now, Version: "4.14.0"})
	}
	return []client.Object{
		s.infrastructure(),
		&configv1.APIServer{ObjectMeta: singleton},
		&configv1.DNS{ObjectMeta: singleton, Spec: configv1.DNSSpec{BaseDomain: baseDomain}},
		&configv1.Proxy{ObjectMeta: singleton, Spec: configv1.ProxySpec{TrustedCA: configv1.ConfigMapNameReference{Name: userCABundle}}},
		&configv1.ClusterVersion{
			ObjectMeta: metav1.ObjectMeta{Name: "version"},
			Spec:       configv1.ClusterVersionSpec{ClusterID: configv1.ClusterID(uuid.NewString())},
			Status: configv1.ClusterVersionStatus{
				Desired: configv1.Release{Version: release},
				History: history,
				Capabilities: configv1.ClusterVersionCapabilitiesStatus{
					EnabledCapabilities: s.capabilities(), KnownCapabilities: knownCapabilities,
				},
			},
		},
	}
}

// applyWithStatus applies, since the API server holds each create back for two seconds while a CRD is new.
func (s *Sandbox) applyWithStatus(ctx context.Context, typed client.Object) error {
	kind, err := apiutil.GVKForObject(typed, Scheme)
	if err != nil {
		return err
	}
	typed.GetObjectKind().SetGroupVersionKind(kind)
	object, err := manifest.From(typed)
	if err != nil {
		return err
	}
	if err := s.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("cluster-bootstrap")); err != nil {
		return err
	}
	typed.SetResourceVersion(object.GetResourceVersion())
	return s.Client.Status().Update(ctx, typed)
}
