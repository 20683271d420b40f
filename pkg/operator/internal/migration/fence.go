package migration

import (
	"context"
	"fmt"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/admission"
)

// fenceLag is about how long the API server takes to see a changed Handover.
const fenceLag = 200 * time.Millisecond

// fenceIsUp tries, as a dry run, what the fence must deny. The policy treats
// the operator's dry runs as the Machine API's requests.
func (w *world) fenceIsUp(ctx context.Context) (bool, error) {
	if !w.live {
		return false, errReload
	}
	probe := &mapiv1beta1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace}}
	if w.set != nil {
		template, err := w.template()
		if err != nil {
			return false, err
		}
		probe.GenerateName, probe.Labels, probe.Spec = "fence-probe-", template.Labels, template.Spec
		setController(probe, w.setRef())
	} else {
		probe.Name, probe.Labels, probe.Spec = w.lone().Name, w.lone().Labels, w.lone().Spec
	}
	err := w.client.Create(ctx, probe, client.DryRunAll)
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		return false, nil
	case strings.Contains(err.Error(), admission.FenceMessage):
		return true, nil
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "admission webhook"):
		// Validating webhooks come after policies, so it got past the fence.
		return false, nil
	default:
		return false, fmt.Errorf("probing the fence: %w", err)
	}
}

func (w *world) setRef() *metav1.OwnerReference {
	return metav1.NewControllerRef(w.set, mapiv1beta1.GroupVersion.WithKind("MachineSet"))
}

// proveFence goes on only when the fence is up and the machines were read after that was known.
func (w *world) proveFence(ctx context.Context) error {
	up, err := w.fenceIsUp(ctx)
	if err != nil {
		return err
	}
	if !up {
		return &waiting{reason: reasonFence, message: "the admission policy capibridge-fence does not stop the Machine API yet", after: fenceLag}
	}
	return w.loadPairs(ctx)
}

func (w *world) proveNoFence(ctx context.Context) error {
	up, err := w.fenceIsUp(ctx)
	if up {
		return &waiting{reason: reasonFence, message: "the admission policy capibridge-fence still stops the Machine API", after: fenceLag}
	}
	return err
}

// settleMachineAPI waits for what the Machine API has under way, which no fence stops.
func (w *world) settleMachineAPI(context.Context) error {
	var obstacles []string
	if _, err := w.setInForce(); err != nil {
		obstacles = append(obstacles, err.Error())
	}
	for _, p := range w.pairs {
		if p.onMachineAPI() {
			if _, obstacle := w.convertMachine(p.twin); obstacle != "" {
				obstacles = append(obstacles, obstacle)
			}
		}
	}
	return waitForEach(reasonMachines, obstacles)
}

// setInForce is inForce, and nil for a Machine that has no set.
func (w *world) setInForce() (*convert.Set, error) {
	if !w.hasSet() {
		return nil, nil
	}
	return w.inForce()
}

// convertMachine returns what a Machine of the Machine API becomes, or why it cannot move now.
func (w *world) convertMachine(twin *mapiv1beta1.Machine) (*convert.Pair, string) {
	if obstacle := unsettled(twin); obstacle != "" {
		return nil, obstacle
	}
	if w.strayed(twin) {
		return nil, fmt.Sprintf("Machine %s belongs to the set, but its labels no longer match the set's selector", twin.Name)
	}
	converted, err := convert.Machine(twin, w.options())
	if err != nil {
		return nil, fmt.Sprintf("Machine %s does not convert: %v", twin.Name, err)
	}
	return converted, ""
}

// strayed says whether the set owns a Machine that it does not count. Adopting it would cost the set another.
func (w *world) strayed(twin *mapiv1beta1.Machine) bool {
	if w.set == nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&w.set.Spec.Selector)
	return err != nil || !selector.Matches(labels.Set(twin.Labels))
}
