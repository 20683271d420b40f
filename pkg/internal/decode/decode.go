// Package decode reads JSON that people wrote into API structs, and names the field of every fault.
package decode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Decoder reads JSON into an API struct and, unlike encoding/json, goes on
// after a fault and names the field of each. As the Machine API does in a
// providerSpec, it takes a number or a boolean where a string is wanted.
type Decoder struct {
	// FoldCase matches keys whatever their case, as the Machine API does in a
	// providerSpec and the installer does in its configuration.
	FoldCase bool
}

// Decode fills the struct that into points to. Unknown holds the keys that
// have a value and no field; invalid holds the values that do not fit theirs.
func (d Decoder) Decode(data []byte, into any, path *field.Path) (unknown, invalid Faults) {
	run := decoding{Decoder: d}
	run.value(data, reflect.ValueOf(into).Elem(), path)
	for i := range run.unknown {
		run.unknown[i].Unknown = true
	}
	return run.unknown, run.invalid
}

type decoding struct {
	Decoder
	unknown, invalid Faults
}

// maxItems is far above what any list of a machine may hold. Checks that compare items pairwise rely on it.
const maxItems = 1000

// ParseQuantity takes minutes over an exponent of many digits.
var hugeExponent = regexp.MustCompile(`[eE][-+]?[0-9]{3}`)

func (d *decoding) value(raw []byte, v reflect.Value, path *field.Path) {
	raw = bytes.TrimSpace(raw)
	if len(raw) == 0 || string(raw) == "null" {
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		d.value(raw, v.Elem(), path)
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *resource.Quantity:
		if len(raw) > 64 || hugeExponent.Match(raw) || target.UnmarshalJSON(raw) != nil {
			d.mismatch(raw, path, "a size such as 16Gi or 16384Mi")
		}
		return
	case metav1.ObjectMetaAccessor:
		// A kind's own decoding is lenient, because it is for what is already stored.
	case json.Unmarshaler:
		if err := target.UnmarshalJSON(raw); err != nil {
			d.invalid.add(path, "%v", err)
		}
		return
	}
	switch v.Kind() {
	case reflect.Struct, reflect.Map:
		d.object(raw, v, path)
	case reflect.Slice:
		d.list(raw, v, path)
	default:
		d.scalar(raw, v, path)
	}
}

func (d *decoding) scalar(raw []byte, v reflect.Value, path *field.Path) {
	if v.Kind() == reflect.String && !strings.ContainsRune(`"{[`, rune(raw[0])) {
		v.SetString(string(raw))
		return
	}
	if v.CanInt() {
		raw = plainInteger(raw)
	}
	if json.Unmarshal(raw, v.Addr().Interface()) == nil {
		return
	}
	switch {
	case v.CanInt() && raw[0] == '"':
		d.mismatch(raw, path, "a whole number, with no quotes or leading zero")
	case v.CanInt():
		d.mismatch(raw, path, fmt.Sprintf("a whole number that fits %d bits", v.Type().Bits()))
	case v.Kind() == reflect.Bool:
		d.mismatch(raw, path, "true or false")
	default:
		d.mismatch(raw, path, "a "+v.Kind().String())
	}
}

// ambiguousOctal matches numbers such as 0420, which is 272 in YAML 1.1 and 420 in YAML 1.2.
var ambiguousOctal = regexp.MustCompile(`^[-+]?0[0_]*[1-9][0-9_]+`)

// plainInteger respells a whole number such as 2.0, 03 or 16_384. From a YAML
// file those arrive in quotes, so that a string field can get what was typed.
func plainInteger(raw []byte) []byte {
	typed := strings.Trim(string(raw), `"`)
	n, err := strconv.ParseInt(strings.TrimSuffix(typed, ".0"), 0, 64)
	if plain := strconv.FormatInt(n, 10); err == nil && plain != typed && !ambiguousOctal.MatchString(typed) {
		return []byte(plain)
	}
	return raw
}

func (d *decoding) list(raw []byte, v reflect.Value, path *field.Path) {
	var items []json.RawMessage
	if json.Unmarshal(raw, &items) != nil {
		d.mismatch(raw, path, "a list")
		return
	}
	if len(items) > maxItems {
		d.invalid.add(path, "has %d items, and must have at most %d", len(items), maxItems)
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.value(item, v.Index(i), path.Index(i))
	}
}

func (d *decoding) object(raw []byte, v reflect.Value, path *field.Path) {
	var members map[string]json.RawMessage
	if json.Unmarshal(raw, &members) != nil {
		d.mismatch(raw, path, "a mapping")
		return
	}
	keys := slices.Sorted(maps.Keys(members))
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
		for _, key := range keys {
			item := reflect.New(v.Type().Elem()).Elem()
			d.value(members[key], item, path.Key(key))
			v.SetMapIndex(reflect.ValueOf(key).Convert(v.Type().Key()), item)
		}
		return
	}
	fields := map[string]reflect.Value{}
	collectFields(v, fields)
	for _, key := range keys {
		name := d.fieldFor(key, fields)
		switch {
		case name != "":
			d.value(members[key], fields[name], path.Child(name))
		case hasValue(members[key]):
			d.unknownField(key, fields, path)
		}
	}
}

func (d *decoding) unknownField(key string, fields map[string]reflect.Value, path *field.Path) {
	if !d.unknown.full() {
		d.unknown.add(path.Child(key), "unknown field%s", suggestion(key, fields))
	}
}

func (d *decoding) fieldFor(key string, fields map[string]reflect.Value) string {
	if _, ok := fields[key]; ok {
		return key
	}
	for name := range fields {
		if d.FoldCase && strings.EqualFold(name, key) {
			return name
		}
	}
	return ""
}

func (d *decoding) mismatch(raw []byte, path *field.Path, want string) {
	got := string(raw)
	switch {
	case raw[0] == '{':
		got = "a mapping"
	case raw[0] == '[':
		got = "a list"
	case len(got) > 64:
		got = "a long value"
	}
	d.invalid.add(path, "must be %s, not %s", want, got)
}

func collectFields(v reflect.Value, into map[string]reflect.Value) {
	for i := range v.NumField() {
		f := v.Type().Field(i)
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			collectFields(v.Field(i), into)
		case name != "" && name != "-":
			into[name] = v.Field(i)
		}
	}
}

func hasValue(raw []byte) bool {
	var compact bytes.Buffer
	return json.Compact(&compact, raw) != nil || !slices.Contains([]string{"null", `""`, "{}", "[]"}, compact.String())
}

var oftenMistyped = strings.NewReplacer("s", "", "_", "", "-", "")

func suggestion(key string, fields map[string]reflect.Value) string {
	loose := func(s string) string { return oftenMistyped.Replace(strings.ToLower(s)) }
	key = loose(key)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if loose(name) == key {
			return fmt.Sprintf("; did you mean %s?", name)
		}
	}
	return ""
}
