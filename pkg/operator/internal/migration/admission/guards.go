package admission

import (
	"slices"
	"strconv"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

const (
	isDelete = "request.operation == 'DELETE'"
	isUpdate = "request.operation == 'UPDATE'"
	// target is the name of the object. request.name is empty when a collection is deleted.
	target     = "oldObject.metadata.name"
	standalone = "params.spec.?standalone.orValue(false)"
	subject    = "params.spec.subject.name"
	scaling    = isUpdate + " && object.spec.?replicas.orValue(0) != oldObject.spec.?replicas.orValue(0)"
)

// guards refuse what people might type, and say what to type instead.
func guards() []policy {
	return slices.Concat(machineAPIGuards(), deploymentGuards(), machineGuards(), cascadeGuards(), pasteGuards(), copyGuards(), requestGuards(), poolGuards(), templateGuards())
}

// say joins strings and CEL expressions, in turn, into a message.
func say(parts ...string) string {
	message := ""
	for i, part := range parts {
		if i%2 == 0 {
			part = strconv.Quote(part)
		}
		if i > 0 {
			message += " + "
		}
		message += part
	}
	return message
}

// guardsNothing is true of the Handover of a set that was never restored, or is only a copy's.
func guardsNothing(handover string) string {
	return "(" + handover + ".?status.?machines.orValue(1) == 0 && " +
		handover + ".?status.?conditions.orValue([]).exists(c, c.reason == '" + bridgev1.MachineSetMissingReason + "'))"
}

func machineAPIGuards() []policy {
	const empty = "oldObject.spec.?replicas.orValue(1) == 0 && params.spec.phase == 'ClusterAPI' && !params.spec.?restored.orValue(false) && " +
		"params.?status.?machines.orValue(1) == 0 && params.?status.?subjectGeneration.orValue(0) == oldObject.metadata.generation"
	labelChanged := func(key string) string { return label("object", key) + " != " + label("oldObject", key) }
	return []policy{{
		name:  "handovers",
		rules: rules(bridgev1.GroupVersion.Group, []string{"handovers"}, update, remove),
		when:  "!(" + byOperator + ")",
		refusals: []refusal{{
			when:    isDelete + " ? oldObject.spec.phase != 'MachineAPI' && !" + guardsNothing("oldObject") + " : " + changed("spec"),
			message: say("Handover ", target, " holds the fence, and only capibridge changes it: use oc capi migrate, oc capi rollback or oc capi detach"),
		}},
	}, {
		name:  "front-sets",
		rules: rules(mapiGroup, []string{"machinesets"}, remove),
		param: handoverParam,
		when:  "!(" + byOperator + ")",
		refusals: []refusal{{
			when: fenced + " && !" + standalone + " && params.spec.subject.kind == 'MachineSet' && " + target + " == " + subject + " && !(" + empty + ")",
			message: say("MachineSet ", subject, " is controlled by Cluster API. To delete it and its machines: scale it to 0 first, or oc delete machinedeployment ",
				"params.spec.clusterAPIName", inNamespace+". To keep the machines and drop this object: oc capi detach ", subject),
		}},
	}, {
		name:  "twins",
		rules: rules(mapiGroup, []string{"machines"}, update),
		when:  "!(" + byOperator + ") && " + hasFinalizer("oldObject", names.Finalizer),
		refusals: []refusal{{
			when:    labelChanged(names.MAPIMachineSetLabel) + " || " + labelChanged(names.MAPIClusterLabel) + " || " + changed("spec.?providerID"),
			message: say("Machine ", target, " is controlled by Cluster API, which would ignore a change of its set, cluster or provider ID: run oc capi rollback first"),
		}, {
			when: "has(oldObject.metadata.deletionTimestamp) && !(" + strconv.Quote(names.MAPIExcludeDrainAnnotation) + " in object.metadata.?annotations.orValue({})) && " +
				strconv.Quote(names.MAPIExcludeDrainAnnotation) + " in oldObject.metadata.?annotations.orValue({})",
			message: say("Cluster API drains Machine ", target, ", and this annotation keeps the Machine API from doing so too: set it to "+names.BridgeMark+" to ask for a drain"),
		}},
	}}
}

func deploymentGuards() []policy {
	const ours = "params.spec.subject.kind == 'MachineSet' && " + target + " == params.spec.clusterAPIName && !" + standalone
	bridged := label("oldObject", names.HandoverLabel) + " != ''"
	edit := func(paths ...string) string {
		test := "false"
		for _, path := range paths {
			test += " || " + changed(path)
		}
		return isUpdate + " && request.?subResource.orValue('') == '' && " + bridged + " && (" + test + ")"
	}
	return []policy{{
		name:  "deployments",
		rules: deploymentRules([]string{"machinedeployments", "machinedeployments/scale"}, update, remove),
		param: handoverParam,
		when:  "!(" + byOperator + ")",
		refusals: []refusal{{
			// A Scale has no labels. A Handover has a template once the MachineDeployment of its name is the bridge's.
			when: ours + " && has(params.spec.template) && !(" + fenced + ") && (" + scaling + " || " + edit("spec") + ")",
			message: say("MachineSet ", subject, " is on the Machine API, and this MachineDeployment only mirrors it: use oc scale machineset ",
				subject, inNamespace+" or oc edit, or first run oc capi migrate ", subject),
		}, {
			when: ours + " && " + edit("spec.?rollout", "spec.?deletion", "spec.template.spec.?minReadySeconds", "spec.selector"),
			message: say("this field follows MachineSet ", subject, ": use oc edit machineset ", subject,
				inNamespace+", or first run oc capi detach ", subject),
		}, {
			when:    ours + " && " + isDelete + " && " + bridged + " && " + fenced + " && params.spec.phase != 'ClusterAPI' && !" + guardsNothing("params"),
			message: say("MachineSet ", subject, " is being handed over: wait for oc capi status ", subject, " to show that it is done"),
		}, {
			// Swapping the MachineDeployment for a MachineSet in Git would otherwise prune every machine.
			when: target + " == params.spec.clusterAPIName && " + isDelete + " && " + fenced + " && " + annotation("oldObject", names.MachineSetAnnotation) + " != '' && " +
				"oldObject.spec.?replicas.orValue(1) > 0 && !has(oldObject.metadata.deletionTimestamp) && !(" + byCore + ") && " + notMoving + " && !" + guardsNothing("params"),
			message: say("deleting MachineDeployment ", target, " deletes its machines, whatever stands in front of it. If you mean that, scale it to 0 first, "+
				"or remove its annotation "+names.MachineSetAnnotation),
		}},
	}, {
		name:  "owned-sets",
		rules: rules(capiGroup, []string{"machinesets", "machinesets/scale"}, update, remove),
		when:  "!(" + byOperator + ") && !(" + byCore + ")",
		refusals: []refusal{{
			// A Scale has no owners, but its selector shows that a MachineDeployment made the set.
			when: scaling + " && (request.?subResource.orValue('') == 'scale' ? oldObject.?status.?selector.orValue('').contains('" +
				clusterv1.MachineDeploymentUniqueLabel + "=') : " + ownedBy("oldObject", "MachineDeployment", "true") + ")",
			message: say("Cluster API MachineSet ", target, " belongs to a MachineDeployment, which would undo this: use oc scale machinedeployment, "+
				"or oc scale machineset (the singular reaches the Machine API)"),
		}, {
			when: edit("spec"),
			message: say("Cluster API MachineSet ", target, " follows its MachineDeployment, which would undo this: use oc edit machinedeployment, "+
				"or oc edit machineset (the singular reaches the Machine API)"),
		}, {
			when:    isDelete + " && " + bridged + " && !has(oldObject.metadata.deletionTimestamp)",
			message: say("deleting Cluster API MachineSet ", target, " would replace all its machines: delete or scale its MachineDeployment"),
		}},
	}}
}

func machineGuards() []policy {
	held := func(object string) string {
		return annotation(object, clusterv1.PausedAnnotation) + " == '" + names.BridgeMark + "'"
	}
	return []policy{{
		name: "held",
		rules: slices.Concat(
			rules(capiGroup, []string{"machinedeployments", "machinesets", "machines"}, update),
			rules(infraGroup, []string{"nutanixmachines"}, update),
			rules(capiGroup, []string{"machines"}, remove),
		),
		when: "!(" + byOperator + ") && " + held("oldObject"),
		refusals: []refusal{{
			when:    isUpdate + " && !(" + held("object") + ")",
			message: say("capibridge has paused ", target, ", and unpausing it could duplicate or delete VMs: use oc capi migrate or oc capi rollback"),
		}, {
			when:    isDelete,
			message: say("Machine ", target, " is being handed over: use oc delete machine"+inNamespace+" (the singular reaches the Machine API)"),
		}},
	}, {
		name:  "nutanix-machines",
		rules: rules(infraGroup, []string{"nutanixmachines"}, remove),
		when:  "!(" + byOperator + ") && !(" + byCore + ")",
		refusals: []refusal{{
			when: "!has(oldObject.metadata.deletionTimestamp) && " + ownedBy("oldObject", "Machine", "true") + " && " + notMoving +
				" && !" + byGarbageCollector,
			message: say("deleting NutanixMachine ", target, " would lose a VM undrained: delete its Machine, with oc delete machine.cluster.x-k8s.io"+inNamespace),
		}},
	}}
}
