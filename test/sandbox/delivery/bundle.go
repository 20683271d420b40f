package delivery

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

const (
	olmManager = "olm"
	csvKind    = "ClusterServiceVersion"
)

// ApplyBundle installs a registry+v1 bundle in its suggested namespace, for all
// namespaces, as OLM does. Its images will run the binaries in binDir.
func (i *Installer) ApplyBundle(ctx context.Context, dir, version, binDir string) error {
	dir = filepath.Join(dir, "manifests")
	csv, _, err := readBundle(dir, strings.NewReplacer())
	if err != nil {
		return err
	}
	// A bundle is built for one version, with that version's images. This does what the build would.
	substitutions := []string{}
	for _, related := range csv.Spec.RelatedImages {
		substitutions = append(substitutions, related.Image, image(related.Name, version))
		i.addImage(image(related.Name, version), binDir)
	}
	csv, objects, err := readBundle(dir, strings.NewReplacer(substitutions...))
	if err != nil {
		return err
	}
	namespace := csv.Annotations["operatorframework.io/suggested-namespace"]
	if namespace == "" || !slices.Contains(csv.Spec.InstallModes, operatorsv1alpha1.InstallMode{Type: operatorsv1alpha1.InstallModeTypeAllNamespaces, Supported: true}) {
		return fmt.Errorf("%s must suggest a namespace and support AllNamespaces", csv.Name)
	}

	owners, err := i.applyCSV(ctx, csv.Name, namespace)
	if err != nil {
		return err
	}
	for _, typed := range permissions(csv, namespace) {
		if typed.GetNamespace() != "" {
			typed.SetOwnerReferences(owners)
		}
		if err := i.applyTyped(ctx, typed); err != nil {
			return err
		}
	}
	for _, object := range objects {
		namespaced, err := i.client.IsObjectNamespaced(object)
		if err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
		if namespaced {
			object.SetNamespace(namespace)
		}
		// OLM has the CSV own even an object that was there before, but not a bundle's roles and bindings.
		if namespaced && object.GroupVersionKind().Group != rbacv1.GroupName {
			object.SetOwnerReferences(owners)
		}
		if err := manifest.Apply(ctx, i.client, olmManager, object); err != nil {
			return err
		}
	}
	for _, spec := range csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		deployment := csvDeployment(csv, spec, namespace, version)
		deployment.OwnerReferences = owners
		if err := i.applyTyped(ctx, deployment); err != nil {
			return err
		}
	}
	return nil
}

// applyCSV makes the namespace and an empty ClusterServiceVersion, and returns the references by which that owns an object.
func (i *Installer) applyCSV(ctx context.Context, name, namespace string) ([]metav1.OwnerReference, error) {
	if err := i.applyTyped(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}); err != nil {
		return nil, err
	}
	csv := &unstructured.Unstructured{}
	csv.SetGroupVersionKind(operatorsv1alpha1.SchemeGroupVersion.WithKind(csvKind))
	csv.SetNamespace(namespace)
	csv.SetName(name)
	csv.SetLabels(map[string]string{"operators.coreos.com/" + strings.Split(name, ".")[0] + "." + namespace: ""})
	err := i.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(csv), client.FieldOwner(olmManager))
	return []metav1.OwnerReference{{APIVersion: csv.GetAPIVersion(), Kind: csvKind, Name: name, UID: csv.GetUID()}}, err
}

func readBundle(dir string, substitutions *strings.Replacer) (csv *operatorsv1alpha1.ClusterServiceVersion, others []manifest.Object, err error) {
	files, err := manifest.Files(dir)
	if err != nil {
		return nil, nil, err
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, nil, err
		}
		objects, err := manifest.Decode([]byte(substitutions.Replace(string(data))))
		switch {
		case err == nil && len(objects) != 1:
			err = fmt.Errorf("OLM reads one object from a file, and this has %d", len(objects))
		case err == nil && objects[0].GetKind() == csvKind:
			csv, err = manifest.As[operatorsv1alpha1.ClusterServiceVersion](objects[0])
		default:
			others = append(others, objects...)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	if csv == nil {
		return nil, nil, fmt.Errorf("%s has no %s", dir, csvKind)
	}
	return csv, others, nil
}

// permissions grants what a CSV asks for. For all namespaces, OLM also grants the namespaced rules everywhere.
func permissions(csv *operatorsv1alpha1.ClusterServiceVersion, namespace string) (objects []client.Object) {
	strategy := csv.Spec.InstallStrategy.StrategySpec
	for n, permission := range slices.Concat(strategy.ClusterPermissions, strategy.Permissions) {
		account := permission.ServiceAccountName
		meta := metav1.ObjectMeta{Name: fmt.Sprintf("olm-%s-%d", account, n)}
		objects = append(objects,
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}},
			&rbacv1.ClusterRole{ObjectMeta: meta, Rules: permission.Rules},
			&rbacv1.ClusterRoleBinding{
				ObjectMeta: meta,
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}},
			})
	}
	return objects
}

func csvDeployment(csv *operatorsv1alpha1.ClusterServiceVersion, spec operatorsv1alpha1.StrategyDeploymentSpec, namespace, version string) *appsv1.Deployment {
	labels := map[string]string{"olm.owner": csv.Name, "olm.owner.kind": csvKind, "olm.owner.namespace": namespace}
	maps.Copy(labels, spec.Label)
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: spec.Name, Labels: labels}, Spec: spec.Spec}
	metav1.SetMetaDataAnnotation(&deployment.Spec.Template.ObjectMeta, "olm.targetNamespaces", "")
	for _, container := range deployment.Spec.Template.Spec.Containers {
		for n := range container.Env {
			if container.Env[n].Name == "RELEASE_VERSION" {
				container.Env[n].Value = version
			}
		}
	}
	return deployment
}

func (i *Installer) applyTyped(ctx context.Context, typed client.Object) error {
	kind, err := apiutil.GVKForObject(typed, i.client.Scheme())
	if err != nil {
		return err
	}
	typed.GetObjectKind().SetGroupVersionKind(kind)
	object, err := manifest.From(typed)
	if err != nil {
		return err
	}
	if kind.Kind == "Deployment" {
		return i.applyDeployment(ctx, olmManager, object)
	}
	return manifest.Apply(ctx, i.client, olmManager, object)
}
