package admission

import (
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

// healthCheckGuards refuse the writes to a translated health check that the operator would undo.
// A plural reaches the translation, so these are meant for the original. A pause is passed on instead.
func healthCheckGuards() []policy {
	original := func(object string) string { return annotation(object, names.HealthCheckLabel) }
	marked := func(object string) string { return label(object, names.HealthCheckLabel) }
	isTranslation := "oldObject != null && " + marked("oldObject") + " == " + target
	const tornDown = byGarbageCollector + " || has(namespaceObject.metadata.deletionTimestamp)"

	checks := rules(capiGroup, []string{"machinehealthchecks"}, create, update, remove)
	// Older versions of the API spell the spec otherwise. Naming one has them converted.
	checks[0].APIVersions = []string{clusterv1.GroupVersion.Version}
	return []policy{{
		name:  "health-checks",
		rules: checks,
		when:  "!(" + byOperator + ") && !(" + byCore + ")",
		refusals: []refusal{{
			when: isUpdate + " && " + isTranslation + " && (" + changed("spec") + " || " + patchesNothing() + " || " + addsAnnotation(isMAPIKey) + " || " +
				marked("object") + " != " + marked("oldObject") + " || " + original("object") + " != " + original("oldObject") + ")",
			message: say("this is capibridge's Cluster API copy of a MachineHealthCheck, and the edit would have no effect: use oc edit mhc ", original("oldObject"), inNamespace),
		}, {
			when:    isDelete + " && " + isTranslation + " && " + notMoving + " && !(" + tornDown + ")",
			message: say("this is capibridge's Cluster API copy of a MachineHealthCheck, and would be made again: use oc delete mhc ", original("oldObject"), inNamespace),
		}, {
			// A clone would go on remediating while the original is paused.
			when: "request.operation == 'CREATE' && " + marked("object") + " != '' && " + marked("object") + " != object.metadata.name",
			message: say("this is a clone of capibridge's Cluster API copy of a MachineHealthCheck: start from oc get mhc ", original("object"),
				inNamespace+" -o yaml, or remove the label and the annotation "+names.HealthCheckLabel),
		}},
	}}
}
