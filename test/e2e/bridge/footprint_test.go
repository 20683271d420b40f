package bridge_test

import (
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
)

type footprint struct {
	VM, Power string
	Writes    int
	Node      e2e.NodeState
}

func (s set) footprints() map[string]footprint {
	seen := map[string]footprint{}
	for _, vm := range s.vms() {
		writes := slices.DeleteFunc(s.c.Prism.Writes(), func(r prismsim.Request) bool { return !strings.Contains(r.Path, vm.UUID) })
		seen[vm.Name] = footprint{vm.UUID, vm.PowerState, len(writes), e2e.StateOf(s.node(vm.Name))}
	}
	return seen
}

// untouchedBy checks that the set's VMs and Nodes come through something as they were. A label or taint that comes and goes counts too.
func (s set) untouchedBy(do func()) {
	s.t.Helper()
	before := s.footprints()
	var nodes corev1.NodeList
	s.must(s.c.Client.List(background, &nodes, client.Limit(1)))
	changes, err := s.c.Client.Watch(background, &nodes, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: nodes.ResourceVersion}})
	s.must(err)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer changes.Stop()
	watching.Go(func() {
		for event := range changes.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok && before[node.Name].VM != "" {
				if err := is("for a time, Node "+node.Name, e2e.StateOf(node), before[node.Name].Node); err != nil {
					s.t.Error(err)
				}
			}
		}
	})
	do()
	s.must(is("VMs and Nodes", s.footprints(), before))
}
