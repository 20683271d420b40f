// Package quantity keeps a hostile resource.Quantity from hanging whatever reads our kinds.
//
// Parsing or comparing a quantity takes time that grows with its exponent, and 1e-999999999
// takes minutes. The schema that controller-gen writes allows that, and also values such as
// 1e1.5 that do not parse at all, one of which fails a whole list.
package quantity

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/json"
)

// Pattern matches the quantities that are quick to parse. The CRDs allow no others.
const Pattern = `^(\+|-)?(([0-9]{1,30}(\.[0-9]{0,30})?)|(\.[0-9]{1,30}))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$`

var (
	safe         = regexp.MustCompile(Pattern)
	quantityType = reflect.TypeFor[resource.Quantity]()
)

// Unmarshal decodes JSON, and reads each quantity that does not match Pattern as 0.
// Such a value can have been stored before the CRDs refused it.
func Unmarshal[T any](data []byte, into *T) error {
	var tree any
	if err := json.Unmarshal(data, &tree); err != nil {
		return err
	}
	var w walker
	if tree = w.zeroUnsafe(tree, reflect.TypeFor[T]()); w.changed {
		var err error
		if data, err = json.Marshal(tree); err != nil {
			return err
		}
	}
	return json.Unmarshal(data, into)
}

type walker struct{ changed bool }

// zeroUnsafe follows decoded JSON and its Go type together. What does not fit the type is left for the decoder to refuse.
func (w *walker) zeroUnsafe(value any, t reflect.Type) any {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == quantityType {
		if value == nil || safe.MatchString(strings.TrimSpace(fmt.Sprint(value))) {
			return value
		}
		w.changed = true
		return "0"
	}
	switch value := value.(type) {
	case []any:
		if t.Kind() == reflect.Slice {
			for i := range value {
				value[i] = w.zeroUnsafe(value[i], t.Elem())
			}
		}
	case map[string]any:
		w.zeroUnsafeMembers(value, t)
	}
	return value
}

func (w *walker) zeroUnsafeMembers(object map[string]any, t reflect.Type) {
	switch t.Kind() {
	case reflect.Map:
		for key, member := range object {
			object[key] = w.zeroUnsafe(member, t.Elem())
		}
	case reflect.Struct:
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if inline := field.Anonymous && name == ""; inline {
				w.zeroUnsafe(object, field.Type)
			} else if member, ok := object[name]; ok {
				object[name] = w.zeroUnsafe(member, field.Type)
			}
		}
	}
}
