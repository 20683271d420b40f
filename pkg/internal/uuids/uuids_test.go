package uuids_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/pkg/internal/uuids"
)

func TestValid(t *testing.T) {
	for value, want := range map[string]bool{
		"7d1f0c52-9a34-4be1-8c07-52e6a1b0c301":   true,
		"00061A2B-3C4D-D5E6-0F70-AC1F6B3D9E01":   true,
		"":                                       false,
		"7d1f0c529a344be18c0752e6a1b0c301":       false,
		"{7d1f0c52-9a34-4be1-8c07-52e6a1b0c301}": false,
		"7d1f0c52-9a34-4be1-8c07-52e6a1b0c301\n": false,
		"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx":   false,
	} {
		NewWithT(t).Expect(uuids.Valid(value)).To(Equal(want), value)
	}
}
