// Package v4 speaks Prism Central's v4 APIs.
package v4

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

// Each namespace is used at the oldest version that has what we need. For vmm
// that is v4.1, the first whose VMs have a project.
const (
	vmsPath          = "/api/vmm/v4.1/ahv/config/vms"
	imagesPath       = "/api/vmm/v4.1/content/images"
	tasksPath        = "/api/prism/v4.0/config/tasks"
	categoriesPath   = "/api/prism/v4.0/config/categories"
	clustersPath     = "/api/clustermgmt/v4.0/config/clusters"
	containersPath   = "/api/clustermgmt/v4.0/config/storage-containers"
	subnetsPath      = "/api/networking/v4.0/config/subnets"
	volumeGroupsPath = "/api/volumes/v4.0/config/volume-groups"
	projectsPath     = "/api/multidomain/v4.4.b1/config/projects"

	pageSize = 100
)

// ProjectLister lists projects some other way. v4 has them only in a beta namespace.
type ProjectLister interface {
	Projects(ctx context.Context) ([]prism.Project, error)
}

// Client is the v4 dialect.
type Client struct {
	http     *rest.Client
	projects ProjectLister
}

var _ prism.API = (*Client)(nil)

// New returns the dialect. It makes no request.
func New(http *rest.Client, projects ProjectLister) *Client {
	return &Client{http: http, projects: projects}
}

// Version implements prism.API.
func (*Client) Version() prism.Version { return prism.V4 }

// Probe succeeds if Prism Central serves this dialect to this account.
func (c *Client) Probe(ctx context.Context) error {
	_, err := c.call(ctx, rest.Request{Operation: "detect API", Method: http.MethodGet, Path: vmsPath + "?$limit=1"})
	return err
}

func (c *Client) call(ctx context.Context, req rest.Request) (http.Header, error) {
	req.API, req.Explain = prism.V4, explain
	return c.http.Do(ctx, req)
}

// entity is anything with an ID, and a reference to such a thing.
type entity struct {
	ID string `json:"extId"`
}

func (e entity) id() string { return e.ID }

type envelope[T any] struct {
	Data T `json:"data"`
}

type appMessage struct {
	Message string `json:"message"`
	Code    string `json:"code"`
	// Path is set in a schema violation.
	Path string `json:"attributePath"`
}

func join(messages []appMessage) string {
	texts := make([]string, len(messages))
	for i, m := range messages {
		texts[i] = strings.TrimSpace(m.Path + " " + cmp.Or(m.Message, m.Code))
	}
	return strings.Join(texts, "; ")
}

// explain reads an ErrorResponse: a service's list of messages, or the gateway's schema violations.
func explain(body []byte) (string, bool) {
	var reply envelope[struct {
		Error json.RawMessage `json:"error"`
	}]
	if json.Unmarshal(body, &reply) != nil {
		return "", false
	}
	var messages []appMessage
	if json.Unmarshal(reply.Data.Error, &messages) == nil {
		return join(messages), len(messages) > 0
	}
	var schema struct {
		Error      string       `json:"error"`
		Violations []appMessage `json:"validationErrorMessages"`
	}
	if json.Unmarshal(reply.Data.Error, &schema) != nil {
		return "", false
	}
	return cmp.Or(join(schema.Violations), schema.Error), false
}

// equals is an OData comparison.
func equals(field, value string) string { return field + " eq " + literal(value) }

func literal(value string) string { return "'" + strings.ReplaceAll(value, "'", "''") + "'" }

func list[T interface{ id() string }](ctx context.Context, c *Client, operation, path, filter string) ([]T, error) {
	return rest.Collect(operation, T.id, func(page, _ int) ([]T, int, error) { return listPage[T](ctx, c, operation, path, filter, page) })
}

func listPage[T any](ctx context.Context, c *Client, operation, path, filter string, page int) (_ []T, total int, _ error) {
	query := "?$page=" + strconv.Itoa(page) + "&$limit=" + strconv.Itoa(pageSize)
	if filter != "" {
		query += "&$filter=" + strings.ReplaceAll(url.QueryEscape(filter), "+", "%20")
	}
	var reply struct {
		Data     []T `json:"data"`
		Metadata *struct {
			Total int `json:"totalAvailableResults"`
		} `json:"metadata"`
	}
	if _, err := c.call(ctx, rest.Request{Operation: operation, Method: http.MethodGet, Path: path + query, Result: &reply}); err != nil {
		return nil, 0, err
	}
	if reply.Metadata == nil {
		return nil, 0, rest.Malformed(operation, "metadata")
	}
	return reply.Data, reply.Metadata.Total, nil
}

// write makes a call and returns the ID in its reply, which is usually a task's.
func (c *Client) write(ctx context.Context, req rest.Request, token, etag string) (string, error) {
	var reply envelope[entity]
	req.Result, req.Header = &reply, http.Header{}
	req.Header.Set("NTNX-Request-Id", cmp.Or(token, uuid.NewString()))
	if etag != "" {
		req.Header.Set("If-Match", etag)
	}
	if _, err := c.call(ctx, req); err != nil {
		return "", err
	}
	if reply.Data.ID == "" {
		return "", rest.Malformed(req.Operation, "ID")
	}
	return reply.Data.ID, nil
}

// NewToken implements prism.API. The token is sent as the request's ID.
func (*Client) NewToken(context.Context) (string, error) { return uuid.NewString(), nil }

type task struct {
	entity
	Status      string       `json:"status"`
	Errors      []appMessage `json:"errorMessages"`
	LegacyError string       `json:"legacyErrorMessage"`
	Affected    []struct {
		entity
		Rel string `json:"rel"`
	} `json:"entitiesAffected"`
}

func (c *Client) convertTask(in task) prism.Task {
	out := prism.Task{ID: in.ID}
	switch in.Status {
	case "SUCCEEDED":
		out.State = prism.TaskSucceeded
	case "FAILED", "CANCELED":
		out.State, out.Message = prism.TaskFailed, c.http.Clean(cmp.Or(join(in.Errors), in.LegacyError, in.Status))
	}
	for _, e := range in.Affected {
		if strings.HasSuffix(e.Rel, ":vm") {
			out.VM = e.ID
		}
	}
	return out
}

// Task implements prism.API.
func (c *Client) Task(ctx context.Context, id string) (prism.Task, error) {
	const operation = "get task"
	var reply envelope[task]
	_, err := c.call(ctx, rest.Request{Operation: operation, Method: http.MethodGet, Path: tasksPath + "/" + rest.Segment(id), Result: &reply})
	if errors.Is(err, prism.ErrInvalid) {
		// The ID is all that can be wrong, as when it came from v3.
		return prism.Task{}, &prism.Error{Class: prism.ErrNotFound, Operation: operation}
	}
	if err != nil {
		return prism.Task{}, err
	}
	if reply.Data.Status == "" {
		return prism.Task{}, rest.Malformed(operation, "status")
	}
	return c.convertTask(reply.Data), nil
}

// Tasks implements prism.API.
func (c *Client) Tasks(ctx context.Context, ids []string) ([]prism.Task, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	terms := make([]string, len(ids))
	for i, id := range ids {
		terms[i] = equals("extId", id)
	}
	items, err := list[task](ctx, c, "list tasks", tasksPath, strings.Join(terms, " or "))
	out := make([]prism.Task, len(items))
	for i, item := range items {
		out[i] = c.convertTask(item)
	}
	return out, err
}
