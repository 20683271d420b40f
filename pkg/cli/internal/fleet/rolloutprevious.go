package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// Previous is the way back to the template before the present one.
type Previous struct {
	// Before and After are the MachineSet or the MachineDeployment, as it is and with that template.
	Before, After client.Object
	Settings      vmspec.Settings
}

// ReadPrevious returns nil if no other template is on record.
func (v *RolloutView) ReadPrevious(ctx context.Context, c client.Client) (*Previous, error) {
	if set := v.MachineSet(); set != nil {
		return v.previousOfSet(ctx, c, set)
	}
	template, err := workerpool.PreviousTemplate(v.Deployment)
	if template == nil || *template == workerpool.TemplateOf(&v.Deployment.Spec.Template.Spec) {
		return nil, err
	}
	after := v.Deployment.DeepCopy()
	template.ApplyTo(&after.Spec.Template.Spec)
	settings, err := readSettings(ctx, c, after.Spec.Template.Spec)
	if err != nil {
		return nil, fmt.Errorf("the previous template: %w", err)
	}
	return &Previous{v.Deployment, after, settings}, nil
}

func (v *RolloutView) previousOfSet(ctx context.Context, c client.Client, set *mapiv1beta1.MachineSet) (*Previous, error) {
	after := set.DeepCopy()
	spec := &after.Spec.Template.Spec.ProviderSpec
	switch inForce := v.providerSpecInForce(); {
	case inForce != nil && !sameJSON(inForce, spec):
		// The last edit never took effect, so the one before it is still in force.
		*spec = *inForce
	case v.Handover.Spec.PreviousProviderSpec != "":
		*spec = mapiv1beta1.ProviderSpec{Value: &runtime.RawExtension{Raw: []byte(v.Handover.Spec.PreviousProviderSpec)}}
	}
	if sameJSON(spec, set.Spec.Template.Spec.ProviderSpec) {
		return nil, nil
	}
	infra, err := ReadInfrastructure(ctx, c)
	if err != nil {
		return nil, err
	}
	converted, err := convert.MachineSet(after, convert.Options{Form: convert.Bridged, ClusterName: v.Deployment.Spec.ClusterName, Infrastructure: infra})
	if err != nil {
		return nil, fmt.Errorf("with the previous providerSpec, the MachineSet does not convert: %w", err)
	}
	return &Previous{set, after, vmspec.Settings{Machine: converted.Deployment.Spec.Template.Spec, VM: converted.Template.Spec.Template.Spec}}, nil
}

// revertible are the fields that the rollout commands change, and that a manifest is likely to have.
var revertible = [][]string{
	{"spec", "template", "spec", "providerSpec"},
	{"spec", "template", "spec", "infrastructureRef", "name"},
	{"spec", "template", "spec", "failureDomain"},
	{"spec", "template", "spec", "bootstrap", "dataSecretName"},
	{"spec", "template", "spec", "minReadySeconds"},
	{"spec", "rollout", "strategy", "rollingUpdate", "maxSurge"},
	{"spec", "rollout", "strategy", "rollingUpdate", "maxUnavailable"},
}

// RevertedBy names what would put back a template or a budget that a write changes, or returns "".
func RevertedBy(before, after client.Object) (by string) {
	manifest := json.RawMessage(before.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	for _, path := range revertible {
		written := fieldAt(after, "", path)
		if sameJSON(fieldAt(before, "", path), written) {
			continue
		}
		by = cmp.Or(by, ManagedBy(before))
		if applied := fieldAt(manifest, "", path); applied != nil && !sameJSON(applied, written) {
			by = cmp.Or(by, "the manifest that was last applied")
		}
		for _, entry := range before.GetManagedFields() {
			if entry.Operation == metav1.ManagedFieldsOperationApply && fieldAt(entry.FieldsV1, "f:", path) != nil {
				by = cmp.Or(by, "the manifest that "+entry.Manager+" applies")
			}
		}
	}
	return by
}

// fieldAt returns a field of a value's JSON, whose keys have a prefix. It is nil if there is no such field.
func fieldAt(value any, prefix string, path []string) json.RawMessage {
	data, _ := json.Marshal(value) // What does not encode has no fields.
	for _, key := range path {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(data, &fields) // Nor has what is no object.
		data = fields[prefix+key]
	}
	return data
}

// sameJSON says whether two values encode alike, whatever the order of their keys.
func sameJSON(a, b any) bool {
	decoded := func(value any) (out any) {
		data, err := json.Marshal(value)
		if err != nil || json.Unmarshal(data, &out) != nil {
			return value
		}
		return out
	}
	return reflect.DeepEqual(decoded(a), decoded(b))
}
