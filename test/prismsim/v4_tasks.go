package prismsim

import (
	"cmp"
	"strings"
	"time"
)

// v4TaskPrefix is the name of the task service, in base64. A task's v4 ID is
// that and its v3 UUID.
const v4TaskPrefix = "ZXJnb24=:"

type v4Task struct {
	v4Object
	ExtID         string         `json:"extId"`
	Operation     string         `json:"operation"`
	Status        string         `json:"status"`
	Percentage    int            `json:"progressPercentage"`
	CreatedTime   time.Time      `json:"createdTime"`
	CompletedTime time.Time      `json:"completedTime,omitzero"`
	Entities      []v4TaskEntity `json:"entitiesAffected,omitempty"`
	Errors        []v4Message    `json:"errorMessages,omitempty"`
}

type v4TaskEntity struct {
	v4Object
	ExtID string `json:"extId"`
	Rel   string `json:"rel"`
}

var v4Relations = map[string]string{
	"vm":           "vmm:ahv:config:vm",
	"image":        "vmm:content:image",
	"volume_group": "volumes:config:volume-group",
}

func v4TaskID(t *task) string { return v4TaskPrefix + t.uuid }

func v4Operation(t *task) string {
	if t.op == DeleteImage {
		return "kImageDelete"
	}
	return string(t.op)
}

// affected is the task's entity, if it names one. Nothing promises that a create does before it ends.
func (t *task) affected() string {
	if t.status == taskRunning && (t.op == CreateVM || t.op == CreateImage) {
		return ""
	}
	return t.entity
}

func v4RenderTask(t *task) v4Task {
	out := v4Task{
		v4Object: typed("prism.v4.config.Task"), ExtID: v4TaskID(t), Operation: v4Operation(t), Status: t.status,
		Percentage: t.percentage(), CreatedTime: t.started.UTC(), CompletedTime: t.completed.UTC(),
	}
	if t.affected() != "" {
		out.Entities = []v4TaskEntity{{typed("prism.v4.config.EntityReference"), t.entity, v4Relations[t.kind]}}
	}
	if t.status == taskFailed {
		out.Errors = []v4Message{v4AppMessage("prism", "TSKS-20801", cmp.Or(t.errorGroup, "TASK_FAILED"), t.failure)}
	}
	return out
}

func (s *Sim) v4GetTask(c *call) (answer, *problem) {
	uuid, prefixed := strings.CutPrefix(c.Target, v4TaskPrefix)
	if !prefixed {
		return refuse(invalid("extId: %q is not a task ID", c.Target))
	}
	return v4Get(c, "task", s.tasks.get(uuid), v4RenderTask)
}

func (s *Sim) v4ListTasks(c *call) (answer, *problem) {
	return v4List(s, c, s.tasks.rows, attributes[task]{
		"extId":                  v4TaskID,
		"status":                 func(t *task) string { return t.status },
		"operation":              v4Operation,
		"entitiesAffected/extId": (*task).affected,
	}, v4RenderTask)
}
