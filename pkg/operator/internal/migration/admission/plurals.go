package admission

import (
	"strconv"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

// A plural reaches Cluster API's object, so what was meant for the Machine API's can arrive there.

// patchesNothing is true of an oc patch that changes nothing. That is how a patch
// of the Machine API's fields arrives, since the API server drops them before admission.
func patchesNothing() string { return changesNothing("kubectl-patch") }

// changesNothing is true of an update, by the oc command that has a field manager's name, that leaves the object as it is.
func changesNothing(manager string) string {
	test := changed("spec")
	for _, field := range []string{"labels", "annotations", "finalizers", "ownerReferences"} {
		test += " || " + changed("metadata.?"+field)
	}
	return "(request.?options.?fieldManager.orValue('') == '" + manager + "' && !(" + test + "))"
}

// addsAnnotation is true of an update that adds an annotation whose name, key, passes a test.
func addsAnnotation(test string) string {
	const annotations = "metadata.?annotations.orValue({})"
	return "object." + annotations + ".exists(key, !(key in oldObject." + annotations + ") && (" + test + "))"
}

const isMAPIKey = "key.startsWith('" + mapiGroup + "/')"

// pluralGuards refuse what Cluster API's MachineSets and Machines would accept and ignore.
func pluralGuards() []policy {
	is := func(key string) string { return "key == " + strconv.Quote(key) }
	marksMachine := "request.kind.kind == 'Machine' && (" + is(names.MAPIDeleteAnnotation) + " || " + is(names.MAPILegacyDeleteAnnotation) + ")"
	objects := rules(capiGroup, []string{"machinesets", "machines"}, update)
	objects[0].APIVersions = []string{clusterv1.GroupVersion.Version}
	// Core gives a set its MachineDeployment's annotations.
	hasOriginal := "oldObject.metadata.?annotations.orValue({}).exists(key, " + is(names.MirroredAnnotation) + " || " + is(names.SyncedReplicasAnnotation) + ")"
	changesMAPILabel := func(object, other string) string {
		return object + ".metadata.?labels.orValue({}).exists(key, " + isMAPIKey + " && " + object + ".metadata.labels[?key] != " + other + ".metadata.?labels[?key])"
	}
	const singular = "request.kind.kind.lowerAscii()"
	return []policy{{
		name:  "plurals",
		rules: objects,
		when:  "!(" + byOperator + ") && !(" + byCore + ") && " + label("oldObject", names.HandoverLabel) + " != ''",
		refusals: []refusal{{
			when: patchesNothing(),
			message: say("this patch changes nothing in Cluster API's ", "request.kind.kind", " ", target, ", which has none of the Machine API's fields: use oc patch ",
				singular, inNamespace+" (the singular reaches the Machine API)"),
		}, {
			when: addsAnnotation(isMAPIKey + " && !(" + marksMachine + ") || " + is(names.AuthoritativeAPIAnnotation) + " || " + is(names.DetachAnnotation)),
			message: say("that annotation does nothing on Cluster API's ", "request.kind.kind", " ", target, ": use oc annotate ",
				singular, inNamespace+" (the singular reaches the Machine API). To skip the drain of a pool's machine, use "+clusterv1.ExcludeNodeDrainingAnnotation),
		}, {
			// That is how the removal of an annotation that only the Machine API's object has arrives.
			when: hasOriginal + " && " + changesNothing("kubectl-annotate"),
			message: say("this changes no annotation of Cluster API's ", "request.kind.kind", " ", target, ": if you mean the Machine API's, use oc annotate ",
				singular, inNamespace+" (the singular reaches it)"),
		}, {
			when: hasOriginal + " && (" + changesNothing("kubectl-label") + " || request.?options.?fieldManager.orValue('') == 'kubectl-label' && (" +
				changesMAPILabel("object", "oldObject") + " || " + changesMAPILabel("oldObject", "object") + "))",
			message: say("this has no lasting effect on the labels of Cluster API's ", "request.kind.kind", " ", target, ": use oc label ",
				singular, inNamespace+" (the singular reaches the Machine API)"),
		}},
	}}
}
