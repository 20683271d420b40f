package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

var configPlace = place{object: "capibridge/" + names.Config}

// condition returns the zero value for one that is missing.
func condition(conditions []metav1.Condition, name string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(conditions, name), metav1.Condition{})
}

func (e *exam) condition(name string) metav1.Condition {
	return condition(e.config.Status.Conditions, name)
}

// awaitsInstall says that the first install has not finished.
func (e *exam) awaitsInstall() bool {
	available := e.condition(bridgev1.AvailableCondition)
	return e.reader.knows("", &e.config) && (available.Status == "" || available.Reason == installing.code)
}

func (e *exam) installMessage() string {
	return "capibridge is not installed in full: " + cmp.Or(e.condition(bridgev1.AvailableCondition).Message, "the operator has reported no status yet")
}

// checkInstallation passes on what the operator says of the installation as a whole.
func (e *exam) checkInstallation(context.Context) {
	if e.down(operatorNotRunning) {
		return
	}
	if c := e.condition(bridgev1.ConflictingCondition); c.Status == metav1.ConditionTrue {
		e.add(cmp.Or(byCode(conflicts...)[c.Reason], byCode(installedTwice)[c.Reason], degraded), configPlace, c.Message)
	}
	available, progressing := e.condition(bridgev1.AvailableCondition), e.condition(bridgev1.ProgressingCondition)
	if d := idleness[available.Reason]; d != nil {
		e.add(d, configPlace, available.Message)
	}
	e.checkDegraded()
	switch {
	case progressing.Reason == unmanaged.code && available.Reason != unmanaged.code:
		e.add(unmanaged, configPlace, progressing.Message)
	case progressing.Status == metav1.ConditionTrue && !e.has(installing, installStuck, installFailed, removalRefused):
		e.add(reconfiguring, configPlace, progressing.Message)
	}
	if c := e.condition(bridgev1.PluralNamesCondition); c.Status == metav1.ConditionFalse {
		usual := prompt
		if e.degradedFor(pluralNames.code) {
			usual = 0
		}
		e.await(pluralNames, configPlace, "plural names do not reach the Machine API: "+c.Message, c.LastTransitionTime.Time, usual)
	}
}

func (e *exam) degradedFor(reason string) bool {
	c := e.condition(bridgev1.DegradedCondition)
	return c.Status == metav1.ConditionTrue && slices.Contains(strings.Split(c.Reason, "_"), reason)
}

// degradedLine says how to tell a line of Degraded's message, which has one for each fault, but not in the order of its reasons.
type degradedLine struct {
	diagnosis *diagnosis
	phrases   []string
}

var degradedLines = []degradedLine{
	{removalRefused, []string{"spec.managementState is Removed"}},
	{operandUnavailable, []string{": see oc logs -n"}},
	{clusterNotReady, []string{"Cluster does not exist yet", "is not initialized yet", "cannot read Nodes", "is being deleted"}},
	{domainConflict, []string{"rename or remove the CAPIBridge's"}},
}

// Doctor finds these faults at their source, where they show with no grace period.
var (
	reasonsFoundAtSource = byCode(slices.Concat(prismFaults, conflicts, []*diagnosis{pluralNames, poolInvalid, handoverStuck})...)
	linesFoundAtSource   = []string{"Prism Central cannot be used", "plural names reach", "worker pool ", "the handover of ", "no Machine or Node accounts", "it is not known whether any VM"}
)

func (e *exam) checkDegraded() {
	c := e.condition(bridgev1.DegradedCondition)
	if c.Status != metav1.ConditionTrue {
		return
	}
	lines := slices.DeleteFunc(strings.Split(c.Message, "\n"), func(line string) bool {
		return line == e.condition(bridgev1.ConflictingCondition).Message ||
			slices.ContainsFunc(linesFoundAtSource, func(start string) bool { return strings.HasPrefix(line, start) })
	})
	reasons := slices.DeleteFunc(strings.Split(c.Reason, "_"), func(reason string) bool { return reasonsFoundAtSource[reason] != nil })
	for _, kind := range degradedLines {
		if !slices.Contains(reasons, kind.diagnosis.code) {
			continue
		}
		lines = slices.DeleteFunc(lines, func(line string) bool {
			if !slices.ContainsFunc(kind.phrases, func(phrase string) bool { return strings.Contains(line, phrase) }) {
				return false
			}
			e.reportDegraded(kind.diagnosis, line)
			reasons = slices.DeleteFunc(reasons, func(reason string) bool { return reason == kind.diagnosis.code })
			return true
		})
	}
	// The other faults have someone else's words, such as an error of the API server's.
	for _, reason := range reasons {
		d := cmp.Or(byCode(installStuck, installFailed, removalRefused, operandUnavailable, clusterNotReady, domainConflict)[reason], degraded)
		e.reportDegraded(d, cmp.Or(strings.Join(lines, "; "), c.Message))
	}
}

func (e *exam) reportDegraded(d *diagnosis, message string) {
	at := configPlace
	switch d {
	case installStuck, installFailed:
		// This is why the install has not finished.
		if first := e.problem(isOneOf(installing)); first != nil {
			first.diagnosis, first.Code, first.Cause, first.Fix, first.Commands = d, d.code, clean(message), d.fix, d.commands
			return
		}
	case clusterNotReady:
		if e.blame("the Cluster", coreNotRunning, providerNotRunning) {
			return
		}
	case operandUnavailable:
		at.object, _, _ = strings.Cut(message, " ")
		at.name = strings.TrimPrefix(at.object, "deployment/")
		if e.problem(func(f *Finding) bool { return slices.Contains(f.Objects, at.object) }) != nil {
			return
		}
	}
	e.add(d, at, message)
}

// checkWorkerPools comes after Prism Central, which they wait for.
func (e *exam) checkWorkerPools() {
	for _, pool := range e.config.Status.WorkerPools {
		at := place{object: "worker pool " + pool.Name}
		switch {
		case pool.State == bridgev1.WorkerPoolCreated || e.down(operatorNotRunning):
		case pool.State == bridgev1.WorkerPoolInvalid:
			e.add(poolInvalid, at, pool.Message)
		case !e.blameInstallation(at.object):
			e.await(poolWaiting, at, pool.Message, lastEdit(&e.config), moment)
		}
	}
}

// blameInstallation puts an effect down to a fault that holds up every set on Cluster API.
func (e *exam) blameInstallation(effect string) bool {
	return e.blame(effect, operatorNotRunning, coreNotRunning, providerNotRunning, operandUnavailable, installing, installStuck, installFailed, clusterNotReady) ||
		e.prism.holdsUp(effect)
}
