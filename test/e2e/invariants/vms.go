package invariants

import (
	"fmt"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

func (w *Watcher) watchVMs(events <-chan prismsim.Event) {
	for event := range events {
		w.checkVM(event)
		if event.Type == prismsim.VMDeleted && event.Client != "" && event.VM.Boots > 0 && !w.options.ForeignMachines {
			w.checkDrained(event.VM)
		}
	}
}

func (w *Watcher) checkVM(event prismsim.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	vm := event.VM
	if event.Type == prismsim.VMDeleted {
		delete(w.history.vms, vm.FirstUUID)
	}
	if event.Client == "" {
		return // The test did it.
	}
	switch event.Type {
	case prismsim.VMCreated:
		w.onVMCreated(vm)
	case prismsim.VMPoweredOn:
		if vm.Boots > 1 {
			w.breach(NoVMTouched, "%s started VM %s again", event.Client, vm.Name)
		}
	case prismsim.VMUpdated, prismsim.VMPoweredOff:
		if vm.Boots > 0 {
			w.suspectUnlessCondemned(NoVMTouched, event)
		}
	case prismsim.VMDeleted:
		if vm.Boots > 0 || vm.CreatedBy == "" {
			w.suspectUnlessCondemned(OneVMPerMachine, event)
			w.suspectNoCause(vm.Name)
		}
	}
}

func (w *Watcher) onVMCreated(vm prismsim.VM) {
	for uuid, name := range w.history.vms {
		if name == vm.Name {
			w.breach(OneVMPerMachine, "there are two VMs named %s: %s and %s", name, uuid, vm.UUID)
		}
	}
	w.history.vms[vm.FirstUUID] = vm.Name
	if w.options.ForeignMachines {
		return
	}
	w.causes.made = append(w.causes.made, vm.Name)
	if !prismsim.IsMAPI(vm.CreatedBy) {
		w.suspect(NotKnowing, func() error { return w.beyondReplicas(vm.Name) })
	}
	w.suspect(OneVMPerMachine, func() error {
		if !slices.ContainsFunc(w.history.byName[vm.Name], func(m *machine) bool { return m.vm == "" || m.vm == vm.UUID }) {
			return fmt.Errorf("VM %s (%s) was made, and no Machine of that name needed one", vm.Name, vm.UUID)
		}
		return nil
	})
}

// suspectUnlessCondemned allows a change to a VM only on behalf of a Machine that is being deleted.
func (w *Watcher) suspectUnlessCondemned(invariant Invariant, event prismsim.Event) {
	vm := event.VM
	if w.options.ForeignMachines && vm.CreatedBy != "" {
		return
	}
	w.suspect(invariant, func() error {
		// A name is enough only for a Machine that was deleted before it had recorded the VM that was made for it.
		if slices.ContainsFunc(w.history.byVM[vm.FirstUUID], func(m *machine) bool { return m.condemned }) ||
			slices.ContainsFunc(w.history.byName[vm.Name], func(m *machine) bool { return m.condemned && m.vm == "" && vm.CreatedBy != "" }) {
			return nil
		}
		return fmt.Errorf("VM %s was %s by %s, and its Machine was not being deleted", vm.Name, strings.ToLower(string(event.Type)), event.Client)
	})
}

// checkDrained looks, just after a VM's deletion, for pods and hooks that should have held it back.
// The guest is off by now, so pods that were running are still there.
func (w *Watcher) checkDrained(vm prismsim.VM) {
	var (
		twin        mapiv1beta1.Machine
		capiMachine clusterv1.Machine
		pods        corev1.PodList
		held        []string
	)
	// Whatever cannot be read is taken to be gone.
	key := client.ObjectKey{Namespace: names.MachineNamespace, Name: vm.Name}
	_ = w.sandbox.Client.Get(w.ctx, key, &twin)
	_ = w.sandbox.Client.Get(w.ctx, key, &capiMachine)
	_ = w.sandbox.Client.List(w.ctx, &pods, client.MatchingFields{"spec.nodeName": vm.Name})

	for _, hook := range slices.Concat(twin.Spec.LifecycleHooks.PreDrain, twin.Spec.LifecycleHooks.PreTerminate) {
		held = append(held, "the hook "+hook.Name)
	}
	for key := range capiMachine.Annotations {
		if strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix) || strings.HasPrefix(key, clusterv1.PreTerminateDeleteHookAnnotationPrefix) {
			held = append(held, "the hook "+key)
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if len(held) > 0 {
		w.breach(MeaningSurvives, "VM %s was deleted in spite of %s", vm.Name, strings.Join(held, ", "))
	}
	if i := slices.IndexFunc(pods.Items, evictable); i >= 0 {
		w.suspect(MeaningSurvives, func() error {
			if slices.ContainsFunc(w.history.byVM[vm.FirstUUID], func(m *machine) bool { return m.condemned && m.undrainable }) {
				return nil
			}
			return fmt.Errorf("VM %s was deleted undrained, with the pod %s running", vm.Name, pods.Items[i].Name)
		})
	}
}

func evictable(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning &&
		(owner == nil || owner.Kind != "DaemonSet") && pod.Labels[clusterv1.PodDrainLabel] == ""
}

// compareSettings checks a VM that our provider made against what its Machine API twin says it is.
func (w *Watcher) compareSettings(twin *mapiv1beta1.Machine, uuid string) {
	vm, ok := w.sandbox.Prism.VM(uuid)
	if !ok || vm.CreatedBy == "" || prismsim.IsMAPI(vm.CreatedBy) {
		return
	}
	config, err := sandbox.ProviderSpec(&twin.Spec)
	if err != nil {
		w.breach(NothingLost, "the Machine %s: %v", twin.Name, err)
		return
	}
	boot := map[machinev1.NutanixBootType]string{"": "LEGACY", "Legacy": "LEGACY", "UEFI": "UEFI", "SecureBoot": "SECURE_BOOT"}[config.BootType]
	got := vm.Settings
	for field, same := range map[string]bool{
		"vcpuSockets":    int64(config.VCPUSockets) == got.Sockets,
		"vcpusPerSocket": int64(config.VCPUsPerSocket) == got.CoresPerSocket,
		"memorySize":     config.MemorySize.Value()>>20 == got.MemoryMiB,
		"systemDiskSize": len(got.Disks) > 0 && config.SystemDiskSize.Value()>>20 == got.Disks[0].SizeBytes>>20,
		"bootType":       boot == got.BootType,
		"subnets":        config.FailureDomain != nil || len(config.Subnets) == len(got.Subnets),
		"project":        config.Project.Type == "" || got.ProjectUUID != "",
		"gpus":           len(config.GPUs) == len(got.GPUs),
		"dataDisks":      len(config.DataDisks) < len(got.Disks),
		"categories": !slices.ContainsFunc(config.Categories, func(c machinev1.NutanixCategory) bool {
			return !slices.Contains(got.Categories[c.Key], c.Value)
		}),
	} {
		if !same {
			w.breach(NothingLost, "VM %s does not have its Machine's %s: %+v", vm.Name, field, got)
		}
	}
}
