package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/internal/summary"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// The other owners of Cluster API, as the reasons of conditions.
const (
	previewFeatureSet  = "PreviewFeatureSet"
	multiClusterEngine = "MultiClusterEngine"
	anotherClusterAPI  = "AnotherClusterAPI"
	foreignCRDs        = "ForeignCRDs"
)

const (
	// featureSetAnnotation is on what the cluster-version operator applies only for some feature sets.
	featureSetAnnotation = "release.openshift.io/feature-set"
	engineCRD            = "multiclusterengines.multicluster.openshift.io"
)

var engineListKind = schema.GroupVersionKind{Group: "multicluster.openshift.io", Version: "v1", Kind: "MultiClusterEngineList"}

// sighting is an object of someone else's Cluster API.
type sighting struct {
	name        string
	fromPreview bool
}

// findConflicts looks for someone else's Cluster API, and for a second copy of the operator.
// Two owners are known by their settings too, since our CRDs would keep theirs from being applied.
func (r *reconciler) findConflicts(ctx context.Context, s *scope, inv *inventory, namespaceLabels labels.Set) error {
	err := r.client.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: packaging.OLMDeployment}, &appsv1.Deployment{})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	s.olmCopy = err == nil && !r.OLM

	featureSet, err := r.clashingFeatureSet(ctx)
	if err != nil {
		return err
	}
	engine, err := r.clashingEngine(ctx, s)
	if err != nil {
		return err
	}
	webhooks, err := r.otherWebhooks(ctx, namespaceLabels)
	if err != nil {
		return err
	}
	crds, err := r.sortCRDs(ctx, s, inv)
	if err != nil {
		return err
	}
	s.conflict = nameConflict(featureSet, engine, webhooks, crds)
	return nil
}

// nameConflict picks the most specific account of what was found, or nil.
func nameConflict(featureSet, engine string, webhooks, crds []sighting) *cause {
	const noMigration, removeIt = ". No set will be migrated. ", "Remove it, or set spec.managementState to Removed in capibridge/cluster"
	preview := slices.DeleteFunc(slices.Concat(webhooks, crds), func(s sighting) bool { return !s.fromPreview })
	switch {
	case featureSet != "" || len(preview) > 0:
		message := "before OpenShift 4.22, a preview feature set installs OpenShift's own Cluster API"
		if featureSet != "" {
			message += ", and this cluster has " + featureSet
		}
		if len(preview) > 0 {
			message += ". It has installed " + list(preview)
		}
		return &cause{previewFeatureSet, message + noMigration + "A feature set cannot be turned off: use a cluster with the Default one, or OpenShift 4.22 or later"}
	case engine != "":
		return &cause{multiClusterEngine, "the multicluster engine installs Cluster API's CRDs: " + engine + noMigration + "capibridge cannot share a cluster with those"}
	case len(webhooks) > 0:
		return &cause{anotherClusterAPI, "another Cluster API core is installed, with " + list(webhooks) + noMigration + removeIt}
	case len(crds) > 0:
		return &cause{foreignCRDs, "something else installed " + list(crds) + ", which capibridge will not alter" + noMigration + removeIt}
	}
	return nil
}

func list(sightings []sighting) string {
	var all []string
	for _, s := range sightings {
		all = append(all, s.name)
	}
	return summary.Join(all, ", ")
}

// clashingFeatureSet names the feature set and the release, if they clash. On 4.20 they bring core's
// CRDs at v1beta1. On 4.20 and 4.21 they bring a webhook that refuses every Cluster on Nutanix.
func (r *reconciler) clashingFeatureSet(ctx context.Context) (string, error) {
	gate, version := &configv1.FeatureGate{}, &configv1.ClusterVersion{}
	if err := r.client.Get(ctx, singleton, gate); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	if err := r.client.Get(ctx, client.ObjectKey{Name: "version"}, version); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	set := gate.Spec.FeatureSet
	// The release is empty for a moment on a new cluster.
	release, _ := semver.Parse(version.Status.Desired.Version)
	if (set == configv1.TechPreviewNoUpgrade || set == configv1.CustomNoUpgrade) && release.Major == 4 && release.Minor < 22 {
		return fmt.Sprintf("%s on %s", set, release), nil
	}
	return "", nil
}

// engine is the part of a MultiClusterEngine that says what it installs.
type engine struct {
	Spec struct {
		Overrides struct {
			Components []struct {
				Name    string `json:"name"`
				Enabled bool   `json:"enabled"`
			} `json:"components"`
		} `json:"overrides"`
	} `json:"spec"`
}

// clashingEngine says which part of the multicluster engine owns Cluster API's CRDs, or is about to.
func (r *reconciler) clashingEngine(ctx context.Context, s *scope) (_ string, err error) {
	if s.engineInstalled, err = r.hasCRD(ctx, engineCRD); !s.engineInstalled {
		return "", err
	}
	engines := &unstructured.UnstructuredList{}
	engines.SetGroupVersionKind(engineListKind)
	if err := r.reader.List(ctx, engines); ignoreAbsent(err) != nil {
		return "", fmt.Errorf("listing %s: %w", engineCRD, err)
	}
	// Up to 2.9, its operator applies the CRDs as it starts, before an engine can be created.
	if len(engines.Items) == 0 {
		return "its operator has no MultiClusterEngine yet, and the default one has the component hypershift. If that operator is uninstalled, delete crd/" + engineCRD, nil
	}
	for _, object := range engines.Items {
		var e engine
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &e); err != nil {
			return "", fmt.Errorf("multiclusterengine/%s: %w", object.GetName(), err)
		}
		enabled := map[string]bool{"hypershift": true}
		for _, c := range e.Spec.Overrides.Components {
			enabled[c.Name] = c.Enabled
		}
		for _, component := range []string{"hypershift", "cluster-api", "cluster-api-preview"} {
			if enabled[component] {
				return fmt.Sprintf("multiclusterengine/%s has the component %s enabled", object.GetName(), component), nil
			}
		}
	}
	return "", nil
}

// otherWebhooks finds another core by the Machine webhook that every core serves, whatever it is called
// and wherever it runs. OpenShift's own webhook for Clusters matters only if it covers our namespace.
func (r *reconciler) otherWebhooks(ctx context.Context, namespaceLabels labels.Set) ([]sighting, error) {
	configurations := &admissionv1.ValidatingWebhookConfigurationList{}
	if err := r.client.List(ctx, configurations); err != nil {
		return nil, err
	}
	clashes := func(hook admissionv1.ValidatingWebhook) bool {
		if hook.Name != "validation.cluster.cluster.x-k8s.io" {
			return hook.Name == "validation.machine.cluster.x-k8s.io"
		}
		selector, err := metav1.LabelSelectorAsSelector(hook.NamespaceSelector)
		return err != nil || selector.Matches(namespaceLabels)
	}
	var found []sighting
	for _, c := range configurations.Items {
		if c.Name != components.WebhookConfiguration && slices.ContainsFunc(c.Webhooks, clashes) {
			found = append(found, sighting{"validatingwebhookconfiguration/" + c.Name, c.Annotations[featureSetAnnotation] != ""})
		}
	}
	slices.SortFunc(found, func(a, b sighting) int { return strings.Compare(a.name, b.name) })
	return found, nil
}

func (r *reconciler) hasCRD(ctx context.Context, name string) (bool, error) {
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, metadataOf(crdKind))
	return err == nil, client.IgnoreNotFound(err)
}
