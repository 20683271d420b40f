package prismsim

import (
	"net/http"
	"slices"
)

// v3Category is a key, or with Value one of its values.
type v3Category struct {
	APIVersion     string     `json:"api_version,omitempty"`
	Name           string     `json:"name,omitempty"`
	Value          string     `json:"value,omitempty"`
	Description    string     `json:"description,omitempty"`
	Capabilities   unmodelled `json:"capabilities,omitempty"`
	AssignmentRule unmodelled `json:"assignment_rule,omitempty"`
}

func v3RenderCategory(c *Category) v3Category {
	return v3Category{APIVersion: v3Version, Name: c.Key, Value: c.Value, Description: c.Description}
}

func (s *Sim) checkCategoryKey(key string) *problem {
	if !slices.Contains(s.categoryKeys, key) {
		return notFound("category", key)
	}
	return nil
}

func (s *Sim) v3GetCategoryKey(c *call) (answer, *problem) {
	if p := s.checkCategoryKey(c.Target); p != nil {
		return refuse(p)
	}
	return ok(v3RenderCategory(&Category{Key: c.Target}))
}

func (s *Sim) v3PutCategoryKey(c *call) (answer, *problem) {
	var in v3Category
	var check checker
	check.add(c.decode(&in))
	check.require(in.Name == c.Target, "name: must be the name in the path")
	check.length("name", in.Name, 1, 64)
	if check.first != nil {
		return refuse(check.first)
	}
	s.addCategoryKey(in.Name)
	return ok(v3RenderCategory(&Category{Key: in.Name, Description: in.Description}))
}

func (s *Sim) v3DeleteCategoryKey(c *call) (answer, *problem) {
	if p := s.checkCategoryKey(c.Target); p != nil {
		return refuse(p)
	}
	if s.categories.find(func(v *Category) bool { return v.Key == c.Target }) != nil {
		return refuse(invalid("The category %s still has values.", c.Target))
	}
	s.categoryKeys = slices.DeleteFunc(s.categoryKeys, func(key string) bool { return key == c.Target })
	return ok(nil)
}

func (s *Sim) v3ListCategoryValues(c *call) (answer, *problem) {
	if p := s.checkCategoryKey(c.Target); p != nil {
		return refuse(p)
	}
	values := s.categories.where(func(v *Category) bool { return v.Key == c.Target })
	return v3List(s, c, "category", values, attributes[Category]{"value": func(v *Category) string { return v.Value }}, v3RenderCategory)
}

func (s *Sim) v3GetCategoryValue(c *call) (answer, *problem) {
	if p := s.checkCategoryKey(c.params[0]); p != nil {
		return refuse(p)
	}
	category := s.category(c.params[0], c.params[1])
	if category == nil {
		return refuse(&problem{http.StatusNotFound, "CATEGORY_NAME_VALUE_MISMATCH", "The category " + c.params[0] + " has no such value."})
	}
	return ok(v3RenderCategory(category))
}

func (s *Sim) v3PutCategoryValue(c *call) (answer, *problem) {
	key, value := c.params[0], c.params[1]
	var in v3Category
	var check checker
	check.add(s.checkCategoryKey(key))
	check.add(c.decode(&in))
	check.require(in.Value == "" || in.Value == value, "value: must be the value in the path")
	check.length("value", value, 1, 64)
	if check.first != nil {
		return refuse(check.first)
	}
	category := s.addCategory(key, value)
	category.Description = in.Description
	return ok(v3RenderCategory(category))
}

func (s *Sim) v3DeleteCategoryValue(c *call) (answer, *problem) {
	if p := s.deleteCategory(c, s.category(c.params[0], c.params[1])); p != nil {
		return refuse(p)
	}
	return ok(nil)
}

func (s *Sim) deleteCategory(c *call, category *Category) *problem {
	if category == nil {
		return notFound("category", c.Target)
	}
	on := func(categories map[string][]string) bool {
		return slices.Contains(categories[category.Key], category.Value)
	}
	if s.vms.find(func(v *vm) bool { return on(v.Settings.Categories) }) != nil || s.images.find(func(i *Image) bool { return on(i.Categories) }) != nil {
		return invalid("The category %s:%s is in use.", category.Key, category.Value)
	}
	s.categories.remove(category.UUID)
	return nil
}
