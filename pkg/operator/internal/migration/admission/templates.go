package admission

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// templateGuards refuse an edit of a template in place, which no rollout would follow and no undo could take back.
// The CRD cannot say so: on a management cluster, a ClusterClass finds out what has changed by a dry run of just that edit.
func templateGuards() []policy {
	vm := func(object string) string { return object + ".?spec.?template.?spec" }
	metadata := func(object string) string { return object + ".?spec.?template.?metadata" }
	edited := append(differences(reflect.TypeFor[infrav1.NutanixMachineSpec](), vm("object"), vm("oldObject")),
		differences(reflect.TypeFor[infrav1.TemplateMetadata](), metadata("object"), metadata("oldObject"))...)
	return []policy{{
		name:  "template-edits",
		rules: rules(infraGroup, []string{"nutanixmachinetemplates"}, update),
		when:  "!(" + byOperator + ") && " + label("oldObject", names.HandoverLabel) + " == '' && " + changed("?spec"),
		refusals: []refusal{{
			when: strings.Join(edited, " || "),
			message: say("NutanixMachineTemplate ", target, " cannot be edited in place: create one with a new name, and put that in the MachineDeployment's "+
				"spec.template.spec.infrastructureRef. oc capi generate POOL --memory 32Gi | oc apply -f - does both"),
		}},
	}}
}

// differences returns a CEL test for each field of an API struct. It goes by meaning, because a client that reads
// a template and sends it back, as oc capi generate does, respells its sizes and leaves out what is empty.
func differences(of reflect.Type, is, was string) (tests []string) {
	for i := range of.NumField() {
		name, options, _ := strings.Cut(of.Field(i).Tag.Get("json"), ",")
		is, was, t := is+".?"+name, was+".?"+name, of.Field(i).Type
		differ := func(before, after string) { tests = append(tests, before+is+after+" != "+before+was+after) }
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		switch {
		case name == "providerID":
			// The provider ignores a template's.
		case t == reflect.TypeFor[resource.Quantity]():
			differ("quantity(string(", ".orValue('0')))")
		case t == reflect.TypeFor[[]infrav1.NutanixMachineVMDisk]():
			is, was := is+".orValue([])", was+".orValue([])"
			each := strings.Join(differences(t.Elem(), "disk", was+"[i]"), " || ")
			tests = append(tests, "size("+is+") != size("+was+") || "+is+".exists(i, disk, "+each+")")
		case t.Kind() == reflect.Struct && t.PkgPath() == of.PkgPath() && t != reflect.TypeFor[infrav1.NutanixResourceIdentifier]():
			tests = append(tests, differences(t, is, was)...)
		case options == "omitempty" && emptyValues[t.Kind()] != "":
			differ("", ".orValue("+emptyValues[t.Kind()]+")")
		default:
			differ("", "")
		}
	}
	return tests
}

var emptyValues = map[reflect.Kind]string{reflect.String: "''", reflect.Int32: "0", reflect.Bool: "false", reflect.Slice: "[]", reflect.Map: "{}"}
