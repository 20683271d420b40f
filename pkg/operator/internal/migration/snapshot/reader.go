package snapshot

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/platform"
)

// Reader takes snapshots. Its Cache must have the indexes of AddIndexes.
type Reader struct {
	Cache, API   client.Reader
	Clock        clock.PassiveClock
	RestoreGrace time.Duration
	// MachineAPI is false on a cluster that lacks the Machine API's kinds.
	MachineAPI bool
}

// NameClashError means that a subject's Handover would have the name of another's.
type NameClashError struct{ Other bridgev1.Subject }

func (e *NameClashError) Error() string {
	return fmt.Sprintf("its name in Cluster API is that of %s %s, so it cannot be migrated: use another name", e.Other.Kind, e.Other.Name)
}

// From returns the API server if live is set, and otherwise the cache.
func (r *Reader) From(live bool) client.Reader {
	if live {
		return r.API
	}
	return r.Cache
}

// Read fails if any read does, so that nothing unknown is taken for absent.
func (r *Reader) Read(ctx context.Context, id bridgev1.Subject, live bool) (_ *Snapshot, err error) {
	s := &Snapshot{ID: id, Live: live, Now: r.Clock.Now(), RestoreGrace: r.RestoreGrace, MachineAPI: r.MachineAPI, Infrastructure: &configv1.Infrastructure{}}
	if err := r.Cache.Get(ctx, client.ObjectKey{Name: "cluster"}, s.Infrastructure); err != nil {
		return nil, fmt.Errorf("reading the Infrastructure: %w", err)
	}
	config, err := find[bridgev1.CAPIBridge](ctx, r.Cache, client.ObjectKey{Name: names.Config})
	if err != nil {
		return nil, err
	}
	s.Platform = platform.Resolve(s.Infrastructure, config)
	if s.Handover, err = Find[bridgev1.Handover](ctx, r.From(live), s.HandoverName()); err != nil {
		return nil, err
	}
	if s.Handover != nil && s.Handover.Spec.Subject != id {
		return nil, &NameClashError{s.Handover.Spec.Subject}
	}
	// Replicas are read before the machines, so that whatever was marked for deletion before a scale-down is seen with it.
	var namesake *clusterv1.MachineDeployment
	if id.Kind == bridgev1.SubjectMachineSet {
		if namesake, err = r.readSets(ctx, s); err != nil {
			return nil, err
		}
	}
	if s.Inventory, err = r.takeInventory(ctx, s); err != nil {
		return nil, err
	}
	if s.NameTaken && s.hasMachineOf(namesake) {
		s.Deployment, s.NameTaken = namesake, false
		if s.Inventory, err = r.takeInventory(ctx, s); err != nil {
			return nil, err
		}
	}
	if s.HealthChecks, err = r.readHealthChecks(ctx, s); err != nil {
		return nil, err
	}
	if err := r.readRollout(ctx, s); err != nil {
		return nil, err
	}
	// A migrated set stays in its place, but may not move to one that means something else to Cluster API.
	if set := s.CAPISet(); set != nil && s.Desired != nil {
		if domain := s.Desired.Deployment.Spec.Template.Spec.FailureDomain; domain != set.Spec.Template.Spec.FailureDomain && s.CheckDomain(domain) != nil {
			s.Desired, s.ConversionErr = nil, s.CheckDomain(domain)
		}
	}
	if s.Deployment != nil {
		if s.Template, err = Find[infrav1.NutanixMachineTemplate](ctx, r.From(live), s.Deployment.Spec.Template.Spec.InfrastructureRef.Name); err != nil {
			return nil, err
		}
	}
	// These come last, so that a deletion is never seen without its cause.
	if s.Cluster, err = Find[clusterv1.Cluster](ctx, r.From(live), s.Infrastructure.Status.InfrastructureName); err != nil {
		return nil, err
	}
	// No deletion is passed on from the cache.
	toPassOn := func(m *inventory.Machine) bool {
		return m.TwinDeleting() && m.OnClusterAPI() && (m.CAPI == nil || !marks.Deleting(m.CAPI))
	}
	if live && (slices.ContainsFunc(s.CAPIObjects(), func(o client.Object) bool { return marks.Deleting(o) }) || slices.ContainsFunc(s.Machines, toPassOn)) {
		if s.Terminating, err = deletion.ReadTerminating(ctx, r.API, r.API, names.MachineNamespace); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// readSets returns the MachineDeployment of the subject's name, whoever's it is, or nil.
func (r *Reader) readSets(ctx context.Context, s *Snapshot) (_ *clusterv1.MachineDeployment, err error) {
	from := r.From(s.Live)
	if r.MachineAPI {
		if s.MAPISet, err = Find[mapiv1beta1.MachineSet](ctx, from, s.ID.Name); err != nil {
			return nil, err
		}
	}
	if s.MAPISet != nil && marks.Deleting(s.MAPISet) {
		s.MAPISet, s.MAPISetDeleting = nil, true
	}
	deployment, err := Find[clusterv1.MachineDeployment](ctx, from, s.CAPIName())
	if err != nil {
		return nil, err
	}
	if s.Standalone = s.isPool(deployment); s.Standalone {
		s.MAPISet, s.Applicant = nil, s.MAPISet
	}
	if s.MAPISet != nil {
		s.Desired, s.ConversionErr = convert.MachineSet(s.MAPISet, s.Options())
	}
	if deployment != nil && (s.Standalone || s.owns(deployment)) {
		s.Deployment = deployment
	}
	s.NameTaken = deployment != s.Deployment
	return deployment, nil
}

// isPool goes by the Handover. One that has never seen a MachineSet, as after a restore, leaves it to the MachineDeployment.
func (s *Snapshot) isPool(deployment *clusterv1.MachineDeployment) bool {
	if h := s.Handover; h != nil && (h.Spec.Standalone || h.Spec.Template != "" || !s.Phase().Fenced() || s.Phase() == bridgev1.PhaseDetaching) {
		return h.Spec.Standalone
	}
	if deployment == nil || s.MAPISet != nil || s.MAPISetDeleting {
		return false
	}
	labelled := deployment.Labels[names.HandoverLabel] == s.HandoverName() || deployment.Spec.Template.Labels[names.HandoverLabel] == s.HandoverName()
	ofASet := marks.Has(deployment, names.SyncedTemplateAnnotation) && (labelled || marks.PausedByBridge(deployment))
	return !ofASet && (labelled || handover.KeepsOneSet(deployment))
}

// readHealthChecks reads from the cache, without copying.
func (r *Reader) readHealthChecks(ctx context.Context, s *Snapshot) (covering []*mapiv1beta1.MachineHealthCheck, _ error) {
	if !r.MachineAPI {
		return nil, nil
	}
	var all mapiv1beta1.MachineHealthCheckList
	if err := r.Cache.List(ctx, &all, InNamespace, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing MachineHealthChecks: %w", err)
	}
	for i := range all.Items {
		selector, err := metav1.LabelSelectorAsSelector(&all.Items[i].Spec.Selector)
		selectsTwin := func(m *inventory.Machine) bool { return m.Twin != nil && selector.Matches(labels.Set(m.Twin.Labels)) }
		if err == nil && (s.MAPISet != nil && selector.Matches(labels.Set(s.MAPISet.Spec.Template.Labels)) || slices.ContainsFunc(s.Machines, selectsTwin)) {
			covering = append(covering, &all.Items[i])
		}
	}
	slices.SortFunc(covering, func(a, b *mapiv1beta1.MachineHealthCheck) int { return strings.Compare(a.Name, b.Name) })
	return covering, nil
}

// owns says whether the MachineDeployment of the subject's name is the bridge's.
func (s *Snapshot) owns(deployment *clusterv1.MachineDeployment) bool {
	// Behind the fence it is, even if a manifest has replaced all its labels. After a restore it may be anyone's.
	moved := s.Handover != nil && s.Phase().Fenced() && s.Handover.Spec.Template != "" && !s.Handover.Spec.Restored && s.Handover.Generation > 1
	return moved || marks.PausedByBridge(deployment) || deployment.Labels[names.HandoverLabel] == s.HandoverName() || deployment.Spec.Template.Labels[names.HandoverLabel] == s.HandoverName()
}

// hasMachineOf says whether a MachineDeployment runs a machine of one of the subject's
// twins, as when a set has been restored from before it was detached.
func (s *Snapshot) hasMachineOf(deployment *clusterv1.MachineDeployment) bool {
	return slices.ContainsFunc(s.Machines, func(m *inventory.Machine) bool {
		return m.Twin != nil && m.CAPI != nil && m.CAPI.Labels[clusterv1.MachineDeploymentNameLabel] == deployment.Name
	})
}

// InNamespace limits a list to the Machine API's namespace.
var InNamespace = client.InNamespace(names.MachineNamespace)

// Object is a pointer to an API type.
type Object[T any] interface {
	*T
	client.Object
}

// Find reads an object of the Machine API's namespace, or returns nil.
func Find[T any, P Object[T]](ctx context.Context, reader client.Reader, name string) (P, error) {
	return find[T, P](ctx, reader, client.ObjectKey{Namespace: names.MachineNamespace, Name: name})
}

func find[T any, P Object[T]](ctx context.Context, reader client.Reader, key client.ObjectKey) (P, error) {
	o := P(new(T))
	if err := reader.Get(ctx, key, o); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", reflect.TypeFor[T]().Name(), key.Name, err)
	}
	return o, nil
}
