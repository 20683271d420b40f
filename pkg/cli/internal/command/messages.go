package command

import (
	"fmt"
	"strings"

	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

// maxMessages is how many errors a command prints, and how many warnings and notes about its input.
const maxMessages = 100

// notef writes a line of progress, a note or a warning.
func (a *app) notef(format string, args ...any) {
	a.printing.Lock()
	defer a.printing.Unlock()
	fmt.Fprintln(a.ErrOut, output.Message(fmt.Sprintf(format, args...)))
}

// resultf writes a line of the result.
func (a *app) resultf(format string, args ...any) {
	a.printing.Lock()
	defer a.printing.Unlock()
	fmt.Fprintf(a.Out, format+"\n", args...)
}

// inputWarningf and inputNotef are for remarks on the input, which can call for any number of them.
// They are counted apart, so that notes hide no warning.
func (a *app) inputWarningf(format string, args ...any) {
	if a.inputWarnings++; a.inputWarnings <= maxMessages {
		a.notef("warning: "+format, args...)
	}
}

func (a *app) inputNotef(format string, args ...any) {
	if a.inputNotes++; a.inputNotes <= maxMessages {
		a.notef("note: "+format, args...)
	}
}

func (a *app) printLeftOut(count int, noun string) {
	if count > maxMessages {
		a.notef("Not shown: %s.", output.Plural(count-maxMessages, "more "+noun))
	}
}

func (a *app) printErrors(err error) {
	all := leaves(err)
	for _, e := range all[:min(len(all), maxMessages)] {
		a.notef("error: %v", e)
	}
	a.printLeftOut(len(all), "error")
}

// printUsageError keeps the lines of cobra's suggestions.
func (a *app) printUsageError(err error, command string) {
	for line := range strings.Lines("error: " + strings.TrimSpace(err.Error())) {
		a.notef("%s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))
	}
	a.notef("See '%s --help'.", command)
}

// leaves takes joined errors apart.
func leaves(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, e := range joined.Unwrap() {
		all = append(all, leaves(e)...)
	}
	return all
}
