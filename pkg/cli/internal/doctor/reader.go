package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// reader is a client whose reads do not fail. What cannot be read seems not to exist, and is recorded
// as a gap, so a step must ask what is known before it takes an absence for a fault. Each list is read once.
type reader struct {
	client.Client
	lists map[string]listing
	gaps  []gap
	// lost is why the API server cannot be asked anything more.
	lost error
}

type listing struct {
	items runtime.Object
	err   error
}

// gap is a read that failed.
type gap struct {
	resource  schema.GroupResource
	namespace string
	err       error
}

func (g gap) String() string {
	if g.namespace == "" {
		return g.resource.String()
	}
	return g.resource.String() + " in " + g.namespace
}

func newReader(c client.Client) *reader { return &reader{Client: c, lists: map[string]listing{}} }

func (r *reader) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	given := (&client.ListOptions{}).ApplyOptions(options)
	key := fmt.Sprint(r.resource(into), " ", given.Namespace, " ", given.AsListOptions())
	if earlier, ok := r.lists[key]; ok {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(earlier.items).Elem())
		return earlier.err
	}
	err := r.try(into, given.Namespace, func() error { return r.Client.List(ctx, into, options...) })
	if err != nil && !fleet.Absent(err) {
		// A reply that could not be decoded may have left some items.
		reflect.ValueOf(into).Elem().SetZero()
		err = nil
	}
	r.lists[key] = listing{into.DeepCopyObject(), err}
	return err
}

func (r *reader) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	if r.try(into, key.Namespace, func() error { return r.Client.Get(ctx, key, into, options...) }) != nil {
		return apierrors.NewNotFound(r.resource(into), key.Name)
	}
	return nil
}

// list leaves the list empty if its kind is not installed.
func (r *reader) list(ctx context.Context, into client.ObjectList, namespace string) {
	_ = r.List(ctx, into, client.InNamespace(namespace)) // That is its only error.
}

func (r *reader) try(object runtime.Object, namespace string, read func() error) error {
	if r.lost != nil {
		return r.lost
	}
	err := read()
	// Every further read would fail in the same way, perhaps after a long wait.
	if failed, ok := errors.AsType[*url.Error](err); ok && (!failed.Timeout() || len(r.lists) == 0) || apierrors.IsUnauthorized(err) {
		r.lost = err
	} else if err != nil && !fleet.Absent(err) && r.knows(namespace, object) {
		r.gaps = append(r.gaps, gap{r.resource(object), namespace, err})
	}
	return err
}

// knows says whether every read of these kinds in a namespace has succeeded.
func (r *reader) knows(namespace string, kinds ...runtime.Object) bool {
	return r.lost == nil && !slices.ContainsFunc(r.gaps, func(g gap) bool {
		return g.namespace == namespace && slices.ContainsFunc(kinds, func(kind runtime.Object) bool { return r.resource(kind) == g.resource })
	})
}

// resource goes by the kind's name, since discovery may be what has failed.
func (r *reader) resource(object runtime.Object) schema.GroupResource {
	kind, _ := r.GroupVersionKindFor(object) // A kind that is not in the scheme fails its read, with that error.
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural.GroupResource()
}

// reportGaps makes a problem of what could not be read, since not knowing is not health.
func (e *exam) reportGaps() {
	if err := e.reader.lost; err != nil {
		// What was found since may rest on reads that were never made.
		e.findings = findings{now: e.now}
		e.add(clusterUnreachable, place{}, err.Error())
		e.skip("everything", "the API server cannot be used")
		return
	}
	for _, g := range e.reader.gaps {
		e.skip(g.String(), g.err.Error())
		at := place{object: g.String(), resource: g.resource.String(), namespace: g.namespace}
		switch {
		case apierrors.IsForbidden(g.err):
			e.add(readForbidden, at, "you may not read these, so what depends on them is not checked")
		case strings.Contains(g.err.Error(), "conversion webhook") && e.blame("reading "+g.String(), coreNotRunning):
		default:
			e.add(readFailed, at, g.err.Error())
		}
	}
	switch {
	case !e.knowsSets():
		e.skip("sets, pools, and their machines' Nodes", "some of their objects cannot be read")
	case !e.knowsMachines():
		e.skip("machines' Nodes, and the sizes of sets", "some of their objects cannot be read")
	}
}
