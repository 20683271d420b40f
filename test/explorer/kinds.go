package explorer

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// kind names a kind of object in messages.
type kind string

const (
	nutanixMachine kind = "NutanixMachine"
	capiMachine    kind = "CAPI Machine"
	capiSet        kind = "CAPI MachineSet"
	deployment     kind = "MachineDeployment"
	template       kind = "NutanixMachineTemplate"
	preflight      kind = "NutanixPreflight"
	mapiMachine    kind = "MAPI Machine"
	mapiSet        kind = "MAPI MachineSet"
	handover       kind = "Handover"
	machineRollout kind = "MachineRollout"
	node           kind = "Node"
)

// namespaced has dependents before their owners.
var namespaced = []kind{nutanixMachine, capiMachine, capiSet, template, preflight, deployment, mapiMachine, mapiSet, handover}

var examples = map[kind]client.Object{
	nutanixMachine: &infrav1.NutanixMachine{}, capiMachine: &clusterv1.Machine{}, capiSet: &clusterv1.MachineSet{},
	deployment: &clusterv1.MachineDeployment{}, template: &infrav1.NutanixMachineTemplate{}, preflight: &infrav1.NutanixPreflight{},
	mapiMachine: &mapiv1beta1.Machine{}, mapiSet: &mapiv1beta1.MachineSet{}, handover: &bridgev1.Handover{}, node: &corev1.Node{},
	machineRollout: &bridgev1.MachineRollout{},
}

func kindOf(o client.Object) kind {
	for k, example := range examples {
		if reflect.TypeOf(example) == reflect.TypeOf(o) {
			return k
		}
	}
	return ""
}

// id names one object of a set.
type id struct {
	kind kind
	name string
}

func idOf(o client.Object) id { return id{kindOf(o), o.GetName()} }

func (i id) String() string { return string(i.kind) + " " + i.name }

// stub returns an object that has only its name.
func (i id) stub() client.Object {
	o := clone(examples[i.kind])
	o.SetNamespace(names.MachineNamespace)
	o.SetName(i.name)
	return o
}

func clone[O client.Object](o O) O { return o.DeepCopyObject().(O) }

// SetName names a seed's set. It is part of the name of each of its objects, and of no other set's.
func SetName(seed uint64) string { return fmt.Sprintf("seed%dx", seed) }

var anySetName = regexp.MustCompile(`seed\d+x`)

// CopySuffix ends the name of each copy that the explorer makes. No generated name has it, since those have no vowels.
const CopySuffix = "-copy"

func isCopy(name string) bool { return strings.Contains(name, CopySuffix) }

func deleting(o metav1.Object) bool { return o.GetDeletionTimestamp() != nil }

func paused(o metav1.Object) bool {
	_, has := o.GetAnnotations()[clusterv1.PausedAnnotation]
	return has
}
