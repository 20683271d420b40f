package admission

import (
	"slices"
	"strconv"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// pasteGuards refuse lines that belong to another object.
func pasteGuards() []policy {
	field := func(path string) func(string) string {
		return func(object string) string { return object + "." + path + ".orValue('')" }
	}
	selected := func(key string) func(string) string {
		return field("spec.selector.?matchLabels[?" + strconv.Quote(key) + "]")
	}
	setName, deploymentName := selected(clusterv1.MachineSetNameLabel), selected(clusterv1.MachineDeploymentNameLabel)
	const isSet, name = "request.kind.kind == 'MachineSet'", "object.metadata.name"
	wrongLabel := func(key string) string {
		return say("spec.selector has another object's "+key+" label, which the Machines of ", name,
			" would not get: remove it from the selector and from the template")
	}
	intent := func(object string) string { return annotation(object, infrav1.CreateIntentAnnotation) }
	mayOnMachineAPI := func(verb string) string {
		return "authorizer.group('" + mapiGroup + "').resource('machines').namespace(request.namespace).check('" + verb + "').allowed()"
	}

	return []policy{{
		name:  "templates",
		rules: rules(capiGroup, []string{"machinedeployments", "machinesets"}, create, update),
		when:  "!(" + byOperator + ") && !(" + byCore + ")",
		refusals: []refusal{{
			// A name of over 63 characters is hashed in the label.
			when:    brings(setName) + " && !(" + isSet + " && (" + setName("object") + " == " + name + " || size(" + name + ") > 63))",
			message: wrongLabel(clusterv1.MachineSetNameLabel),
		}, {
			when: brings(deploymentName) + " && (" + isSet + " ? !(" + label("object", clusterv1.MachineDeploymentNameLabel) + " in ['', " + deploymentName("object") + "]) : " +
				deploymentName("object") + " != " + name + ")",
			message: wrongLabel(clusterv1.MachineDeploymentNameLabel),
		}, {
			when:    brings(field("spec.template.?spec.?providerID")),
			message: say("each machine of ", name, " gets the ID of its own VM: remove spec.template.spec.providerID"),
		}},
	}, {
		name:  "adoption",
		rules: slices.Concat(rules(capiGroup, []string{"machines"}, create, update), rules(infraGroup, []string{"nutanixmachines"}, create, update)),
		when:  "!(" + byOperator + ") && !(" + byCore + ") && !(" + byProvider + ")",
		refusals: []refusal{{
			when: "(" + brings(field("?spec.?providerID")) + " || " + brings(intent) + ") && !(" + mayOnMachineAPI("create") + " && " + mayOnMachineAPI("delete") + ")",
			message: say("a provider ID gives ", name, " the power to delete an existing VM, so it needs the right to create and delete the Machine API's Machines in "+
				names.MachineNamespace),
		}},
	}, {
		name:  "offline-pools",
		rules: rules(capiGroup, []string{"machinedeployments"}, update),
		when:  brings(func(object string) string { return annotation(object, names.GeneratedOfflineAnnotation) }),
		refusals: []refusal{{
			when: "true",
			message: say("MachineDeployment ", name, " exists, and this manifest was generated offline, so it would reset the replicas and settings: "+
				"run oc capi generate against the cluster, or with --overwrite"),
		}},
	}, {
		name:  "prism",
		rules: rules(infraGroup, []string{"nutanixclusters"}, update),
		when:  "!(" + byOperator + ") && " + label("oldObject", managedByLabel) + " == '" + managedBy + "'",
		refusals: []refusal{{
			when:    changed("?spec.?prismCentral"),
			message: say("capibridge keeps spec.prismCentral of NutanixCluster ", target, ": set spec.prism in capibridge/cluster"),
		}},
	}}
}
