package input

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

var (
	byteOrderMark = []byte("\uFEFF")
	noBreakSpace  = []byte("\u00a0")
	// commentStart finds a comment on a line with no quotes before it.
	commentStart = regexp.MustCompile(`^[^"']*?(^|\s)#`)
	// layout is the part of a line before its value: indentation, list dashes and a key.
	layout = regexp.MustCompile(`^[ \x{a0}]*(-[ \x{a0}]+)*([\w./-]+:[ \x{a0}]+)?`)
	fence  = regexp.MustCompile("^```[a-z]*\\s*$")
)

// Text returns the content of a small text file, such as a token, as UTF-8 with Unix line ends.
func Text(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = plainText(data)
	}
	return data, named(path, err)
}

// plainText returns a file as UTF-8 with Unix line ends, however an editor or a shell saved it.
func plainText(data []byte) ([]byte, error) {
	if enc := wideEncoding(data); enc != nil {
		var err error
		if data, err = enc.NewDecoder().Bytes(data); err != nil {
			return nil, fmt.Errorf("not text: %w", err)
		}
	}
	data = bytes.TrimRight(data, "\x00\x1a")
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("not a text file")
	}
	data = bytes.ReplaceAll(data, []byte("\r\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))

	out := make([]byte, 0, len(data))
	number := 0
	for line := range bytes.Lines(data) {
		number++
		// Files that were joined with cat keep a mark each.
		for bytes.HasPrefix(line, byteOrderMark) {
			line = line[len(byteOrderMark):]
		}
		if !utf8.Valid(line) {
			// Which code page a comment is in does not matter. For a value it would be a guess.
			start := commentStart.Find(line)
			if start == nil || !utf8.Valid(start) {
				return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", number)
			}
			line = bytes.ToValidUTF8(line, []byte("?"))
		}
		content := bytes.TrimLeft(line, " \t")
		switch {
		case string(content) == "\n" || len(content) == 0:
			// YAML refuses a tab even on a line that is otherwise empty.
			line = bytes.ReplaceAll(line, []byte("\t"), nil)
		case bytes.Contains(line, noBreakSpace):
			// Text copied from a web page is often laid out with no-break spaces.
			before := layout.Find(line)
			out = append(out, bytes.ReplaceAll(before, noBreakSpace, []byte(" "))...)
			line = line[len(before):]
		case line[0] == '`' && fence.Match(line):
			// The fences of a Markdown code block are often copied with it.
			line = []byte("---\n")
		}
		out = append(out, line...)
	}
	return out, nil
}

// wideEncoding recognises UTF-16 and UTF-32 as YAML does: by the byte-order
// mark, or by the zero bytes of the first character.
func wideEncoding(data []byte) encoding.Encoding {
	if len(data) < 4 {
		return nil
	}
	switch {
	case data[0] == 0 && data[1] == 0:
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case data[2] == 0 && data[3] == 0:
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case data[0] == 0 || data[0] == 0xFE && data[1] == 0xFF:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case data[1] == 0 || data[0] == 0xFF && data[1] == 0xFE:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return nil
}
