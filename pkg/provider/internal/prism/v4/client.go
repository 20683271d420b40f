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

const pageSize = 100

// Fallback lists what v4 may not: projects are only in a beta namespace, and its lists of GPUs are deprecated.
type Fallback interface {
	Projects(ctx context.Context) ([]prism.Project, error)
	GPUs(ctx context.Context, element string) ([]prism.GPUStock, error)
}

// Client is the v4 dialect.
type Client struct {
	http     *rest.Client
	fallback Fallback
	versions versions
}

var _ prism.API = (*Client)(nil)

// New returns the dialect. It makes no request.
func New(http *rest.Client, fallback Fallback) *Client {
	return &Client{http: http, fallback: fallback, versions: versions{known: map[string]version{}}}
}

// Version implements prism.API.
func (*Client) Version() prism.Version { return prism.V4 }

// Probe succeeds if Prism Central serves this dialect to this account.
func (c *Client) Probe(ctx context.Context) error {
	_, err := c.send(ctx, rest.Request{Operation: "detect API", Method: http.MethodGet, Path: vms.at(vms.oldest) + "?$limit=1"})
	return err
}

func (c *Client) call(ctx context.Context, req rest.Request) (http.Header, error) {
	header, err := c.send(ctx, req)
	if errors.Is(err, prism.ErrNotServed) {
		c.versions.doubt(req.Path, c.http.Now())
	}
	return header, err
}

func (c *Client) send(ctx context.Context, req rest.Request) (http.Header, error) {
	req.API, req.Explain, req.Endpoint = prism.V4, explain, endpoint(req.Operation)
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
	Group   string `json:"errorGroup"`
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

// listAt lists a resource at the best version that is served.
func listAt[T interface{ id() string }](ctx context.Context, c *Client, operation string, r resource, filter string) ([]T, error) {
	path, _, err := c.locate(ctx, r)
	if err != nil {
		return nil, err
	}
	return list[T](ctx, c, operation, path, filter)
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
