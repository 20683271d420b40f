package prismcheck

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

const redacted = "[redacted]"

// Verdict is what became of an assumption or a permission.
type Verdict string

// The verdicts. Those in capitals need attention.
const (
	Holds      Verdict = "holds"
	Broken     Verdict = "BROKEN"
	Granted    Verdict = "granted"
	Missing    Verdict = "MISSING"
	NotChecked Verdict = "not checked"
)

// weight orders verdicts, so that one failure stands against any number of successes.
var weight = map[Verdict]int{NotChecked: 1, Holds: 2, Granted: 2, Broken: 3, Missing: 3}

func holdsIf(ok bool) Verdict {
	if ok {
		return Holds
	}
	return Broken
}

// Finding is the verdict on an assumption or a permission, for one API or for Prism Central as a whole.
type Finding struct {
	Name    string
	API     prism.Version
	Verdict Verdict
	Detail  string
}

type subject struct {
	name string
	api  prism.Version
}

// findings collects what a run learns.
type findings struct {
	found map[subject]Finding
	// skipped says why an API was not used.
	skipped map[prism.Version]string
	// private matches what identifies the site. The client has already taken out what is secret.
	private *regexp.Regexp

	madeThrough prism.Version
	deleted     int
	unfinished  []string
	// unanswered is the first failure that says nothing of an assumption or a permission.
	unanswered error
}

func newFindings(config account.Config) *findings {
	words := regexp.QuoteMeta(config.Address)
	if user := config.Credentials.Username; user != "" {
		words += "|" + wholeWord(strings.ToValidUTF8(user, ""))
	}
	return &findings{found: map[subject]Finding{}, skipped: map[prism.Version]string{}, private: regexp.MustCompile("(?i)" + words)}
}

var startsWord, endsWord = regexp.MustCompile(`^\w`), regexp.MustCompile(`\w$`)

// wholeWord matches text that is not part of a longer word. \b can stand only beside an ASCII letter, digit or underscore.
func wholeWord(text string) string {
	pattern := regexp.QuoteMeta(text)
	if startsWord.MatchString(text) {
		pattern = `\b` + pattern
	}
	if endsWord.MatchString(text) {
		pattern += `\b`
	}
	return pattern
}

// clean makes text that can quote Prism Central fit for a terminal and for a bug report.
func (f *findings) clean(text string) string {
	return printable(f.private.ReplaceAllString(text, redacted))
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}

func (f *findings) note(name string, api prism.Version, verdict Verdict, detail string) {
	if key := (subject{name, api}); weight[verdict] > weight[f.found[key].Verdict] {
		f.found[key] = Finding{name, api, verdict, f.clean(detail)}
	}
}

func (f *findings) settle(a *assumption, api prism.Version, verdict Verdict, format string, args ...any) {
	f.note(a.name, api, verdict, fmt.Sprintf(format, args...))
}

// settleByError is for a call that the assumption says will work. A denial or an outage settles nothing.
func (f *findings) settleByError(a *assumption, api prism.Version, err error) {
	verdict := NotChecked
	if isRefusal(err) {
		verdict = Broken
	}
	f.note(a.name, api, verdict, err.Error())
}

// permit notes what the result of a call says of the permission that it needs.
func (f *findings) permit(p *permission, api prism.Version, err error) {
	switch {
	case err == nil:
		f.note(p.name, api, Granted, "")
	case errors.Is(err, prism.ErrForbidden):
		f.note(p.name, api, Missing, "needed "+p.when())
	default:
		f.note(p.name, api, NotChecked, err.Error())
	}
}
