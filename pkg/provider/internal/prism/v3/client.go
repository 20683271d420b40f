// Package v3 speaks Prism Central's v3 API.
package v3

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"k8s.io/utils/clock"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

const (
	basePath = "/api/nutanix/v3"
	pageSize = 250

	// Tokens are fetched in bulk, and handed out only while most of their life is ahead.
	tokenBatch  = 64
	tokenLife   = 7 * 24 * time.Hour
	tokenMaxAge = time.Hour
)

// Client is the v3 dialect.
type Client struct {
	http  *rest.Client
	clock clock.PassiveClock

	mu      sync.Mutex
	tokens  []string
	fetched time.Time
}

var _ prism.API = (*Client)(nil)

// New returns the dialect. It makes no request.
func New(http *rest.Client, c clock.PassiveClock) *Client { return &Client{http: http, clock: c} }

// Version implements prism.API.
func (*Client) Version() prism.Version { return prism.V3 }

func (c *Client) call(ctx context.Context, operation, method, path string, body, result any, secrets ...string) error {
	_, err := c.http.Do(ctx, rest.Request{
		API: prism.V3, Operation: operation, Method: method, Path: basePath + path,
		Body: body, Result: result, Secrets: secrets, Explain: explain,
	})
	return err
}

type reference struct {
	Kind string `json:"kind"`
	UUID string `json:"uuid"`
}

// refer returns nil for an empty UUID.
func refer(kind, uuid string) *reference {
	if uuid == "" {
		return nil
	}
	return &reference{Kind: kind, UUID: uuid}
}

type message struct {
	Message string `json:"message"`
	Reason  string `json:"reason"`
}

func join(messages []message) string {
	texts := make([]string, len(messages))
	for i, m := range messages {
		texts[i] = cmp.Or(m.Message, m.Reason)
	}
	return strings.Join(texts, "; ")
}

func explain(body []byte) (string, bool) {
	var reply struct {
		Messages []message `json:"message_list"`
	}
	if json.Unmarshal(body, &reply) != nil {
		return "", false
	}
	missing := slices.ContainsFunc(reply.Messages, func(m message) bool {
		return strings.HasSuffix(m.Reason, "NOT_FOUND") || m.Reason == "CATEGORY_NAME_VALUE_MISMATCH"
	})
	return join(reply.Messages), missing
}

// entity is the part of every entity that identifies it.
type entity struct {
	Metadata struct {
		UUID    string `json:"uuid"`
		Created string `json:"creation_time"`
		// Categories has one value for each key, and CategoryValues has them all.
		Categories     map[string]string   `json:"categories"`
		CategoryValues map[string][]string `json:"categories_mapping"`
	} `json:"metadata"`
}

func (e entity) id() string { return e.Metadata.UUID }

type listRequest struct {
	Kind   string `json:"kind"`
	Filter string `json:"filter,omitempty"`
	Length int    `json:"length"`
	Offset int    `json:"offset"`
}

func list[T interface{ id() string }](ctx context.Context, c *Client, operation, path, kind, filter string) ([]T, error) {
	return rest.Collect(operation, T.id, func(_, offset int) ([]T, int, error) {
		return listPage[T](ctx, c, operation, path, listRequest{Kind: kind, Filter: filter, Length: pageSize, Offset: offset})
	})
}

func listPage[T any](ctx context.Context, c *Client, operation, path string, request listRequest) (_ []T, total int, _ error) {
	var reply struct {
		Metadata *struct {
			Total int `json:"total_matches"`
		} `json:"metadata"`
		Entities []T `json:"entities"`
	}
	if err := c.call(ctx, operation, http.MethodPost, path+"/list", request, &reply); err != nil {
		return nil, 0, err
	}
	if reply.Metadata == nil {
		return nil, 0, rest.Malformed(operation, "metadata")
	}
	return reply.Entities, reply.Metadata.Total, nil
}

// taskIDs is a string in the reply to a write, and an array elsewhere.
type taskIDs []string

func (t *taskIDs) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*t = taskIDs{one}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(t))
}

// write makes a call that starts a task.
func (c *Client) write(ctx context.Context, operation, method, path string, body any, secrets ...string) (prism.Accepted, error) {
	var reply struct {
		entity
		Status struct {
			Context struct {
				Tasks taskIDs `json:"task_uuid"`
			} `json:"execution_context"`
		} `json:"status"`
	}
	if err := c.call(ctx, operation, method, path, body, &reply, secrets...); err != nil {
		return prism.Accepted{}, err
	}
	tasks := reply.Status.Context.Tasks
	if len(tasks) == 0 || tasks[0] == "" {
		return prism.Accepted{}, rest.Malformed(operation, "task")
	}
	return prism.Accepted{Task: tasks[0], UUID: reply.id()}, nil
}

// NewToken implements prism.API. The token becomes the new entity's UUID.
func (c *Client) NewToken(ctx context.Context) (string, error) {
	const operation = "reserve UUIDs"
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.tokens) == 0 || c.clock.Since(c.fetched) > tokenMaxAge {
		request := struct {
			Client  string `json:"client_identifier"`
			Count   int    `json:"count"`
			Minutes int    `json:"valid_duration_in_minutes"`
		}{uuid.NewString(), tokenBatch, int(tokenLife.Minutes())}
		var reply struct {
			UUIDs []string `json:"uuid_list"`
		}
		if err := c.call(ctx, operation, http.MethodPost, "/idempotence_identifiers", request, &reply); err != nil {
			return "", err
		}
		if len(reply.UUIDs) == 0 {
			return "", rest.Malformed(operation, "UUIDs")
		}
		c.tokens, c.fetched = reply.UUIDs, c.clock.Now()
	}
	token := c.tokens[0]
	c.tokens = c.tokens[1:]
	return token, nil
}

// Task implements prism.API.
func (c *Client) Task(ctx context.Context, id string) (prism.Task, error) {
	const operation = "get task"
	var reply struct {
		Status   string      `json:"status"`
		Detail   string      `json:"error_detail"`
		Entities []reference `json:"entity_reference_list"`
	}
	if err := c.call(ctx, operation, http.MethodGet, "/tasks/"+rest.Segment(id), nil, &reply); err != nil {
		return prism.Task{}, err
	}
	task := prism.Task{ID: id}
	switch reply.Status {
	case "":
		return prism.Task{}, rest.Malformed(operation, "status")
	case "INVALID_UUID":
		return prism.Task{}, &prism.Error{Class: prism.ErrNotFound, Operation: operation}
	case "SUCCEEDED":
		task.State = prism.TaskSucceeded
	case "FAILED", "ABORTED":
		task.State, task.Message = prism.TaskFailed, c.http.Clean(cmp.Or(reply.Detail, reply.Status))
	}
	for _, e := range reply.Entities {
		if e.Kind == "vm" {
			task.VM = e.UUID
		}
	}
	return task, nil
}

// Tasks implements prism.API. v3 marks its list of tasks as internal, so it is not used.
func (*Client) Tasks(context.Context, []string) ([]prism.Task, error) {
	return nil, nil
}

// UnfinishedTasks implements prism.API. In v3 each VM names its own tasks.
func (*Client) UnfinishedTasks(context.Context) ([]prism.Task, error) { return nil, nil }
