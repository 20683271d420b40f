package prismsim

import (
	"bytes"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Defect makes the simulator break one thing that clients assume of Prism Central.
// No real release is known to have any of them.
type Defect string

// The defects.
const (
	IgnoresReservedUUID   Defect = "v3 gives a VM a UUID of its own choosing"
	RefusesReservedUUID   Defect = "v3 refuses a VM that comes with a UUID"
	RepeatsMakeVMs        Defect = "a repeated create makes another VM"
	ListsLag              Defect = "a new VM is in no list for ten minutes"
	RefusalsMakeVMs       Defect = "a create is refused, and makes its VM"
	DeniesNewVMs          Defect = "a new VM is denied for a minute"
	BareNotFound          Defect = "a missing entity gets a gateway's 404"
	ShortFilters          Defect = "a filter of over 20 terms is refused"
	LiteralFilters        Defect = "a dot in a v3 filter matches only a dot"
	NoPrefixFilters       Defect = "VMs cannot be listed by the start of their name"
	NoTaskStatusFilter    Defect = "tasks cannot be listed by status"
	NoSessions            Defect = "no reply sets a cookie"
	NoV4Networking        Defect = "v4 has no networking namespace"
	NoVersionInfo         Defect = "v4 does not say which versions it serves"
	NoLimitHeaders        Defect = "v4 does not state an endpoint's limit"
	NoClusterVersions     Defect = "a cluster does not say what it runs"
	RefusesIgnition       Defect = "both APIs take only a cloud-config, on any AOS"
	OtherTaskRelation     Defect = "a v4 task calls its VM something else"
	CreatesVMsOn          Defect = "v4 reports a new VM as on"
	DropsCustomAttributes Defect = "v4 does not report custom attributes"
	CountsAllGPUs         Defect = "assignable is not a count of free devices"
	OmitsImageSizes       Defect = "v4 gives no image a size"
	NamelessContainers    Defect = "v3's groups leave out a container's name"
)

// Break gives the simulator a defect from now on.
func (s *Sim) Break(d Defect) {
	defer s.enter()()
	s.defects = append(s.defects, d)
}

func (s *Sim) has(d Defect) bool { return slices.Contains(s.defects, d) }

// rewrite is a defect that only changes the text of a reply.
type rewrite struct {
	op      Op
	pattern *regexp.Regexp
	with    string
}

var rewrites = map[Defect]rewrite{
	NoClusterVersions:     {ListClusters, regexp.MustCompile(`"version":"[^"]*"`), `"version":""`},
	OtherTaskRelation:     {GetTask, regexp.MustCompile(`:config:vm"`), `:config:machine"`},
	CreatesVMsOn:          {GetVM, regexp.MustCompile(`"powerState":"OFF"`), `"powerState":"ON"`},
	DropsCustomAttributes: {GetVM, regexp.MustCompile(`"customAttributes":\[[^]]*\]`), `"customAttributes":[]`},
	CountsAllGPUs:         {ListGPUs, regexp.MustCompile(`"assignable":\d+`), `"assignable":16`},
	OmitsImageSizes:       {ListImages, regexp.MustCompile(`"sizeBytes":\d+`), `"sizeBytes":0`},
	NamelessContainers:    {ListStorageContainers, regexp.MustCompile(`"container_name"`), `"name"`},
}

// serveWithDefects is handle, as the defects distort its request and its reply.
func (s *Sim) serveWithDefects(c *call, handle handler) (answer, *problem) {
	if len(s.defects) == 0 {
		return handle(s, c)
	}
	if s.has(NoSessions) {
		c.header.Del("Set-Cookie")
	}
	if s.has(NoLimitHeaders) {
		c.header.Del("X-Api-Ratelimit-Limit")
	}
	if s.has(NoV4Networking) && c.namespace == "networking" || s.has(NoVersionInfo) && c.Method == http.MethodOptions {
		return noSuchPath()
	}
	if p := s.distortRequest(c); p != nil {
		return refuse(p)
	}
	a, p := handle(s, c)
	switch {
	case p != nil && p.status == http.StatusNotFound && s.has(BareNotFound):
		return noSuchPath()
	case p != nil:
		return refuse(p)
	case c.Op == CreateVM && s.has(RefusalsMakeVMs):
		return refuse(invalid("Request could not be processed."))
	}
	for _, d := range s.defects {
		if r := rewrites[d]; r.op == c.Op {
			text, err := json.Marshal(a.body)
			if err != nil {
				panic(err) // The wire types are plain data.
			}
			a.body = json.RawMessage(r.pattern.ReplaceAll(text, []byte(r.with)))
		}
	}
	return a, nil
}

func (s *Sim) distortRequest(c *call) *problem {
	switch c.Op {
	case CreateVM:
		return s.distortCreate(c)
	case GetVM:
		if v := s.vms.get(c.Target); s.has(DeniesNewVMs) && v != nil && v.listedAt.After(c.Time) {
			return notFound("VM", c.Target)
		}
	case ListVMs, ListTasks:
		return s.distortFilter(c)
	}
	return nil
}

// metadataUUID finds the UUID in a v3 create, whose kind comes first.
var metadataUUID = regexp.MustCompile(`"kind":"vm","uuid":"([^"]*)"`)

var userDataField = regexp.MustCompile(`"(cloudInitScript|user_data)"`)

func (s *Sim) distortCreate(c *call) *problem {
	if reserved := metadataUUID.FindSubmatch(c.body); reserved != nil {
		id := s.identifiers[string(reserved[1])]
		if s.has(RefusesReservedUUID) {
			return invalid("metadata.uuid: is read-only")
		}
		if repeated := id != nil && id.task != nil; s.has(IgnoresReservedUUID) || s.has(RepeatsMakeVMs) && repeated {
			c.body = bytes.Replace(c.body, reserved[0], []byte(`"kind":"vm"`), 1)
		}
	}
	switch {
	case s.has(RepeatsMakeVMs):
		clear(s.requestIDs)
	case s.has(ListsLag):
		c.fault.ListDelay = 10 * time.Minute
	case s.has(DeniesNewVMs):
		c.fault.ListDelay = time.Minute
	case s.has(RefusesIgnition) && userDataField.Match(c.body):
		c.fault.FailTask = "The cloud-init script must start with #cloud-config."
	}
	return nil
}

func (s *Sim) distortFilter(c *call) *problem {
	filter := c.http.URL.Query().Get("$filter") + string(c.body)
	switch {
	case s.has(ShortFilters) && strings.Count(filter, " or ")+strings.Count(filter, ",vm_name") >= 20:
		return invalid("The filter has too many terms.")
	case s.has(NoTaskStatusFilter) && strings.Contains(filter, "status eq"), s.has(NoPrefixFilters) && strings.Contains(filter, "startswith("):
		return invalid("$filter: cannot evaluate %q", filter)
	case s.has(NoPrefixFilters):
		c.body = bytes.ReplaceAll(c.body, []byte(".*"), nil)
	case s.has(LiteralFilters):
		c.body = bytes.ReplaceAll(c.body, []byte("."), []byte("[.]"))
	}
	return nil
}
