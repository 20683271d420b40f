package manifest

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestDecode(t *testing.T) {
	const clean = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: b}\n"
	const a, b = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"}}`, `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"b"}}`
	want, err := Decode([]byte(clean))
	NewWithT(t).Expect(want, err).To(HaveLen(2))
	for name, text := range map[string]string{
		"from Windows":    "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"a List":          `{"apiVersion":"v1","kind":"List","items":[` + a + "," + b + "]}",
		"a JSON stream":   a + "\n" + b,
	} {
		NewWithT(t).Expect(Decode([]byte(text))).To(Equal(want), name)
	}
}

func TestDecodeDoesNotQuoteADocument(t *testing.T) {
	NewWithT(t).Expect(Decode([]byte("kind: A\n---\npassword: hunter2\n"))).Error().To(MatchError("document 2: it has no kind"))
}
