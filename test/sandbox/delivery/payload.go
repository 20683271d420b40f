package delivery

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

const (
	payloadManager     = "cluster-version-operator"
	versionPlaceholder = "0.0.1-snapshot"
	profileAnnotation  = "include.release.openshift.io/self-managed-high-availability"
)

// imageReferences is the part of an ImageStream that a payload build reads.
type imageReferences struct {
	Spec struct {
		Tags []struct {
			Name string                 `json:"name"`
			From corev1.ObjectReference `json:"from"`
		} `json:"tags"`
	} `json:"spec"`
}

// image names one version's build of an image, in a registry that cannot exist.
func image(name, version string) string { return "sandbox.invalid/" + name + ":" + version }

// ApplyPayload does to a manifests directory what a payload build and the
// cluster-version operator do. Its images will run the binaries in binDir.
func (i *Installer) ApplyPayload(ctx context.Context, dir, version, binDir string) error {
	var references imageReferences
	data, err := os.ReadFile(filepath.Join(dir, "image-references"))
	if err == nil {
		err = yaml.Unmarshal(data, &references)
	}
	if err != nil {
		return fmt.Errorf("reading the payload's image-references: %w", err)
	}
	substitutions := []string{versionPlaceholder, version}
	for _, tag := range references.Spec.Tags {
		substitutions = append(substitutions, tag.From.Name, image(tag.Name, version))
		i.addImage(image(tag.Name, version), binDir)
	}

	files, err := manifest.Files(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := i.applyPayloadFile(ctx, file, strings.NewReplacer(substitutions...)); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

func (i *Installer) applyPayloadFile(ctx context.Context, file string, substitutions *strings.Replacer) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	objects, err := manifest.Decode([]byte(substitutions.Replace(string(data))))
	if err != nil {
		return err
	}
	for _, object := range objects {
		if i.cluster.includes(object.GetAnnotations()) {
			if err := i.applyPayloadObject(ctx, object); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c Cluster) includes(annotations map[string]string) bool {
	if sets, ok := annotations["release.openshift.io/feature-set"]; ok && !slices.Contains(strings.Split(sets, ","), c.FeatureSet) {
		return false
	}
	for capability := range strings.SplitSeq(annotations["capability.openshift.io/name"], "+") {
		if capability != "" && !slices.Contains(c.Capabilities, capability) {
			return false
		}
	}
	return annotations[profileAnnotation] == "true"
}

func (i *Installer) applyPayloadObject(ctx context.Context, object manifest.Object) error {
	switch annotations := object.GetAnnotations(); {
	case annotations["release.openshift.io/delete"] == "true":
		return client.IgnoreNotFound(i.client.Delete(ctx, object))
	case object.GetKind() == "ClusterOperator":
		return i.precreateClusterOperator(ctx, object)
	case annotations["release.openshift.io/create-only"] == "true":
		return manifest.Retry(ctx, func() error {
			return client.IgnoreAlreadyExists(i.client.Create(ctx, object, client.FieldOwner(payloadManager)))
		})
	case object.GetKind() == "Deployment":
		return i.applyDeployment(ctx, payloadManager, object)
	default:
		return manifest.Apply(ctx, i.client, payloadManager, object)
	}
}

// precreateClusterOperator makes an empty one with only its related objects. The rest is the operator's to report.
func (i *Installer) precreateClusterOperator(ctx context.Context, object manifest.Object) error {
	wanted, err := manifest.As[configv1.ClusterOperator](object)
	if err != nil {
		return err
	}
	operator := &configv1.ClusterOperator{ObjectMeta: metav1.ObjectMeta{Name: wanted.Name, Annotations: wanted.Annotations}}
	if err := i.client.Create(ctx, operator, client.FieldOwner(payloadManager)); err != nil {
		return client.IgnoreAlreadyExists(err)
	}
	before := operator.DeepCopy()
	operator.Status.RelatedObjects = wanted.Status.RelatedObjects
	return i.client.Status().Patch(ctx, operator, client.MergeFrom(before), client.FieldOwner(payloadManager))
}
