package output

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape spells out each control character but the newline and the tab, so that text from a file or
// a cluster cannot drive a terminal. It spells them as JSON does, so JSON keeps its meaning.
func Escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n' || r == '\t':
			out.WriteRune(r)
		case unicode.IsControl(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			// A byte that is not UTF-8 has become U+FFFD.
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Escaping returns a writer that applies Escape. Each write must hold whole characters.
func Escaping(w io.Writer) io.Writer { return escapingWriter{w} }

type escapingWriter struct{ w io.Writer }

func (e escapingWriter) Write(p []byte) (int, error) {
	if _, err := io.WriteString(e.w, Escape(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

const maxMessageBytes = 4096

// Our own messages indent every line after the first. Any other newline came with a name or a
// value, and could pass what follows it off as another message.
var strayBreaks = strings.NewReplacer("\n  ", "\n  ", "\n", `\n`, "\t", `\t`)

// Message keeps text to one message of a readable length. It keeps the end, which says what to do.
func Message(text string) string {
	if len(text) > maxMessageBytes {
		head, tail := maxMessageBytes/2, len(text)-maxMessageBytes/2
		for head > 0 && !utf8.RuneStart(text[head]) {
			head--
		}
		for tail < len(text) && !utf8.RuneStart(text[tail]) {
			tail++
		}
		text = fmt.Sprintf("%s[%d bytes left out]%s", text[:head], tail-head, text[tail:])
	}
	return strayBreaks.Replace(text)
}
