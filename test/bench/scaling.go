package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox/guest"
)

const (
	// repeats is how often the quickest rows are run, for a median.
	repeats = 3

	podsPerNode = 5
	podStopTime = 5 * time.Second
)

// timed makes a figure of a timing, with any Machines that failed on the way.
func (c *cluster) timed(t timing) figure {
	f := figure{took: t.took, profile: t.String(), spoiled: len(c.failed) > 0}
	if f.spoiled {
		f.text = fmt.Sprintf("%d failed", len(c.failed))
	}
	return f
}

func (c *cluster) fillFirst(ctx context.Context, n int) error { return c.fill(ctx, c.first, n) }

// create times a scale-up, and returns once its machines have Nodes, with what Prism was asked.
func (c *cluster) create(ctx context.Context, set string, n int) (timing, []prismsim.Request, error) {
	before := c.Prism.RequestCount()
	t, err := c.profile(ctx, set, n)
	if err == nil {
		err = c.awaitNodes(ctx, []string{set}, n)
	}
	requests := c.Prism.RequestsSince(before)
	c.logf("Prism requests: %s", tally(requests, prismOp))
	return t, requests, err
}

func (c *cluster) createFew(ctx context.Context) error {
	n := c.size(few)
	t, requests, err := c.create(ctx, c.first, n)
	if err != nil {
		return err
	}
	c.record(rowTwenty, c.timed(t))
	each := float64(len(requests)) / float64(n)
	c.record(rowRequests, figure{value: each, text: fmt.Sprintf("%.1f each", each)})
	load, err := c.apiLoad(ctx, t, n)
	if err == nil {
		c.record(rowMade, load)
	}
	return err
}

// apiLoad counts the API server's requests for each machine of a scaling that has just ended.
func (c *cluster) apiLoad(ctx context.Context, t timing, n int) (figure, error) {
	if err := pause(ctx, settle); err != nil {
		return figure{}, err
	}
	end := t.start.Add(t.took)
	during, _ := c.requestsBetween(t.start, end) // The next read fails too.
	after, err := c.requestsBetween(end, time.Now())
	c.logf("API server requests afterwards: %s", tally(after, apiOp))
	each := float64(len(during)) / float64(n)
	return figure{value: each, text: fmt.Sprintf("%.0f each, and %.0f afterwards", each, float64(len(after))/float64(n))}, err
}

// deleteFew has one run for the Machine API, which takes minutes to fill the set again.
func (c *cluster) deleteFew(ctx context.Context) error {
	n := c.size(few)
	var times []timing
	loads := map[time.Time]figure{}
	for len(times) == 0 || len(times) < repeats && !c.isMAPI && c.wants(rowDelete) {
		if err := c.fillFirst(ctx, n); err != nil {
			return err
		}
		t, err := c.profile(ctx, c.first, 0)
		if err == nil {
			loads[t.start], err = c.apiLoad(ctx, t, n)
		}
		if err != nil {
			return err
		}
		times = append(times, t)
	}
	t := median(times)
	c.record(rowDelete, c.timed(t))
	c.record(rowDeleted, loads[t.start])
	return nil
}

func (c *cluster) drainFew(ctx context.Context) error {
	if err := c.fillWithPods(ctx, c.first, c.size(few)); err != nil {
		return err
	}
	t, err := c.profile(ctx, c.first, 0)
	if err == nil {
		c.record(rowDrainTwenty, c.timed(t))
	}
	return err
}

// addOneByOne times each of the second set's first machines, and returns the median.
func (c *cluster) addOneByOne(ctx context.Context) (timing, error) {
	var times []timing
	for n := 1; n <= repeats; n++ {
		t, _, err := c.create(ctx, c.second, n)
		if err != nil {
			return t, err
		}
		times = append(times, t)
	}
	return median(times), nil
}

func (c *cluster) createOne(ctx context.Context) error {
	t, err := c.addOneByOne(ctx)
	if err == nil {
		c.record(rowOne, c.timed(t))
	}
	return err
}

func (c *cluster) drainOne(ctx context.Context) error {
	if err := c.fillWithPods(ctx, c.second, repeats); err != nil {
		return err
	}
	var times []timing
	for n := repeats - 1; n >= 0; n-- {
		t, err := c.profile(ctx, c.second, n)
		if err != nil {
			return err
		}
		times = append(times, t)
	}
	c.record(rowDrainOne, c.timed(median(times)))
	return nil
}

// fillWithPods gives a set n machines, whose pods are slow to stop. They have no owner, so nothing replaces them.
func (c *cluster) fillWithPods(ctx context.Context, set string, n int) error {
	if err := c.fill(ctx, set, n); err != nil {
		return err
	}
	machines, err := c.machinesOf(ctx, set)
	if err != nil {
		return err
	}
	for _, m := range machines {
		if m.Status.NodeRef == nil {
			return fmt.Errorf("the Machine %s has no Node", m.Name)
		}
		for i := range podsPerNode {
			err := c.Client.Create(ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: metav1.NamespaceDefault, Name: fmt.Sprintf("%s-%d", m.Name, i),
					Annotations: map[string]string{guest.StopTimeAnnotation: podStopTime.String()},
				},
				Spec: corev1.PodSpec{NodeName: m.Status.NodeRef.Name, Containers: []corev1.Container{{Name: "slow", Image: "sandbox.invalid/slow"}}},
			})
			if err != nil {
				return err
			}
		}
	}
	// A pod that has not started is evicted with less ceremony.
	return c.Wait(ctx, func() error {
		var pods corev1.PodList
		err := c.Client.List(ctx, &pods, client.InNamespace(metav1.NamespaceDefault))
		if i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning }); i >= 0 {
			return fmt.Errorf("the pod %s is not running", pods.Items[i].Name)
		}
		return err
	})
}

func (c *cluster) createLimited(ctx context.Context) error {
	t, _, err := c.create(ctx, c.first, c.size(many))
	if err == nil {
		c.record(rowLimited, c.timed(t))
	}
	return err
}

func (c *cluster) createOnSmallest(ctx context.Context) error {
	t, requests, err := c.create(ctx, c.first, c.size(many))
	if err != nil {
		return err
	}
	f, all := c.timed(t), len(requests)
	refused := len(slices.DeleteFunc(requests, func(r prismsim.Request) bool { return r.Status != http.StatusTooManyRequests }))
	f.spoiled = f.spoiled || 100*refused >= all
	f.text = strings.TrimPrefix(fmt.Sprintf("%s, %d of %d requests refused", f.text, refused, all), ", ")
	c.record(rowSmallest, f)
	return nil
}

// createWhileDeleting adds one machine to the second set while the first shrinks. It does so twice: a VM
// that has gone already costs far more requests than one that is there, because the provider makes sure of it.
func (c *cluster) createWhileDeleting(ctx context.Context) error {
	n, leaving := c.size(many), c.size(some)
	if err := c.fillFirst(ctx, n); err != nil {
		return err
	}
	alone, err := c.addOneByOne(ctx)
	if err != nil {
		return err
	}
	present, err := c.addDuring(ctx, n-leaving, repeats+1)
	if err != nil {
		return err
	}
	machines, err := c.machinesOf(ctx, c.first)
	if err != nil {
		return err
	}
	// Their Nodes stop being Ready, so the scale-down takes these.
	for _, m := range machines[:leaving] {
		c.Prism.RemoveVM(strings.TrimPrefix(ptr.Deref(m.Spec.ProviderID, ""), infrav1.ProviderIDPrefix))
	}
	gone, err := c.addDuring(ctx, n-2*leaving, repeats+2)
	if err != nil {
		return err
	}
	ratio := max(present, gone).Seconds() / alone.took.Seconds()
	c.record(rowBusy, figure{value: ratio, text: fmt.Sprintf("%.1f s, or %.1f s if their VMs are gone: %.2f × its %.1f s alone",
		present.Seconds(), gone.Seconds(), ratio, alone.took.Seconds())})
	return nil
}

// addDuring scales the first set down, and times the second's scale-up from when the deletions reach Prism.
func (c *cluster) addDuring(ctx context.Context, first, second int) (time.Duration, error) {
	if err := pause(ctx, settle); err != nil {
		return 0, err
	}
	before := c.Prism.RequestCount()
	if err := c.setReplicas(ctx, c.first, first); err != nil {
		return 0, err
	}
	// A deletion begins with a read of its one VM.
	for !slices.ContainsFunc(c.Prism.RequestsSince(before), func(r prismsim.Request) bool { return r.Op == prismsim.GetVM }) {
		if err := errors.Join(pause(ctx, tick), c.Err()); err != nil {
			return 0, err
		}
	}
	took, err := c.scale(ctx, c.second, second)
	if err == nil {
		err = c.awaitNodes(ctx, []string{c.first}, first)
	}
	c.logf("Prism requests: %s", tally(c.Prism.RequestsSince(before), prismOp))
	return took, err
}
