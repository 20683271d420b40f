package input

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// What one Reader accepts, over all its files. Together they bound its time and memory.
const (
	// MaxBytes is the most that is read.
	MaxBytes = 64 << 20
	// maxContentBytes bounds the objects as JSON, where comments and indentation are gone and aliases are expanded.
	maxContentBytes = 16 << 20
	maxValues       = 300_000
	maxComments     = 1_000_000
	maxObjects      = 5000
	maxFiles        = 10_000
)

// What one object may hold.
const (
	// maxObjectBytes is the API server's limit on a request.
	maxObjectBytes = 3 << 20
	maxDepth       = 100
	// The YAML library compares each key of a mapping with every other.
	maxKeys     = 1000
	maxKeyBytes = 1024
)

// limitError says that a Reader has had all that it accepts, so it reads no further.
type limitError string

func (e limitError) Error() string { return string(e) }

const (
	// ErrTooLarge says that the input is over MaxBytes.
	ErrTooLarge        limitError = "the input is over 64 MiB"
	errTooMuchContent  limitError = "the objects in the input come to over 16 MiB; split it"
	errTooManyValues   limitError = "the input has over 300,000 keys and list items; split it"
	errTooManyComments limitError = "the input has over a million comments"
	errTooManyObjects  limitError = "the input has over 5,000 objects; split it"
	errTooManyFiles    limitError = "the input has over 10,000 files; name fewer"
	errAliasBomb       limitError = "YAML aliases expand to too much data"
)

// usage is how much of each limit a Reader has had.
type usage struct {
	bytes, contentBytes, aliasedBytes, values, comments, objects, files int
}

// checkText comes before parsing, since the parsers take hundreds of bytes for a value, and have no
// limit. Every key and list item needs one of these marks, so this counts too many but never too few.
func (u *usage) checkText(text string) error {
	for i := range len(text) {
		switch text[i] {
		case ':', ',', '?', '[', '{':
			u.values++
		case '-':
			if i+1 == len(text) || maySeparate(text[i+1]) {
				u.values++
			}
		case '#':
			if i == 0 || maySeparate(text[i-1]) {
				u.comments++
			}
		case '%':
			// The parser copies a directive's text into every tag that uses it.
			if (i == 0 || (maySeparate(text[i-1]) && text[i-1] != ' ')) && strings.HasPrefix(text[i:], "%TAG") {
				return fmt.Errorf("line %d: Kubernetes has no use for a %%TAG directive; remove it", lineAt(text, i))
			}
		}
		if u.values > maxValues {
			return fmt.Errorf("line %d: %w", lineAt(text, i), errTooManyValues)
		}
		if u.comments > maxComments {
			return fmt.Errorf("line %d: %w", lineAt(text, i), errTooManyComments)
		}
	}
	return nil
}

// maySeparate is true of white space, and of any byte of the Unicode line breaks that YAML also takes.
func maySeparate(b byte) bool { return b <= ' ' || b >= utf8.RuneSelf }

// countObject counts a document or an item of a List, whatever it holds.
func (u *usage) countObject() error {
	if u.objects++; u.objects > maxObjects {
		return errTooManyObjects
	}
	return nil
}

func (u *usage) countContent(bytes int) error {
	if u.contentBytes += bytes; u.contentBytes > maxContentBytes {
		return errTooMuchContent
	}
	return nil
}
