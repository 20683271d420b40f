package decode

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Fault is why one field could not be read.
type Fault struct {
	// Field is the path from the root of the object, such as spec.replicas.
	Field  string
	Detail string
	// Unknown is true of a key that the struct has no field for.
	Unknown bool
}

func (f Fault) Error() string {
	if f.Field == "" {
		return f.Detail
	}
	return f.Field + ": " + f.Detail
}

// Faults is a list of them, in the order of the fields.
type Faults []Fault

// Covers says whether the list has a fault at path or at a field that holds it.
// A value that could not be read should not be reported again as missing.
func (f Faults) Covers(path string) bool {
	return slices.ContainsFunc(f, func(fault Fault) bool {
		rest, ok := strings.CutPrefix(path, fault.Field)
		return ok && (rest == "" || fault.Field == "" || rest[0] == '.' || rest[0] == '[')
	})
}

// maxFaults keeps Covers quick. A full list ends with a fault of the whole object, which covers every field.
const maxFaults = 200

func (f Faults) full() bool { return len(f) > maxFaults }

func (f *Faults) add(path *field.Path, format string, args ...any) {
	if len(*f) == maxFaults {
		*f = append(*f, Fault{Detail: fmt.Sprintf("has over %d fields that cannot be read", maxFaults)})
	}
	if f.full() {
		return
	}
	fault := Fault{Detail: fmt.Sprintf(format, args...)}
	if path != nil {
		fault.Field = path.String()
	}
	*f = append(*f, fault)
}
