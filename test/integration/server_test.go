package integration_test

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

const (
	checkout     = "../.."
	operatorUser = "system:serviceaccount:" + names.OperatorNamespace + ":" + names.OperatorServiceAccount
)

// server is an API server with the CRDs, the operator's RBAC and the admission
// policies, and the objects of an OpenShift cluster that has no machines yet.
type server struct {
	// config and client connect as an administrator. The client has no cache.
	config *rest.Config
	client client.Client
	// operatorConfig connects with the operator's name and permissions.
	operatorConfig *rest.Config
	// openShiftAPI is the source of the module that has OpenShift's CRDs.
	openShiftAPI string
}

func startServer(t *testing.T) *server {
	programs, err := tools.Find(t.Context())
	must(t, err)
	s := &server{openShiftAPI: moduleDir(t, "github.com/openshift/api")}
	env := &envtest.Environment{
		Scheme: sandbox.Scheme, UseExistingCluster: new(false),
		CRDs: slices.Concat(
			readCRDs(t, checkout, "config/crd/*"),
			readCRDs(t, moduleDir(t, "sigs.k8s.io/cluster-api"), "core/config/crd/bases/cluster.x-k8s.io_*"),
			readCRDs(t, s.openShiftAPI, "config/v1/zz_generated.crd-manifests/*_infrastructures-Default.crd.yaml"),
			readCRDs(t, s.openShiftAPI, "config/v1/zz_generated.crd-manifests/*_clusterversions-Default.crd.yaml"),
			readCRDs(t, s.openShiftAPI, "machineconfiguration/v1/zz_generated.crd-manifests/*_machineconfigpools-SelfManagedHA.crd.yaml"),
			s.machineAPICRDs(t, configv1.Default),
		),
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: timeout},
		ControlPlaneStartTimeout: timeout,
	}
	env.ControlPlane.Etcd = &envtest.Etcd{Path: tiedToThisProcess(t, programs, tools.Etcd)}
	api := env.ControlPlane.GetAPIServer()
	api.Path = tiedToThisProcess(t, programs, tools.APIServer)
	api.Configure().
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		Append("disable-admission-plugins", "TaintNodesByCondition").
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").
		Set("enable-priority-and-fairness", "false")
	t.Cleanup(func() { must(t, env.Stop()) })
	s.config, err = env.Start()
	must(t, err)
	s.client, err = client.New(s.config, client.Options{Scheme: sandbox.Scheme})
	must(t, err)
	operator, err := env.AddUser(envtest.User{Name: operatorUser}, &rest.Config{QPS: -1})
	must(t, err)
	s.operatorConfig = operator.Config()

	s.install(t)
	return s
}

func tiedToThisProcess(t *testing.T, programs tools.Set, program string) string {
	script, err := filepath.Abs("testdata/tied")
	must(t, err)
	link := filepath.Join(t.TempDir(), program)
	must(t, os.Symlink(script, link))
	must(t, os.Symlink(programs.Path(program), link+".real"))
	return link
}

func moduleDir(t *testing.T, module string) string {
	dir, err := tools.ModuleDir(t.Context(), checkout, module)
	must(t, err)
	return dir
}

func readObjects(t testing.TB, dir, pattern string) (objects []manifest.Object) {
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	if len(files) == 0 {
		t.Fatalf("%s has no %s", dir, pattern)
	}
	for _, file := range files {
		read, err := manifest.Read(file)
		must(t, err)
		objects = append(objects, read...)
	}
	return objects
}

// readCRDs keeps only the stored versions, since no conversion webhook runs.
func readCRDs(t testing.TB, dir, pattern string) (crds []*apiextensionsv1.CustomResourceDefinition) {
	for _, object := range readObjects(t, dir, pattern) {
		crd, err := manifest.As[apiextensionsv1.CustomResourceDefinition](object)
		must(t, err)
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		// The operator does not install this one, which is the slowest to load.
		if crd.Spec.Names.Kind != "ClusterClass" {
			crds = append(crds, crd)
		}
	}
	return crds
}

func (s *server) machineAPICRDs(t testing.TB, featureSet configv1.FeatureSet) []*apiextensionsv1.CustomResourceDefinition {
	dir := filepath.Join(s.openShiftAPI, "machine/v1beta1/zz_generated.crd-manifests")
	return append(readCRDs(t, dir, "*-"+cmp.Or(string(featureSet), "Default")+".crd.yaml"), readCRDs(t, dir, "*_machinehealthchecks.crd.yaml")...)
}

func (s *server) install(t *testing.T) {
	ctx := t.Context()
	for _, name := range []string{names.OperatorNamespace, names.MachineNamespace} {
		must(t, s.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	}
	must(t, manifest.Apply(ctx, s.client, "test", slices.Concat(readObjects(t, checkout, "config/install/02_*"), readObjects(t, checkout, "config/admission/*"))...))

	infrastructure := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	prism := configv1.NutanixPrismEndpoint{Address: "prism.invalid", Port: 9440}
	infrastructure.Spec.PlatformSpec = configv1.PlatformSpec{Type: configv1.NutanixPlatformType, Nutanix: &configv1.NutanixPlatformSpec{
		PrismCentral: prism, PrismElements: []configv1.NutanixPrismElementEndpoint{{Name: sandbox.DefaultElementName, Endpoint: prism}},
	}}
	for _, o := range []client.Object{
		infrastructure,
		&bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: names.Config}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: "cluster-api-workload"}},
		&corev1.Secret{ObjectMeta: named(names.DefaultCredentialsSecret), StringData: map[string]string{"credentials": `["` + prismsim.Password + `"]`}},
		&corev1.Secret{ObjectMeta: named(names.DefaultUserDataSecret), StringData: map[string]string{"userData": `{"canary":"` + sandbox.UserDataCanary + `"}`}},
	} {
		must(t, s.client.Create(ctx, o))
	}
	infrastructure.Status = configv1.InfrastructureStatus{
		InfrastructureName: sandbox.DefaultName, PlatformStatus: &configv1.PlatformStatus{Type: configv1.NutanixPlatformType},
		ControlPlaneTopology: configv1.HighlyAvailableTopologyMode, InfrastructureTopology: configv1.HighlyAvailableTopologyMode,
	}
	must(t, s.client.Status().Update(ctx, infrastructure))
}

// useFeatureSet swaps the Machine API's CRDs, as OpenShift does. No machine may exist.
func (s *server) useFeatureSet(t *testing.T, featureSet configv1.FeatureSet) {
	_, err := envtest.InstallCRDs(s.config, envtest.CRDInstallOptions{CRDs: s.machineAPICRDs(t, featureSet), MaxTime: timeout})
	must(t, err)
	eventually(t, "the CRDs are in force", func() error {
		ms, m := sandbox.MachineSet(sandbox.DefaultName, "probe", 0), newMachine("probe", "worker")
		err := errors.Join(s.client.Create(t.Context(), ms, client.DryRunAll), s.client.Create(t.Context(), m, client.DryRunAll))
		want := featureSet != configv1.Default
		return cmp.Or(err, is("has authoritativeAPI", []bool{ms.Spec.AuthoritativeAPI != "", m.Spec.AuthoritativeAPI != ""}, []bool{want, want}))
	})
}

// as returns a client that acts as another user.
func (s *server) as(t testing.TB, user string, groups ...string) client.Client {
	config := rest.CopyConfig(s.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	c, err := client.New(config, client.Options{Scheme: sandbox.Scheme, Mapper: s.client.RESTMapper()})
	must(t, err)
	return c
}

// waitUntilAfter waits until new objects are younger than one that exists. Their times have whole seconds.
func (s *server) waitUntilAfter(t testing.TB, o client.Object) {
	eventually(t, "the API server's clock has moved on", func() error {
		probe := &corev1.ConfigMap{ObjectMeta: named("probe")}
		err := s.client.Create(background, probe, client.DryRunAll)
		return cmp.Or(err, is("later", probe.CreationTimestamp.After(o.GetCreationTimestamp().Time), true))
	})
}
