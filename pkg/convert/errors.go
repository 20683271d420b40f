package convert

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/capibridge/capibridge/pkg/internal/decode"
	"github.com/capibridge/capibridge/pkg/internal/placeholder"
)

// FieldError is what is wrong with one field.
type FieldError struct {
	// Field is the path from the root of the object, such as spec.replicas.
	Field string
	// Detail says what is wrong and, where it can, what to do.
	Detail string
	// Type is set for the faults that a caller may want to tell from the rest.
	Type FieldErrorType
}

// FieldErrorType is a kind of fault.
type FieldErrorType string

const (
	// MalformedUUID is a UUID that has neither the shape of one nor that of a placeholder.
	MalformedUUID FieldErrorType = "MalformedUUID"
	// UnknownField is a key that Options.AllowUnknownFields would let pass.
	UnknownField FieldErrorType = "UnknownField"
)

func (e FieldError) Error() string {
	if e.Field == "" {
		return e.Detail
	}
	return e.Field + ": " + e.Detail
}

// FieldErrors is every fault of one object. Each error that this package returns is one.
type FieldErrors []FieldError

func (e FieldErrors) Error() string {
	return strings.Join(e.strings(), "; ")
}

func (e FieldErrors) strings() []string {
	var out []string
	for _, f := range e {
		out = append(out, f.Error())
	}
	return out
}

func (e *FieldErrors) add(path *field.Path, format string, args ...any) {
	f := FieldError{Detail: fmt.Sprintf(format, args...)}
	if path != nil {
		f.Field = path.String()
	}
	*e = append(*e, f)
}

func fieldErrors(faults decode.Faults) FieldErrors {
	var out FieldErrors
	for _, fault := range faults {
		converted := FieldError{Field: fault.Field, Detail: fault.Detail}
		if fault.Unknown {
			converted.Type = UnknownField
		}
		out = append(out, converted)
	}
	return out
}

// conversion collects the findings about one object.
type conversion struct {
	Options
	// running is set for a bridged Machine whose VM exists. Its settings will
	// never make a VM, so a bad one must not keep it from being adopted.
	running bool

	unreadable     decode.Faults
	errs, warnings FieldErrors
}

func (c *conversion) fail(path *field.Path, format string, args ...any) {
	if !c.unreadable.Covers(path.String()) {
		c.errs.add(path, format, args...)
	}
}

func (c *conversion) warn(path *field.Path, format string, args ...any) {
	c.warnings.add(path, format, args...)
}

// cannotCreate reports a setting from which no VM could be made. The caller
// carries on with a value that the schema accepts.
func (c *conversion) cannotCreate(path *field.Path, format string, args ...any) {
	if c.running {
		c.warn(path, format+" (the VM exists, and is not affected)", args...)
		return
	}
	c.fail(path, format, args...)
}

func (c *conversion) notUUID(path *field.Path, value string) {
	before := len(c.errs)
	c.cannotCreate(path, "%s", invalid(value, "a UUID"))
	if len(c.errs) > before && !placeholder.Likely(value) {
		c.errs[before].Type = MalformedUUID
	}
}

func (c *conversion) err() error {
	if all := slices.Concat(fieldErrors(c.unreadable), c.errs); len(all) > 0 {
		return all
	}
	return nil
}
