package prismsim

import "slices"

// defaultProject owns whatever is created on 7.6 with no project.
const defaultProject = "00000000-0000-0000-0000-000000000000"

// Scope says which projects can use an image, a subnet or a category. It counts
// from 7.6. The zero value is open to all.
type Scope struct {
	// Project owns the entity.
	Project string
	// SharedWith is for subnets and categories.
	SharedWith []string
	// SharedWithAll is for images and categories.
	SharedWithAll bool
}

// inScope says whether a VM of a project, or of none, can use an entity.
func (s *Sim) inScope(of Scope, project string) bool {
	if project == "" {
		project = defaultProject
	}
	return !s.release().projectScopes || of.Project == "" || of.Project == project || of.SharedWithAll || slices.Contains(of.SharedWith, project)
}

// newScope is the scope of an entity that a request creates.
func (s *Sim) newScope(project string) Scope {
	if project == "" && s.release().projectScopes {
		project = defaultProject
	}
	return Scope{Project: project}
}

type v4Scope struct {
	Project       string   `json:"projectExtId,omitempty"`
	SharedWith    []string `json:"sharedWithProjects,omitempty"`
	SharedWithAll bool     `json:"isSharedWithAllProjects,omitempty"`
}

// scopesSince is the first v4.x of each namespace whose models have a scope.
var scopesSince = map[string]int{"vmm": 3, "prism": 4, "networking": 4}

func (c *call) hasScopes() bool { return c.minor >= scopesSince[c.namespace] }

// scope leaves out what the version asked for does not have.
func (c *call) scope(of Scope) v4Scope {
	if !c.hasScopes() {
		return v4Scope{}
	}
	return v4Scope(of)
}

// AddProjectCategory adds a category value that a project owns. Other projects can have the same one.
func (s *Sim) AddProjectCategory(key, value string, scope Scope) Category {
	defer s.enter()()
	return *s.putCategory(key, value, scope)
}

// categoryFor returns the category that a project means by a key and a value.
func (s *Sim) categoryFor(key, value, project string) *Category {
	var usable *Category
	for _, c := range s.categories.rows {
		if c.Key == key && c.Value == value && s.inScope(c.Scope, project) && (usable == nil || c.Scope.Project == project) {
			usable = c
		}
	}
	return usable
}
