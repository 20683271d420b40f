package migration

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// wanted says whether the subject exists and is the bridge's business. Once it
// has started to move, it stays so whatever its template is edited into.
func (w *world) wanted() bool {
	moved := w.handover != nil && w.handover.Spec.Phase != bridgev1.PhaseMachineAPI
	if w.set != nil {
		return !deleting(w.set) && (moved || handover.SetRefusal(w.set) == "")
	}
	lone := w.lone()
	return lone != nil && (moved || handover.MachineRefusal(lone) == "")
}

func (w *world) createHandover(ctx context.Context) error {
	if !w.wanted() {
		return nil
	}
	h := &bridgev1.Handover{
		ObjectMeta: metav1.ObjectMeta{Name: w.name()},
		Spec: bridgev1.HandoverSpec{
			Subject: w.subject, ClusterAPIName: w.capiName(),
			Target: bridgev1.AuthorityMachineAPI, Phase: bridgev1.PhaseMachineAPI,
		},
	}
	// A record that was lost, as in a partial restore, is worked out from what is left.
	if w.showsMigration() {
		if lone := w.lone(); lone != nil && w.loneMachine() == nil && lone.Labels[names.MAPIMachineSetLabel] != "" {
			// It is a set's twin, restored without its owner.
			return nil
		}
		h.Spec.Target, h.Spec.Phase = bridgev1.AuthorityClusterAPI, bridgev1.PhaseFencing
	}
	if err := w.create(ctx, h); err != nil {
		return err
	}
	return errReload
}

// showsMigration says whether anything exists that only a migrated subject has.
func (w *world) showsMigration() bool {
	return len(w.capiSets) > 0 || w.deployment != nil && !held(w.deployment) || slices.ContainsFunc(w.pairs, (*pair).onClusterAPI)
}

// recordRequest stores what the admin asks for, and turns the handover round if need be.
func (w *world) recordRequest(ctx context.Context) error {
	spec := &w.handover.Spec
	if spec.Phase == bridgev1.PhaseDetaching {
		return nil
	}
	request := handover.RequestOn(w.front())
	if err := w.patch(ctx, w.handover, func() { spec.Target, spec.RequestedByField = handover.Target(*spec, request) }); err != nil {
		return err
	}
	// A deletion that has begun is seen through: there will be nothing to roll back.
	if phase := handover.Redirect(spec.Phase, spec.Target); phase != spec.Phase && !w.tearingDown() {
		return w.enter(ctx, phase)
	}
	return nil
}

// template is the Machine API template in force: the last one that converted.
func (w *world) template() (*mapiv1beta1.MachineTemplateSpec, error) {
	if w.handover.Spec.Template == "" {
		return &w.set.Spec.Template, nil
	}
	template := &mapiv1beta1.MachineTemplateSpec{}
	if err := json.Unmarshal([]byte(w.handover.Spec.Template), template); err != nil {
		return nil, fmt.Errorf("the Handover's spec.template: %w", err)
	}
	return template, nil
}

// recordTemplate puts the set's present template in force.
func (w *world) recordTemplate(ctx context.Context) error {
	if w.desired == nil {
		return nil
	}
	raw, err := json.Marshal(w.set.Spec.Template)
	if err != nil {
		return err
	}
	return w.patch(ctx, w.handover, func() { w.handover.Spec.Template = string(raw) })
}

// inForce is what the template in force converts to.
func (w *world) inForce() (*convert.Set, error) {
	if w.conversionErr == nil {
		return w.desired, nil
	}
	template, err := w.template()
	if err != nil {
		return nil, err
	}
	set := w.set.DeepCopy()
	set.Spec.Template = *template
	return convert.MachineSet(set, w.options())
}
