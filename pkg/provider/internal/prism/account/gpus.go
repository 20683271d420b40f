package account

import (
	"context"
	"slices"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// claimLife frees the GPUs of a machine that vanished without releasing them.
const claimLife = 15 * time.Minute

// claim is the GPUs set aside for a VM that is not on yet, and that Prism therefore still counts as free.
type claim struct {
	element string
	gpus    []prism.GPU
	at      time.Time
}

func (a *Account) gpuStock(element string) *lookup[[]prism.GPUStock] {
	a.mu.Lock()
	defer a.mu.Unlock()
	l, _ := a.gpus.get(a.Now(), element, func() (*lookup[[]prism.GPUStock], error) {
		return &lookup[[]prism.GPUStock]{}, nil
	})
	return l
}

// GPUs returns an Element's GPUs as Prism counts them. The caller may change the result.
func (a *Account) GPUs(ctx context.Context, element string) ([]prism.GPUStock, error) {
	stock, err := a.gpuStock(element).get(a.clock, missLife, func() ([]prism.GPUStock, error) {
		return Call(ctx, a, func(api prism.API) ([]prism.GPUStock, error) { return api.GPUs(ctx, element) })
	})
	return slices.Clone(stock), err
}

// ClaimGPUs lets choose pick from what is free and not claimed by others, and
// sets its choice aside for the owner.
func (a *Account) ClaimGPUs(ctx context.Context, owner, element string, choose func([]prism.GPUStock) ([]prism.GPU, error)) ([]prism.GPU, error) {
	a.claiming.Lock()
	defer a.claiming.Unlock()
	stock, err := a.GPUs(ctx, element)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.claims, owner)
	for other, c := range a.claims {
		switch {
		case a.clock.Since(c.at) > claimLife:
			delete(a.claims, other)
		case c.element == element:
			for _, gpu := range c.gpus {
				if i := slices.IndexFunc(stock, func(s prism.GPUStock) bool { return s.GPU == gpu && s.Free > 0 }); i >= 0 {
					stock[i].Free--
				}
			}
		}
	}
	chosen, err := choose(stock)
	if err == nil {
		a.claims[owner] = claim{element: element, gpus: chosen, at: a.Now()}
	}
	return chosen, err
}

// ReleaseGPUs ends the owner's claim, once its VM is on or will not be.
func (a *Account) ReleaseGPUs(owner string) {
	a.mu.Lock()
	c, ok := a.claims[owner]
	a.mu.Unlock()
	if !ok {
		return
	}
	// Nobody may pair a count from before the VM started with the claim's absence.
	a.claiming.Lock()
	defer a.claiming.Unlock()
	a.gpuStock(c.element).expire()
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.claims, owner)
}
