package vmspec

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// Difference is one field in which a machine is not what its template would make. A value that is not set is empty.
type Difference struct {
	Field string `json:"field"`
	Old   string `json:"old"`
	New   string `json:"new"`
}

func (d Difference) String() string {
	return d.Field + ": " + cmp.Or(d.Old, "none") + " -> " + cmp.Or(d.New, "none")
}

// Differences lists what makes a machine Outdated, by Cluster API's names for the fields.
func Differences(machine, template Settings) (found []Difference) {
	compare := func(field string, from, to any) {
		if !equality.Semantic.DeepEqual(from, to) {
			found = append(found, Difference{field, show(from), show(to)})
		}
	}
	machine.VM.ProviderID, template.VM.ProviderID = "", ""
	// Going by the type keeps a field that is added later from being missed.
	from, to := reflect.ValueOf(machine.VM), reflect.ValueOf(template.VM)
	for i := range from.NumField() {
		name, _, _ := strings.Cut(from.Type().Field(i).Tag.Get("json"), ",")
		compare(name, from.Field(i).Interface(), to.Field(i).Interface())
	}
	compare("failureDomain", machine.Machine.FailureDomain, template.Machine.FailureDomain)
	if !template.Machine.Bootstrap.ConfigRef.IsDefined() {
		compare("dataSecretName", machine.Machine.Bootstrap.DataSecretName, template.Machine.Bootstrap.DataSecretName)
	}
	return found
}

// show writes a value as briefly as a person would: Prism's objects by name or UUID, and the rest as JSON.
func show(value any) string {
	if reflect.ValueOf(value).IsZero() {
		return ""
	}
	switch value := value.(type) {
	case *infrav1.NutanixResourceIdentifier:
		return show(*value)
	case infrav1.NutanixResourceIdentifier:
		if value.Type == infrav1.NutanixIdentifierUUID {
			return value.UUID
		}
		return value.Name
	case []infrav1.NutanixResourceIdentifier:
		var each []string
		for _, id := range value {
			each = append(each, show(id))
		}
		return strings.Join(each, ", ")
	}
	data, _ := json.Marshal(value) // An API struct cannot fail to marshal.
	var text string
	if json.Unmarshal(data, &text) == nil {
		return text
	}
	return string(data)
}
