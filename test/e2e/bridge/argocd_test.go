package bridge_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
	"github.com/capibridge/capibridge/test/sandbox/process"
)

// Argo CD knows its objects by the annotation, which names the object, so that a copy does not count. Before
// version 3 it went by the label. This one writes both and prunes by the label, which any copy would fall to.
const trackingLabel, trackingAnnotation = "app.kubernetes.io/instance", "argocd.argoproj.io/tracking-id"

var (
	serverSide = []string{"--server-side", "--force-conflicts", "--field-manager=argocd-controller", "-f", "-"}
	prunable   = []schema.GroupVersionKind{
		mapiv1beta1.GroupVersion.WithKind("MachineSet"),
		clusterv1.GroupVersion.WithKind("MachineDeployment"),
		infrav1.GroupVersion.WithKind("NutanixMachineTemplate"),
	}
	errNotSynced = errors.New("no sync has ended yet")
)

// application syncs one set's manifests until its story ends, as an Argo CD Application with
// automated pruning, self-healing and server-side apply does. It retries a failed sync without limit.
type application struct {
	s    set
	wake chan struct{}

	// mu is held for the whole of a sync.
	mu      sync.Mutex
	objects []manifest.Object
	text    string
	// pruneFirst is Argo CD's default order. The other is that of its option PruneLast, and of Flux.
	pruneFirst bool
	outcome    error
}

func newApplication(s set) *application {
	a := &application{s: s, wake: make(chan struct{}, 1)}
	ctx := s.t.Context()
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-a.wake:
			case <-time.After(time.Second):
			}
			a.mu.Lock()
			a.outcome = a.sync(ctx)
			a.mu.Unlock()
		}
	})
	s.t.Cleanup(running.Wait)
	return a
}

// change alters what is synced, or how, and has the next sync start at once.
func (a *application) change(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	do()
	a.outcome = errNotSynced
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

// commit replaces the manifests.
func (a *application) commit(objects ...manifest.Object) {
	a.s.t.Helper()
	// A MachineDeployment then comes before its template, which is the harder order.
	slices.SortFunc(objects, func(a, b manifest.Object) int { return cmp.Compare(a.GetKind(), b.GetKind()) })
	var text strings.Builder
	for _, o := range objects {
		o = o.DeepCopy()
		id := fmt.Sprintf("%s:%s/%s:%s/%s", a.s.name, o.GroupVersionKind().Group, o.GetKind(), o.GetNamespace(), o.GetName())
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{trackingLabel: a.s.name}))
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{trackingAnnotation: id}))
		data, err := yaml.Marshal(o.Object)
		a.s.must(err)
		fmt.Fprintf(&text, "---\n%s", data)
	}
	a.change(func() { a.objects, a.text = objects, text.String() })
}

// sync does not go on to its second half if anything in the first fails.
func (a *application) sync(ctx context.Context) error {
	first, second := a.apply, a.prune
	if a.pruneFirst {
		first, second = second, first
	}
	if err := first(ctx); err != nil {
		return err
	}
	return second(ctx)
}

func (a *application) apply(ctx context.Context) error {
	return a.run(ctx, "apply", "--validate=false")
}

func (a *application) run(ctx context.Context, args ...string) error {
	if a.text == "" {
		return nil
	}
	var output strings.Builder
	cmd := a.s.c.Command(ctx, "oc", append(args, serverSide...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(a.text), &output, &output
	if err := process.StartCommand(cmd); err != nil {
		return err
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("oc %s: %w\n%s", args[0], err, &output)
	}
	return nil
}

// tracked lists the application's objects in the cluster, whether or not they are in Git.
func (a *application) tracked(ctx context.Context) (found []metav1.PartialObjectMetadata, _ error) {
	for _, kind := range prunable {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind)
		if err := a.s.c.Client.List(ctx, &list, client.InNamespace(names.MachineNamespace), client.MatchingLabels{trackingLabel: a.s.name}); err != nil {
			return nil, err
		}
		for _, o := range list.Items {
			o.SetGroupVersionKind(kind)
			found = append(found, o)
		}
	}
	return found, nil
}

// prune tries every object that has left Git, even if another is refused.
func (a *application) prune(ctx context.Context) error {
	live, err := a.tracked(ctx)
	for _, o := range live {
		inGit := slices.ContainsFunc(a.objects, func(m manifest.Object) bool { return m.GetKind() == o.Kind && m.GetName() == o.Name })
		if !inGit && o.DeletionTimestamp == nil {
			err = errors.Join(err, client.IgnoreNotFound(a.s.c.Client.Delete(ctx, &o, client.PropagationPolicy(metav1.DeletePropagationForeground))))
		}
	}
	return err
}

// fails waits for a sync that fails with the advice.
func (a *application) fails(advice string) {
	a.s.t.Helper()
	a.s.eventually("the sync fails, saying "+advice, func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		return is(fmt.Sprint(a.outcome), strings.Contains(fmt.Sprint(a.outcome), advice), true)
	})
}

// settles waits until a sync has succeeded, nothing is left to prune, and oc diff is empty.
// A further sync must change no spec, as it would if it and the operator were undoing each other's work.
func (a *application) settles() {
	a.s.t.Helper()
	ctx := a.s.t.Context()
	a.s.eventually("the cluster is as Git says", func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.outcome != nil {
			return a.outcome
		}
		before, err := a.generations(ctx)
		if err := cmp.Or(err, is(fmt.Sprint("the count of ", before), len(before), len(a.objects))); err != nil {
			return err
		}
		if err := errors.Join(a.sync(ctx), a.run(ctx, "diff")); err != nil {
			return err
		}
		after, err := a.generations(ctx)
		return cmp.Or(err, is("generations", after, before))
	})
}

func (a *application) generations(ctx context.Context) (map[string]int64, error) {
	live, err := a.tracked(ctx)
	found := map[string]int64{}
	for _, o := range live {
		found[o.Kind+"/"+o.Name] = o.Generation
	}
	return found, err
}
