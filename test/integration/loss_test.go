package integration_test

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox"
)

// The kinds of a set's objects, as a backup has them.
var (
	handovers   = bridgev1.GroupVersion.WithKind("Handover")
	deployments = clusterv1.GroupVersion.WithKind("MachineDeployment")
	capiSets    = clusterv1.GroupVersion.WithKind("MachineSet")
	machines    = clusterv1.GroupVersion.WithKind("Machine")
	infras      = infrav1.GroupVersion.WithKind("NutanixMachine")
	templates   = infrav1.GroupVersion.WithKind("NutanixMachineTemplate")
	mapiSets    = mapiv1beta1.GroupVersion.WithKind("MachineSet")
	twins       = mapiv1beta1.GroupVersion.WithKind("Machine")

	// dependentsFirst is an order of loss that gives the garbage collector nothing to do.
	dependentsFirst = []schema.GroupVersionKind{infras, machines, capiSets, templates, deployments, twins, mapiSets, handovers}
)

type backup map[schema.GroupVersionKind][]unstructured.Unstructured

// export returns the objects of some kinds whose names start with a prefix.
func (s set) export(prefix string, kinds ...schema.GroupVersionKind) backup {
	s.t.Helper()
	found := backup{}
	for _, kind := range kinds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		s.must(s.c.client.List(background, list, client.InNamespace(names.MachineNamespace)))
		found[kind] = slices.DeleteFunc(list.Items, func(o unstructured.Unstructured) bool { return !strings.HasPrefix(o.GetName(), prefix) })
	}
	return found
}

// fail makes a component's requests about the set fail, if they pass a test, until stop is called.
func (s set) fail(component string, test func(*http.Request) bool) (stop func()) {
	stop, err := s.c.network.FailRequests(&sandbox.Failure{Component: component, Status: http.StatusServiceUnavailable, Matches: func(r *http.Request) bool {
		var body []byte
		if r.Body != nil {
			body, _ = io.ReadAll(r.Body) // It is in memory.
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		return strings.Contains(r.URL.String()+string(body), s.name) && test(r)
	}})
	s.must(err)
	s.t.Cleanup(stop)
	return stop
}

// unseen does something while no controller can act on the set.
func (s set) unseen(do func()) {
	s.t.Helper()
	for _, component := range []string{sandbox.Operator, sandbox.Core, sandbox.Provider, sandbox.MachineAPI} {
		defer s.fail(component, func(*http.Request) bool { return true })()
	}
	do()
	// The caches catch up, and whatever is made next is younger than all that is left.
	for range 2 {
		now := &corev1.ConfigMap{ObjectMeta: named("probe")}
		s.must(s.c.client.Create(background, now, client.DryRunAll))
		s.c.waitUntilAfter(s.t, now)
	}
}

// lose takes objects away as the loss of etcd would, and returns them. Only the operator's account gets past the guards.
func (s set) lose(prefix string, kinds ...schema.GroupVersionKind) (lost backup) {
	s.t.Helper()
	privileged := s.c.as(s.t, operatorUser, "system:masters")
	s.unseen(func() {
		lost = s.export(prefix, kinds...)
		for _, kind := range kinds {
			for _, o := range lost[kind] {
				s.must(privileged.Patch(background, o.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
				s.must(privileged.Delete(background, o.DeepCopy()))
			}
		}
	})
	return lost
}

// restore creates objects as Velero does: with no UID, owner or status, and passing over any that exists.
func (s set) restore(from backup, kinds ...schema.GroupVersionKind) {
	s.t.Helper()
	for _, kind := range kinds {
		for _, o := range from[kind] {
			o.SetUID("")
			o.SetResourceVersion("")
			o.SetOwnerReferences(nil)
			s.must(client.IgnoreAlreadyExists(s.c.client.Create(background, &o)))
		}
	}
}

// event waits for an event about the MachineSet.
func (s set) event(reason, text string) {
	s.t.Helper()
	s.eventually("the event "+reason, func() error {
		var list corev1.EventList
		s.must(s.c.client.List(background, &list, client.InNamespace(names.MachineNamespace), client.MatchingFields{"reason": reason, "involvedObject.name": s.name}))
		return is("found", slices.ContainsFunc(list.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }), true)
	})
}
