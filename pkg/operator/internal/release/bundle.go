package release

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	olmversion "github.com/operator-framework/api/pkg/lib/version"
	olmv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
	"github.com/capibridge/capibridge/pkg/operator/internal/olm"
)

const (
	packageName = packaging.OLMPackage
	channel     = "tech-preview"
	repository  = packaging.Repository
	summary     = "Moves the workers of an OpenShift cluster on Nutanix from the Machine API to Cluster API, with no VM touched."

	// The policies need ValidatingAdmissionPolicy, and the bundle needs an OLM that accepts NetworkPolicies.
	openShiftVersions = "v4.20"
	minKubeVersion    = "1.33.0"
)

// BundleOptions are what changes from one bundle to the next.
type BundleOptions struct {
	Version semver.Version
	// Image and BundleImage must be digests for a disconnected cluster.
	Image, BundleImage string
}

// DefaultBundle describes the bundle that is checked in.
var DefaultBundle = BundleOptions{
	Version:     semver.Version{Minor: 1},
	Image:       packaging.DefaultImage,
	BundleImage: "registry.example.com/capibridge-bundle:latest",
}

func (o BundleOptions) name() string { return packageName + ".v" + o.Version.String() }

// skipRange lets any earlier release upgrade straight to this one.
func (o BundleOptions) skipRange() string { return "<" + o.Version.String() }

func bundle(o BundleOptions) Files {
	w := operator(o.Image, corev1.EnvVar{Name: "RELEASE_VERSION", Value: o.Version.String()})
	w.Args = append(w.Args, "--olm")

	const prefix = "operators.operatorframework.io.bundle."
	annotations := map[string]string{
		prefix + "mediatype.v1":         "registry+v1",
		prefix + "manifests.v1":         "manifests/",
		prefix + "metadata.v1":          "metadata/",
		prefix + "package.v1":           packageName,
		prefix + "channels.v1":          channel,
		prefix + "channel.default.v1":   channel,
		"com.redhat.openshift.versions": openShiftVersions,
	}
	dockerfile := header + "FROM scratch\n"
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		dockerfile += fmt.Sprintf("LABEL %s=%q\n", key, annotations[key])
	}
	csv := clusterServiceVersion(o, w)
	files := catalog(o, csv)
	files["bundle/Dockerfile"] = []byte(dockerfile + "COPY manifests /manifests/\nCOPY metadata /metadata/\n")
	files["bundle/metadata/annotations.yaml"] = toYAML(map[string]map[string]string{"annotations": annotations})
	files["bundle/manifests/"+packageName+".clusterserviceversion.yaml"] = objectYAML(csv)

	for _, role := range olm.BundleRoles(grants()) {
		role.SetNamespace("")
		files["bundle/manifests/"+fileStem(role)+".yaml"] = objectYAML(role)
	}
	for _, m := range manifests(w) {
		// The namespace is the admin's to create, and the CSV holds the Deployment and its cluster-wide permissions.
		inCSV := m.name == "00_namespace" || m.name == "05_deployment" || strings.HasPrefix(m.name, "02_")
		if namespace := m.object.GetNamespace(); !inCSV && (namespace == "" || namespace == names.OperatorNamespace) {
			m.object.SetNamespace("")
			_, name, _ := strings.Cut(m.name, "_")
			files["bundle/manifests/"+name+".yaml"] = objectYAML(m.object)
		}
	}
	return files
}

func clusterServiceVersion(o BundleOptions, w components.Workload) *olmv1alpha1.ClusterServiceVersion {
	crd := components.ConfigCRD()
	return &olmv1alpha1.ClusterServiceVersion{
		TypeMeta: metav1.TypeMeta{APIVersion: olmv1alpha1.ClusterServiceVersionAPIVersion, Kind: olmv1alpha1.ClusterServiceVersionKind},
		ObjectMeta: metav1.ObjectMeta{
			Name:        o.name(),
			Annotations: csvAnnotations(o),
			Labels:      map[string]string{"operatorframework.io/arch.amd64": "supported", "operatorframework.io/os.linux": "supported"},
		},
		Spec: olmv1alpha1.ClusterServiceVersionSpec{
			DisplayName: "capibridge",
			Description: summary + " `oc scale machineset`, the autoscaler and health checks keep working.\n\n" +
				"Technology Preview, and not a Red Hat or Nutanix product. Install it in the namespace `" + names.OperatorNamespace +
				"`. Uninstall it with `oc capi uninstall`, which first gives the machines back to the Machine API.",
			Version:        olmversion.OperatorVersion{Version: o.Version},
			Maturity:       "alpha",
			MinKubeVersion: minKubeVersion,
			Keywords:       []string{"cluster-api", "machine-api", "nutanix"},
			Provider:       olmv1alpha1.AppLink{Name: "capibridge", URL: repository},
			Links:          []olmv1alpha1.AppLink{{Name: "Documentation", URL: repository}},
			RelatedImages:  []olmv1alpha1.RelatedImage{{Name: packageName, Image: o.Image}},
			InstallModes: []olmv1alpha1.InstallMode{
				{Type: olmv1alpha1.InstallModeTypeOwnNamespace},
				{Type: olmv1alpha1.InstallModeTypeSingleNamespace},
				{Type: olmv1alpha1.InstallModeTypeMultiNamespace},
				{Type: olmv1alpha1.InstallModeTypeAllNamespaces, Supported: true},
			},
			CustomResourceDefinitions: olmv1alpha1.CustomResourceDefinitions{Owned: []olmv1alpha1.CRDDescription{{
				Name: crd.Name, Version: bridgev1.GroupVersion.Version, Kind: crd.Spec.Names.Kind, DisplayName: crd.Spec.Names.Kind,
				Description: "The operator's configuration and status. The operator creates it.",
			}}},
			InstallStrategy: olmv1alpha1.NamedInstallStrategy{StrategyName: olmv1alpha1.InstallStrategyNameDeployment, StrategySpec: strategy(w)},
		},
	}
}

func strategy(w components.Workload) olmv1alpha1.StrategyDetailsDeployment {
	spec := w.Deployment().Spec
	spec.Selector.MatchLabels["app.kubernetes.io/instance"] = packaging.OLMDeployment
	spec.Template.Labels = spec.Selector.MatchLabels
	return olmv1alpha1.StrategyDetailsDeployment{
		DeploymentSpecs:    []olmv1alpha1.StrategyDeploymentSpec{{Name: packaging.OLMDeployment, Spec: spec}},
		ClusterPermissions: []olmv1alpha1.StrategyDeploymentPermissions{{ServiceAccountName: w.Name, Rules: compactRules(slices.Concat(grants().Cluster, olm.Rules()))}},
	}
}

func csvAnnotations(o BundleOptions) map[string]string {
	example := newResource(bridgev1.GroupVersion.String(), "CAPIBridge", "", names.Config, bridgev1.CAPIBridgeSpec{ManagementState: bridgev1.Managed})
	home := namespace()
	components.SetKind(home)
	annotations := map[string]string{
		"alm-examples":   "[" + toJSON(example) + "]",
		"capabilities":   "Seamless Upgrades",
		"categories":     "Cloud Provider",
		"containerImage": o.Image,
		"description":    summary,
		"repository":     repository,
		"olm.skipRange":  o.skipRange(),

		"operatorframework.io/cluster-monitoring":           "true",
		"operatorframework.io/suggested-namespace":          names.OperatorNamespace,
		"operatorframework.io/suggested-namespace-template": toJSON(home),
	}
	for _, feature := range strings.Fields("disconnected proxy-aware tls-profiles") {
		annotations["features.operators.openshift.io/"+feature] = "true"
	}
	for _, feature := range strings.Fields("fips-compliant token-auth-aws token-auth-azure token-auth-gcp cnf cni csi") {
		annotations["features.operators.openshift.io/"+feature] = "false"
	}
	return annotations
}

func toJSON(value any) string {
	data, err := json.Marshal(value)
	utilruntime.Must(err)
	return string(data)
}
