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

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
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
				Snapshot: &snapshot.Snapshot{MAPISet: server.set.DeepCopy(), Deployment: server.deployment.DeepCopy()},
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
