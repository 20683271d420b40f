package setsync

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/write"
)

// The bridge is cut off at any of its writes. In between, an admin scales one side again and again, and edits the MachineSet's other fields.
func TestTheLastCountAskedForStands(t *testing.T) {
	for seed := range uint64(500) {
		random, e := rand.New(rand.NewPCG(seed, 0)), inventorytest.Migrated("worker", 2)
		server := &twoObjects{set: e.MAPISet, deployment: e.Deployment}
		pass := func(writes int) error {
			server.writesLeft = writes
			return SyncReplicas(t.Context(), &scope.Scope{
				Snapshot: &snapshot.Snapshot{Live: true, MAPISet: server.set.DeepCopy(), Deployment: server.deployment.DeepCopy()},
				Writer:   &write.Writer{Client: server, FromLive: true, Events: &events.FakeRecorder{}},
			})
		}
		var last int32
		for range 6 {
			if last = random.Int32N(3); seed%2 == 0 {
				server.set.Spec.Replicas, server.set.Generation = new(last), server.set.Generation+1
			} else {
				server.deployment.Spec.Replicas = new(last)
			}
			for range random.IntN(3) {
				_ = pass(random.IntN(5)) // It is meant to fail.
				server.set.Generation += random.Int64N(3)
			}
		}
		g := NewWithT(t)
		g.Expect(pass(4)).To(Succeed())
		g.Expect([]int32{*server.set.Spec.Replicas, *server.deployment.Spec.Replicas}).To(HaveEach(last), "seed %d", seed)
		g.Expect(labels.Merge(server.set.Annotations, server.deployment.Annotations)).NotTo(HaveKey(names.PendingReplicasAnnotation))
	}
}

// twoObjects stores what is patched, until it has run out of writes.
type twoObjects struct {
	client.Client
	set        *mapiv1beta1.MachineSet
	deployment *clusterv1.MachineDeployment
	handover   *bridgev1.Handover
	writesLeft int
}

func (c *twoObjects) Patch(_ context.Context, o client.Object, _ client.Patch, _ ...client.PatchOption) error {
	if c.writesLeft--; c.writesLeft < 0 {
		return errors.New("cut off")
	}
	switch o := o.(type) {
	case *clusterv1.MachineDeployment:
		c.deployment = o.DeepCopy()
	case *mapiv1beta1.MachineSet:
		if *o.Spec.Replicas != *c.set.Spec.Replicas {
			o.Generation++
		}
		c.set = o.DeepCopy()
	}
	return nil
}

func TestOnlyAScaleUpThatStillStandsIsPassedOnFromTheCache(t *testing.T) {
	for name, test := range map[string]struct {
		replicas int32
		since    func(*mapiv1beta1.MachineSet, *bridgev1.Handover)
		want     int32
	}{
		"raised":          {3, func(*mapiv1beta1.MachineSet, *bridgev1.Handover) {}, 3},
		"lowered":         {1, func(*mapiv1beta1.MachineSet, *bridgev1.Handover) {}, 2},
		"scaled again":    {3, func(set *mapiv1beta1.MachineSet, _ *bridgev1.Handover) { set.Generation++ }, 2},
		"another's phase": {3, func(_ *mapiv1beta1.MachineSet, h *bridgev1.Handover) { h.Generation++ }, 2},
	} {
		g, e := NewWithT(t), inventorytest.Migrated("worker", 2)
		setReplicas(e.Deployment, 2, nil)
		e.MAPISet.Spec.Replicas = &test.replicas
		cached := &snapshot.Snapshot{
			MAPISet: e.MAPISet.DeepCopy(), Deployment: e.Deployment.DeepCopy(),
			Handover: &bridgev1.Handover{Spec: bridgev1.HandoverSpec{Phase: bridgev1.PhaseClusterAPI}},
		}
		server := &twoObjects{set: e.MAPISet, deployment: e.Deployment, handover: cached.Handover.DeepCopy(), writesLeft: 1}
		test.since(server.set, server.handover)
		err := SyncReplicas(t.Context(), &scope.Scope{Snapshot: cached, Writer: &write.Writer{Client: server, API: server, Events: &events.FakeRecorder{}}})
		g.Expect(errors.Is(err, outcome.ErrReload)).To(Equal(test.want == 2), name)
		g.Expect(*server.deployment.Spec.Replicas).To(Equal(test.want), name)
	}
}

func (c *twoObjects) Get(_ context.Context, _ client.ObjectKey, o client.Object, _ ...client.GetOption) error {
	switch o := o.(type) {
	case *bridgev1.Handover:
		c.handover.DeepCopyInto(o)
	case *mapiv1beta1.MachineSet:
		c.set.DeepCopyInto(o)
	}
	return nil
}
