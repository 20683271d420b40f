// Command testsummary reads the output of go test -json. It prints what go test
// would have without -json, and then a summary that names each test that skipped.
//
// It fails if a test did. With CI=true a skip fails it too, unless that is for
// want of the outside references, which a public clone cannot have.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// noReferences is in the message of a test that skips for want of the outside references.
const noReferences = "set CAPIBRIDGE_REFERENCE"

func main() {
	if err := summarize(os.Stdin, os.Stdout, os.Getenv("CI") == "true"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// event is a line of go test -json.
type event struct {
	Action, Package, Test, Output string
}

func (e event) name() string { return strings.TrimSpace(e.Package + " " + e.Test) }

type summary struct {
	out io.Writer
	// unfinished has the output of the tests that are still running, in order.
	unfinished      []event
	passed          int
	failed, skipped []string
}

func summarize(in io.Reader, out io.Writer, ci bool) error {
	s := &summary{out: out}
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			e = event{Output: lines.Text() + "\n"}
		}
		s.add(e)
	}
	if err := lines.Err(); err != nil {
		return err
	}

	fmt.Fprintf(out, "\n%d passed, %d failed, %d skipped\n", s.passed, len(s.failed), len(s.skipped))
	for _, skip := range s.skipped {
		fmt.Fprintln(out, "SKIPPED", skip)
	}
	for _, failure := range s.failed {
		fmt.Fprintln(out, "FAILED", failure)
	}
	switch {
	case len(s.failed) > 0:
		return errors.New("tests failed")
	case s.passed == 0:
		return errors.New("no test ran")
	case ci && slices.ContainsFunc(s.skipped, func(skip string) bool { return !strings.Contains(skip, noReferences) }):
		return errors.New("with CI=true, a test may skip only for want of the outside references")
	}
	return nil
}

func (s *summary) add(e event) {
	if e.Test == "" {
		s.addForPackage(e)
		return
	}
	ofThisTest := func(other event) bool { return other.name() == e.name() }
	switch e.Action {
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			s.unfinished = append(s.unfinished, e)
		}
	case "pass":
		s.take(ofThisTest)
		s.passed++
	case "fail":
		fmt.Fprint(s.out, s.take(ofThisTest))
		s.failed = append(s.failed, e.name())
	case "skip":
		reason, _, _ := strings.Cut(s.take(ofThisTest), "--- SKIP")
		s.skipped = append(s.skipped, e.name()+": "+strings.TrimSpace(reason))
	}
}

func (s *summary) addForPackage(e event) {
	switch {
	case e.Action == "fail":
		// A timeout or a crash leaves tests unfinished, and its report is in their output.
		fmt.Fprint(s.out, s.take(func(other event) bool { return other.Package == e.Package }))
		if !slices.ContainsFunc(s.failed, func(name string) bool { return strings.HasPrefix(name, e.Package+" ") }) {
			s.failed = append(s.failed, e.Package)
		}
	case e.Output != "PASS\n" && !strings.HasSuffix(e.Output, "[no test files]\n"):
		fmt.Fprint(s.out, e.Output)
	}
}

// take removes some of the unfinished output, and returns it.
func (s *summary) take(matches func(event) bool) string {
	var text strings.Builder
	s.unfinished = slices.DeleteFunc(s.unfinished, func(e event) bool {
		if matches(e) {
			text.WriteString(e.Output)
		}
		return matches(e)
	})
	return text.String()
}
