package machinesync

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/nodesettings"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// lostItsTwin tells a Machine that once had a twin from one that core has just made.
func lostItsTwin(m *inventory.Machine) bool {
	return m.Twin == nil && marks.Has(m.CAPI, names.MirroredAnnotation)
}

// awaitsRestoredTwin says whether a twin may yet come from a backup, which knows it better than the template does.
func awaitsRestoredTwin(s *snapshot.Snapshot, m *inventory.Machine) bool {
	return lostItsTwin(m) && s.MAPISet != nil && s.Restoring()
}

// CreateTwin gives a Cluster API Machine the twin that the Machine API would have made.
func CreateTwin(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if s.MAPISet == nil || m.Infra == nil {
		return nil
	}
	twin, err := newTwin(s.Snapshot, m)
	if err != nil {
		return err
	}
	if lostItsTwin(m) {
		// The cache may show a twin's deletion before its Machine's.
		if err := s.NeedLive(); err != nil {
			return err
		}
	}
	if err := s.CreateFromCache(ctx, twin); err != nil {
		return err
	}
	if lostItsTwin(m) {
		s.Event(corev1.EventTypeWarning, "Repaired", "Made the lost twin of Machine %s again", m.Name)
	}
	m.Twin = twin
	return nil
}

func newTwin(s *snapshot.Snapshot, m *inventory.Machine) (*mapiv1beta1.Machine, error) {
	template, err := s.TemplateInForce()
	if err != nil {
		return nil, err
	}
	template = template.DeepCopy()
	twin := &mapiv1beta1.Machine{
		ObjectMeta: metav1.ObjectMeta{Name: m.Name, Finalizers: []string{names.Finalizer}, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	// One that was pasted into the template is another machine's.
	twin.Spec.ProviderID = nil
	s.Subject().RecordAuthority(twin, protocol.ClusterAPI)
	// The template may have been edited since core read it.
	if outdated := !describes(s, twin, m); outdated || lostItsTwin(m) {
		back, err := convert.ToMachine(&convert.Pair{Machine: m.CAPI, NutanixMachine: m.Infra}, s.Options())
		if err != nil {
			return nil, unconvertibleError{fmt.Errorf("no twin can be made for Machine %s: %w", m.Name, err)}
		}
		if outdated {
			twin.Spec.ProviderSpec = back.Spec.ProviderSpec
		}
		if lostItsTwin(m) {
			recall(twin, back, m)
		}
	}
	if lostItsTwin(m) || m.CAPI.CreationTimestamp.Before(&s.MAPISet.CreationTimestamp) {
		keepWhatTheNodeHas(twin, m)
	}
	fillTwin(s, twin, m)
	return twin, nil
}

// recall gives a twin that is made again what had been mirrored from the lost one.
func recall(twin, mirrored *mapiv1beta1.Machine, m *inventory.Machine) {
	if m.CAPI.Annotations[names.MirroredAnnotation] != "" {
		twin.Spec.LifecycleHooks, twin.Labels = mirrored.Spec.LifecycleHooks, labels.Merge(twin.Labels, mirrored.Labels)
	}
}

// keepWhatTheNodeHas is for the twin of a machine that may be older than the template. nodelink would add the rest to its Node.
func keepWhatTheNodeHas(twin *mapiv1beta1.Machine, m *inventory.Machine) {
	if m.Node == nil {
		return
	}
	maps.DeleteFunc(twin.Spec.Labels, func(key, value string) bool { have, ok := m.Node.Labels[key]; return !ok || have != value })
	maps.DeleteFunc(twin.Spec.Annotations, func(key, value string) bool { have, ok := m.Node.Annotations[key]; return !ok || have != value })
	twin.Spec.Taints = slices.DeleteFunc(twin.Spec.Taints, func(taint corev1.Taint) bool { return !nodesettings.HasTaint(m.Node.Spec.Taints, taint) })
}

// describes says whether a twin's providerSpec is that of a machine's VM.
func describes(s *snapshot.Snapshot, twin *mapiv1beta1.Machine, m *inventory.Machine) bool {
	converted, err := convert.Machine(twin, s.Options())
	return err == nil && !vmspec.Outdated(
		vmspec.Settings{Machine: converted.Machine.Spec, VM: converted.NutanixMachine.Spec}, vmspec.Settings{Machine: m.CAPI.Spec, VM: m.Infra.Spec})
}

// SyncTwin writes on a twin what the Machine API's own controllers would.
func SyncTwin(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if err := syncTwinSpec(ctx, s, m); err != nil {
		return err
	}
	return syncTwinStatus(ctx, s, m)
}

func syncTwinSpec(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if !marks.HasFinalizer(m.Twin, names.Finalizer) && !s.Live {
		return outcome.ErrReload // The cache may be behind a rollback.
	}
	return s.PatchFromCache(ctx, m.Twin, func() { fillTwin(s.Snapshot, m.Twin, m) })
}

// fillTwin writes all but the status.
func fillTwin(s *snapshot.Snapshot, twin *mapiv1beta1.Machine, m *inventory.Machine) {
	// The Machine API drains any Machine that is being deleted, fenced or not.
	marks.Set(twin, names.MAPIExcludeDrainAnnotation, true)
	s.Subject().Claim(twin)
	// With two values for one label, nodelink and core would overwrite each other for ever.
	if !m.Deleting() {
		nodesettings.Remove(&twin.Spec, nodesettings.Of(s.Deployment))
	}
	if m.Infra == nil {
		return
	}
	if id := m.ConfirmedID(); id != "" && !strings.EqualFold(id, ptr.Deref(twin.Spec.ProviderID, "")) {
		twin.Spec.ProviderID = &id
	}
	vm := m.Infra.Status
	for key, value := range map[string]string{names.MAPIRegionLabel: vm.Region, names.MAPIZoneLabel: vm.Zone, names.MAPIInstanceTypeLabel: vm.InstanceType} {
		if value != "" && len(validation.IsValidLabelValue(value)) == 0 {
			marks.Label(twin, key, value)
		}
	}
	for key, value := range map[string]string{names.MAPIInstanceStateAnnotation: vm.InstanceState, names.MAPIPowerStateAnnotation: vm.PowerState} {
		if value != "" {
			marks.Annotate(twin, key, value)
		}
	}
}
