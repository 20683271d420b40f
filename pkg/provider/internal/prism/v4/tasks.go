package v4

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

type task struct {
	entity
	Operation   string       `json:"operation"`
	Status      string       `json:"status"`
	Errors      []appMessage `json:"errorMessages"`
	LegacyError string       `json:"legacyErrorMessage"`
	Affected    []struct {
		entity
		Rel string `json:"rel"`
	} `json:"entitiesAffected"`
}

func (c *Client) convertTask(in task) prism.Task {
	out := prism.Task{ID: in.ID, Operation: in.Operation}
	switch in.Status {
	case "SUCCEEDED":
		out.State = prism.TaskSucceeded
	case "FAILED", "CANCELED":
		out.State, out.Message = prism.TaskFailed, c.http.Clean(cmp.Or(join(in.Errors), in.LegacyError, in.Status))
		out.Conflict = slices.ContainsFunc(in.Errors, func(m appMessage) bool { return m.Group == "VM_ETAG_MISMATCH" })
	}
	for _, e := range in.Affected {
		out.Entities = append(out.Entities, e.ID)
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
	return c.listTasks(ctx, strings.Join(terms, " or "))
}

const unfinished = "(status eq Prism.Config.TaskStatus'RUNNING' or status eq Prism.Config.TaskStatus'QUEUED')"

// UnfinishedTasks implements prism.API.
func (c *Client) UnfinishedTasks(ctx context.Context) ([]prism.Task, error) {
	return c.listTasks(ctx, unfinished)
}

func (c *Client) listTasks(ctx context.Context, filter string) ([]prism.Task, error) {
	items, err := list[task](ctx, c, "list tasks", tasksPath, filter)
	out := make([]prism.Task, len(items))
	for i, item := range items {
		out[i] = c.convertTask(item)
	}
	return out, err
}
