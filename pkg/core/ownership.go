package core

import (
	"bytes"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// Upstream makes a NutanixMachine under one field manager, takes the labels and annotations from that
// in a second write, and gives them to metadataManager in a third. The second can do the third's work.
const setManager, metadataManager = "capi-machineset", "capi-machineset-metadata"

// handOverMetadata adds metadataManager to the second write, as the owner of what the set's template gave the object.
func (c resyncClient) handOverMetadata(ctx context.Context, o client.Object) error {
	set, ok := c.guard.state(ctx).reconciled.(*clusterv1.MachineSet)
	kind := o.GetObjectKind().GroupVersionKind()
	if managers := o.GetManagedFields(); !ok || kind.Kind != infrav1.NutanixMachineKind || len(managers) != 1 || managers[0].Manager != setManager {
		return nil
	}
	given := metadataFields(set.Spec.Template.Labels, set.Spec.Template.Annotations)
	for _, key := range []string{clusterv1.MachineSetNameLabel, clusterv1.MachineDeploymentNameLabel} {
		given.Insert(fieldpath.MakePathOrDie("metadata", "labels", key))
	}
	fields, err := given.Intersection(metadataFields(o.GetLabels(), o.GetAnnotations())).ToJSON()
	if err != nil {
		return err
	}
	o.SetManagedFields(append(o.GetManagedFields(), metav1.ManagedFieldsEntry{
		Manager: metadataManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: kind.GroupVersion().String(),
		Time: new(metav1.Now()), FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(fields)),
	}))
	return nil
}

// ownsJust says whether metadataManager owns an intent's labels and annotations, and nothing else, so that applying it would drop no field.
func ownsJust(o, intent client.Object) bool {
	return slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		owned := &fieldpath.Set{}
		return entry.Manager == metadataManager && entry.FieldsV1 != nil && owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil &&
			owned.Equals(metadataFields(intent.GetLabels(), intent.GetAnnotations()))
	})
}

func metadataFields(labels, annotations map[string]string) *fieldpath.Set {
	fields := &fieldpath.Set{}
	for kind, entries := range map[string]map[string]string{"labels": labels, "annotations": annotations} {
		for key := range entries {
			fields.Insert(fieldpath.MakePathOrDie("metadata", kind, key))
		}
	}
	return fields
}
