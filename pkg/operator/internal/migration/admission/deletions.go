package admission

import (
	"slices"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// The label of what the operator installs.
const managedByLabel, managedBy = "app.kubernetes.io/managed-by", "capibridge-operator"

// notMoving lets clusterctl move remove what it has paused and copied.
const notMoving = `!("clusterctl.cluster.x-k8s.io/delete-for-move" in oldObject.metadata.?annotations.orValue({}))`

// orphaning is true of a deletion that asks to keep the dependents, in any of the three ways.
const orphaning = "(request.?options.?propagationPolicy.orValue('') == 'Orphan' || request.?options.?orphanDependents.orValue(false) || " +
	"request.?options.?propagationPolicy.orValue('') == '' && 'orphan' in oldObject.metadata.?finalizers.orValue([]))"

// cascadeGuards refuse the deletions that would take machines which nobody named.
func cascadeGuards() []policy {
	clusterKinds := slices.Concat(
		rules(capiGroup, []string{"clusters"}, remove),
		rules(infraGroup, []string{"nutanixclusters"}, remove),
		rules(bridgev1.GroupVersion.Group, []string{"externalcontrolplanes"}, remove),
	)
	crds := rules(apiextensionsv1.GroupName, []string{"customresourcedefinitions"}, remove)
	crds[0].Scope = new(admissionv1.ClusterScope)
	namespaces := rules("", []string{"namespaces"}, remove)
	namespaces[0].Scope = new(admissionv1.ClusterScope)
	machineParam := &admissionv1.ParamKind{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine"}
	return []policy{{
		name:  "surroundings",
		rules: slices.Concat(namespaces, crds),
		param: machineParam,
		when:  target + " in ['" + names.MachineNamespace + "', 'machines." + mapiGroup + "', 'machinesets." + mapiGroup + "']",
		refusals: []refusal{{
			when: "request.kind.kind == 'Namespace' || " + strconv.Quote(names.MirroredAnnotation) + " in params.metadata.?annotations.orValue({})",
			message: say("deleting ", target, " would take the objects of running machines with it, such as ", "params.metadata.name",
				": first delete the MachineDeployments, or run oc capi detach to do without the Machine API's kinds"),
		}},
	}, {
		name:  "cluster",
		rules: clusterKinds,
		param: machineParam,
		when:  notMoving,
		refusals: []refusal{{
			when: "params.spec.clusterName == " + target,
			message: say("deleting ", "request.kind.kind", " ", target, " would delete its Machines undrained, such as ", "params.metadata.name",
				": first run oc capi rollback --all, or delete the MachineDeployments"),
		}},
	}, {
		name:  "cluster-in-handover",
		rules: clusterKinds,
		param: handoverParam,
		when:  notMoving + " && " + label("oldObject", managedByLabel) + " == '" + managedBy + "'",
		refusals: []refusal{{
			when: "!" + standalone + " && (params.spec.phase != 'MachineAPI' || params.spec.target != 'MachineAPI')",
			message: say("", "params.spec.subject.kind", " ", subject, " depends on ", "request.kind.kind", " ", target,
				", and its machines would go undrained: first run oc capi rollback --all"),
		}},
	}, {
		// Even with no machines, the fence needs its parameter's CRD: without it the Machine API can create nothing.
		name:   "crds",
		rules:  crds,
		labels: map[string]string{managedByLabel: managedBy},
		when:   "!has(oldObject.metadata.deletionTimestamp)",
		refusals: []refusal{{
			when: "true",
			message: say("capibridge is still installed, and deleting ", target, " would delete its objects with no further check: "+
				"first run oc capi uninstall, with the operator running"),
		}},
	}, {
		// Core deletes a set's Machines itself. The garbage collector does so only when their owner was lost or restored.
		name:  "lost-owners",
		rules: rules(capiGroup, []string{"machines"}, remove),
		when:  byGarbageCollector + " && " + label("oldObject", names.HandoverLabel) + " != ''",
		refusals: []refusal{{
			when:    "!has(oldObject.metadata.deletionTimestamp)",
			message: say("Machine ", target, " has only lost its owner, which capibridge will make again"),
		}},
	}, {
		name:  "orphans",
		rules: rules(capiGroup, []string{"machinedeployments", "machinesets", "machines"}, remove),
		when:  notMoving,
		refusals: []refusal{{
			when: orphaning,
			message: say("with --cascade=orphan, nothing would manage the machines of ", "request.kind.kind", " ", target,
				". To keep a migrated set's: oc capi rollback, or oc capi detach. To stop changes: annotate it with "+clusterv1.PausedAnnotation),
		}},
	}}
}
