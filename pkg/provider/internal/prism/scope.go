package prism

import (
	"cmp"
	"slices"
)

// defaultProject has the VMs that name no project, from Prism Central 7.6.
const defaultProject = "00000000-0000-0000-0000-000000000000"

// Scope says which projects can use an image, a subnet or a category. Only v4 reports
// it, from Prism Central 7.6. The zero value is open to all.
type Scope struct {
	Owner         string
	SharedWith    []string
	SharedWithAll bool
}

// InProject returns the entities that a project owns, or failing any, those that it can use.
// With no project that is the default one, and as a last resort any that the account sees.
func InProject[T any](project string, entities []T, scopeOf func(T) Scope) []T {
	id := cmp.Or(project, defaultProject)
	var owned, shared []T
	for _, e := range entities {
		switch s := scopeOf(e); {
		case s.Owner == id:
			owned = append(owned, e)
		case s.Owner == "" || s.SharedWithAll || slices.Contains(s.SharedWith, id):
			shared = append(shared, e)
		}
	}
	switch {
	case len(owned) > 0:
		return owned
	case len(shared) == 0 && project == "":
		return entities
	}
	return shared
}
