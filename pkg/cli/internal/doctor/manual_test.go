package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// fault is one way to break a cluster, with the state that the components write when it happens.
type fault struct {
	// want is the one problem that doctor must report, or "note CODE", or "" for no finding at all.
	want    string
	breakIt func(*world)
	// entries are the manual's entries that it stands for, each as "PAGE: words that only that entry has".
	entries []string
}

func is(want string, breakIt func(*world), entries ...string) fault {
	return fault{want, breakIt, entries}
}

func faults() []fault { return slices.Concat(operatorFaults(), providerFaults(), setFaults()) }

// entry is a row of a table, or a paragraph that starts with "Doctor reports".
type entry struct {
	page, text string
	// codes are those that the page says doctor gives.
	codes []string
}

var quotedWord = regexp.MustCompile("`([A-Z][A-Za-z]+)`")

// readManual also fails on a table with no column for doctor, and on a section that has no entry.
func readManual(t *testing.T) (entries []entry) {
	g := NewWithT(t)
	pages, err := filepath.Glob("../../../../docs/troubleshooting-*.md")
	g.Expect(pages, err).NotTo(BeEmpty())
	runbooks, err := filepath.Glob("../../../../docs/runbooks/*.md")
	g.Expect(runbooks, err).NotTo(BeEmpty())
	for _, path := range append(pages, runbooks...) {
		data, err := os.ReadFile(path)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(string(data)).To(ContainSubstring("oc capi doctor"), path)
		page := strings.NewReplacer("troubleshooting-", "", "CAPIBridge", "", ".md", "").Replace(filepath.Base(path))
		sections := []string{string(data)}
		if slices.Contains(pages, path) {
			sections = strings.Split(string(data), "\n## ")[1:]
		}
		for _, section := range sections {
			found := entriesOf(t, page, section)
			if title, _, _ := strings.Cut(section, "\n"); len(found) == 0 && title != "What counts against the cluster" {
				t.Errorf("%s: %q does not say what doctor reports", page, title)
			}
			entries = append(entries, found...)
		}
	}
	return entries
}

func entriesOf(t *testing.T, page, section string) (entries []entry) {
	lines := strings.Split(section+"\n", "\n")
	for i, line := range lines {
		says := line
		switch {
		case strings.HasPrefix(line, "Doctor reports"):
		case !strings.HasPrefix(line, "|") || strings.HasPrefix(line, "|---"):
			continue
		case strings.HasPrefix(lines[i+1], "|---"):
			if !strings.HasSuffix(line, "| Doctor |") && page != "RolloutStalled" {
				t.Errorf("%s: the table %s has no last column Doctor", page, line)
			}
			continue
		case page == "RolloutStalled":
			// Every reason has the alert's own name.
			says = "`RolloutStalled`"
		default:
			says = line[strings.LastIndex(strings.TrimSuffix(line, "|"), "|"):]
		}
		e := entry{page: page, text: line}
		for _, match := range quotedWord.FindAllStringSubmatch(says, -1) {
			e.codes = append(e.codes, match[1])
		}
		if len(e.codes) == 0 {
			e.codes = []string{""}
		}
		entries = append(entries, e)
	}
	return entries
}

func TestEveryEntryOfTheManualHasACase(t *testing.T) {
	entries, shown := readManual(t), map[int][]string{}
	for _, f := range faults() {
		if len(f.entries) == 0 {
			t.Errorf("the manual has no entry for a case of %s", f.want)
		}
		for _, name := range f.entries {
			page, words, _ := strings.Cut(name, ": ")
			var matches []int
			for i, e := range entries {
				if e.page == page && strings.Contains(e.text, words) {
					matches = append(matches, i)
				}
			}
			code := strings.TrimPrefix(f.want, "note ")
			if len(matches) != 1 {
				t.Errorf("%q names %d entries of the manual", name, len(matches))
			} else if shown[matches[0]] = append(shown[matches[0]], code); !slices.Contains(entries[matches[0]].codes, code) {
				t.Errorf("%q: the manual gives the codes %q, and the case %q", name, entries[matches[0]].codes, code)
			}
		}
	}
	for i, e := range entries {
		for _, code := range e.codes {
			if !slices.Contains(shown[i], code) {
				t.Errorf("%s: no case shows the code %q for this entry: %s", e.page, code, e.text)
			}
		}
	}
}

func TestDoctorNamesEachFaultOnce(t *testing.T) {
	for _, f := range faults() {
		t.Run(f.want+"/"+f.entries[0], func(t *testing.T) {
			g, w := NewWithT(t), newWorld(t)
			f.breakIt(w)
			report := w.examine(t)
			code, isNote := strings.CutPrefix(f.want, "note ")
			wanted, other := report.Problems, report.Notes
			if isNote {
				wanted, other = other, wanted
			}
			g.Expect(codes(wanted)).To(Equal(append([]string{}, strings.Fields(code)...)), "%s", report)
			g.Expect(other).To(BeEmpty(), "%s", report)
			g.Expect(report.Healthy).To(Equal(isNote || code == ""), "%s", report)
			for _, p := range report.Problems {
				g.Expect(p.Cause).NotTo(BeEmpty())
				g.Expect(p.Fix).NotTo(BeEmpty())
				g.Expect(p.Commands).To(And(Not(BeEmpty()), HaveEach(HavePrefix("oc "))), "%s", report)
			}
		})
	}
}
