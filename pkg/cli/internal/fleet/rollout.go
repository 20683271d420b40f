package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/pooledit"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
)

// Rollable returns the sets and pools that Cluster API has.
func (f *Fleet) Rollable() (out []*Subject) {
	for _, name := range slices.Sorted(maps.Keys(f.deployments)) {
		if s := f.ofDeployment(name); s.IsPool() || s.Phase() == bridgev1.PhaseClusterAPI {
			out = append(out, s)
		}
	}
	return out
}

// RolloutMembers returns the subject of a name, or else the pool's MachineDeployment in each failure domain.
func (f *Fleet) RolloutMembers(id bridgev1.Subject) (members []*Subject) {
	named := f.Find(id)
	if id.Kind == bridgev1.SubjectMachineSet && named.Object == nil && named.Deployment == nil {
		var all []clusterv1.MachineDeployment
		clusters := map[string]bool{}
		for _, md := range f.deployments {
			all, clusters[md.Spec.ClusterName] = append(all, *md), true
		}
		found := pooledit.Members(id.Name, all)
		// generate puts the cluster's name before the one that it is given.
		for _, cluster := range slices.Sorted(maps.Keys(clusters)) {
			if len(found) == 0 {
				found = pooledit.Members(cluster+"-"+id.Name, all)
			}
		}
		for _, md := range found {
			members = append(members, f.ofDeployment(md.Name))
		}
	}
	if len(members) == 0 {
		return []*Subject{named}
	}
	return members
}

// RolloutView is one look at a set or a pool, and at what asks for its machines to be replaced.
type RolloutView struct {
	*Subject
	// Rollout is the latest, which may be over. It and Policy are nil if there is none.
	Rollout *bridgev1.MachineRollout
	Policy  *bridgev1.MachineRolloutPolicy
}

// ReadRollout reads the MachineDeployment and the rollout after the Handover, so that neither is older than the edit which that has seen.
func ReadRollout(ctx context.Context, c client.Client, s *Subject) (v *RolloutView, err error) {
	if err := s.Refresh(ctx, c); err != nil {
		return nil, err
	}
	if s.Deployment, err = find[clusterv1.MachineDeployment](ctx, c, convert.Name(s.Name)); err != nil {
		return nil, err
	}
	v = &RolloutView{Subject: s}
	if !v.RollingUpdate() {
		if v.Policy, err = find[bridgev1.MachineRolloutPolicy](ctx, c, s.Name); err != nil {
			return nil, err
		}
	}
	v.Rollout, err = find[bridgev1.MachineRollout](ctx, c, s.Name)
	return v, err
}

// find returns nil for an object that does not exist.
func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.Client, name string) (P, error) {
	object := P(new(T))
	if err := c.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: name}, object); Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return object, nil
}

// MachineSet is the Machine API MachineSet that holds the template, or nil for a pool.
func (v *RolloutView) MachineSet() *mapiv1beta1.MachineSet {
	if set, ok := v.Object.(*mapiv1beta1.MachineSet); ok && !v.Standalone() {
		return set
	}
	return nil
}

// RollingUpdate says whether the subject is a pool that Cluster API itself rolls after each edit.
func (v *RolloutView) RollingUpdate() bool {
	return v.MachineSet() == nil && v.Deployment != nil && !handover.KeepsOneSet(v.Deployment)
}

// Active says whether a rollout is under way.
func (v *RolloutView) Active() bool { return rollout.Active(v.Rollout, v.Deployment) }

// Paused goes by the request, which the status may not show yet.
func (v *RolloutView) Paused() bool {
	if v.RollingUpdate() {
		return ptr.Deref(v.Deployment.Spec.Paused, false)
	}
	return v.Active() && v.Rollout.Spec.Paused
}

// TemplateName names the NutanixMachineTemplate that new machines are made from.
func (v *RolloutView) TemplateName() string {
	return v.Deployment.Spec.Template.Spec.InfrastructureRef.Name
}

// Unseen says what the operator has yet to do about the last edit, or is empty once the MachineDeployment has the template in force.
func (v *RolloutView) Unseen() string {
	const unseen = "waiting for the operator to take in the last edit"
	switch {
	case v.RollingUpdate() && v.Handover == nil:
		return ""
	case v.RollingUpdate() || !v.Observed():
		return unseen
	case v.Phase() != bridgev1.PhaseClusterAPI:
		return fmt.Sprintf("waiting for its handover, which is in the phase %s", v.Phase())
	case v.ConversionFailure() != "":
		return ""
	case v.Handover.Status.TemplateName != v.TemplateName():
		return unseen
	case v.MachineSet() != nil && v.providerSpecInForce() != nil && !sameJSON(v.providerSpecInForce(), v.MachineSet().Spec.Template.Spec.ProviderSpec):
		return because(unseen, v.unsynchronized(bridgev1.SyncingReason))
	}
	return ""
}

// providerSpecInForce is that of the set's last template that converted, or nil if none is recorded.
func (v *RolloutView) providerSpecInForce() *mapiv1beta1.ProviderSpec {
	var template mapiv1beta1.MachineTemplateSpec
	if json.Unmarshal([]byte(v.Handover.Spec.Template), &template) != nil {
		return nil
	}
	return &template.Spec.ProviderSpec
}

// ConversionFailure says why the MachineSet, as it is now, does not convert, or is empty.
func (v *RolloutView) ConversionFailure() string {
	return v.unsynchronized(bridgev1.ConversionFailedReason)
}

// SyncFailure says what else keeps the operator from acting on the subject, or is empty.
func (v *RolloutView) SyncFailure() string { return v.unsynchronized(bridgev1.SyncFailedReason) }

func (v *RolloutView) unsynchronized(reason string) string {
	if c := v.Condition(bridgev1.SynchronizedCondition); v.Observed() && c.Status == metav1.ConditionFalse && c.Reason == reason {
		return cmp.Or(c.Message, reason)
	}
	return ""
}

// StatusCurrent says whether the rollout's status speaks of its present spec and of the present template.
func (v *RolloutView) StatusCurrent() bool {
	status := v.Rollout.Status
	return status.Phase != "" && status.ObservedGeneration >= v.Rollout.Generation &&
		(v.Unseen() == "" || v.SyncFailure() != "") && cmp.Or(status.TemplateName, v.TemplateName()) == v.TemplateName()
}

// Checks returns what the provider has found of the present template. While it has not looked, one check is pending.
func (v *RolloutView) Checks(ctx context.Context, c client.Client) ([]bridgev1.Check, error) {
	// A pool's Handover does not say which edit its checks are of, and the NutanixPreflight does.
	asked, askedErr := find[infrav1.NutanixPreflight](ctx, c, v.Deployment.Name)
	template, templateErr := find[infrav1.NutanixMachineTemplate](ctx, c, v.TemplateName())
	if err := cmp.Or(askedErr, templateErr); err != nil {
		return nil, fmt.Errorf("reading its checks: %w", err)
	}
	return prismhealth.Answer(asked, v.Deployment, template), nil
}

// DeclaredPace is what applies where a rollout says nothing: a RollingUpdate pool's own budgets, or the policy's.
func (v *RolloutView) DeclaredPace() bridgev1.RolloutPace {
	switch {
	case v.RollingUpdate():
		budgets := v.Deployment.Spec.Rollout.Strategy.RollingUpdate
		return bridgev1.RolloutPace{MaxSurge: budgets.MaxSurge, MaxUnavailable: budgets.MaxUnavailable}
	case v.Policy != nil:
		return v.Policy.Spec.RolloutPace
	}
	return bridgev1.RolloutPace{}
}

// Budgets works out a pace's budgets in machines, at the subject's present size.
func (v *RolloutView) Budgets(pace bridgev1.RolloutPace) (surge, unavailable int) {
	asked := &bridgev1.MachineRollout{Spec: bridgev1.MachineRolloutSpec{RolloutPace: pace}}
	declared := &bridgev1.MachineRolloutPolicy{Spec: bridgev1.MachineRolloutPolicySpec{RolloutPace: v.DeclaredPace()}}
	scaled := rollout.PaceOf(asked, declared, v.Deployment, int(v.replicas()))
	return scaled.Surge, scaled.Unavailable
}
