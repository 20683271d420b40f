package admission

import (
	"strconv"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

var deploymentParam = &admissionv1.ParamKind{APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineDeployment"}

// keepsOneSet mirrors handover.KeepsOneSet.
func keepsOneSet(deployment string) string {
	return "(" + deployment + ".spec.?rollout.?strategy.?type.orValue('') == 'OnDelete' && " + ofNutanix(deployment) + ")"
}

func ofNutanix(deployment string) string {
	return deployment + ".spec.template.?spec.?infrastructureRef.?kind.orValue('') == 'NutanixMachineTemplate'"
}

// deploymentRules name a version, so that older ones, which spell the fields otherwise, are converted.
func deploymentRules(resources []string, operations ...admissionv1.OperationType) []admissionv1.NamedRuleWithOperations {
	out := rules(capiGroup, resources, operations...)
	out[0].APIVersions = []string{clusterv1.GroupVersion.Version}
	return out
}

// becomes is true if a test holds of the object, and did not before. An object stored earlier can still be edited and deleted.
func becomes(test func(object string) string) string {
	return "(" + test("object") + " && (oldObject == null || !(" + test("oldObject") + ")))"
}

// oneOf refuses a value of an annotation that asks for nothing.
func oneOf(key string, values ...string) refusal {
	value := func(object string) string {
		return object + ".metadata.?annotations[?" + strconv.Quote(key) + "]"
	}
	return refusal{
		when: value("object") + ".hasValue() && !(" + value("object") + ".value() in ['" + strings.Join(values, "', '") + "']) && " +
			"(oldObject == null || " + value("object") + " != " + value("oldObject") + ")",
		message: strconv.Quote("the annotation " + key + " must be " + strings.Join(values, " or ") + ", spelt just so"),
	}
}

// misplaced refuses a request on a kind of object that it does not apply to.
func misplaced(key, advice string) refusal {
	return refusal{
		when:    brings(func(object string) string { return annotation(object, key) }),
		message: strconv.Quote("the annotation " + key + " does nothing here: " + advice),
	}
}

// staleRecord refuses an old value of one of the bridge's records, by which the other API would seem to have been edited.
func staleRecord(key string) refusal {
	return refusal{
		when:    "oldObject != null && " + brings(func(object string) string { return annotation(object, key) }),
		message: strconv.Quote("the annotation " + key + " is capibridge's own record, and this value is out of date: remove it from the manifest"),
	}
}

// requestGuards refuse a request that would be ignored, or that another contradicts.
func requestGuards() []policy {
	const name, capi, mapi = "object.metadata.name", string(bridgev1.AuthorityClusterAPI), string(bridgev1.AuthorityMachineAPI)
	asks := func(object, api string) string {
		return annotation(object, names.AuthoritativeAPIAnnotation) + " == '" + api + "'"
	}
	fieldAsks := func(object string) string { return object + ".?spec.?authoritativeAPI.orValue('') == '" + capi + "'" }
	templateRole := func(object string) string {
		return object + ".?spec.?template.?metadata.?labels[?" + strconv.Quote(names.MAPIRoleLabel) + "].orValue('')"
	}
	return []policy{{
		name:  "requests",
		rules: rules(mapiGroup, []string{"machinesets", "machines"}, create, update),
		when:  "!(" + byOperator + ") && !(" + byMAPI + ")",
		refusals: []refusal{
			oneOf(names.AuthoritativeAPIAnnotation, capi, mapi),
			oneOf(names.DetachAnnotation, "true", names.DetachForce, "false"),
			misplaced(names.MachineSetAnnotation, "put it on the MachineDeployment"),
			{
				when:    becomes(func(o string) string { return asks(o, mapi) + " && " + fieldAsks(o) }),
				message: say("the annotation of ", name, " asks for MachineAPI, and its spec.authoritativeAPI for ClusterAPI: set that field to MachineAPI too"),
			}, {
				when: becomes(func(o string) string {
					return o + ".?spec.?template.?spec.?authoritativeAPI.orValue('') == '" + capi + "'"
				}) +
					" && !(" + fieldAsks("object") + ") && !(" + asks("object", capi) + ")",
				message: say("spec.template.spec.authoritativeAPI of ", name, " is ClusterAPI, and the set does not ask for that, so neither API would give a new Machine a VM: "+
					"set it to MachineAPI, or migrate the whole set"),
			}, {
				// The fence does not look at control-plane Machines.
				when: becomes(func(o string) string { return templateRole(o) + " in ['master', 'control-plane']" }) + " && oldObject != null && " +
					"oldObject.?status.?conditions.orValue([]).exists(c, c.type == '" + bridgev1.ClusterAPICondition + "' && c.?reason.orValue('') != '" + mapi + "')",
				message: say("control-plane Machines stay on the Machine API: run oc capi rollback ", name, " first"),
			},
		},
	}, {
		name:  "pool-requests",
		rules: deploymentRules([]string{"machinedeployments"}, create, update),
		when:  "!(" + byOperator + ") && !(" + byCore + ")",
		refusals: []refusal{
			oneOf(names.MachineSetAnnotation, "true", "false"),
			misplaced(names.AuthoritativeAPIAnnotation, "put it on the MachineSet, which oc capi attach gives a pool"),
			staleRecord(names.SyncedReplicasAnnotation), staleRecord(names.PendingReplicasAnnotation), staleRecord(names.SyncedTemplateAnnotation),
			misplaced(names.DetachAnnotation, "set "+names.MachineSetAnnotation+" to false"),
			{
				when: becomes(func(o string) string {
					return annotation(o, names.MachineSetAnnotation) + " == 'true' && !" + keepsOneSet(o)
				}),
				message: say("a MachineSet replaces no machine when its template changes, so ", name, " can have one only with spec.rollout.strategy.type OnDelete"),
			}, {
				when: keepsOneSet("object") + " && " + brings(func(o string) string { return "string(" + o + ".spec.?rollout.?after.orValue(''))" }),
				message: say("the strategy of ", name, " is OnDelete, under which spec.rollout.after replaces nothing: delete the Machines that should go, "+
					"or give a pool the strategy RollingUpdate"),
			},
		},
	}}
}

// poolGuards keep a pool whole, and in its place.
func poolGuards() []policy {
	const name = "object.metadata.name"
	return []policy{{
		// The operator makes that one, once it has looked for the machines that the pool may already have.
		name:  "pool-sets",
		rules: rules(capiGroup, []string{"machinesets"}, create),
		param: deploymentParam,
		when:  byCore,
		refusals: []refusal{{
			when:    label("object", clusterv1.MachineDeploymentNameLabel) + " == params.metadata.name && " + keepsOneSet("params"),
			message: say("MachineDeployment ", "params.metadata.name", " "+handover.OneSetMessage+", which capibridge makes"),
		}},
	}, {
		// The Machine API would make a second set of VMs.
		name:  "pool-names",
		rules: rules(mapiGroup, []string{"machinesets"}, create),
		param: deploymentParam,
		when:  "!(" + byOperator + ")",
		refusals: []refusal{{
			when: name + " == params.metadata.name && " + annotation("params", names.MachineSetAnnotation) + " == 'false'",
			message: say("pool ", name, " is to have no MachineSet: to give it one, set the annotation "+names.MachineSetAnnotation+
				" of its MachineDeployment to true, and do not delete that MachineDeployment, which has the machines"),
		}, {
			when:    name + " == params.metadata.name && !" + keepsOneSet("params"),
			message: say("MachineDeployment ", name, " has the machines of that name: give it the strategy OnDelete and run oc capi attach, or use another name"),
		}, {
			when:    name + " == params.metadata.name && " + label("params", names.HandoverLabel) + " == ''",
			message: say("capibridge has not taken up pool ", name, " yet, so the Machine API would make more VMs: check that the operator is running, and try again"),
		}},
	}, {
		name:       "pool-cluster",
		rules:      deploymentRules([]string{"machinedeployments"}, create),
		param:      &admissionv1.ParamKind{APIVersion: configv1.GroupVersion.String(), Kind: "Infrastructure"},
		everywhere: true,
		when:       ofNutanix("object"),
		refusals: []refusal{{
			when:    "request.namespace == '" + names.MachineNamespace + "' && object.spec.clusterName != params.status.infrastructureName",
			message: say("spec.clusterName of ", name, " must be this cluster's, which is ", "params.status.infrastructureName"),
		}, {
			when:    "request.namespace != '" + names.MachineNamespace + "' && object.spec.clusterName == params.status.infrastructureName",
			message: say("nothing would act on ", name, " in this namespace: a pool of this cluster belongs in "+names.MachineNamespace),
		}},
	}}
}
