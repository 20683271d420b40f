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

	"github.com/capibridge/capibridge/pkg/cli/internal/input"
)

const (
	clean     = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  city: Zürich\n  list:\n  - b\n"
	cleanJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"city":"Zürich","list":["b"]}}`
)

func parse(text string) ([]input.Document, error) {
	return new(input.Reader).Parse("f.yaml", []byte(text))
}

func encoded(t *testing.T, e encoding.Encoding) string {
	out, err := e.NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return out
}

func TestAFileAsPeopleSaveItReadsAsACleanOne(t *testing.T) {
	for name, text := range map[string]string{
		"clean":                clean,
		"byte-order mark":      "\uFEFF" + clean,
		"CRLF":                 strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                   strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 of PowerShell": encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"big-endian UTF-16":    encoded(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"empty documents":      "---\n# nothing\n---\n" + clean + "---\n",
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
	docs, err := parse("{a: 0420, b: no, c: 1.10, d: 2026-01-02, e: 03, f: True, g: ~, h: &x <y>, i: *x, j: 7, k: 1.5, l: .inf, 010: 1e3}")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(docs[0].JSON)).To(MatchJSON(`{"a":"0420","b":"no","c":"1.10","d":"2026-01-02","e":"03","f":true,"g":null,
		"h":"<y>","i":"<y>","j":7,"k":1.5,"l":".inf","010":"1e3"}`))
}

func TestTheInsideOfAValueIsNeverRewritten(t *testing.T) {
	g := NewWithT(t)
	docs, err := parse("a: |\n  first\n  \u00a0key:\u00a0b\n  \t\n  \uFFFD\n")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(docs[0].JSON).To(MatchJSON(`{"a": "first\n\u00a0key:\u00a0b\n\t\n\uFFFD\n"}`))
}

func TestTextReadsATokenOrSaysWhereItIsWrong(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "token")
	g.Expect(os.WriteFile(path, []byte("\xff\xfe`\x00`\x00`\x00\r\x00b\x00\r\x00\n\x00"), 0o600)).To(Succeed())
	g.Expect(input.Text(path)).To(BeEquivalentTo("```\nb\n"))
	g.Expect(os.WriteFile(path, []byte("a\nb #\xe9"), 0o600)).To(Succeed())
	g.Expect(input.Text(path)).Error().To(MatchError(path + ": line 2: is not UTF-8; save the file as UTF-8"))
	g.Expect(os.Truncate(path, 5<<20)).To(Succeed())
	g.Expect(input.Text(path)).Error().To(MatchError(path + ": is over 4 MiB"))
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
		clean + strings.ReplaceAll(clean, "name: a", "name: b"):         `line 9: mapping key "apiVersion" already defined at line 1`,
		"{}\n" + `{"spec": {"a": 1, "a": 2}}`:                           `line 2: the object that starts here: duplicate field "spec.a"`,
		"# caf\xe9\n" + clean:                                           "line 1: is not UTF-8",
		"\uFEFFa: b\rc: caf\xe9\r":                                      "line 2: is not UTF-8",
		"\xff\xfea\x00\n\x00\x00\xd8b\x00":                              "line 2: is not UTF-8",
		encoded(t, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)): "line 1: has the control character U+0000",
		encoded(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)):       "line 1: has the control character U+0000",
		clean + "\x1a":                     "line 9: has the control character U+001A",
		clean + "---\n\uFEFF" + clean:      "line 10: a key has a no-break space or a byte-order mark",
		"a:\n\u00a0\u00a0b: c\n":           "line 2: a key has a no-break space",
		"```yaml\n" + clean + "```\n":      "line 1 is the fence of a Markdown code block",
		"a: b\nc:\u00a0d\ne: f\n":          "line 2 has a no-break space",
		"a:\n\tb: c\n":                     "line 2 is indented with a tab",
		"a: b\nc: caf\xe9\n":               "line 2: is not UTF-8",
		"PK\x03\x04\x00\x01":               "line 1: has the control character",
		"just some words\n":                "not a Kubernetes object",
		"name: {{ name }}\n":               "placeholder",
		`{"kind": "List", "items": [{"a":`: "not valid YAML or JSON",
		"a: b\npassword: *hunter2\n":       "line 2: an alias has no anchor; put quotes round",
		"a: &a [*a]\n":                     "contains itself",
		"a: &a {<<: *a}\n":                 "contains itself",
		bomb("[*a%[3]d, *a%[3]d]"):         "aliases expand",
		bomb("{<<: [*a%[3]d, *a%[3]d]}"):   "aliases expand",
		"a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 1000) + "]": "aliases expand",
	} {
		_, err := parse(text)
		NewWithT(t).Expect(err).To(MatchError(And(MatchRegexp(`^f\.yaml(:|.*line )\d`), ContainSubstring(want), Not(ContainSubstring("hunter2")))))
	}
}

func TestEachLimitIsNamed(t *testing.T) {
	var keys strings.Builder
	for i := range 1001 {
		fmt.Fprintf(&keys, "k%d: v\n", i)
	}
	megabyte := strings.Repeat("x", 1<<20)
	for _, test := range []struct{ text, want string }{
		{"a: [" + strings.Repeat("a,", 300_000) + "]", "over 300,000 keys and list items"},
		{strings.Repeat("- ", 300_001), "over 300,000 keys and list items"},
		{strings.Repeat("---\n", 5001), "over 5,000 objects"},
		{strings.Repeat("1 ", 5001), "over 5,000 objects"},
		{"[" + strings.Repeat("{},", 5000) + "{}]", "over 5,000 objects"},
		{strings.Repeat(`{"a": "`+megabyte+`"}`, 16), "over 16 MiB"},
		{"a: &a " + megabyte + "\nb: [*a, *a, *a]", "over 3 MiB"},
		{"a: " + strings.Repeat("[", 101) + strings.Repeat("]", 101), "over 100 levels deep"},
		{strings.Repeat("#\n", 1_000_001), "over a million comments"},
		{"%TAG !a! b\n---\nc: !a!d e", "%TAG directive"},
		{keys.String(), "over 1000 keys"},
		{"? " + strings.Repeat("k", 1025), "over 1024 bytes"},
		{"a: &a [" + strings.Repeat("b,", 2000) + "]\n" + strings.Repeat("---\na: *a\n", 600), "aliases expand"},
	} {
		docs, err := parse(test.text)
		g := NewWithT(t)
		g.Expect(err).To(MatchError(And(HavePrefix("f.yaml"), ContainSubstring(test.want))))
		g.Expect(docs).To(BeEmpty())
	}
}

func TestTheLimitsAreOnAllFilesTogether(t *testing.T) {
	g, reader := NewWithT(t), new(input.Reader)
	half := []byte("[" + strings.Repeat("{},", 2500) + "{}]")
	g.Expect(reader.Parse("a.json", half)).To(HaveLen(2501))
	g.Expect(reader.Parse("b.json", half)).Error().To(MatchError(HavePrefix("b.json:1: the input has over 5,000 objects")))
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
