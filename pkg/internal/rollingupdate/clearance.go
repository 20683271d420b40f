package rollingupdate

import (
	"encoding/json"
	"fmt"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
)

// Clearance is the operator's word to core on a pool's rollout.
type Clearance string

const (
	// Undecided means that the operator has not judged this rollout. The pool does not even grow, as it is not known from which template.
	Undecided Clearance = ""
	// Held means that the pool scales, and replaces nothing.
	Held Clearance = "held"
	// Cleared means that the rollout may go on.
	Cleared Clearance = "cleared"
)

// ClearanceOf reads a MachineDeployment's annotation. One from before an edit or a restore, or on a copy, counts for nothing.
func ClearanceOf(deployment *clusterv1.MachineDeployment) Clearance {
	for _, c := range []Clearance{Held, Cleared} {
		if deployment.Annotations[names.ClearanceAnnotation] == c.AnnotationFor(deployment) {
			return c
		}
	}
	return Undecided
}

// AnnotationFor is that annotation's value, which is empty for Undecided.
func (c Clearance) AnnotationFor(deployment *clusterv1.MachineDeployment) string {
	if c == Undecided {
		return ""
	}
	spec, _ := json.Marshal(revision(&deployment.Spec.Template.Spec)) // An API struct cannot fail to marshal.
	return hashname.Append(string(c), fmt.Sprintf("%s %d %s", deployment.UID, deployment.Spec.Rollout.After.Unix(), spec))
}
