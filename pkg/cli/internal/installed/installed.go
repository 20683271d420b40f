// Package installed finds what a cluster has of capibridge, however it was installed, so that it can be removed.
package installed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

// Object is the kind and the metadata of something in the cluster.
type Object = metav1.PartialObjectMetadata

func named(kind schema.GroupVersionKind, namespace, name string) Object {
	object := Object{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	object.SetGroupVersionKind(kind)
	return object
}

// Title is KIND.GROUP/NAME, as oc prints it, and the namespace.
func Title(object Object) string {
	title := strings.ToLower(object.GroupVersionKind().GroupKind().String()) + "/" + object.Name
	if object.Namespace != "" {
		title += " in " + object.Namespace
	}
	return title
}

// Titles is Title for each object.
func Titles(objects []Object) (titles []string) {
	for _, object := range objects {
		titles = append(titles, Title(object))
	}
	return titles
}

var (
	ours = client.MatchingLabels{packaging.ManagedByLabel: packaging.ManagedBy}

	deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")
	// componentKinds are those that the operator installs or makes under its label, but for CRDs.
	componentKinds = []schema.GroupVersionKind{
		deploymentKind,
		admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"),
		admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"),
		admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration"),
		admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"),
		rbacv1.SchemeGroupVersion.WithKind("ClusterRole"),
		rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"),
		rbacv1.SchemeGroupVersion.WithKind("Role"),
		rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
		corev1.SchemeGroupVersion.WithKind("Service"),
		corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
		corev1.SchemeGroupVersion.WithKind("ConfigMap"),
		corev1.SchemeGroupVersion.WithKind("Secret"),
		networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"),
		{Group: "policy", Version: "v1", Kind: "PodDisruptionBudget"},
		{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"},
		{Group: "monitoring.coreos.com", Version: "v1", Kind: "PrometheusRule"},
		clusterv1.GroupVersion.WithKind("Cluster"),
		infrav1.GroupVersion.WithKind(infrav1.NutanixClusterKind),
	}
)

// Components returns what only the operator may remove: what it installed, the Handovers,
// and the Machine API Machines that still have its finalizer.
func Components(ctx context.Context, c client.Client) ([]Object, error) {
	found, err := list(ctx, c, bridgev1.GroupVersion.WithKind("Handover"), client.InNamespace(names.MachineNamespace))
	if err != nil {
		return nil, err
	}
	machines, err := list(ctx, c, mapiv1beta1.GroupVersion.WithKind("Machine"), client.InNamespace(names.MachineNamespace))
	if err != nil {
		return nil, err
	}
	found = append(found, slices.DeleteFunc(machines, func(m Object) bool { return !slices.Contains(m.Finalizers, names.Finalizer) })...)
	for _, kind := range componentKinds {
		objects, err := list(ctx, c, kind, ours)
		if err != nil {
			return nil, err
		}
		// An object elsewhere is someone's copy.
		found = append(found, slices.DeleteFunc(objects, func(o Object) bool {
			return !slices.Contains([]string{"", names.OperatorNamespace, names.MachineNamespace}, o.Namespace)
		})...)
	}
	return found, nil
}

// Operator is the operator's own objects that exist, in groups that are deleted one after another.
type Operator struct {
	// Payload says that the operator is part of OpenShift, which would put it back. Deployments and Rest are then empty.
	Payload bool
	// OLM holds the Subscription, then the ClusterServiceVersion, or the ClusterExtension.
	OLM         []Object
	Deployments []Object
	// Rest ends with the namespace.
	Rest []Object
}

// ReadOperator finds the same objects whatever an interrupted removal has deleted already.
func ReadOperator(ctx context.Context, c client.Client) (found Operator, err error) {
	if found.OLM, err = readOLM(ctx, c); err != nil {
		return found, err
	}
	candidates := []Object{
		named(deploymentKind, names.OperatorNamespace, packaging.OLMDeployment),
		// OLM v0 leaves a bundle's ClusterRole behind.
		named(rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), "", packaging.OLMDeployment),
		named(configv1.GroupVersion.WithKind("ClusterOperator"), "", names.ClusterOperator),
	}
	for _, file := range slices.Backward(packaging.Plain(packaging.DefaultImage)) {
		var object Object
		if err := yaml.Unmarshal(file.Data, &object); err != nil {
			return found, fmt.Errorf("%s: %w", file.Name, err)
		}
		candidates = append(candidates, named(object.GroupVersionKind(), object.Namespace, object.Name))
	}
	existing, err := Existing(ctx, c, candidates)
	for _, object := range existing {
		switch {
		case object.Annotations[packaging.PayloadAnnotation] != "":
			return Operator{Payload: true, OLM: found.OLM}, nil
		case object.GroupVersionKind() == deploymentKind:
			found.Deployments = append(found.Deployments, object)
		default:
			found.Rest = append(found.Rest, object)
		}
	}
	return found, err
}

// OperatorPods returns those that may still have a process.
func OperatorPods(ctx context.Context, c client.Client) ([]Object, error) {
	return list(ctx, c, corev1.SchemeGroupVersion.WithKind("Pod"),
		client.InNamespace(names.OperatorNamespace), client.MatchingLabels{packaging.NameLabel: names.OperatorServiceAccount})
}

// Existing returns the objects that the cluster has, as it has them.
func Existing(ctx context.Context, c client.Client, objects []Object) (found []Object, err error) {
	for _, object := range objects {
		live := named(object.GroupVersionKind(), object.Namespace, object.Name)
		if err := c.Get(ctx, client.ObjectKeyFromObject(&live), &live); fleet.Absent(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("reading %s: %w", Title(object), err)
		}
		live.SetGroupVersionKind(object.GroupVersionKind())
		found = append(found, live)
	}
	return found, nil
}

// list finds no objects of a kind that is not installed.
func list(ctx context.Context, c client.Client, kind schema.GroupVersionKind, options ...client.ListOption) ([]Object, error) {
	objects := &metav1.PartialObjectMetadataList{}
	objects.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := c.List(ctx, objects, options...); err != nil && !fleet.Absent(err) {
		return nil, fmt.Errorf("listing %s: %w", kind.GroupKind(), err)
	}
	for i := range objects.Items {
		objects.Items[i].SetGroupVersionKind(kind)
	}
	return objects.Items, nil
}
