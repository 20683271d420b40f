package admission

import (
	"strconv"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

// FenceMessage is part of every refusal by the fence, and of no other.
const FenceMessage = "is fenced off from the Machine API by capibridge"

// fences keep each API's controllers away from what the other controls.
func fences() []policy {
	const machine = "(oldObject == null ? object : oldObject)"
	addsFinalizer := "request.operation == 'UPDATE' && " +
		hasFinalizer("object", mapiv1beta1.MachineFinalizer) + " && !" + hasFinalizer("oldObject", mapiv1beta1.MachineFinalizer)
	drained := func(object string) string {
		return object + ".?status.?conditions.orValue([]).exists(c, c.type == 'Drained' && c.status == 'True')"
	}
	// A restored twin has no owner. Its set must be able to adopt it, or it would make another.
	lostItsSet := "size(oldObject.metadata.?ownerReferences.orValue([])) == 0 && " + label("oldObject", names.HandoverLabel) + " == ''"
	twinMessage := `"Machine " + request.name + ` + strconv.Quote(" is controlled by Cluster API, and ")

	workers := []metav1.LabelSelectorRequirement{{Key: names.MAPIRoleLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"master", "control-plane"}}}

	return []policy{{
		// The operator's dry runs count as the Machine API's requests, which
		// lets it prove the fence without the right to impersonate.
		name:   "fence",
		rules:  rules(mapiGroup, []string{"machines"}, create, update, remove),
		param:  handoverParam,
		except: workers,
		when:   byMAPI + " || (" + byOperator + " && request.dryRun)",
		refusals: []refusal{{
			when: fenced + " && (request.operation != 'UPDATE' || " + addsFinalizer + ") && " +
				"(params.spec.subject.kind == 'Machine' ? request.?name.orValue('') == params.spec.subject.name : " +
				ownedBy(machine, "MachineSet", "o.name == params.spec.subject.name") + ")",
			message: `params.spec.subject.kind + " " + params.spec.subject.name + ` + strconv.Quote(" "+FenceMessage),
		}},
	}, {
		// While a Handover is lost or not restored yet, both APIs would replace a deleted machine.
		name:   "running-fence",
		rules:  rules(mapiGroup, []string{"machines"}, create),
		param:  deploymentParam,
		except: workers,
		when:   byMAPI,
		refusals: []refusal{{
			when: label("params", names.HandoverLabel) + " != '' && " + annotation("params", clusterv1.PausedAnnotation) + " != '" + names.BridgeMark + "' && " +
				ownedBy("object", "MachineSet", "o.name == params.metadata.name"),
			message: `"MachineSet " + params.metadata.name + ` + strconv.Quote(" "+FenceMessage),
		}},
	}, {
		// This one needs no parameter, so it holds on every API server from the
		// moment that a machine changes hands, and in a partial restore.
		name:  "twin-fence",
		rules: rules(mapiGroup, []string{"machines", "machines/status"}, update, remove),
		when:  byMAPI + " && " + hasFinalizer("oldObject", names.Finalizer),
		refusals: []refusal{{
			when:    "request.operation == 'DELETE' || " + addsFinalizer + " || " + changed("metadata.?ownerReferences") + " && !(" + lostItsSet + ")",
			message: twinMessage + " + " + strconv.Quote(FenceMessage),
		}, {
			// The Machine API skips a twin's drain and would report it done,
			// which tells the owners of pre-terminate hooks to go ahead.
			when:    "request.operation == 'UPDATE' && " + drained("object") + " && !" + drained("oldObject"),
			message: twinMessage + ` + "capibridge reports its drain"`,
		}},
	}, {
		// A restored or second MachineSet does not know its Machines yet, and
		// would replace them.
		name:  "released-set",
		rules: rules(capiGroup, []string{"machines"}, create),
		when:  byCore + " && " + label("object", names.HandoverLabel) + " != ''",
		refusals: []refusal{{
			when:    "!" + ownedBy("object", "MachineSet", "o.uid == "+annotation("object", names.ReleasedSetAnnotation)),
			message: `"this MachineSet may create no Machine until capibridge has given it the existing ones"`,
		}},
	}}
}
