package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox/guest"
)

// Extremes are how far a set and a Workload have been from their sizes, over every change and not only now and then.
type Extremes struct {
	MostVMs int
	// FewestNodes counts those that are Ready and schedulable, and FewestPods those that are Ready and not being deleted.
	FewestNodes, FewestPods int
}

// ExtremesDuring measures them while something is done. A set's VMs and Nodes are known by their names.
func (s *Sandbox) ExtremesDuring(ctx context.Context, set, workload string, do func() error) (Extremes, error) {
	c, err := client.NewWithWatch(s.Config, client.Options{Scheme: Scheme})
	if err != nil {
		return Extremes{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	followNodes, nodesErr := fewest(ctx, c, &corev1.NodeList{}, func(node *corev1.Node) bool {
		return strings.HasPrefix(node.Name, set+"-") && guest.IsReady(node) && !node.Spec.Unschedulable
	})
	followPods, podsErr := fewest(ctx, c, &corev1.PodList{}, func(pod *corev1.Pod) bool {
		return pod.Labels["app"] == workload && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	})
	if err := errors.Join(nodesErr, podsErr); err != nil {
		return Extremes{}, err
	}
	var (
		found     Extremes
		following sync.WaitGroup
	)
	followVMs := s.mostVMs(ctx, set)
	following.Go(func() { found.MostVMs = followVMs() })
	following.Go(func() { found.FewestNodes, nodesErr = followNodes() })
	following.Go(func() { found.FewestPods, podsErr = followPods() })
	err = do()
	stop()
	following.Wait()
	return found, errors.Join(err, nodesErr, podsErr)
}

// mostVMs starts watching, and returns a function that follows the watch until ctx ends.
func (s *Sandbox) mostVMs(ctx context.Context, set string) func() int {
	events, vms := s.Prism.Watch(ctx), map[string]bool{}
	for _, vm := range s.Prism.VMs() {
		if strings.HasPrefix(vm.Name, set+"-") {
			vms[vm.UUID] = true
		}
	}
	return func() int {
		most := len(vms)
		for event := range events {
			if event.Type == prismsim.VMDeleted {
				delete(vms, event.VM.UUID)
			} else if event.Type == prismsim.VMCreated && strings.HasPrefix(event.VM.Name, set+"-") {
				vms[event.VM.UUID] = true
			}
			most = max(most, len(vms))
		}
		return most
	}
}

// fewest does the same for the objects that pass a test and are not being deleted.
func fewest[T client.Object](ctx context.Context, c client.WithWatch, list client.ObjectList, counts func(T) bool) (func() (int, error), error) {
	counted := map[string]bool{}
	see := func(object T, gone bool) {
		if delete(counted, object.GetName()); !gone && object.GetDeletionTimestamp() == nil && counts(object) {
			counted[object.GetName()] = true
		}
	}
	if err := c.List(ctx, list); err != nil {
		return nil, err
	}
	if err := meta.EachListItem(list, func(object runtime.Object) error { see(object.(T), false); return nil }); err != nil {
		return nil, err
	}
	watcher, err := c.Watch(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}})
	if err != nil {
		return nil, err
	}
	return func() (int, error) {
		defer watcher.Stop()
		least := len(counted)
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(T); ok {
				see(object, event.Type == apiwatch.Deleted)
				least = min(least, len(counted))
			}
		}
		if ctx.Err() == nil {
			return least, fmt.Errorf("the watch of a %T ended early", list)
		}
		return least, nil
	}, nil
}
