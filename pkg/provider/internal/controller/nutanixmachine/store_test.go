package nutanixmachine

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// store stands in for the API server of one namespace. Unlike controller-runtime's
// fake it is quick enough for a thousand schedules, and has a cache that can lag.
// test/e2e/provider runs the same controller against a real API server.
type store struct {
	client.Client
	live, cached map[storeKey]client.Object
	version      int
	writes       int
	// frozen keeps the cache from seeing writes until catchUp.
	frozen bool
	// unreadable fails the uncached reads of a type.
	unreadable map[reflect.Type]error
	// intercept can fail a write by the controller, before or after it takes effect.
	intercept func() (apply bool, err error)
}

type storeKey struct {
	kind reflect.Type
	name string
}

func keyOf(o client.Object, name string) storeKey { return storeKey{reflect.TypeOf(o), name} }

func newStore() *store {
	return &store{live: map[storeKey]client.Object{}, cached: map[storeKey]client.Object{}}
}

func (s *store) put(o client.Object) {
	s.version++
	o = o.DeepCopyObject().(client.Object)
	o.SetResourceVersion(strconv.Itoa(s.version))
	s.live[keyOf(o, o.GetName())] = o
	if o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0 {
		delete(s.live, keyOf(o, o.GetName()))
	}
	if !s.frozen {
		s.catchUp()
	}
}

func (s *store) remove(o client.Object, name string) {
	delete(s.live, keyOf(o, name))
	if !s.frozen {
		s.catchUp()
	}
}

func (s *store) catchUp() {
	s.frozen = false
	clear(s.cached)
	for k, o := range s.live {
		s.cached[k] = o
	}
}

func get(from map[storeKey]client.Object, name string, into client.Object) error {
	key := keyOf(into, name)
	partial, isPartial := into.(*metav1.PartialObjectMetadata)
	if isPartial {
		key = keyOf(map[string]client.Object{"Secret": &corev1.Secret{}, "ConfigMap": &corev1.ConfigMap{}}[partial.Kind], name)
	}
	found, ok := from[key]
	switch {
	case !ok:
		return apierrors.NewNotFound(schema.GroupResource{}, name)
	case isPartial:
		partial.ResourceVersion = found.GetResourceVersion()
	default:
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(found.DeepCopyObject()).Elem())
	}
	return nil
}

func (s *store) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	return get(s.cached, key.Name, into)
}

type liveReader struct{ *store }

func (l liveReader) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if err := l.unreadable[reflect.TypeOf(into)]; err != nil {
		return err
	}
	return get(l.live, key.Name, into)
}

func (l liveReader) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	if err := l.unreadable[itemType(into)]; err != nil {
		return err
	}
	return list(l.live, into)
}

func (s *store) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	return list(s.cached, into)
}

func itemType(list client.ObjectList) reflect.Type {
	return reflect.PointerTo(reflect.ValueOf(list).Elem().FieldByName("Items").Type().Elem())
}

// list finds CRDs as the only stored PartialObjectMetadata.
func list(from map[storeKey]client.Object, into client.ObjectList) error {
	var items []runtime.Object
	kind := itemType(into)
	for key, o := range from {
		if key.kind == kind {
			items = append(items, o)
		}
	}
	return meta.SetList(into, items)
}

func (s *store) Patch(_ context.Context, o client.Object, patch client.Patch, _ ...client.PatchOption) error {
	var injected error
	if s.intercept != nil {
		var apply bool
		if apply, injected = s.intercept(); !apply {
			return injected
		}
	}
	if cluster, isCluster := o.(*infrav1.NutanixCluster); isCluster {
		s.put(cluster)
		return injected
	}
	before, ok := s.live[keyOf(o, o.GetName())].(*infrav1.NutanixMachine)
	if !ok {
		return apierrors.NewNotFound(schema.GroupResource{}, o.GetName())
	}
	data, _ := patch.Data(o)
	text, err := json.Marshal(before)
	if patch.Type() == types.JSONPatchType {
		operations, _ := jsonpatch.DecodePatch(data)
		text, err = operations.Apply(text)
	} else if err == nil {
		text, err = jsonpatch.MergePatch(text, data)
	}
	after := &infrav1.NutanixMachine{}
	if err = errors.Join(err, json.Unmarshal(text, after)); err != nil {
		return err
	}
	if after.ResourceVersion != before.ResourceVersion {
		return apierrors.NewConflict(schema.GroupResource{}, o.GetName(), errors.New("it has changed"))
	}
	if !equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		after.Generation++
	}
	s.writes++
	s.put(after)
	if injected == nil {
		after.ResourceVersion = strconv.Itoa(s.version)
		*o.(*infrav1.NutanixMachine) = *after
	}
	return injected
}

type statusWriter struct {
	client.SubResourceWriter
	store *store
}

func (s *store) Status() client.SubResourceWriter { return statusWriter{store: s} }

func (w statusWriter) Patch(ctx context.Context, o client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	return w.store.Patch(ctx, o, patch)
}
