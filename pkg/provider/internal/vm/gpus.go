package vm

import (
	"context"
	"fmt"
	"slices"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

func isModel(want infrav1.NutanixGPU, have prism.GPU) bool {
	if want.Type == infrav1.NutanixGPUIdentifierDeviceID {
		return want.DeviceID != nil && *want.DeviceID == have.DeviceID
	}
	return want.Name != "" && want.Name == have.Name
}

func describeGPU(want infrav1.NutanixGPU) string {
	if want.Type == infrav1.NutanixGPUIdentifierDeviceID && want.DeviceID != nil {
		return fmt.Sprintf("deviceID %d", *want.DeviceID)
	}
	return fmt.Sprintf("%s %q", want.Type, want.Name)
}

// checkGPUs makes sure that the Element has each model, free or not.
func (r *resolver) checkGPUs(ctx context.Context, element string) {
	if len(r.req.Spec.GPUs) == 0 || element == "" || r.err != nil {
		return
	}
	var stock []prism.GPUStock
	stock, r.err = r.acct.GPUs(ctx, element)
	for i, want := range r.req.Spec.GPUs {
		if !slices.ContainsFunc(stock, func(s prism.GPUStock) bool { return isModel(want, s.GPU) }) {
			r.add(fmt.Sprintf("spec.gpus[%d]", i), "the VM's Prism Element has no GPU with %s", describeGPU(want))
		}
	}
}

// chooseGPUs takes one free GPU from the stock for each that is wanted.
func chooseGPUs(wanted []infrav1.NutanixGPU, stock []prism.GPUStock) ([]prism.GPU, error) {
	var chosen []prism.GPU
	for i, want := range wanted {
		j := slices.IndexFunc(stock, func(s prism.GPUStock) bool { return s.Free > 0 && isModel(want, s.GPU) })
		if j < 0 {
			return nil, Waiting(infrav1.WaitingForGPUReason, recheckInvalid,
				"spec.gpus[%d]: the VM's Prism Element has too few free GPUs with %s", i, describeGPU(want))
		}
		stock[j].Free--
		chosen = append(chosen, stock[j].GPU)
	}
	return chosen, nil
}
