package bridge_test

import (
	"context"
	"strings"
	"testing"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox/demo"
)

// playDemo plays the story of make demo under the invariant watcher. It needs a cluster with no other worker.
func playDemo(t *testing.T, c *e2e.Cluster) {
	workers := demo.Options().MachineSets[0]
	c.AddMachineSet(t, workers)
	t.Cleanup(set{t, c, workers.Name}.cleanUp)

	ctx, cancel := context.WithTimeout(t.Context(), 2*c.Timeout)
	defer cancel()
	var transcript strings.Builder
	err := demo.Play(ctx, c.Sandbox, &transcript)
	t.Log(transcript.String())
	c.Invariants.Scan("the demo's output", transcript.String())
	if err != nil {
		t.Fatal(err)
	}
	// Its pods would land on the Nodes of later stories.
	c.OC(t, "delete", "poddisruptionbudget,deployment", "web", "-n", "default", "--cascade=foreground")
}
