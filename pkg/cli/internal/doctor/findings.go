package doctor

import (
	"cmp"
	"slices"
	"time"

	"github.com/capibridge/capibridge/pkg/cli/internal/doctor/redact"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

// Report is the result of an examination.
type Report struct {
	// Healthy is true if there is no problem, and everything could be checked.
	Healthy bool `json:"healthy"`
	// Problems and Notes have causes before their effects.
	Problems   []Finding `json:"problems"`
	Notes      []Finding `json:"notes"`
	NotChecked []Skipped `json:"notChecked"`
}

// Finding is one fault, or one thing that is worth knowing, however many objects have it.
type Finding struct {
	Code    string   `json:"code"`
	Objects []string `json:"objects,omitempty"`
	Cause   string   `json:"cause"`
	// UnderWay marks a note on something that should end with no help. If it lasts, it becomes a problem with the same code.
	UnderWay bool `json:"underWay,omitempty"`
	// Since is when a wait began.
	Since time.Time `json:"since,omitzero"`
	// HoldsUp lists the effects, which are not reported apart.
	HoldsUp []string `json:"holdsUp,omitempty"`
	Fix     string   `json:"fix,omitempty"`
	// Commands carry the fix out, or show where to make it. A word in capitals is the reader's to fill in.
	Commands []string `json:"commands,omitempty"`

	diagnosis *diagnosis
	note      bool
	sets      []*set
}

// Skipped is something that could not be checked.
type Skipped struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// findings collects what an exam finds.
type findings struct {
	now     time.Time
	all     []*Finding
	skipped []Skipped
}

// add reports a diagnosis. Objects with the same cause share a finding.
func (f *findings) add(d *diagnosis, at place, cause string) {
	f.merge(&Finding{diagnosis: d, note: d.note, Cause: cause}, at)
}

// await reports a wait, which is only a note until it has lasted longer than is usual.
func (f *findings) await(d *diagnosis, at place, cause string, since time.Time, usual time.Duration) {
	underWay := usual > 0 && f.now.Sub(since) < usual
	f.merge(&Finding{diagnosis: d, note: underWay, UnderWay: underWay, Since: since.UTC(), Cause: cause}, at)
}

func (f *findings) merge(found *Finding, at place) {
	found.Code, found.Cause = found.diagnosis.code, clean(found.Cause)
	if !found.UnderWay {
		found.Fix = found.diagnosis.fix
	}
	same := func(other *Finding) bool {
		return other.Code == found.Code && other.note == found.note && other.Cause == found.Cause
	}
	if i := slices.IndexFunc(f.all, same); i < 0 {
		f.all = append(f.all, found)
	} else {
		if earlier := f.all[i]; !found.Since.IsZero() && found.Since.Before(earlier.Since) {
			earlier.Since = found.Since
		}
		found = f.all[i]
	}
	found.Objects, found.sets = include(found.Objects, clean(at.object)), include(found.sets, at.set)
	if !found.UnderWay {
		for _, command := range found.diagnosis.commands {
			found.Commands = include(found.Commands, at.fill(command))
		}
	}
}

// clean keeps text from the cluster to one line of a readable length, with no credentials.
func clean(text string) string { return output.Message(output.OneLine(redact.Text(text))) }

func include[T comparable](list []T, item T) []T {
	var none T
	if item == none || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (f *findings) skip(what, why string) {
	f.skipped = include(f.skipped, Skipped{what, clean(why)})
}

// problem returns the first that passes a test, or nil.
func (f *findings) problem(test func(*Finding) bool) *Finding {
	if i := slices.IndexFunc(f.all, func(found *Finding) bool { return !found.note && test(found) }); i >= 0 {
		return f.all[i]
	}
	return nil
}

func isOneOf(diagnoses ...*diagnosis) func(*Finding) bool {
	return func(found *Finding) bool {
		return slices.ContainsFunc(diagnoses, func(d *diagnosis) bool { return d.code == found.Code })
	}
}

func (f *findings) has(diagnoses ...*diagnosis) bool { return f.problem(isOneOf(diagnoses...)) != nil }

// blame puts an effect down to one of the causes, and is false if none has been found.
func (f *findings) blame(effect string, causes ...*diagnosis) bool {
	return f.problem(isOneOf(causes...)).holdsUp(effect)
}

// blameSet puts an effect down to a problem of the set itself: one of the causes, or any if none is given.
func (f *findings) blameSet(effect string, s *set, causes ...*diagnosis) bool {
	return s != nil && f.problem(func(found *Finding) bool {
		return slices.Contains(found.sets, s) && (len(causes) == 0 || isOneOf(causes...)(found))
	}).holdsUp(effect)
}

func (found *Finding) holdsUp(effect string) bool {
	if found != nil && !slices.Contains(found.Objects, effect) {
		found.HoldsUp = include(found.HoldsUp, clean(effect))
	}
	return found != nil
}

func (f *findings) report() Report {
	slices.SortStableFunc(f.all, func(a, b *Finding) int { return cmp.Compare(a.diagnosis.layer, b.diagnosis.layer) })
	r := Report{Problems: []Finding{}, Notes: []Finding{}, NotChecked: append([]Skipped{}, f.skipped...)}
	for _, found := range f.all {
		if found.note {
			r.Notes = append(r.Notes, *found)
		} else {
			r.Problems = append(r.Problems, *found)
		}
	}
	r.Healthy = len(r.Problems)+len(r.NotChecked) == 0
	return r
}
