package prismsim

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	v4DefaultPage = 50
	v4LargestPage = 100
)

// In these paths the version, which follows the namespace, is left out.
var v4Routes = []route{
	{http.MethodOptions, "*/info", GetVersion, (*Sim).v4GetVersion},

	{http.MethodPost, "vmm/ahv/config/vms", CreateVM, v4Async((*Sim).v4CreateVM)},
	{http.MethodGet, "vmm/ahv/config/vms", ListVMs, (*Sim).v4ListVMs},
	{http.MethodGet, "vmm/ahv/config/vms/*", GetVM, (*Sim).v4GetVM},
	{http.MethodDelete, "vmm/ahv/config/vms/*", DeleteVM, v4OnVM((*Sim).deleteVM)},
	{http.MethodPost, "vmm/ahv/config/vms/*/$actions/power-on", PowerOnVM, v4OnVM(v4SetPower(PowerOn))},
	{http.MethodPost, "vmm/ahv/config/vms/*/$actions/power-off", PowerOffVM, v4OnVM(v4SetPower(PowerOff))},
	{http.MethodPost, "vmm/ahv/config/vms/*/$actions/add-custom-attributes", UpdateVM, since(2, v4OnVM((*Sim).v4AddCustomAttributes))},

	{http.MethodPost, "vmm/content/images", CreateImage, v4Async((*Sim).v4CreateImage)},
	{http.MethodGet, "vmm/content/images", ListImages, (*Sim).v4ListImages},
	{http.MethodGet, "vmm/content/images/*", GetImage, (*Sim).v4GetImage},
	{http.MethodDelete, "vmm/content/images/*", DeleteImage, v4Async((*Sim).deleteImage)},

	{http.MethodGet, "prism/config/tasks", ListTasks, (*Sim).v4ListTasks},
	{http.MethodGet, "prism/config/tasks/*", GetTask, (*Sim).v4GetTask},
	{http.MethodPost, "prism/config/categories", CreateCategory, (*Sim).v4CreateCategory},
	{http.MethodGet, "prism/config/categories", ListCategories, (*Sim).v4ListCategories},
	{http.MethodGet, "prism/config/categories/*", GetCategory, (*Sim).v4GetCategory},
	{http.MethodDelete, "prism/config/categories/*", DeleteCategory, (*Sim).v4DeleteCategory},

	{http.MethodGet, "clustermgmt/config/clusters", ListClusters, (*Sim).v4ListClusters},
	{http.MethodGet, "clustermgmt/config/clusters/*", GetCluster, (*Sim).v4GetCluster},
	{http.MethodGet, "clustermgmt/config/clusters/*/physical-gpu-profiles", ListGPUs, v4ListGPUs(false)},
	{http.MethodGet, "clustermgmt/config/clusters/*/virtual-gpu-profiles", ListGPUs, v4ListGPUs(true)},
	{http.MethodGet, "clustermgmt/config/storage-containers", ListStorageContainers, (*Sim).v4ListContainers},
	{http.MethodGet, "clustermgmt/config/storage-containers/*", GetStorageContainer, (*Sim).v4GetContainer},

	{http.MethodGet, "networking/config/subnets", ListSubnets, (*Sim).v4ListSubnets},
	{http.MethodGet, "networking/config/subnets/*", GetSubnet, (*Sim).v4GetSubnet},
	{http.MethodGet, "multidomain/config/projects", ListProjects, (*Sim).v4ListProjects},
	{http.MethodGet, "multidomain/config/projects/*", GetProject, (*Sim).v4GetProject},

	{http.MethodGet, "volumes/config/volume-groups", ListVolumeGroups, (*Sim).v4ListVolumeGroups},
	{http.MethodGet, "volumes/config/volume-groups/*", GetVolumeGroup, (*Sim).v4GetVolumeGroup},
	{http.MethodDelete, "volumes/config/volume-groups/*", DeleteVolumeGroup, v4Async((*Sim).deleteVolumeGroup)},
	{http.MethodPost, "volumes/config/volume-groups/*/$actions/detach-vm", DetachVolumeGroup, v4Async((*Sim).v4DetachVM)},
}

var v4Path = regexp.MustCompile(`^/api/([a-z]+)/(?:v4\.(\d)(?:\.[ab]\d)?|unversioned)/(.+)$`)

// v4Segments returns a path's namespace, then what follows its version, and the x of that v4.x.
func v4Segments(path string) (segments []string, minor int) {
	m := v4Path.FindStringSubmatch(path)
	if m == nil {
		return nil, 0
	}
	minor, _ = strconv.Atoi(m[2])
	return strings.Split(m[1]+"/"+m[3], "/"), minor
}

// v4Object begins every v4 object. Its type selects among the members of a union.
type v4Object struct {
	Type     string     `json:"$objectType,omitempty"`
	Reserved unmodelled `json:"$reserved,omitempty"`
	Unknown  unmodelled `json:"$unknownFields,omitempty"`
}

// reserved is on every object in a reply. The vendor's SDK keeps an entity's ETag there.
type reserved struct{}

const reservedJSON = `{"$fv":"v4.r0"}`

func (reserved) MarshalJSON() ([]byte, error) { return []byte(reservedJSON), nil }

func typed(name string) v4Object { return v4Object{Type: name, Reserved: unmodelled(reservedJSON)} }

type v4Reference struct {
	v4Object
	ExtID string `json:"extId"`
}

func v4Ref(objectType, id string) *v4Reference {
	if id == "" {
		return nil
	}
	return &v4Reference{typed(objectType), id}
}

// extID returns the UUID of an optional reference.
func (c *checker) extID(field string, r *v4Reference) string {
	if r == nil {
		return ""
	}
	c.require(uuidPattern.MatchString(r.ExtID), "%s.extId: %q is not a UUID", field, r.ExtID)
	return r.ExtID
}

type v4Reply[T any] struct {
	// An empty list has no data at all.
	Data     T          `json:"data,omitzero"`
	Metadata v4Metadata `json:"metadata"`
	Reserved reserved   `json:"$reserved"`
}

type v4Metadata struct {
	Total *int `json:"totalAvailableResults,omitempty"`
}

type v4Message struct {
	v4Object
	Message  string `json:"message"`
	Severity string `json:"severity"`
	Code     string `json:"code"`
	Group    string `json:"errorGroup"`
	Locale   string `json:"locale"`
}

type v4Failure[T any] struct {
	v4Object
	Error T `json:"error"`
}

// v4SchemaFailure is the other member of the error union: an object, not a list.
type v4SchemaFailure struct {
	v4Object
	Timestamp time.Time         `json:"timestamp"`
	Status    int               `json:"statusCode"`
	Error     string            `json:"error"`
	Path      string            `json:"path"`
	Messages  []v4SchemaMessage `json:"validationErrorMessages"`
}

type v4SchemaMessage struct {
	Location string `json:"location"`
	Message  string `json:"message"`
}

func v4AppMessage(namespace, code, group, message string) v4Message {
	return v4Message{typed(namespace + ".v4.error.AppMessage"), message, "ERROR", code, group, "en_US"}
}

func v4Error(c *call, p *problem) answer {
	namespace := cmp.Or(c.namespace, "prism")
	failure, status := typed(namespace+".v4.error.ErrorResponse"), p.status
	if status == http.StatusUnprocessableEntity {
		status = http.StatusBadRequest
	}
	if p.reason == "INVALID_REQUEST" {
		return answer{status, v4Reply[v4Failure[v4SchemaFailure]]{Data: v4Failure[v4SchemaFailure]{failure, v4SchemaFailure{
			typed(namespace + ".v4.error.SchemaValidationError"), c.Time.UTC(), status, http.StatusText(status), c.Path,
			[]v4SchemaMessage{{"body", p.message}},
		}}}}
	}
	code, group := fmt.Sprintf("%s-%d", strings.ToUpper(namespace), status), p.reason
	if status == http.StatusNotFound && strings.HasSuffix(string(c.Op), "VM") {
		code, group = "VMM-30100", "VM_NOT_FOUND"
	}
	if status == http.StatusPreconditionRequired {
		code = "PLAT-10004"
	}
	messages := []v4Message{v4AppMessage(namespace, code, group, p.message)}
	return answer{status, v4Reply[v4Failure[[]v4Message]]{Data: v4Failure[[]v4Message]{failure, messages}}}
}

func (s *Sim) v4GetVersion(c *call) (answer, *problem) {
	return ok(v4Reply[string]{Data: fmt.Sprint("v4.", s.release().newest[c.namespace])})
}

func v4Get[T, W any](c *call, kind string, found *T, wire func(*T) W) (answer, *problem) {
	if found == nil {
		return refuse(notFound(kind, c.Target))
	}
	return ok(v4Reply[W]{Data: wire(found)})
}

func v4List[T, W any](s *Sim, c *call, all []*T, by attributes[T], wire func(*T) W) (answer, *problem) {
	query := c.http.URL.Query()
	var check checker
	for name := range query {
		check.enum("query parameter", name, "$filter", "$page", "$limit", "$orderby", "$select", "$expand")
	}
	page, err := strconv.Atoi(cmp.Or(query.Get("$page"), "0"))
	check.require(err == nil && page >= 0, "$page: must not be negative")
	limit, err := strconv.Atoi(cmp.Or(query.Get("$limit"), strconv.Itoa(v4DefaultPage)))
	check.require(err == nil && limit >= 1 && limit <= v4LargestPage, "$limit: must be 1 to %d", v4LargestPage)
	matches, p := odata(query.Get("$filter"), all, by)
	check.add(p)
	if order := query.Get("$orderby"); order != "" {
		name, direction, _ := strings.Cut(order, " ")
		check.require(by[name] != nil, "$orderby: cannot sort by %q", name)
		check.enum("$orderby", direction, "asc", "desc")
		if check.first == nil {
			matches = slices.SortedStableFunc(slices.Values(matches), func(a, b *T) int { return cmp.Compare(by[name](a), by[name](b)) })
		}
		if direction == "desc" {
			slices.Reverse(matches)
		}
	}
	if check.first != nil {
		return refuse(check.first)
	}
	if s.opts.PageLimit > 0 {
		limit = min(limit, s.opts.PageLimit)
	}
	reply := v4Reply[[]W]{Metadata: v4Metadata{new(len(matches))}}
	if items := window(s, c, matches, page*limit, limit); len(items) > 0 {
		reply.Data = render(items, wire)
	}
	return ok(reply)
}

// v4Async serves a write that starts a task. Its request ID makes it idempotent.
func v4Async(start func(*Sim, *call) (*task, *problem)) handler {
	return func(s *Sim, c *call) (answer, *problem) {
		id := c.http.Header.Get("Ntnx-Request-Id")
		if !uuidPattern.MatchString(id) {
			return refuse(invalid("The header NTNX-Request-Id must be a UUID."))
		}
		var p *problem
		t := s.requestIDs[id]
		switch {
		case t == nil:
			t, p = start(s, c)
		case t.op != c.Op || (c.Target != "" && c.Target != t.entity):
			p = invalid("The NTNX-Request-Id %s was used for another request.", id)
		default:
			t, p = s.replay(c, t)
		}
		if p != nil {
			return refuse(p)
		}
		s.requestIDs[id] = t
		return accepted(v4Reply[*v4Reference]{Data: v4Ref("prism.v4.config.TaskReference", v4TaskID(t))})
	}
}

// v4OnVM serves a write to a VM, which must quote the VM's current ETag. That is
// checked only when the task's turn comes, so a write that queues behind another fails too.
func v4OnVM(start func(*Sim, *call, *vm) (*task, *problem)) handler {
	return v4Async(func(s *Sim, c *call) (*task, *problem) {
		v := s.v4VisibleVM(c.Target)
		if v != nil && c.fault.StaleETag {
			v.version++
		}
		switch match := c.http.Header.Get("If-Match"); {
		case v == nil:
			return nil, notFound("VM", c.Target)
		case match == "":
			return nil, &problem{http.StatusPreconditionRequired, "MISSING_ETAG_HEADER", "The header If-Match is required."}
		case match != v.etag(), v.busy() != nil && (c.Op != DeleteVM || v.State != stateDeleting):
			return s.failOnETag(c, v), nil
		}
		return start(s, c, v)
	})
}

func (s *Sim) failOnETag(c *call, v *vm) *task {
	takes := s.opts.Profile.Update
	if v.busy() != nil {
		takes += v.lastTask.due.Sub(c.Time)
	}
	t := s.startTask(c, work{kind: "vm", entity: v.UUID, takes: takes, do: func(time.Time) string {
		return "The VM has changed since it was read."
	}})
	t.errorGroup = "VM_ETAG_MISMATCH"
	return t
}

func (v *vm) etag() string { return derivedUUID(v.UUID, "etag", v.version) }
