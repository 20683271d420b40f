package prismsim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"
)

const (
	v3Prefix      = "/api/nutanix/v3/"
	v3Version     = "3.1"
	v3DefaultPage = 20
	v3LargestPage = 500
)

var v3Routes = []route{
	{http.MethodGet, "users/me", GetUser, (*Sim).v3GetUser},

	{http.MethodPost, "vms", CreateVM, (*Sim).v3CreateVM},
	{http.MethodPost, "vms/list", ListVMs, (*Sim).v3ListVMs},
	{http.MethodGet, "vms/*", GetVM, (*Sim).v3GetVM},
	{http.MethodPut, "vms/*", UpdateVM, (*Sim).v3UpdateVM},
	{http.MethodDelete, "vms/*", DeleteVM, (*Sim).v3DeleteVM},

	{http.MethodGet, "tasks/*", GetTask, (*Sim).v3GetTask},
	{http.MethodPost, "tasks/list", ListTasks, (*Sim).v3ListTasks},
	{http.MethodPost, "tasks/poll", ListTasks, (*Sim).v3PollTasks},

	{http.MethodPost, "idempotence_identifiers", CreateIdentifiers, (*Sim).v3CreateIdentifiers},
	{http.MethodGet, "idempotence_identifiers/*", GetIdentifiers, (*Sim).v3GetIdentifiers},
	{http.MethodDelete, "idempotence_identifiers/*", DeleteIdentifiers, (*Sim).v3DeleteIdentifiers},

	{http.MethodGet, "clusters/*", GetCluster, (*Sim).v3GetCluster},
	{http.MethodPost, "clusters/list", ListClusters, (*Sim).v3ListClusters},
	{http.MethodPost, "hosts/list", ListGPUs, (*Sim).v3ListHosts},
	{http.MethodGet, "subnets/*", GetSubnet, (*Sim).v3GetSubnet},
	{http.MethodPost, "subnets/list", ListSubnets, (*Sim).v3ListSubnets},
	{http.MethodGet, "projects/*", GetProject, (*Sim).v3GetProject},
	{http.MethodPost, "projects/list", ListProjects, (*Sim).v3ListProjects},

	{http.MethodPost, "images", CreateImage, (*Sim).v3CreateImage},
	{http.MethodPost, "images/list", ListImages, (*Sim).v3ListImages},
	{http.MethodGet, "images/*", GetImage, (*Sim).v3GetImage},
	{http.MethodDelete, "images/*", DeleteImage, (*Sim).v3DeleteImage},

	{http.MethodGet, "categories/*", GetCategory, (*Sim).v3GetCategoryKey},
	{http.MethodPut, "categories/*", CreateCategory, (*Sim).v3PutCategoryKey},
	{http.MethodDelete, "categories/*", DeleteCategory, (*Sim).v3DeleteCategoryKey},
	{http.MethodPost, "categories/*/list", ListCategories, (*Sim).v3ListCategoryValues},
	{http.MethodGet, "categories/*/*", GetCategory, (*Sim).v3GetCategoryValue},
	{http.MethodPut, "categories/*/*", CreateCategory, (*Sim).v3PutCategoryValue},
	{http.MethodDelete, "categories/*/*", DeleteCategory, (*Sim).v3DeleteCategoryValue},

	{http.MethodPost, "groups", ListStorageContainers, (*Sim).v3Groups},
	{http.MethodPost, "volume_groups/list", ListVolumeGroups, (*Sim).v3ListVolumeGroups},
	{http.MethodGet, "volume_groups/*", GetVolumeGroup, (*Sim).v3GetVolumeGroup},
	{http.MethodPut, "volume_groups/*", DetachVolumeGroup, (*Sim).v3UpdateVolumeGroup},
	{http.MethodDelete, "volume_groups/*", DeleteVolumeGroup, (*Sim).v3DeleteVolumeGroup},
}

// unmodelled is a field of the specification that is accepted and ignored.
type unmodelled = json.RawMessage

type v3Entity[Spec, Status any] struct {
	APIVersion string     `json:"api_version,omitempty"`
	Metadata   v3Metadata `json:"metadata"`
	Spec       *Spec      `json:"spec,omitempty"`
	Status     *Status    `json:"status,omitempty"`
}

// omitVersion is for an entity in a list, which states the version once.
func (e *v3Entity[Spec, Status]) omitVersion() { e.APIVersion = "" }

// v3Input is an entity less its status, which Prism refuses in a request.
type v3Input[Spec any] struct {
	APIVersion string     `json:"api_version"`
	Metadata   v3Metadata `json:"metadata"`
	Spec       Spec       `json:"spec"`
}

type v3Metadata struct {
	Kind                 string              `json:"kind"`
	UUID                 string              `json:"uuid,omitempty"`
	Name                 string              `json:"name,omitempty"`
	SpecVersion          int64               `json:"spec_version"`
	EntityVersion        string              `json:"entity_version,omitempty"`
	CreationTime         time.Time           `json:"creation_time,omitzero"`
	LastUpdateTime       time.Time           `json:"last_update_time,omitzero"`
	Project              *v3Reference        `json:"project_reference,omitempty"`
	Categories           map[string]string   `json:"categories,omitzero"`
	CategoriesMapping    map[string][]string `json:"categories_mapping,omitzero"`
	UseCategoriesMapping bool                `json:"use_categories_mapping,omitempty"`
	Owner                unmodelled          `json:"owner_reference,omitempty"`
	SpecHash             unmodelled          `json:"spec_hash,omitempty"`
	ShouldForceTranslate unmodelled          `json:"should_force_translate,omitempty"`
}

// categories follows the specification: the mapping counts only when asked for.
func (m v3Metadata) categories() map[string][]string {
	if m.UseCategoriesMapping {
		return m.CategoriesMapping
	}
	all := map[string][]string{}
	for key, value := range m.Categories {
		all[key] = []string{value}
	}
	return all
}

func (m v3Metadata) withCategories(categories map[string][]string) v3Metadata {
	m.Categories, m.CategoriesMapping = map[string]string{}, map[string][]string{}
	for key, values := range categories {
		for _, value := range values {
			m.Categories[key] = value
			m.CategoriesMapping[key] = values
		}
	}
	return m
}

type v3Reference struct {
	Kind string `json:"kind"`
	Name string `json:"name,omitempty"`
	UUID string `json:"uuid"`
}

func v3Ref(kind, uuid, name string) *v3Reference {
	if uuid == "" {
		return nil
	}
	return &v3Reference{Kind: kind, UUID: uuid, Name: name}
}

// reference returns the UUID of an optional reference.
func (c *checker) reference(field, kind string, r *v3Reference) string {
	if r == nil {
		return ""
	}
	c.require(r.Kind == kind, "%s.kind: must be %q", field, kind)
	c.require(uuidPattern.MatchString(r.UUID), "%s.uuid: %q is not a UUID", field, r.UUID)
	return r.UUID
}

var uuidPattern = regexp.MustCompile(`^[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}$`)

type v3Message struct {
	Message string `json:"message"`
	Reason  string `json:"reason"`
}

type v3Failure struct {
	APIVersion string      `json:"api_version"`
	Code       int         `json:"code"`
	State      string      `json:"state"`
	Messages   []v3Message `json:"message_list"`
}

func v3Error(p *problem) answer {
	return answer{p.status, v3Failure{v3Version, p.status, stateError, []v3Message{{p.message, p.reason}}}}
}

// v3Execution names a task: by a string in the reply to a write, and by a list
// in the reply to a read.
type v3Execution[T string | []string] struct {
	TaskUUID T `json:"task_uuid"`
}

type v3Pending struct {
	State     string              `json:"state"`
	Execution v3Execution[string] `json:"execution_context"`
}

func v3Accepted[Spec any](m v3Metadata, spec *Spec, state string, t *task) (answer, *problem) {
	return accepted(v3Entity[Spec, v3Pending]{v3Version, m, spec, &v3Pending{state, v3Execution[string]{t.uuid}}})
}

// v3Deleting is the reply to a delete, whose spec is an empty string.
func v3Deleting(t *task, p *problem) (answer, *problem) {
	if p != nil {
		return refuse(p)
	}
	return v3Accepted(v3Metadata{Kind: t.kind, UUID: t.entity}, new(string), stateDeleting, t)
}

type v3ListRequest struct {
	Kind          string     `json:"kind"`
	Filter        string     `json:"filter"`
	Offset        int        `json:"offset"`
	Length        *int64     `json:"length"`
	SortAttribute unmodelled `json:"sort_attribute"`
	SortOrder     unmodelled `json:"sort_order"`
}

type v3ListMetadata struct {
	Kind         string `json:"kind"`
	Filter       string `json:"filter,omitempty"`
	Offset       int    `json:"offset"`
	Length       int    `json:"length"`
	TotalMatches int    `json:"total_matches"`
}

type v3Page[W any] struct {
	APIVersion string         `json:"api_version"`
	Metadata   v3ListMetadata `json:"metadata"`
	Entities   []W            `json:"entities"`
}

// attributes are the properties by which a list can be filtered.
type attributes[T any] map[string]func(*T) string

func v3List[T, W any](s *Sim, c *call, kind string, all []*T, by attributes[T], wire func(*T) W) (answer, *problem) {
	var in v3ListRequest
	var check checker
	check.add(c.decode(&in))
	check.enum("kind", in.Kind, kind)
	check.require(in.Offset >= 0, "offset: must not be negative")
	length := min(int(cmp.Or(check.positive("length", in.Length), v3DefaultPage)), v3LargestPage)
	matches, p := fiql(in.Filter, all, by, s.opts.LooseFilters)
	if check.add(p); check.first != nil {
		return refuse(check.first)
	}
	page := matches
	if kind != "host" { // Prism ignores paging for hosts.
		page = window(s, c, matches, in.Offset, length)
	}
	entities := render(page, wire)
	for i := range entities {
		if e, isEntity := any(&entities[i]).(interface{ omitVersion() }); isEntity {
			e.omitVersion()
		}
	}
	return ok(v3Page[W]{v3Version, v3ListMetadata{kind, in.Filter, in.Offset, len(page), len(matches)}, entities})
}

func v3Get[T, W any](c *call, kind string, found *T, wire func(*T) W) (answer, *problem) {
	if found == nil {
		return refuse(notFound(kind, c.Target))
	}
	return ok(wire(found))
}

// fiql applies a filter in which ";" is and, "," is or, and each value is a
// regular expression.
func fiql[T any](filter string, all []*T, by attributes[T], loose bool) ([]*T, *problem) {
	if filter == "" {
		return all, nil
	}
	var alternatives []func(*T) bool
	for alternative := range strings.SplitSeq(filter, ",") {
		var terms []func(*T) bool
		for term := range strings.SplitSeq(alternative, ";") {
			name, value, negated := strings.Cut(term, "!=")
			if !negated {
				name, value, _ = strings.Cut(term, "==")
			}
			if !loose {
				value = "^(?:" + value + ")$"
			}
			pattern, err := regexp.Compile(value)
			if err != nil || by[name] == nil {
				return nil, invalid("filter: cannot evaluate %q", term)
			}
			terms = append(terms, func(v *T) bool { return pattern.MatchString(by[name](v)) != negated })
		}
		alternatives = append(alternatives, allOf(terms))
	}
	return (&table[T]{rows: all}).where(anyOf(alternatives)), nil
}

func allOf[T any](tests []func(*T) bool) func(*T) bool {
	return func(v *T) bool {
		for _, test := range tests {
			if !test(v) {
				return false
			}
		}
		return true
	}
}

func anyOf[T any](tests []func(*T) bool) func(*T) bool {
	return func(v *T) bool {
		for _, test := range tests {
			if test(v) {
				return true
			}
		}
		return false
	}
}
