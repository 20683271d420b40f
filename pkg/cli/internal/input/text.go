package input

import (
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns the content of a small text file, such as a token, as UTF-8 with Unix line ends.
func Text(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, named(path, err)
	}
	text, err := decodeText(data)
	if err != nil {
		return nil, named(path, err)
	}
	return []byte(text), nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decodeText reads UTF-8, or UTF-16 with a byte-order mark.
func decodeText(data []byte) (string, error) {
	text, _, err := transform.String(xunicode.BOMOverride(xunicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return "", err
	}
	text = lineEnds.Replace(text)

	// The decoder puts U+FFFD in place of what it cannot read, and the YAML parser names no line for a control character.
	valid := utf8.Valid(data)
	at := strings.IndexFunc(text, func(r rune) bool {
		return (r == utf8.RuneError && !valid) || (unicode.IsControl(r) && !unicode.IsSpace(r))
	})
	if at < 0 {
		return text, nil
	}
	if r, _ := utf8.DecodeRuneInString(text[at:]); r != utf8.RuneError {
		return "", fmt.Errorf("line %d: has the control character %U; remove it, or save the file as UTF-8", lineAt(text, at), r)
	}
	return "", fmt.Errorf("line %d: is not UTF-8; save the file as UTF-8", lineAt(text, at))
}

func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:offset], "\n")
}
