// Package demo_test plays the story of make demo, under the invariant watcher.
package demo_test

import (
	"context"
	"strings"
	"testing"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/demo"
)

func TestStory(t *testing.T) {
	for name, delivery := range map[string]sandbox.Delivery{"payload": sandbox.Payload, "bundle": sandbox.Bundle} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := demo.Options()
			options.Delivery = delivery
			c := e2e.Start(t, options)

			ctx, cancel := context.WithTimeout(t.Context(), 2*c.Timeout)
			defer cancel()
			var transcript strings.Builder
			err := demo.Play(ctx, c.Sandbox, &transcript)
			t.Log(transcript.String())
			c.Invariants.Scan("the demo's output", transcript.String())
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}
