package sandbox

import (
	"cmp"
	"fmt"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

// ReadFiles adds the objects in files or directories to the options. They may have been exported from a cluster.
func (o *Options) ReadFiles(paths ...string) error {
	for _, path := range paths {
		objects, err := manifest.Read(path)
		if err != nil {
			return err
		}
		if len(objects) == 0 {
			return fmt.Errorf("%s holds no objects", path)
		}
		for _, object := range objects {
			if err := o.add(object); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return nil
}

func (o *Options) add(object manifest.Object) (err error) {
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetGeneration(0)
	object.SetCreationTimestamp(metav1.Time{})
	object.SetManagedFields(nil)
	object.SetOwnerReferences(nil)

	switch object.GroupVersionKind() {
	case configv1.GroupVersion.WithKind("Infrastructure"):
		o.Infrastructure, err = manifest.As[configv1.Infrastructure](object)
		return err
	case mapiv1beta1.GroupVersion.WithKind("MachineSet"):
		unstructured.RemoveNestedField(object.Object, "status")
		return o.addMachineSet(object)
	case mapiv1beta1.GroupVersion.WithKind("Machine"):
		return fmt.Errorf("the Machine %s has no VM here: leave Machines out, and their MachineSet will make new ones", object.GetName())
	default:
		o.Objects = append(o.Objects, object)
		return nil
	}
}

func (o *Options) addMachineSet(object manifest.Object) error {
	set, err := manifest.As[mapiv1beta1.MachineSet](object)
	if err != nil {
		return err
	}
	if set.Namespace = cmp.Or(set.Namespace, names.MachineNamespace); set.Namespace != names.MachineNamespace {
		return fmt.Errorf("MachineSet %s: metadata.namespace must be %s", set.Name, names.MachineNamespace)
	}
	if _, err := ProviderSpec(&set.Spec.Template.Spec); err != nil {
		return fmt.Errorf("MachineSet %s: spec.template.spec.%w", set.Name, err)
	}
	if slices.ContainsFunc(o.MachineSets, func(other *mapiv1beta1.MachineSet) bool { return other.Name == set.Name }) {
		return fmt.Errorf("MachineSet %s is given twice", set.Name)
	}
	o.MachineSets = append(o.MachineSets, set)
	return nil
}
