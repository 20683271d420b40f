package placeholder_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/pkg/internal/placeholder"
)

func TestPlaceholders(t *testing.T) {
	for value, want := range map[string]struct{ fromInstaller, likely bool }{
		"prism.central.placeholder.address":    {true, true},
		"Prism.Element.placeholder.address.":   {true, true},
		"prism_endpoint_name_placeholder":      {true, true},
		"username_placeholder":                 {true, true},
		"password_placeholder":                 {true, true},
		"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx": {true, true},
		"yyyyyyyy-yyyy-yyyy-yyyy-yyyyyyyyyyyy": {true, true},
		"<subnet_uuid>":                        {false, true},
		"${IMAGE}":                             {false, true},
		"$NAME-rhcos":                          {false, true},
		"$(NAME)":                              {false, true},
		"under $5":                             {},
		"{{ .Name }}":                          {false, true},
		"prism.placeholder.example.com":        {false, true},
		"element-a":                            {},
		"":                                     {},
	} {
		g := NewWithT(t)
		g.Expect(placeholder.FromInstaller(value)).To(Equal(want.fromInstaller), value)
		g.Expect(placeholder.Likely(value)).To(Equal(want.likely), value)
	}
}
