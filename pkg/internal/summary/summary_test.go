package summary_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/pkg/internal/summary"
)

func TestJoin(t *testing.T) {
	for items, want := range map[string]string{
		"":              "",
		"a":             "a",
		"a b c d e":     "a; b; c; d; e",
		"a b c d e f g": "a; b; c; d; e; and 2 more",
	} {
		NewWithT(t).Expect(summary.Join(strings.Fields(items), "; ")).To(Equal(want))
	}
}
