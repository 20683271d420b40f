package explorer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/guest"
)

// nodelinkAnnotation is where the Machine API records a Node's Machine.
const nodelinkAnnotation = "machine.openshift.io/machine"

// observer sorts every change into the record of its set, so that waiting costs the API server nothing.
type observer struct {
	// records has a *record for each set, by name.
	records sync.Map
}

func observe(ctx context.Context, config *rest.Config) (*observer, error) {
	o := &observer{}
	informers, err := cache.New(config, cache.Options{Scheme: sandbox.Scheme, DefaultTransform: cache.TransformStripManagedFields()})
	if err != nil {
		return nil, err
	}
	for _, example := range examples {
		informer, err := informers.GetInformer(ctx, example)
		if err != nil {
			return nil, err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { o.onObject(object, false) },
			UpdateFunc: func(_, object any) { o.onObject(object, false) },
			DeleteFunc: func(object any) { o.onObject(object, true) },
		}); err != nil {
			return nil, err
		}
	}
	go func() { _ = informers.Start(ctx) }() // It fails only if started twice.
	if !informers.WaitForCacheSync(ctx) {
		return nil, errors.New("the explorer's watches did not start")
	}
	return o, nil
}

func (o *observer) follow(set string) *record {
	r := &record{objects: map[id]client.Object{}, revisions: map[id]int{}, cordoned: map[string]bool{}}
	o.records.Store(set, r)
	return r
}

func (o *observer) forget(set string) { o.records.Delete(set) }

// change edits the record of the set that a name belongs to, if one is followed.
func (o *observer) change(name string, edit func(*record)) {
	if found, ok := o.records.Load(anySetName.FindString(name)); ok {
		r := found.(*record)
		r.mu.Lock()
		defer r.mu.Unlock()
		edit(r)
		r.changes, r.changedAt = r.changes+1, time.Now()
	}
}

func (o *observer) onVM(c VMChange) {
	o.change(c.Name, func(r *record) { r.vmChanges = append(r.vmChanges, c) })
}

func (o *observer) onObject(event any, gone bool) {
	if unknown, ok := event.(toolscache.DeletedFinalStateUnknown); ok {
		event = unknown.Obj
	}
	object := event.(client.Object)
	o.change(object.GetName(), func(r *record) {
		i := idOf(object)
		r.objects[i], r.revisions[i] = object, revisionOf(object)
		if gone {
			delete(r.objects, i)
		}
		switch object := object.(type) {
		case *corev1.Node:
			r.cordoned[i.name] = r.cordoned[i.name] || object.Spec.Unschedulable
			r.serving = append(r.serving, r.nodesInService())
		case *mapiv1beta1.Machine:
			// Its controller goes no further than adding this finalizer, or than seeing another authority.
			authority := cmp.Or(object.Status.AuthoritativeAPI, mapiv1beta1.MachineAuthorityMachineAPI)
			mayAct := slices.Contains(object.Finalizers, mapiv1beta1.MachineFinalizer) && authority == mapiv1beta1.MachineAuthorityMachineAPI
			r.authority = append(r.authority, authorityChange{i, revisionOf(object), mayAct && !gone})
		case *clusterv1.Machine:
			r.authority = append(r.authority, authorityChange{i, revisionOf(object), !paused(object) && !gone})
		}
	})
}

// revisionOf is a resourceVersion. One etcd holds every kind, so revisions put all changes in their true order.
func revisionOf(o metav1.Object) int {
	revision, _ := strconv.Atoi(o.GetResourceVersion()) // An object that was never stored has none.
	return revision
}

// authorityChange is one version of a Machine of either API.
type authorityChange struct {
	machine  id
	revision int
	mayAct   bool
}

// record is all that has been seen of one set.
type record struct {
	mu        sync.Mutex
	objects   map[id]client.Object
	revisions map[id]int
	vmChanges []VMChange
	authority []authorityChange
	// cordoned has the Nodes that were ever unschedulable.
	cordoned map[string]bool
	// serving has how many Nodes could take pods, after each change of one.
	serving   []int32
	changes   int
	changedAt time.Time
}

func (r *record) nodesInService() (count int32) {
	for _, o := range r.objects {
		if n, ok := o.(*corev1.Node); ok && guest.IsReady(n) && !n.Spec.Unschedulable {
			count++
		}
	}
	return count
}

func (r *record) progress() (changes int, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changes, r.changedAt
}

// view is a record at one moment. Its objects are shared, and must not be changed.
type view struct {
	objects   map[id]client.Object
	revisions map[id]int
	vmChanges []VMChange
	authority []authorityChange
	cordoned  map[string]bool
	serving   []int32
}

func (r *record) view() view {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := view{maps.Clone(r.objects), maps.Clone(r.revisions), slices.Clip(r.vmChanges), slices.Clip(r.authority), maps.Clone(r.cordoned), slices.Clip(r.serving)}
	// Neither API removes a Node that joined just as its VM was deleted, and which it never linked.
	vms := v.vms()
	maps.DeleteFunc(v.objects, func(i id, o client.Object) bool {
		return i.kind == node && !hasKey(vms, i.name) && !hasKey(o.GetAnnotations(), clusterv1.MachineAnnotation) && !hasKey(o.GetAnnotations(), nodelinkAnnotation)
	})
	return v
}

// of returns the objects of some kinds, copies included, by kind and then by name.
func (v view) of(kinds ...kind) (found []client.Object) {
	for i, o := range v.objects {
		if slices.Contains(kinds, i.kind) {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(a, b client.Object) int {
		return cmp.Or(slices.Index(kinds, kindOf(a))-slices.Index(kinds, kindOf(b)), cmp.Compare(a.GetName(), b.GetName()))
	})
	return found
}

// originals leaves out the explorer's copies.
func (v view) originals(kinds ...kind) []client.Object {
	return slices.DeleteFunc(v.of(kinds...), func(o client.Object) bool { return isCopy(o.GetName()) })
}

// find returns the object of a type and name, or nil.
func find[O client.Object](v view, name string) O {
	var none O
	found, _ := v.objects[id{kindOf(none), name}].(O)
	return found
}

// vms returns the VMs that exist, by name.
func (v view) vms() map[string]VM {
	vms := map[string]VM{}
	for _, c := range v.vmChanges {
		if vms[c.Name] = c.VM; c.Deleted {
			delete(vms, c.Name)
		}
	}
	return vms
}

func (v view) describe() (lines []string) {
	for _, o := range v.of(append(slices.Clone(namespaced), node)...) {
		line := idOf(o).String()
		if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
			line += ", of " + owner.Name
		}
		if len(o.GetFinalizers()) > 0 {
			line += fmt.Sprint(", finalizers ", o.GetFinalizers())
		}
		if paused(o) {
			line += ", paused"
		}
		if deleting(o) {
			line += ", being deleted"
		}
		if h, ok := o.(*bridgev1.Handover); ok {
			line += fmt.Sprintf(", %s towards %s", h.Spec.Phase, h.Spec.Target)
			for _, c := range h.Status.Conditions {
				if c.Type != bridgev1.MigratableCondition || c.Status != metav1.ConditionTrue {
					line += fmt.Sprintf(", %s=%s (%s)", c.Type, c.Status, c.Message)
				}
			}
		}
		lines = append(lines, line)
	}
	return append(lines, fmt.Sprint("VMs ", slices.Sorted(maps.Keys(v.vms()))))
}
