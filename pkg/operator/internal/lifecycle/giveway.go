package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/summary"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// Beside another Cluster API, the operator removes its components as soon as no machine
// needs them, and installs them again if the other one goes.

// olderVersion is the newest that the CRDs of OpenShift 4.20, and of its HyperShift, have.
const olderVersion = "v1beta1"

// considerGivingWay sets s.givingWay, or adds to the conflict's message why not.
func (r *reconciler) considerGivingWay(ctx context.Context, s *scope, inv *inventory) (err error) {
	for _, name := range s.lostCRDs {
		if err := r.disown(ctx, name); err != nil {
			return err
		}
	}
	installed := len(inv.Objects) > 0
	if installed || len(s.ownCRDs) > 0 {
		if s.keptFor, err = r.inUse(ctx); err != nil {
			return err
		}
	}
	reason := s.keptFor
	if reason == "" && installed {
		if reason, err = r.usedElsewhere(ctx); err != nil {
			return err
		}
	}
	if s.givingWay = reason == ""; !s.givingWay {
		s.conflict.message += ". capibridge will remove its own Cluster API, but not while " + reason
	}
	return nil
}

// usedElsewhere names an object in another namespace, which may depend on our conversion webhook.
func (r *reconciler) usedElsewhere(ctx context.Context) (string, error) {
	for _, crd := range components.CoreCRDs() {
		objects, err := r.objectsOf(ctx, crd)
		if ignoreAbsent(err) != nil {
			return "", err
		}
		if i := slices.IndexFunc(objects, func(o metav1.PartialObjectMetadata) bool { return o.Namespace != names.MachineNamespace }); i >= 0 {
			return fmt.Sprintf("the namespace %s has %s, which may need it", objects[i].Namespace, crd.Name), nil
		}
	}
	return "", nil
}

// objectsOf lists a CRD's objects in every namespace, at the version that it stores.
func (r *reconciler) objectsOf(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) ([]metav1.PartialObjectMetadata, error) {
	objects := &metav1.PartialObjectMetadataList{}
	for _, version := range crd.Spec.Versions {
		if version.Storage {
			objects.SetGroupVersionKind(schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind + "List"})
		}
	}
	if err := r.reader.List(ctx, objects); err != nil {
		return nil, fmt.Errorf("listing %s: %w", crd.Name, err)
	}
	return objects.Items, nil
}

// makeRoom lets an owner whose CRDs have only olderVersion apply them over ours. The API server
// refuses a CRD that lacks a version which was ever stored, and the operator deletes no CRD.
func (r *reconciler) makeRoom(ctx context.Context, s *scope) error {
	if s.conflict.reason != previewFeatureSet && s.conflict.reason != multiClusterEngine {
		return nil
	}
	var occupied []string
	for _, crd := range components.CoreCRDs() {
		cached := s.ownCRDs[crd.Name]
		if cached == nil || r.roomMade[crd.Name] == cached.ResourceVersion {
			continue
		}
		if done, err := r.storeOlderVersion(ctx, crd.Name); err != nil {
			return fmt.Errorf("making room for another crd/%s: %w", crd.Name, err)
		} else if !done {
			occupied = append(occupied, crd.Name)
		}
	}
	if len(occupied) > 0 {
		s.conflict.message += ". Its CRDs cannot replace capibridge's until you delete the objects of " + summary.Join(occupied, ", ")
	}
	return nil
}

// storeOlderVersion returns false, and changes nothing, for a CRD that has objects.
func (r *reconciler) storeOlderVersion(ctx context.Context, name string) (done bool, err error) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := r.reader.Get(ctx, client.ObjectKey{Name: name}, crd); err != nil {
		return true, client.IgnoreNotFound(err)
	}
	if isOurCRD(crd, nil) && !slices.Equal(crd.Status.StoredVersions, []string{olderVersion}) {
		if objects, err := r.objectsOf(ctx, crd); err != nil || len(objects) > 0 {
			return false, err
		}
		ctrl.LoggerFrom(ctx).Info("Making room for another owner's CRD", "crd", name, "storedVersions", strings.Join(crd.Status.StoredVersions, ","))
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
		for i := range crd.Spec.Versions {
			version := &crd.Spec.Versions[i]
			version.Served, version.Storage = version.Name == olderVersion, version.Name == olderVersion
		}
		if err := r.client.Update(ctx, crd); err != nil {
			return false, err
		}
		crd.Status.StoredVersions = []string{olderVersion}
		if err := r.client.Status().Update(ctx, crd); err != nil {
			return false, err
		}
	}
	if r.roomMade == nil {
		r.roomMade = map[string]string{}
	}
	r.roomMade[name] = crd.ResourceVersion
	return true, nil
}
