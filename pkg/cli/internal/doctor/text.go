package doctor

import (
	"fmt"
	"strings"
	"time"

	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/summary"
)

// mostCommands keeps a fault that a hundred machines share to a few lines. JSON has them all.
const mostCommands = 6

// String is the report for a person.
func (r Report) String() string {
	var parts []string
	for _, f := range r.Problems {
		parts = append(parts, f.describe("PROBLEM"))
	}
	for _, f := range r.Notes {
		if f.UnderWay {
			parts = append(parts, f.describe("UNDER WAY"))
		} else {
			parts = append(parts, f.describe("NOTE"))
		}
	}
	if len(r.NotChecked) > 0 {
		text := "NOT CHECKED"
		for _, s := range r.NotChecked {
			text += fmt.Sprintf("\n  %s: %s", s.What, s.Why)
		}
		parts = append(parts, text)
	}
	if r.Healthy {
		parts = append(parts, "No problems found.")
	}
	return strings.Join(parts, "\n\n")
}

func (f Finding) describe(label string) string {
	text := strings.TrimSuffix(label+" "+f.Code+": "+summary.Join(f.Objects, ", "), ": ")
	line := func(name, value string) {
		if value != "" {
			text += fmt.Sprintf("\n  %-9s %s", name, value)
		}
	}
	line("Cause:", f.Cause)
	if !f.Since.IsZero() {
		line("Since:", f.Since.Format(time.RFC3339))
	}
	line("Holds up:", summary.Join(f.HoldsUp, "; "))
	line("Fix:", f.Fix)
	for _, command := range f.Commands[:min(len(f.Commands), mostCommands)] {
		line("", "  "+command)
	}
	if more := len(f.Commands) - mostCommands; more > 0 {
		line("", "  # and "+output.Plural(more, "more command")+", which -o json prints")
	}
	return text
}
