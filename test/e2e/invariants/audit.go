package invariants

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/test/sandbox"
)

// nodePatch picks out of a patch the parts of a Node that decide where pods run.
type nodePatch struct {
	Metadata struct {
		Labels json.RawMessage `json:"labels"`
	} `json:"metadata"`
	Spec struct {
		Taints        json.RawMessage `json:"taints"`
		Unschedulable json.RawMessage `json:"unschedulable"`
	} `json:"spec"`
}

// readAudit looks at what capibridge and core have asked of the API server since the last call.
func (w *Watcher) readAudit() {
	requests, err := w.sandbox.APIRequests()
	if err != nil {
		w.breach(Permissions, "the audit log cannot be read: %v", err)
		return
	}
	for _, request := range requests[w.audited:] {
		switch {
		case !w.sandbox.IsPodAccount(request.User):
			w.causes.enter(request)
		case request.Denied:
			w.breach(Permissions, "%s", request)
		case !request.IsWrite() || request.Code >= http.StatusMultipleChoices:
		case request.Resource == "machinesets" && request.Code == http.StatusCreated && w.sandbox.RunsAs(sandbox.Core, request.User):
			w.history.rolled[stem(request.Name)] = true
		case request.Resource == "nodes" && w.disturbs(request):
			w.suspect(NoVMTouched, func() error { return w.bridgedAndStaying(request) })
		case request.Verb == "delete" && request.Resource == "machines" && w.sandbox.RunsAs(sandbox.Core, request.User):
			w.suspect(MeaningSurvives, w.passedOver(request.Name))
		}
	}
	w.audited = len(requests)
}

// disturbs says whether a request deletes a Node, or changes its labels, taints or schedulability.
func (w *Watcher) disturbs(request sandbox.APIRequest) bool {
	if bytes.Contains(request.Patch, []byte(clusterv1.NodeOutdatedRevisionTaint.Key)) && w.history.rolled[stem(request.Name)] {
		w.history.outdated[request.Name] = true
	}
	var patch nodePatch
	if json.Unmarshal(request.Patch, &patch) != nil {
		return request.Verb == "delete"
	}
	return patch.Metadata.Labels != nil || patch.Spec.Unschedulable != nil || patch.Spec.Taints != nil && !w.history.outdated[request.Name]
}

// stem is a generated name without its random end, which leaves the name of the MachineDeployment.
func stem(name string) string { return name[:max(0, strings.LastIndex(name, "-"))] }

// bridgedAndStaying returns an error if a Node has a Machine API Machine that is not on its way out.
func (w *Watcher) bridgedAndStaying(request sandbox.APIRequest) error {
	twins := w.history.twins(request.Name)
	if slices.ContainsFunc(twins, func(m *machine) bool { return m.condemned }) ||
		!slices.ContainsFunc(twins, func(m *machine) bool { return m.api == machineAPI && !m.deleting }) {
		return nil
	}
	// A pool's template reaches its Nodes, with twins or without. onNode judges those writes.
	inPool := slices.ContainsFunc(twins, func(m *machine) bool { _, ever := w.history.given[m.set]; return ever })
	if inPool && request.Verb != "delete" && !bytes.Contains(request.Patch, []byte(`"unschedulable"`)) &&
		!bytes.Contains(request.Patch, []byte(clusterv1.NodeOutdatedRevisionTaint.Key)) {
		return nil
	}
	return fmt.Errorf("a Node that is staying was disturbed: %s %s", request, request.Patch)
}
