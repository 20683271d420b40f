package input_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/capibridge/capibridge/pkg/internal/input"
)

const (
	clean     = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  city: Zürich\n  list:\n  - b\n"
	cleanJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"city":"Zürich","list":["b"]}}`
)

func parse(text string) ([]input.Document, error) {
	return new(input.Reader).Parse("f.yaml", []byte(text))
}

func TestAFileAsPeopleSaveItReadsAsACleanOne(t *testing.T) {
	encoded := func(e encoding.Encoding) string {
		out, err := e.NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return out
	}
	for name, text := range map[string]string{
		"clean":                clean,
		"byte-order mark":      "\uFEFF" + clean,
		"marks from cat":       "\uFEFF# first\n---\n\uFEFF" + clean,
		"CRLF":                 strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                   strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 of PowerShell": encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16 with no mark":  encoded(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		"UTF-32":               encoded(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"Latin-1 comment":      "# caf\xe9\n" + clean,
		"end-of-file byte":     clean + "\x1a",
		"no-break spaces":      strings.ReplaceAll(clean, " ", "\u00a0"),
		"tab on an empty line": strings.ReplaceAll(clean, "\ndata", "\n\t\ndata"),
		"Markdown fence":       "```yaml\n" + clean + "```\n",
		"empty documents":      "---\n# nothing\n---\n" + clean + "---\n",
		"a repeated line":      clean + "kind: ConfigMap\n",
		"anchors":              "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  <<: [{city: Bern}, {list: [b]}]\n  city: Zürich\n",
		"JSON":                 cleanJSON,
		"JSON with tabs":       "\uFEFF" + strings.ReplaceAll(cleanJSON, ",", ",\r\n\t"),
		"JSON array":           "[" + cleanJSON + "]",
		"List in a List":       `{"kind":"List","apiVersion":"v1","items":[null,{"kind":"List","items":[` + cleanJSON + `]}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			docs, err := parse(text)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(docs).To(ConsistOf(HaveField("JSON", MatchJSON(cleanJSON))))
			g.Expect(docs[0].String()).To(Equal("f.yaml: ConfigMap a"))
		})
	}
}

func TestScalarsKeepWhatWasTyped(t *testing.T) {
	g := NewWithT(t)
	docs, err := parse("{a: 0420, b: no, c: 1.10, d: 2026-01-02, e: 03, f: True, g: ~, h: &x <y>, i: *x}")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(docs[0].JSON)).To(Equal(`{"a":"0420","b":"no","c":1.10,"d":"2026-01-02","e":3,"f":true,"g":null,"h":"<y>","i":"<y>"}`))
}

func TestItemsOfATypedListTakeItsKind(t *testing.T) {
	g := NewWithT(t)
	docs, err := parse(`{"apiVersion":"machine.openshift.io/v1beta1","kind":"MachineSetList","items":[{"metadata":{"name":"a"}}]}` + "\n" + cleanJSON)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(docs).To(HaveExactElements(HaveField("Kind", "MachineSet"), HaveField("Line", 2)))
	g.Expect(docs[0].Group()).To(Equal("machine.openshift.io"))
}

func bomb(use string) string {
	text := "a0: &a0 {k: v}\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("a%d: &a%d "+use+"\n", i, i, i-1)
	}
	return text
}

func TestBadInputIsRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		clean + strings.ReplaceAll(clean, "name: a", "name: b"): `line 11: key "metadata" is already set on line 3`,
		"a:\n\tb: c\n":                     "line 2 is indented with a tab",
		"a: b\nc: caf\xe9\n":               "line 2 is not UTF-8",
		"PK\x03\x04\x00\x01":               "not a text file",
		"just some words\n":                "not a Kubernetes object",
		"name: {{ name }}\n":               "placeholder",
		`{"kind": "List", "items": [{"a":`: "not valid YAML or JSON",
		"password: *hunter2\n":             "put quotes round",
		"a: &a [*a]\n":                     "aliases expand",
		"a: &a {<<: *a}\n":                 "aliases expand",
		bomb("[*a%[3]d, *a%[3]d]"):         "aliases expand",
		bomb("{<<: [*a%[3]d, *a%[3]d]}"):   "aliases expand",
		"a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 1000) + "]": "aliases expand",
	} {
		_, err := parse(text)
		NewWithT(t).Expect(err).To(MatchError(And(HavePrefix("f.yaml:"), ContainSubstring(want), Not(ContainSubstring("hunter2")))))
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("#"), len(p))), nil }

func TestInputOverTheLimitIsRefused(t *testing.T) {
	g := NewWithT(t)
	_, err := (&input.Reader{Stdin: endless{}}).Read("-")
	g.Expect(err).To(MatchError(input.ErrTooLarge))

	// The limit is on all the input together.
	path := filepath.Join(t.TempDir(), "big.yaml")
	g.Expect(os.WriteFile(path, nil, 0o600)).To(Succeed())
	g.Expect(os.Truncate(path, input.MaxBytes-10)).To(Succeed())
	_, err = (&input.Reader{Stdin: io.LimitReader(endless{}, 11)}).Read("-", path)
	g.Expect(err).To(MatchError(path + ": the input is over 64 MiB"))
}

func TestAFolderIsReadByNameAndPastErrors(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.Mkdir(filepath.Join(dir, "sub"), 0o700)).To(Succeed())
	for name, text := range map[string]string{
		"c.JSON": "{\"kind\": \"C\"}", "b.yml": "a: [", "a.yaml": "kind: A", "README.md": "# x: [", "._a.yaml": "\x00\x05\x16", "sub/d.yaml": "kind: D",
	} {
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)).To(Succeed())
	}
	docs, err := new(input.Reader).Read(dir, dir+"/./a.yaml", dir+"/missing.yaml")
	g.Expect(docs).To(HaveExactElements(HaveField("Kind", "A"), HaveField("Kind", "C")))
	g.Expect(strings.Split(err.Error(), "\n")).To(ConsistOf(HavePrefix(dir+"/b.yml: not valid"), dir+"/missing.yaml: no such file or directory"))

	docs, _ = (&input.Reader{Recursive: true}).Read(dir)
	g.Expect(docs).To(HaveLen(3))
}
