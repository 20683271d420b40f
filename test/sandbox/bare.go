package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/capibridge/capibridge/test/sandbox/manifest"
	"github.com/capibridge/capibridge/test/sandbox/serviceca"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

const coreWebhookPort = int32(9443)

// defaulted matches clusterctl's ${NAME:=default}.
var defaulted = regexp.MustCompile(`\$\{\w+:=([^}]*)\}`)

// UpstreamCore returns Cluster API core's manifests as its module has them, with ClusterClass turned on, and
// changed only to run here: service-ca for cert-manager, and a Service port that needs no root.
func (s *Sandbox) UpstreamCore(ctx context.Context) ([]manifest.Object, error) {
	module, err := tools.ModuleDir(ctx, s.checkout, "sigs.k8s.io/cluster-api")
	if err != nil {
		return nil, err
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	built, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), filepath.Join(module, "core/config/default"))
	if err != nil {
		return nil, fmt.Errorf("building core's manifests: %w", err)
	}
	data, err := built.AsYaml()
	if err != nil {
		return nil, err
	}
	data = bytes.ReplaceAll(data, []byte("${CLUSTER_TOPOLOGY:=false}"), []byte("true"))
	all, err := manifest.Decode(defaulted.ReplaceAll(data, []byte("$1")))
	var objects []manifest.Object
	for _, object := range all {
		if object.GroupVersionKind().Group != "cert-manager.io" {
			objects, err = append(objects, object), errors.Join(err, s.localize(object))
		}
	}
	return objects, err
}

func (s *Sandbox) localize(object manifest.Object) error {
	inject := func(meta *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(meta, serviceca.InjectAnnotation, "true") }
	switch object.GetKind() {
	case "Deployment":
		return manifest.Edit(object, func(d *appsv1.Deployment) {
			c := &d.Spec.Template.Spec.Containers[0]
			s.AddImage(c.Image, filepath.Join(s.BinDir(), "upstream"))
			c.Command = []string{"/usr/bin/" + Core}
			c.Env = nil // With POD_UID, core sees when it manages its own cluster, and looks for the CA among a pod's files.
			c.Args = append(c.Args, "--health-addr=:9440", "--webhook-port=9443", "--webhook-cert-dir="+c.VolumeMounts[0].MountPath)
		})
	case "Service":
		return manifest.Edit(object, func(service *corev1.Service) {
			metav1.SetMetaDataAnnotation(&service.ObjectMeta, serviceca.SecretAnnotation, service.Name+"-cert")
			service.Spec.Ports[0].Port = coreWebhookPort
		})
	case "CustomResourceDefinition":
		return manifest.Edit(object, func(crd *apiextensionsv1.CustomResourceDefinition) {
			if conversion := crd.Spec.Conversion; conversion != nil && conversion.Webhook != nil {
				inject(&crd.ObjectMeta)
				conversion.Webhook.ClientConfig.Service.Port = new(coreWebhookPort)
			}
		})
	case "MutatingWebhookConfiguration":
		return manifest.Edit(object, func(c *admissionv1.MutatingWebhookConfiguration) {
			inject(&c.ObjectMeta)
			for _, webhook := range c.Webhooks {
				webhook.ClientConfig.Service.Port = new(coreWebhookPort)
			}
		})
	case "ValidatingWebhookConfiguration":
		return manifest.Edit(object, func(c *admissionv1.ValidatingWebhookConfiguration) {
			inject(&c.ObjectMeta)
			for _, webhook := range c.Webhooks {
				webhook.ClientConfig.Service.Port = new(coreWebhookPort)
			}
		})
	default:
		return nil
	}
}

func (s *Sandbox) installUpstreamCore(ctx context.Context) error {
	objects, err := s.UpstreamCore(ctx)
	if err != nil {
		return err
	}
	if err := manifest.Apply(ctx, s.Client, "sandbox", append(objects, s.options.Objects...)...); err != nil {
		return err
	}
	// A dry run passes only once both webhooks answer.
	return s.Wait(ctx, func() error {
		probe := &clusterv1.Cluster{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe"},
			Spec:       clusterv1.ClusterSpec{InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "NutanixCluster", Name: "probe"}},
		}
		return errors.Join(s.ComponentReady(ctx, Core), s.Client.Create(ctx, probe, client.DryRunAll), s.stuckPods(ctx))
	})
}
