// Package demo plays capibridge's main story on a sandbox with real commands,
// and checks each thing that it claims. make demo and the tests share it.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/process"
)

const (
	set        = "worker"
	workerRole = "node-role.kubernetes.io/worker"
)

// Options returns the cluster that the story starts from.
func Options() sandbox.Options {
	return sandbox.Options{MachineSets: []*mapiv1beta1.MachineSet{sandbox.MachineSet(sandbox.DefaultName, set, 3)}}
}

type story struct {
	*sandbox.Sandbox
	out io.Writer
}

// Play tells the story to out, on a sandbox that was started with Options.
func Play(ctx context.Context, s *sandbox.Sandbox, out io.Writer) error {
	p := &story{Sandbox: s, out: out}
	for i, step := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"The Machine API has made three workers, and they run pods", p.begin},
		{"Migrate them to Cluster API", p.migrate},
		{"Scale up, as you always have", p.scaleUp},
		{"Scale down, through Cluster API", p.scaleDown},
		{"Give the workers more memory, by a rollout", p.resize},
		{"See that all is well", p.inspect},
		{"Roll back to the Machine API", p.rollBack},
	} {
		fmt.Fprintf(out, "\n## %d. %s\n", i+1, step.title)
		if err := step.play(ctx); err != nil {
			return fmt.Errorf("step %d (%s): %w", i+1, step.title, err)
		}
	}
	return nil
}

// run prints command lines and what they print, and returns the last one's output.
func (p *story) run(ctx context.Context, lines ...string) (string, error) {
	var output strings.Builder
	for _, line := range lines {
		fmt.Fprintf(p.out, "\n$ %s\n", line)
		output.Reset()
		// No quoted word has a space in it.
		words := strings.Fields(strings.ReplaceAll(line, "'", ""))
		cmd := p.Command(ctx, words[0], words[1:]...)
		cmd.Stdout = io.MultiWriter(p.out, &output)
		cmd.Stderr = cmd.Stdout
		err := process.StartCommand(cmd)
		if err == nil {
			err = cmd.Wait()
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", line, err)
		}
	}
	return output.String(), nil
}

func (p *story) checked(format string, args ...any) {
	fmt.Fprintf(p.out, "\nChecked: "+format+"\n", args...)
}

func (p *story) begin(ctx context.Context) error {
	if err := p.Client.Create(ctx, sandbox.Workload("web", 6, nil)); err != nil {
		return err
	}
	if err := p.waitForPods(ctx); err != nil {
		return err
	}
	_, err := p.run(ctx, "oc get machineset,machine -n "+names.MachineNamespace, "oc get nodes -l "+workerRole, "oc get pods -o wide")
	return err
}

func (p *story) waitForPods(ctx context.Context) error {
	return p.Wait(ctx, func() error { return p.DeploymentAvailable(ctx, sandbox.Workload("web", 0, nil)) })
}

// workers maps the workers' names to their VMs' UUIDs and their Nodes' UIDs.
func (p *story) workers(ctx context.Context) (vms map[string]string, nodes map[string]types.UID, err error) {
	vms, nodes = map[string]string{}, map[string]types.UID{}
	for _, vm := range p.Prism.VMs() {
		vms[vm.Name] = vm.UUID
	}
	var list corev1.NodeList
	err = p.Client.List(ctx, &list, client.HasLabels{workerRole})
	for _, node := range list.Items {
		nodes[node.Name] = node.UID
	}
	return vms, nodes, err
}

// settle waits until both APIs, Prism and the Nodes agree that there are n workers.
func (p *story) settle(ctx context.Context, n int) (machines []clusterv1.Machine, err error) {
	err = p.Wait(ctx, func() (err error) {
		if machines, err = p.ReadyClusterAPIMachines(ctx, map[string]string{clusterv1.MachineDeploymentNameLabel: set}, n); err != nil {
			return err
		}
		if _, err := p.ReadyWorkers(ctx, set, n); err != nil {
			return err
		}
		key, mapiSet, deployment := client.ObjectKey{Namespace: names.MachineNamespace, Name: set}, &mapiv1beta1.MachineSet{}, &clusterv1.MachineDeployment{}
		vms, nodes, err := p.workers(ctx)
		if err := errors.Join(err, p.Client.Get(ctx, key, mapiSet), p.Client.Get(ctx, key, deployment)); err != nil {
			return err
		}
		for what, count := range map[string]*int32{
			"VMs": new(int32(len(vms))), "Nodes": new(int32(len(nodes))),
			"the MachineSet's replicas": mapiSet.Spec.Replicas, "the MachineSet's current replicas": &mapiSet.Status.Replicas,
			"the MachineDeployment's replicas": deployment.Spec.Replicas, "the MachineDeployment's ready replicas": deployment.Status.ReadyReplicas,
		} {
			if count == nil || int(*count) != n {
				return fmt.Errorf("%s do not number %d", what, n)
			}
		}
		return nil
	})
	return machines, err
}

// untouchedBy checks that something writes nothing to Prism, and keeps every VM and Node.
func (p *story) untouchedBy(ctx context.Context, do func(context.Context) error) error {
	writes := len(p.Prism.Writes())
	vms, nodes, err := p.workers(ctx)
	if err != nil {
		return err
	}
	if err := do(ctx); err != nil {
		return err
	}
	vmsAfter, nodesAfter, err := p.workers(ctx)
	switch made := p.Prism.Writes()[writes:]; {
	case err != nil:
		return err
	case len(made) > 0:
		return fmt.Errorf("it wrote to Prism: %v", made)
	case !maps.Equal(vms, vmsAfter) || !maps.Equal(nodes, nodesAfter):
		return fmt.Errorf("the VMs and Nodes were %v and %v, and are %v and %v", vms, nodes, vmsAfter, nodesAfter)
	}
	return nil
}

func (p *story) migrate(ctx context.Context) error {
	if err := p.untouchedBy(ctx, p.handOver); err != nil {
		return err
	}
	p.checked("the MachineDeployment owns all three. Prism saw no write, and the VM UUIDs and Node UIDs are the same.")
	return nil
}

func (p *story) rollBack(ctx context.Context) error {
	err := p.untouchedBy(ctx, func(ctx context.Context) error {
		if _, err := p.run(ctx, "oc capi rollback "+set, "oc capi status"); err != nil {
			return err
		}
		return p.Wait(ctx, func() error {
			_, noneLeft := p.ReadyClusterAPIMachines(ctx, map[string]string{clusterv1.MachineDeploymentNameLabel: set}, 0)
			_, running := p.ReadyWorkers(ctx, set, 2)
			return errors.Join(noneLeft, running)
		})
	})
	if err == nil {
		p.checked("the Machine API has both workers, and Cluster API has none. Prism saw no write, and the VM UUIDs and Node UIDs are the same.")
	}
	return err
}

func (p *story) handOver(ctx context.Context) error {
	if _, err := p.run(ctx, "oc capi migrate "+set); err != nil {
		return err
	}
	machines, err := p.settle(ctx, 3)
	if err != nil {
		return err
	}
	for _, machine := range machines {
		if err := p.ownedByDeployment(ctx, &machine); err != nil {
			return err
		}
	}
	_, err = p.run(ctx, "oc get machinedeployment -n "+names.MachineNamespace, "oc get machine.cluster.x-k8s.io -n "+names.MachineNamespace)
	return err
}

func (p *story) ownedByDeployment(ctx context.Context, machine *clusterv1.Machine) error {
	var machineSet clusterv1.MachineSet
	if owner := metav1.GetControllerOf(machine); owner != nil {
		if err := p.Client.Get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: owner.Name}, &machineSet); err != nil {
			return err
		}
	}
	if owner := metav1.GetControllerOf(&machineSet); owner == nil || owner.Kind != "MachineDeployment" || owner.Name != set {
		return fmt.Errorf("the MachineDeployment does not own the Machine %s", machine.Name)
	}
	return nil
}

func (p *story) scaleUp(ctx context.Context) error {
	if _, err := p.run(ctx, "oc scale machineset worker -n openshift-machine-api --replicas=5"); err != nil {
		return err
	}
	if _, err := p.settle(ctx, 5); err != nil {
		return err
	}
	// Every Node gets pods, so that whichever go next have something to drain.
	if _, err := p.run(ctx, "oc get nodes -l "+workerRole, "oc scale deployment web --replicas=10"); err != nil {
		return err
	}
	ours := slices.DeleteFunc(p.Prism.VMs(), func(vm prismsim.VM) bool { return prismsim.IsMAPI(vm.CreatedBy) })
	if len(ours) != 2 {
		return fmt.Errorf("capibridge's provider made %d VMs, not 2", len(ours))
	}
	p.checked("%s and %s are Ready, and capibridge's provider made their VMs.", ours[0].Name, ours[1].Name)
	return p.waitForPods(ctx)
}

func (p *story) scaleDown(ctx context.Context) error {
	before, _, err := p.workers(ctx)
	if err != nil {
		return err
	}
	var pods corev1.PodList
	if err := p.Client.List(ctx, &pods, client.InNamespace(metav1.NamespaceDefault)); err != nil {
		return err
	}
	if _, err := p.run(ctx, "oc scale machinedeployment worker -n openshift-machine-api --replicas=2"); err != nil {
		return err
	}
	kept, err := p.settle(ctx, 2)
	if err != nil {
		return err
	}
	for _, machine := range kept {
		delete(before, machine.Name)
	}
	for name, uuid := range before {
		if err := p.drainedFirst(name, uuid, pods.Items); err != nil {
			return err
		}
	}
	if err := p.waitForPods(ctx); err != nil {
		return err
	}
	if _, err := p.run(ctx, "oc get machineset -n "+names.MachineNamespace, "oc get nodes -l "+workerRole, "oc get deployment web"); err != nil {
		return err
	}
	p.checked("%s were drained, and only then lost their VMs and Nodes.", strings.Join(slices.Sorted(maps.Keys(before)), ", "))
	return nil
}

// drainedFirst checks, by the logs of Prism and the API server, that each of a Node's pods was evicted before its VM was deleted.
func (p *story) drainedFirst(node, uuid string, pods []corev1.Pod) error {
	var deleted time.Time
	for _, request := range slices.Backward(p.Prism.Writes()) {
		if request.Op == prismsim.DeleteVM && request.Target == uuid {
			deleted = request.Time
		}
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node })
	if len(pods) == 0 {
		return fmt.Errorf("%s had no pod to drain", node)
	}
	requests, err := p.APIRequests()
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if !slices.ContainsFunc(requests, func(r sandbox.APIRequest) bool {
			return r.Subresource == "eviction" && r.Name == pod.Name && r.Time.Before(deleted)
		}) {
			return fmt.Errorf("the pod %s was not evicted before the VM of %s was deleted", pod.Name, node)
		}
	}
	return nil
}

func (p *story) inspect(ctx context.Context) error {
	if err := p.OperatorAvailable(ctx, ""); err != nil {
		return err
	}
	tree, err := p.run(ctx, "oc get clusteroperator capibridge", "oc capi status",
		"clusterctl describe cluster "+p.Name+" -n "+names.MachineNamespace+" --grouping=false")
	if err != nil {
		return err
	}
	for _, vm := range p.Prism.VMs() {
		if !strings.Contains(tree, vm.Name) {
			return fmt.Errorf("clusterctl does not show the Machine %s", vm.Name)
		}
	}
	return nil
}
