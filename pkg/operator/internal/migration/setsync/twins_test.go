package setsync

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/write"
)

func TestNoTwinGoesForAScaleDownThatWasTakenBack(t *testing.T) {
	g, e, scheme := NewWithT(t), inventorytest.Migrated("worker", 1), runtime.NewScheme()
	g.Expect(mapiv1beta1.Install(scheme)).To(Succeed())
	twin, read := &e.Twins[0], e.MAPISet.DeepCopy()
	marks.Set(twin, names.MAPIExcludeDrainAnnotation, true)
	e.MAPISet.Generation++
	server := fake.NewClientBuilder().WithScheme(scheme).WithObjects(e.MAPISet, twin).Build()
	deleteFor := func(set *mapiv1beta1.MachineSet) (deleted bool, err error) {
		err = deleteTwins(t.Context(), &scope.Scope{
			Snapshot: &snapshot.Snapshot{MAPISet: set},
			Writer:   &write.Writer{Client: server, API: server, FromLive: true, Events: &events.FakeRecorder{}},
		}, []*inventory.Machine{{Twin: twin}}, 0)
		g.Expect(server.Get(t.Context(), client.ObjectKeyFromObject(twin), twin)).To(Succeed())
		return marks.Deleting(twin), err
	}
	deleted, err := deleteFor(read)
	g.Expect(err).To(MatchError(outcome.ErrReload))
	g.Expect(deleted).To(BeFalse())
	g.Expect(deleteFor(e.MAPISet)).To(BeTrue())
}
