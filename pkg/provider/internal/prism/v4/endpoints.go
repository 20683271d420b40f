package v4

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

// These are used at the oldest version that has what we need.
const (
	tasksPath        = "/api/prism/v4.0/config/tasks"
	clustersPath     = "/api/clustermgmt/v4.0/config/clusters"
	containersPath   = "/api/clustermgmt/v4.0/config/storage-containers"
	volumeGroupsPath = "/api/volumes/v4.0/config/volume-groups"
	projectsPath     = "/api/multidomain/v4.4.b1/config/projects"
)

// resource is a collection that we need at v4.oldest, and that has more for us at v4.better.
type resource struct {
	namespace, path string
	oldest, better  int
}

var (
	// VMs have a project from v4.1, and custom attributes from v4.2.
	vms = resource{"vmm", "ahv/config/vms", 1, 2}
	// Subnets have a list of Elements from v4.1. In their better version, these three belong to projects.
	subnets    = resource{"networking", "config/subnets", 1, 4}
	images     = resource{"vmm", "content/images", 1, 3}
	categories = resource{"prism", "config/categories", 0, 4}
)

func (r resource) at(minor int) string {
	return fmt.Sprintf("/api/%s/v4.%d/%s", r.namespace, minor, r.path)
}

// locate returns the resource's path at the better version if that is served, and otherwise at the oldest.
func (c *Client) locate(ctx context.Context, r resource) (path string, better bool, _ error) {
	newest, err := c.newest(ctx, r.namespace)
	if newest >= r.better {
		return r.at(r.better), true, err
	}
	return r.at(r.oldest), false, err
}

// How long an answer about versions is kept, and how long the lack of one.
const (
	versionLife = time.Hour
	doubtLife   = time.Minute
)

// versions has the newest v4.x of each namespace.
type versions struct {
	mu    sync.Mutex
	known map[string]version
}

type version struct {
	minor int
	until time.Time
}

var versionPattern = regexp.MustCompile(`^v4\.(\d+)(\.[ab]\d+)?$`)

// newest asks as the vendor's SDK does. Where Prism will not say, the oldest versions do.
func (c *Client) newest(ctx context.Context, namespace string) (int, error) {
	c.versions.mu.Lock()
	defer c.versions.mu.Unlock()
	v, now := c.versions.known[namespace], c.http.Now()
	if now.Before(v.until) {
		return v.minor, nil
	}
	var reply envelope[string]
	_, err := c.send(ctx, rest.Request{Operation: "get version", Method: http.MethodOptions, Path: "/api/" + namespace + "/unversioned/info", Result: &reply})
	if failure, failed := errors.AsType[*prism.Error](err); failed && (failure.Status == 0 || failure.RetryAfter > 0) {
		return 0, err
	}
	v.until = now.Add(versionLife)
	if errors.Is(err, prism.ErrUnavailable) {
		v.until = now.Add(doubtLife)
	}
	if match := versionPattern.FindStringSubmatch(reply.Data); match != nil {
		v.minor, _ = strconv.Atoi(match[1])
		if isPreview := match[2] != ""; isPreview {
			v.minor--
		}
	}
	c.versions.known[namespace] = v
	return v.minor, nil
}

// doubt goes back to the oldest versions of a path's namespace for a while.
func (v *versions) doubt(path string, now time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	namespace, _, _ := strings.Cut(strings.TrimPrefix(path, "/api/"), "/")
	v.known[namespace] = version{until: now.Add(doubtLife)}
}

var listVMs = rest.Endpoint{Name: "list VMs", PerSecond: 2}

// endpoint returns an operation's limit on the smallest Prism Central, from x-rate-limit in the specifications.
func endpoint(operation string) rest.Endpoint {
	e := rest.Endpoint{Name: operation, PerSecond: 5}
	switch operation {
	case listVMs.Name, "list all VMs", "detect API":
		return listVMs
	case "list tasks":
		e.PerSecond = 6
	case "get VM", "list clusters", "list storage containers", "list GPUs":
		e.PerSecond = 10
	case "list images":
		e.PerSecond = 15
	}
	return e
}
