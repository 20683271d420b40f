package input

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns the content of a small text file, such as a token, as UTF-8 with Unix line ends.
func Text(path string) ([]byte, error) {
	const maxBytes = 4 << 20
	f, err := os.Open(path)
	if err != nil {
		return nil, named(path, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if err != nil {
		return nil, named(path, err)
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s: is over %d MiB", path, maxBytes>>20)
	}
	text, err := decodeText(data)
	if err != nil {
		return nil, named(path, err)
	}
	return []byte(text), nil
}

// decodeText reads UTF-8, or UTF-16 with a byte-order mark.
func decodeText(data []byte) (string, error) {
	// Text can be three times as long as its bytes, so it has the same limit again.
	var decoded strings.Builder
	decoded.Grow(len(data))
	source := transform.NewReader(bytes.NewReader(data), xunicode.BOMOverride(xunicode.UTF8.NewDecoder()))
	if n, err := io.Copy(&decoded, io.LimitReader(source, MaxBytes+1)); err != nil {
		return "", err
	} else if n > MaxBytes {
		return "", fmt.Errorf("read as text, %w", ErrTooLarge)
	}
	text := strings.ReplaceAll(strings.ReplaceAll(decoded.String(), "\r\n", "\n"), "\r", "\n")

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
