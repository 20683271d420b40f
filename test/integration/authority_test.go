package integration_test

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// version is one state of a Machine of either API.
type version struct {
	name string
	api  bridgev1.Authority
	// revision is the resourceVersion. One etcd holds both kinds, so it gives their true order.
	revision int
	mayAct   bool
}

// watchAuthority fails the test at its end if both APIs were ever free to act on one machine.
func watchAuthority(t *testing.T, informers cache.Informers) {
	var mu sync.Mutex
	var history []version
	record := func(o any, exists bool) {
		if v, ok := versionOf(o); ok {
			v.mayAct = v.mayAct && exists
			mu.Lock()
			defer mu.Unlock()
			history = append(history, v)
		}
	}
	for _, kind := range []client.Object{&mapiv1beta1.Machine{}, &clusterv1.Machine{}} {
		informer, err := informers.GetInformer(t.Context(), kind)
		must(t, err)
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(o any) { record(o, true) },
			UpdateFunc: func(_, o any) { record(o, true) },
			DeleteFunc: func(o any) { record(o, false) },
		})
		must(t, err)
	}
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		slices.SortStableFunc(history, func(a, b version) int { return cmp.Compare(a.revision, b.revision) })
		acting := map[bridgev1.Authority]map[string]bool{toMAPI: {}, toCAPI: {}}
		for _, v := range history {
			if acting[v.api][v.name] = v.mayAct; acting[toMAPI][v.name] && acting[toCAPI][v.name] {
				t.Errorf("BROKEN: at resourceVersion %d, both APIs could act on machine %s", v.revision, v.name)
			}
		}
	})
}

func versionOf(o any) (v version, ok bool) {
	var object metav1.ObjectMeta
	switch m := o.(type) {
	case *mapiv1beta1.Machine:
		authority := cmp.Or(m.Status.AuthoritativeAPI, mapiv1beta1.MachineAuthorityMachineAPI)
		object, v.api = m.ObjectMeta, toMAPI
		v.mayAct = slices.Contains(m.Finalizers, mapiv1beta1.MachineFinalizer) && authority == mapiv1beta1.MachineAuthorityMachineAPI
	case *clusterv1.Machine:
		object, v.api, v.mayAct = m.ObjectMeta, toCAPI, !metav1.HasAnnotation(m.ObjectMeta, clusterv1.PausedAnnotation)
	}
	revision, err := strconv.Atoi(object.ResourceVersion)
	v.name, v.revision = object.Name, revision
	return v, err == nil
}
