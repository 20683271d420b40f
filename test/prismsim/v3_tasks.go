package prismsim

import (
	"cmp"
	"net/http"
	"time"
)

type v3Task struct {
	APIVersion      string        `json:"api_version"`
	UUID            string        `json:"uuid"`
	Status          string        `json:"status"`
	Operation       string        `json:"operation_type"`
	Percentage      int           `json:"percentage_complete"`
	ProgressMessage string        `json:"progress_message"`
	ErrorCode       string        `json:"error_code,omitempty"`
	ErrorDetail     string        `json:"error_detail,omitempty"`
	Entities        []v3Reference `json:"entity_reference_list"`
	CreationTime    time.Time     `json:"creation_time"`
	CompletionTime  time.Time     `json:"completion_time,omitzero"`
}

func v3RenderTask(t *task) v3Task {
	out := v3Task{
		APIVersion: v3Version, UUID: t.uuid, Status: t.status, Operation: string(t.op), Percentage: t.percentage(),
		ProgressMessage: string(t.op), ErrorDetail: t.failure, Entities: []v3Reference{{Kind: t.kind, UUID: t.entity}},
		CreationTime: v3Time(t.started), CompletionTime: v3Time(t.completed),
	}
	if t.status == taskFailed {
		out.ErrorCode = "500"
	}
	return out
}

func (t *task) percentage() int {
	if t.status == taskRunning {
		return 50
	}
	return 100
}

func (s *Sim) v3GetTask(c *call) (answer, *problem) {
	return v3Get(c, "task", s.tasks.get(c.Target), v3RenderTask)
}

func (s *Sim) v3ListTasks(c *call) (answer, *problem) {
	return v3List(s, c, "task", s.tasks.rows, attributes[task]{
		"uuid":   func(t *task) string { return t.uuid },
		"status": func(t *task) string { return t.status },
	}, v3RenderTask)
}

type v3PollRequest struct {
	Timeout *int     `json:"poll_timeout_seconds"`
	Tasks   []string `json:"task_uuid_list"`
}

type v3PollReply struct {
	Entities []v3Task `json:"entities"`
	TimedOut bool     `json:"has_poll_timed_out"`
}

// v3PollTasks returns those of the tasks that have ended. It never waits.
func (s *Sim) v3PollTasks(c *call) (answer, *problem) {
	var in v3PollRequest
	var check checker
	check.add(c.decode(&in))
	check.require(in.Timeout != nil && *in.Timeout >= 0 && *in.Timeout <= 30, "poll_timeout_seconds: must be 0 to 30")
	check.require(in.Tasks != nil, "task_uuid_list: is required")
	if check.first != nil {
		return refuse(check.first)
	}
	out := v3PollReply{Entities: []v3Task{}}
	for _, id := range in.Tasks {
		if t := s.tasks.get(id); t != nil && t.status != taskRunning {
			out.Entities = append(out.Entities, v3RenderTask(t))
		}
	}
	out.TimedOut = len(out.Entities) == 0
	return ok(out)
}

// identifier is a UUID that a client may give to a new entity, once.
type identifier struct {
	expires time.Time
	task    *task
}

type v3IdentifiersRequest struct {
	Client  string `json:"client_identifier"`
	Count   int    `json:"count"`
	Minutes *int64 `json:"valid_duration_in_minutes"`
}

type v3Identifiers struct {
	Client  string    `json:"client_identifier,omitempty"`
	Count   int       `json:"count"`
	Expires time.Time `json:"expiration_time"`
	UUIDs   []string  `json:"uuid_list"`
}

func (s *Sim) v3CreateIdentifiers(c *call) (answer, *problem) {
	const longest = 527040
	var in v3IdentifiersRequest
	var check checker
	check.add(c.decode(&in))
	minutes := cmp.Or(check.positive("valid_duration_in_minutes", in.Minutes), longest)
	check.require(minutes <= longest, "valid_duration_in_minutes: must be at most %d", longest)
	check.require(in.Count >= 1 && in.Count <= 4096, "count: must be 1 to 4096")
	if check.first != nil {
		return refuse(check.first)
	}
	out := v3Identifiers{Client: in.Client, Count: in.Count, Expires: v3Time(c.Time.Add(time.Duration(minutes) * time.Minute))}
	for range in.Count {
		id := s.newUUID()
		s.identifiers[id] = &identifier{expires: out.Expires}
		out.UUIDs = append(out.UUIDs, id)
	}
	s.batches[in.Client] = out
	return ok(out)
}

func (s *Sim) v3GetIdentifiers(c *call) (answer, *problem) {
	batch, found := s.batches[c.Target]
	if !found {
		return refuse(notFound("idempotence identifier", c.Target))
	}
	return ok(batch)
}

func (s *Sim) v3DeleteIdentifiers(c *call) (answer, *problem) {
	batch, found := s.batches[c.Target]
	if !found {
		return refuse(notFound("idempotence identifier", c.Target))
	}
	for _, id := range batch.UUIDs {
		delete(s.identifiers, id)
	}
	delete(s.batches, c.Target)
	return ok(nil)
}

// v3Once creates an entity and returns its task. Given an identifier, it does
// so at most once, however that task ended.
func (s *Sim) v3Once(c *call, uuid string, create func() *problem) (*task, *problem) {
	id := s.identifiers[uuid]
	switch {
	case uuid == "":
		id = &identifier{}
	case id == nil || (id.task == nil && c.Time.After(id.expires)):
		return nil, &problem{http.StatusUnprocessableEntity, "INVALID_UUID", "metadata.uuid: " + uuid + " is not a valid idempotence identifier."}
	case id.task != nil:
		return s.replay(c, id.task)
	}
	if p := create(); p != nil {
		return nil, p
	}
	id.task = c.task
	return c.task, nil
}

func (s *Sim) replay(c *call, first *task) (*task, *problem) {
	c.Target = first.entity
	if s.opts.RefuseReplays {
		return nil, conflict("ENTITY_ALREADY_EXISTS", "This request has already been accepted.")
	}
	return first, nil
}
