package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// notInstallers are the field managers whose changes to a CRD are ours, or drift to repair:
// the operator, the injector of its certificate authority, and people with oc or the console.
var notInstallers = []string{names.OperatorServiceAccount, "service-ca-operator", "kubectl-edit", "kubectl-patch", "kubectl-replace", "Mozilla"}

// managedCRDFields is the part of a field manager's entry that tells who installed a CRD.
type managedCRDFields struct {
	Metadata struct {
		Labels      map[string]struct{} `json:"f:labels"`
		Annotations map[string]struct{} `json:"f:annotations"`
	} `json:"f:metadata"`
	Spec struct {
		Versions *struct{} `json:"f:versions"`
	} `json:"f:spec"`
}

// otherInstaller returns the field manager that has applied its own definition of a CRD, if any.
// Our label survives such an apply. Whoever wrote the label too was restoring our definition.
func otherInstaller(crd client.Object) (manager string, fields managedCRDFields) {
	for _, entry := range crd.GetManagedFields() {
		var fields managedCRDFields
		if entry.FieldsV1 == nil || slices.Contains(notInstallers, entry.Manager) || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if _, restored := fields.Metadata.Labels["f:"+components.ManagedByLabel]; fields.Spec.Versions != nil && (!restored || !hasOurLabel(crd)) {
			return entry.Manager, fields
		}
	}
	return "", managedCRDFields{}
}

// isOurCRD is isOurs for a CRD, which someone else can take over.
func isOurCRD(crd client.Object, e *entry) bool {
	manager, _ := otherInstaller(crd)
	return manager == "" && isOurs(crd, e)
}

func isComponentCRD(name string) bool {
	return slices.ContainsFunc(components.CRDs().Components, func(c components.Component) bool { return c.Object.GetName() == name })
}

// sortCRDs notes in s which of the CRDs that we need exist and are ours, and returns those that are someone else's.
func (r *reconciler) sortCRDs(ctx context.Context, s *scope, inv *inventory) (foreign []sighting, err error) {
	s.ownCRDs = map[string]*metav1.PartialObjectMetadata{}
	for _, c := range components.CRDs().Components {
		live := metadataOf(crdKind)
		if err := r.client.Get(ctx, client.ObjectKeyFromObject(c.Object), live); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		if isOurCRD(live, inv.find(refOf(c.Object))) {
			s.ownCRDs[live.Name] = live
			continue
		}
		name := "crd/" + live.Name
		if manager, _ := otherInstaller(live); manager != "" {
			name += " (by " + manager + ")"
		}
		foreign = append(foreign, sighting{name, live.Annotations[featureSetAnnotation] != ""})
		if hasOurLabel(live) {
			s.lostCRDs = append(s.lostCRDs, live.Name)
		}
	}
	return foreign, nil
}

// leftToAnother says whether, during a conflict, a CRD is not ours to apply. Nobody else installs those of our own group.
func (s *scope) leftToAnother(crd components.Component) bool {
	name := crd.Object.GetName()
	return s.ownCRDs[name] == nil && !strings.HasSuffix(name, "."+bridgev1.GroupVersion.Group)
}

// disown takes our marks off a CRD that someone else has taken over. With the label, our policy would
// guard it and an uninstall could delete it. With the annotation, service-ca would break their webhook.
func (r *reconciler) disown(ctx context.Context, name string) error {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := r.reader.Get(ctx, client.ObjectKey{Name: name}, crd); err != nil {
		return client.IgnoreNotFound(err)
	}
	manager, fields := otherInstaller(crd)
	if manager == "" || !hasOurLabel(crd) {
		return nil
	}
	delete(crd.Labels, components.ManagedByLabel)
	if _, theirs := fields.Metadata.Annotations["f:"+components.InjectCABundleAnnotation]; !theirs && !callsOurCore(crd) {
		delete(crd.Annotations, components.InjectCABundleAnnotation)
	}
	ctrl.LoggerFrom(ctx).Info("Leaving a CRD to its new owner", "crd", name, "manager", manager)
	if err := r.client.Update(ctx, crd); err != nil {
		return fmt.Errorf("taking our label off crd/%s: %w", name, err)
	}
	return nil
}

func callsOurCore(crd *apiextensionsv1.CustomResourceDefinition) bool {
	conversion := crd.Spec.Conversion
	if conversion == nil || conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
		return false
	}
	service := conversion.Webhook.ClientConfig.Service
	return service != nil && service.Namespace == names.OperatorNamespace
}
