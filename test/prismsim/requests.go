package prismsim

import (
	"slices"
	"strings"
	"time"
)

// Op names what a request asks for, in either dialect.
type Op string

// The operations that read.
const (
	GetUser               Op = "GetUser"
	GetVersion            Op = "GetVersion"
	GetVM                 Op = "GetVM"
	ListVMs               Op = "ListVMs"
	GetTask               Op = "GetTask"
	ListTasks             Op = "ListTasks"
	GetCluster            Op = "GetCluster"
	ListClusters          Op = "ListClusters"
	ListGPUs              Op = "ListGPUs"
	GetSubnet             Op = "GetSubnet"
	ListSubnets           Op = "ListSubnets"
	GetImage              Op = "GetImage"
	ListImages            Op = "ListImages"
	GetProject            Op = "GetProject"
	ListProjects          Op = "ListProjects"
	GetCategory           Op = "GetCategory"
	ListCategories        Op = "ListCategories"
	GetStorageContainer   Op = "GetStorageContainer"
	ListStorageContainers Op = "ListStorageContainers"
	GetVolumeGroup        Op = "GetVolumeGroup"
	ListVolumeGroups      Op = "ListVolumeGroups"
	GetIdentifiers        Op = "GetIdentifiers"
)

// The operations that write.
const (
	CreateVM          Op = "CreateVM"
	UpdateVM          Op = "UpdateVM"
	PowerOnVM         Op = "PowerOnVM"
	PowerOffVM        Op = "PowerOffVM"
	DeleteVM          Op = "DeleteVM"
	CreateImage       Op = "CreateImage"
	DeleteImage       Op = "DeleteImage"
	CreateCategory    Op = "CreateCategory"
	DeleteCategory    Op = "DeleteCategory"
	DetachVolumeGroup Op = "DetachVolumeGroup"
	DeleteVolumeGroup Op = "DeleteVolumeGroup"
	CreateIdentifiers Op = "CreateIdentifiers"
	DeleteIdentifiers Op = "DeleteIdentifiers"
)

// Unknown is a request for a path that the simulator does not serve.
const Unknown Op = "Unknown"

// Request is an entry in the request log. It holds no body and no credential.
type Request struct {
	Time   time.Time `json:"time"`
	Method string    `json:"method"`
	Path   string    `json:"path"`
	// Status is zero if the reply was dropped.
	Status int `json:"status"`
	Op     Op  `json:"op"`
	API    API `json:"api"`
	// Write is set for a request to change something, whether or not it did.
	// v3's lists are POSTs, but not writes.
	Write bool `json:"write"`
	// Client is the user agent.
	Client string `json:"client"`
	Auth   Auth   `json:"auth,omitempty"`
	// Target is the entity that the path names, or that the request created.
	Target string `json:"target,omitempty"`
}

// FromMAPI reports whether the vendor's v3 client sent the request, as it does
// for the Machine API's provider and for the test actuator.
func (r Request) FromMAPI() bool { return IsMAPI(r.Client) }

// IsMAPI reports whether a user agent is that of the vendor's v3 client.
func IsMAPI(userAgent string) bool { return strings.HasPrefix(userAgent, "nutanix/") }

// Requests returns the log, oldest first.
func (s *Sim) Requests() []Request { return s.RequestsSince(0) }

// RequestCount returns the length of the log, for RequestsSince.
func (s *Sim) RequestCount() int {
	defer s.enter()()
	return len(s.requests)
}

// RequestsSince returns the log less its first n entries.
func (s *Sim) RequestsSince(n int) []Request {
	defer s.enter()()
	return slices.Clone(s.requests[n:])
}

// Writes returns the log's writes.
func (s *Sim) Writes() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool { return !r.Write })
}

func (op Op) writes(method string) bool {
	if op == Unknown {
		return method != "GET" && method != "HEAD" && method != "OPTIONS"
	}
	return !strings.HasPrefix(string(op), "Get") && !strings.HasPrefix(string(op), "List")
}
