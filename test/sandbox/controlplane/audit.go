package controlplane

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// The log holds every write, and every request of a service account outside
// kube-system. Bodies are kept only for what service accounts do to Nodes.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- level: None
  users: [system:apiserver]
- level: Request
  userGroups: [system:serviceaccounts]
  verbs: [patch]
  resources: [{group: "", resources: [nodes]}]
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
- level: None
  userGroups: ["system:serviceaccounts:kube-system"]
- level: Metadata
  userGroups: [system:serviceaccounts]
`

// Request is one request that the API server answered.
type Request struct {
	Time time.Time
	// User is who the request acted as, after any impersonation.
	User string
	// Verb is the Kubernetes verb, such as list, patch or deletecollection.
	Verb                         string
	Group, Resource, Subresource string
	Namespace, Name              string
	DryRun                       bool
	// Code is the reply's HTTP status, and Message its explanation of a failure.
	Code    int
	Message string
	// Denied is true when the user lacked a permission, as opposed to being refused by a policy or webhook.
	Denied bool
	// Patch is the body of a service account's patch of a Node.
	Patch json.RawMessage
}

// IsWrite says whether the request asked to store something. Reviews and token requests do not.
func (r Request) IsWrite() bool {
	if r.DryRun || r.Subresource == "token" || r.Group == "authentication.k8s.io" || r.Group == "authorization.k8s.io" {
		return false
	}
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}

// String describes the request in one line.
func (r Request) String() string {
	resource := strings.TrimSuffix(r.Resource+"."+r.Group, ".")
	if r.Subresource != "" {
		resource += "/" + r.Subresource
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %s %s/%s: %d %s", r.User, r.Verb, resource, r.Namespace, r.Name, r.Code, r.Message))
}

// AuditLog reads the API server's audit log as it grows.
type AuditLog struct {
	path string

	mu       sync.Mutex
	offset   int64
	requests []Request
}

// Requests returns everything logged so far, oldest first. Callers must not change the result.
func (l *AuditLog) Requests() ([]Request, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	file, err := os.Open(l.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return nil, err
	}
	for reader := bufio.NewReader(file); ; {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			// A line with no end is still being written.
			return slices.Clip(l.requests), nil
		}
		var event auditv1.Event
		if err == nil {
			err = json.Unmarshal(line, &event)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.path, err)
		}
		l.offset += int64(len(line))
		l.requests = append(l.requests, request(&event))
	}
}

// Permissions that are checked after authorization, where the log records no decision.
var lateDenials = []string{
	"attempting to grant RBAC permissions not currently held",
	"refers to a resource you can't set finalizers on",
	"cannot set an ownerRef on a resource you can't delete",
	"user not permitted to approve requests with signerName",
}

func request(event *auditv1.Event) Request {
	r := Request{
		Time: event.RequestReceivedTimestamp.Time, User: event.User.Username, Verb: event.Verb,
		DryRun: strings.Contains(event.RequestURI, "dryRun="),
		Denied: event.Annotations["authorization.k8s.io/decision"] == "forbid",
	}
	if event.ImpersonatedUser != nil {
		r.User = event.ImpersonatedUser.Username
	}
	if ref := event.ObjectRef; ref != nil {
		r.Group, r.Resource, r.Subresource, r.Namespace, r.Name = ref.APIGroup, ref.Resource, ref.Subresource, ref.Namespace, ref.Name
	} else {
		r.Name = event.RequestURI
	}
	if status := event.ResponseStatus; status != nil {
		r.Code, r.Message = int(status.Code), status.Message
		r.Denied = r.Denied || slices.ContainsFunc(lateDenials, func(text string) bool { return strings.Contains(r.Message, text) })
	}
	if event.RequestObject != nil {
		r.Patch = event.RequestObject.Raw
	}
	return r
}
