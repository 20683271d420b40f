package admission

import (
	"strconv"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// copyGuards refuse a second of what a subject has only one of, and what a copy brings along.
func copyGuards() []policy {
	const name = "object.metadata.name"
	templateLabel := func(object string) string {
		return object + ".spec.?template.?metadata.?labels[?" + strconv.Quote(names.HandoverLabel) + "].orValue('')"
	}
	sets := rules(capiGroup, []string{"machinedeployments", "machinesets"}, create, update)
	return []policy{{
		// With two sets, core would shrink the older whichever machine was marked, and taint its Nodes.
		name:  "one-set",
		rules: sets,
		when:  brings(templateLabel) + " && " + templateLabel("object") + " != " + name,
		refusals: []refusal{{
			when:    byCore,
			message: say("MachineDeployment ", templateLabel("object"), " "+handover.OneSetMessage+", and capibridge will give it the new template"),
		}, {
			when: "true",
			message: say("spec.template of ", name, " has the label "+names.HandoverLabel+", so its machines would pass for those of ", templateLabel("object"),
				": remove that label, or make a pool with oc capi generate"),
		}},
	}, {
		// The same, when the label has been lost or taken off the copy.
		name:  "one-set-by-name",
		rules: rules(capiGroup, []string{"machinesets"}, create),
		param: handoverParam,
		when:  label("object", clusterv1.MachineDeploymentNameLabel) + " != " + name,
		refusals: []refusal{{
			when: fenced + " && params.spec.phase != 'Detaching' && has(params.spec.template) && " +
				label("object", clusterv1.MachineDeploymentNameLabel) + " == params.spec.clusterAPIName",
			message: say("MachineDeployment ", "params.spec.clusterAPIName", " "+handover.OneSetMessage+": to add machines, scale it, or make a pool with oc capi generate"),
		}},
	}, {
		// Velero restores one with no owner, and clusterctl with a real one.
		name:  "cloned-sets",
		rules: rules(capiGroup, []string{"machinesets"}, create),
		when:  "request.?options.?fieldManager.orValue('').startsWith('kubectl') && " + label("object", names.HandoverLabel) + " != ''",
		refusals: []refusal{{
			when: ownedBy("object", "MachineDeployment", "true"),
			message: say("Cluster API MachineSet ", name, " is a copy of one that capibridge keeps, and would make no machine: "+
				"copy the result of oc get machineset (the singular reaches the Machine API), or make a pool with oc capi generate"),
		}},
	}, {
		// A copy would keep the fence up after a rollback.
		name:  "one-handover",
		rules: rules(bridgev1.GroupVersion.Group, []string{"handovers"}, create),
		when:  "!(" + byOperator + ")",
		refusals: []refusal{{
			when: "object.spec.subject.kind == 'MachineSet' ? " + name + " != (size(object.spec.subject.name) > 63 ? object.spec.clusterAPIName : object.spec.subject.name) : " +
				"size(object.spec.subject.name) <= 55 && " + name + " != 'machine.' + object.spec.subject.name",
			message: say("capibridge keeps the one Handover of ", "object.spec.subject.name", ": use oc capi migrate or oc capi rollback"),
		}},
	}, {
		name:  "own-templates",
		rules: rules(infraGroup, []string{"nutanixmachinetemplates"}, update),
		when:  "!(" + byOperator + ") && " + label("oldObject", names.HandoverLabel) + " != ''",
		refusals: []refusal{{
			when: changed("spec") + " || " + label("object", names.HandoverLabel) + " != " + label("oldObject", names.HandoverLabel),
			message: say("NutanixMachineTemplate ", target, " is capibridge's, and follows a providerSpec: use oc edit machineset ",
				label("oldObject", names.HandoverLabel), inNamespace),
		}},
	}, {
		// The operator takes the mark off a copy of a twin. This covers the time until it has.
		name:  "copied-twins",
		rules: rules(mapiGroup, []string{"machines"}, remove),
		when:  annotation("oldObject", names.MAPIExcludeDrainAnnotation) + " == '" + names.BridgeMark + "' && !(" + byOperator + ")",
		refusals: []refusal{{
			when: hasFinalizer("oldObject", mapiv1beta1.MachineFinalizer) + " && !has(oldObject.metadata.deletionTimestamp)",
			message: say("Machine ", target, " has the drain exclusion of a Machine that Cluster API drains, and would go undrained: "+
				"wait for capibridge to put that right, or remove the annotation "+names.MAPIExcludeDrainAnnotation),
		}},
	}}
}
