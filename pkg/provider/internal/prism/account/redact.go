package account

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// shortestSecret is the length below which a part of a URL would match by chance.
const shortestSecret = 4

var anyURL = regexp.MustCompile(`(?i)https?(:|%3A)\S+`)

// withoutURL takes an image's URL out of Prism's text, since any part of it but the host can
// be a credential. Prism may quote it escaped, cut short, or piece by piece.
func withoutURL(text, address string) string {
	text = anyURL.ReplaceAllString(text, "[URL]")
	u, err := url.Parse(address)
	if err != nil {
		return text
	}
	password, _ := u.User.Password()
	parts := []string{u.User.String(), u.User.Username(), password, u.Path, u.EscapedPath(), u.Fragment}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		_, value, _ := strings.Cut(pair, "=")
		plain, _ := url.QueryUnescape(value)
		parts = append(parts, pair, value, plain)
	}
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, part := range parts {
		if len(part) >= shortestSecret {
			text = strings.ReplaceAll(text, part, "[redacted]")
		}
	}
	return text
}

// errorWithoutURL does the same for a failed call.
func errorWithoutURL(err error, address string) error {
	failure, ok := errors.AsType[*prism.Error](err)
	if !ok {
		return err
	}
	clean := *failure
	clean.Message = withoutURL(clean.Message, address)
	return &clean
}
