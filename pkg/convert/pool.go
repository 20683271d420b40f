package convert

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

const maxHookOwnerLength = 512

// PoolToMachineSet returns the MachineSet that can stand in front of a standalone
// pool. Unlike ToMachineSet it approximates nothing: the result converts back to
// the same VM, hooks, and Node labels, annotations and taints, or the error names
// each field of the pool that would change. Timeouts, readiness gates and the
// version are left to the MachineDeployment, as in any migrated set. opts.Form is not used.
func PoolToMachineSet(in *Set, opts Options) (*mapiv1beta1.MachineSet, error) {
	opts.Form, opts.ClusterName = Standalone, in.Deployment.Spec.ClusterName
	pool := &Set{Deployment: in.Deployment.DeepCopy(), Template: in.Template}
	machine := &pool.Deployment.Spec.Template
	machine.Spec.Version, machine.Spec.ReadinessGates, machine.Spec.Deletion = "", nil, clusterv1.MachineDeletionSpec{}

	set, err := ToMachineSet(pool, opts)
	if err != nil {
		return nil, err
	}
	again, err := MachineSet(set, opts)
	if faults, ok := errors.AsType[FieldErrors](err); ok {
		for i := range faults {
			faults[i].Field = clusterAPIPaths.Replace(faults[i].Field)
		}
	}
	if err != nil {
		return nil, err
	}

	c, template := &conversion{}, field.NewPath("spec", "template")
	c.checkSame(reflect.ValueOf(in.Template.Spec.Template.Spec), reflect.ValueOf(again.Template.Spec.Template.Spec), template.Child("spec"))
	c.checkSameHooks(machine.Annotations, again.Deployment.Spec.Template.Annotations, template.Child("metadata", "annotations"))
	if err := c.err(); err != nil {
		return nil, err
	}
	return set, nil
}

// clusterAPIPaths turns a MachineSet's field paths into those of the objects that it was made from.
var clusterAPIPaths = strings.NewReplacer(
	"providerSpec.value.failureDomain.name", "failureDomain",
	"providerSpec.value.userDataSecret.name", "bootstrap.dataSecretName",
	"providerSpec.value.subnets", "subnet",
	"providerSpec.value.categories", "additionalCategories",
	"providerSpec.value.", "",
	"spec.template.spec.metadata.labels", "spec.template.metadata.annotations["+names.NodeLabelsAnnotation+"]",
	"spec.template.spec.metadata.annotations", "spec.template.metadata.annotations["+names.NodeAnnotationsAnnotation+"]",
	"spec.selector", "metadata.annotations["+originAnnotation+"].selector",
)

// checkSame names the innermost fields in which two API structs differ. It walks
// the type, so that a field which is added later cannot be lost in silence.
func (c *conversion) checkSame(was, is reflect.Value, path *field.Path) {
	switch kind := was.Kind(); {
	case equality.Semantic.DeepEqual(was.Interface(), is.Interface()):
	case is.IsZero():
		c.fail(path, "would be lost in the Machine API; name a NutanixMachineTemplate without it")
	case kind == reflect.Pointer && !was.IsNil():
		c.checkSame(was.Elem(), is.Elem(), path)
	case kind == reflect.Slice && was.Len() == is.Len():
		for i := range was.Len() {
			c.checkSame(was.Index(i), is.Index(i), path.Index(i))
		}
	case kind == reflect.Struct && was.Type() != reflect.TypeFor[resource.Quantity]():
		for i := range was.NumField() {
			name, _, _ := strings.Cut(was.Type().Field(i).Tag.Get("json"), ",")
			c.checkSame(was.Field(i), is.Field(i), path.Child(name))
		}
	default:
		value, _ := json.Marshal(is.Interface()) // An API struct cannot fail to marshal.
		c.fail(path, "would become %s in the Machine API; name a NutanixMachineTemplate that says so", value)
	}
}

func (c *conversion) checkSameHooks(was, is map[string]string, path *field.Path) {
	for _, key := range slices.Sorted(maps.Keys(was)) {
		// Core takes any key that starts so for a hook.
		isHook := strings.HasPrefix(key, preDrainPrefix) || strings.HasPrefix(key, preTerminatePrefix)
		if owner, kept := is[key]; isHook && (!kept || owner != was[key] || len(owner) > maxHookOwnerLength) {
			c.fail(path.Key(key), "the Machine API needs a hook's name, after the slash, to have at least 3 characters, and its owner, the value, to have 3 to %d", maxHookOwnerLength)
		}
	}
}
