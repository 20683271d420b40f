package migration

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// world is everything about one subject, as one pass read it.
type world struct {
	*reconciler
	subject bridgev1.Subject
	// live means that it was read from the API server, not from the cache.
	live   bool
	reader client.Reader

	infrastructure *configv1.Infrastructure
	// cluster is nil if there is none. terminatingCRD is read only where it could explain a deletion.
	cluster        *clusterv1.Cluster
	terminatingCRD string
	handover       *bridgev1.Handover
	// set is the Machine API MachineSet. It is nil for a Machine that has none.
	set *mapiv1beta1.MachineSet
	// deployment is nil when the one of that name is not the bridge's: see nameTaken.
	deployment *clusterv1.MachineDeployment
	nameTaken  bool
	capiSets   []*clusterv1.MachineSet
	// pairs are in the order in which the machines were first made.
	pairs []*pair

	// desired is what the set converts to, unless conversionErr is set.
	desired       *convert.Set
	conversionErr error
	checks        []bridgev1.Check
	// twinProblems are what kept single machines out of step.
	twinProblems []string
	// short means that the set had fewer living machines than it wants, as the twins were synced.
	short bool
}

func (r *reconciler) load(ctx context.Context, subject bridgev1.Subject, live bool) (*world, error) {
	w := &world{reconciler: r, subject: subject, live: live, reader: r.client}
	if live {
		w.reader = r.api
	}
	w.infrastructure = &configv1.Infrastructure{}
	if err := r.client.Get(ctx, client.ObjectKey{Name: "cluster"}, w.infrastructure); err != nil {
		return nil, fmt.Errorf("reading the Infrastructure: %w", err)
	}
	var err error
	if w.handover, err = find[bridgev1.Handover](ctx, w.reader, handover.Name(subject)); err != nil {
		return nil, err
	}
	if w.handover != nil && w.handover.Spec.Subject != subject {
		return nil, fmt.Errorf("the Handover %s is about another object", w.handover.Name)
	}
	// Replicas are read before the machines, so that whatever was marked for
	// deletion before a scale-down is seen with it.
	if w.hasSet() {
		if err := w.loadSets(ctx); err != nil {
			return nil, err
		}
	}
	if err := w.loadPairs(ctx); err != nil {
		return nil, err
	}
	if err := w.loadCauses(ctx); err != nil {
		return nil, err
	}
	if w.set != nil {
		w.desired, w.conversionErr = convert.MachineSet(w.set, w.options())
	}
	return w, nil
}

func (w *world) loadSets(ctx context.Context) (err error) {
	if w.set, err = find[mapiv1beta1.MachineSet](ctx, w.reader, w.subject.Name); err != nil {
		return err
	}
	if w.deployment, err = find[clusterv1.MachineDeployment](ctx, w.reader, w.capiName()); err != nil {
		return err
	}
	// Behind the fence it is the bridge's even if a manifest has replaced its labels.
	moved := w.handover != nil && w.handover.Spec.Phase.Fenced() && w.handover.Spec.Template != ""
	if w.deployment != nil && w.deployment.Labels[names.HandoverLabel] != w.name() && !moved {
		w.deployment, w.nameTaken = nil, true
	}
	var sets clusterv1.MachineSetList
	if err := w.reader.List(ctx, &sets, w.ours()...); err != nil {
		return err
	}
	for i := range sets.Items {
		w.capiSets = append(w.capiSets, &sets.Items[i])
	}
	return nil
}

// loadPairs reads the Cluster API side first. A twin that is missing from the
// later read was then really gone, and a hook added before a deletion is seen.
func (w *world) loadPairs(ctx context.Context) error {
	var machines clusterv1.MachineList
	if err := w.reader.List(ctx, &machines, w.ours()...); err != nil {
		return err
	}
	var infras infrav1.NutanixMachineList
	if err := w.reader.List(ctx, &infras, w.ours()...); err != nil {
		return err
	}
	infraByName := map[string]*infrav1.NutanixMachine{}
	for i := range infras.Items {
		infraByName[infras.Items[i].Name] = &infras.Items[i]
	}
	pairs := map[string]*pair{}
	for i := range machines.Items {
		m := &machines.Items[i]
		name := cmp.Or(m.Annotations[names.TwinAnnotation], m.Name)
		pairs[name] = &pair{name: name, machine: m, infra: infraByName[m.Spec.InfrastructureRef.Name]}
	}
	twins, err := w.loadTwins(ctx, slices.Collect(maps.Keys(pairs)))
	if err != nil {
		return err
	}
	for name, twin := range twins {
		if pairs[name] == nil {
			pairs[name] = &pair{name: name, infra: infraByName[convert.Name(name)]}
		}
		pairs[name].twin = twin
	}
	w.pairs = slices.SortedFunc(maps.Values(pairs), func(a, b *pair) int {
		return cmp.Or(a.created().Compare(b.created()), cmp.Compare(a.name, b.name))
	})
	return nil
}

// loadTwins reads the subject's Machine API Machines. The API server cannot
// list by owner, so it is asked by selector, and by name for any others that
// are expected or that the cache knows.
func (w *world) loadTwins(ctx context.Context, expected []string) (map[string]*mapiv1beta1.Machine, error) {
	twins := map[string]*mapiv1beta1.Machine{}
	if !w.hasSet() {
		twin, err := find[mapiv1beta1.Machine](ctx, w.reader, w.subject.Name)
		if twin != nil && metav1.GetControllerOf(twin) == nil {
			twins[twin.Name] = twin
		}
		return twins, err
	}
	var list mapiv1beta1.MachineList
	if err := w.client.List(ctx, &list, inNamespace, client.MatchingFields{ownerIndex: w.subject.Name}); err != nil {
		return nil, err
	}
	if w.live {
		for i := range list.Items {
			expected = append(expected, list.Items[i].Name)
		}
		list = mapiv1beta1.MachineList{}
		if w.set != nil {
			if err := w.api.List(ctx, &list, inNamespace, client.MatchingLabels(w.set.Spec.Selector.MatchLabels)); err != nil {
				return nil, err
			}
		}
	}
	for i := range list.Items {
		if twin := &list.Items[i]; owningSet(twin) == w.subject.Name {
			twins[twin.Name] = twin
		}
	}
	for _, name := range expected {
		if twins[name] != nil {
			continue
		}
		twin, err := find[mapiv1beta1.Machine](ctx, w.reader, name)
		if err != nil {
			return nil, err
		}
		if twin != nil && (owningSet(twin) == w.subject.Name || hasFinalizer(twin, names.Finalizer)) {
			twins[name] = twin
		}
	}
	return twins, nil
}

// find reads an object of the Machine API's namespace, or returns nil.
func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, name string) (P, error) {
	o := P(new(T))
	if err := reader.Get(ctx, key(name), o); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return o, nil
}

func (w *world) hasSet() bool     { return w.subject.Kind == bridgev1.SubjectMachineSet }
func (w *world) name() string     { return handover.Name(w.subject) }
func (w *world) capiName() string { return convert.Name(w.subject.Name) }

func (w *world) ours() []client.ListOption {
	return []client.ListOption{inNamespace, client.MatchingLabels{names.HandoverLabel: w.name()}}
}

func (w *world) options() convert.Options {
	return convert.Options{Form: convert.Bridged, ClusterName: w.infrastructure.Status.InfrastructureName, Infrastructure: w.infrastructure}
}

// lone is the subject, where that is a Machine that still exists.
func (w *world) lone() *mapiv1beta1.Machine {
	if w.hasSet() || len(w.pairs) == 0 {
		return nil
	}
	return w.pairs[0].twin
}

// front is the subject, or nil if it is gone.
func (w *world) front() client.Object {
	if w.set != nil {
		return w.set
	}
	if lone := w.lone(); lone != nil {
		return lone
	}
	return nil
}

// capiSet is the one Cluster API MachineSet that the subject keeps for life.
func (w *world) capiSet() *clusterv1.MachineSet {
	for _, set := range w.capiSets {
		if set.Name == w.capiName() {
			return set
		}
	}
	return nil
}
