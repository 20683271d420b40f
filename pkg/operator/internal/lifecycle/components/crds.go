package components

import (
	"embed"
	"encoding/json"
	"io/fs"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/config"
)

const (
	// InjectCABundleAnnotation has service-ca write its authority into an object's webhooks.
	InjectCABundleAnnotation = "service.beta.openshift.io/inject-cabundle"
	configCRDFile            = "crd/capibridge.openshift.io_capibridges.yaml"
	// clusterTemplateCRDFile is of use only to a ClusterClass, which is not installed.
	clusterTemplateCRDFile = "crd/infrastructure.cluster.x-k8s.io_nutanixclustertemplates.yaml"
)

//go:embed upstream/*.json upstream/VERSION
var upstream embed.FS

// CoreVersion is the release of Cluster API that is installed.
func CoreVersion() string {
	return strings.TrimPrefix(strings.TrimSpace(string(read(upstream, "upstream/VERSION"))), "v")
}

// read panics on an error: the files are embedded, and tests read every one.
func read(files fs.FS, name string) []byte {
	data, err := fs.ReadFile(files, name)
	utilruntime.Must(err)
	return data
}

func readUpstream[T any](name string) []*T {
	var objects []*T
	utilruntime.Must(json.Unmarshal(read(upstream, "upstream/"+name), &objects))
	return objects
}

func coreCRDs() []client.Object {
	var objects []client.Object
	for _, crd := range readUpstream[apiextensionsv1.CustomResourceDefinition]("crds.json") {
		switch crd.Spec.Names.Kind {
		case "Machine", "MachineSet", "MachineHealthCheck":
			// cluster.x-k8s.io sorts before machine.openshift.io, so it would
			// otherwise take over "oc scale machineset".
			crd.Spec.Names.Singular = "capi" + crd.Spec.Names.Singular
		}
		if crd.Spec.Names.Kind == "MachineHealthCheck" {
			// mhc and mhcs are the Machine API's too, and OpenShift's manual pauses checks by them.
			crd.Spec.Names.ShortNames = nil
		}
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, InjectCABundleAnnotation, "true")
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: []string{"v1"},
				ClientConfig: &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{
					Namespace: names.OperatorNamespace,
					Name:      names.CoreServiceAccount,
					Path:      ptr.To("/convert"),
					Port:      ptr.To[int32](webhookPort),
				}},
			},
		}
		objects = append(objects, crd)
	}
	return objects
}

// CoreCRDs returns those of the CRDs that any other Cluster API installs too. They are shared: copy one before changing it.
func CoreCRDs() (crds []*apiextensionsv1.CustomResourceDefinition) {
	for _, c := range CRDs().Components {
		if crd := c.Object.(*apiextensionsv1.CustomResourceDefinition); crd.Annotations[InjectCABundleAnnotation] != "" {
			crds = append(crds, crd)
		}
	}
	return crds
}

func ownCRDs() []client.Object {
	files, err := fs.Glob(config.CRDs, "crd/*.yaml")
	utilruntime.Must(err)
	var objects []client.Object
	for _, file := range files {
		if file != configCRDFile && file != clusterTemplateCRDFile {
			objects = append(objects, ownCRD(file))
		}
	}
	return objects
}

// ConfigCRD returns CAPIBridge's CRD.
func ConfigCRD() *apiextensionsv1.CustomResourceDefinition { return ownCRD(configCRDFile) }

func ownCRD(file string) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	utilruntime.Must(yaml.Unmarshal(read(config.CRDs, file), crd))
	return crd
}

// UninstalledCRDs returns the CRDs as they are left after an uninstall. They serve only
// their stored version, so that nothing calls a conversion webhook that is gone.
var UninstalledCRDs = sync.OnceValue(func() Stage {
	var objects []client.Object
	for _, c := range CRDs().Components {
		crd := c.Object.(*apiextensionsv1.CustomResourceDefinition).DeepCopy()
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
		if _, injected := crd.Annotations[InjectCABundleAnnotation]; injected {
			crd.Annotations[InjectCABundleAnnotation] = "false"
		}
		for i := range crd.Spec.Versions {
			crd.Spec.Versions[i].Served = crd.Spec.Versions[i].Storage
		}
		objects = append(objects, crd)
	}
	return stage("CRDs", objects...)
})
