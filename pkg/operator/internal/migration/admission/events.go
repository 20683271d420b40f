package admission

import "strconv"

// eventFilters refuse the events in which the Machine API says something untrue of a fenced
// set. It cannot be paused on the default feature set, so it goes on reporting what it would have done.
func eventFilters() []policy {
	const (
		machine = "object.involvedObject.name"
		// A generated name is a prefix, cut to 58 characters, and five more from an alphabet that spells no word.
		generated = machine + ".matches('[bcdfghjklmnpqrstvwxz2456789]{5}$') && " + machine + ".substring(0, size(" + machine + ") - 5)"
	)
	madeBy := func(set string) string {
		return generated + " == (size(" + set + ") < 58 ? " + set + " + '-' : " + set + ".substring(0, 58))"
	}
	reported := func(kind, reason string) string {
		return byMAPI + " && object.?reason.orValue('') == '" + reason + "' && object.involvedObject.?kind.orValue('') == '" + kind + "'"
	}
	events := rules("", []string{"events"}, create)
	return []policy{{
		// An error that has another cause as well is let through.
		name: "fence-events", rules: events, failOpen: true,
		when: reported("MachineSet", "ReconcileError"),
		refusals: []refusal{{
			when:    "object.message.split('; ').all(part, part.endsWith(" + strconv.Quote(FenceMessage) + "))",
			message: say("this event is not recorded: being kept from a migrated set is no fault of the Machine API"),
		}},
	}, {
		// An event names its Machine and no more, so the name has to tell whose it is.
		name: "drain-events", rules: events, failOpen: true,
		param: handoverParam,
		when:  reported("Machine", "DrainSkipped"),
		refusals: []refusal{{
			when: fenced + " && (params.spec.subject.kind == 'Machine' ? " + machine + " == params.spec.subject.name : " +
				madeBy("params.spec.subject.name") + ")",
			message: say("this event is not recorded: Cluster API drains the Node of Machine ", machine),
		}},
	}}
}
