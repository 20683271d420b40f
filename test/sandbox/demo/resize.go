package demo

import (
	"context"
	"fmt"
	"net/http"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox"
)

// resize gives the two workers more memory. Each has two pods, and the budget lets only one go at a time.
func (p *story) resize(ctx context.Context) error {
	const workers, memoryMiB, minAvailable = 2, 32 << 10, 3
	if _, err := p.run(ctx, "oc scale deployment web --replicas=4"); err != nil {
		return err
	}
	if err := p.waitForPods(ctx); err != nil {
		return err
	}
	err := p.untouchedBy(ctx, func(ctx context.Context) error {
		_, err := p.run(ctx, fmt.Sprintf("oc create poddisruptionbudget web --selector=app=web --min-available=%d", minAvailable),
			`oc patch machineset worker -n openshift-machine-api --type=merge -p '{"spec":{"template":{"spec":{"providerSpec":{"value":{"memorySize":"32Gi"}}}}}}'`,
			"oc capi rollout start "+set+" --dry-run")
		return err
	})
	if err != nil {
		return err
	}
	earlier, err := p.APIRequests()
	if err != nil {
		return err
	}
	seen, err := p.ExtremesDuring(ctx, set, "web", func() error {
		_, err := p.run(ctx, "oc capi rollout start "+set)
		return err
	})
	if err != nil {
		return err
	}
	if seen.MostVMs > workers+1 || seen.FewestNodes < workers || seen.FewestPods < minAvailable {
		return fmt.Errorf("the rollout broke a budget: %+v", seen)
	}
	if _, err := p.settle(ctx, workers); err != nil {
		return err
	}
	for _, vm := range p.Prism.VMs() {
		if vm.Settings.MemoryMiB != memoryMiB {
			return fmt.Errorf("VM %s has %d MiB", vm.Name, vm.Settings.MemoryMiB)
		}
	}
	if err := p.waitForPods(ctx); err != nil {
		return err
	}
	if _, err := p.run(ctx, "oc get machinedeployment -n "+names.MachineNamespace, "oc get poddisruptionbudget web"); err != nil {
		return err
	}
	requests, err := p.APIRequests()
	if err != nil {
		return err
	}
	p.checked("both VMs have 32 GiB. There were never more than %d VMs, fewer than %d Nodes in service, or fewer than %d Ready pods. Evictions that the budget put off: %d.",
		seen.MostVMs, seen.FewestNodes, seen.FewestPods, evictionsPutOff(requests[len(earlier):]))
	return nil
}

func evictionsPutOff(requests []sandbox.APIRequest) (count int) {
	for _, request := range requests {
		if request.Subresource == "eviction" && request.Code == http.StatusTooManyRequests {
			count++
		}
	}
	return count
}
