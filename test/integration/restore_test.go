package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// A restore brings a MachineSet back before its Machines, and without the Handover.
func restore(t *testing.T, c *cluster) {
	s := newSet(t, c, "restored", 2)
	workers := s.workers(2)
	s.moveTo(toCAPI)
	// Only the operator's account gets past the guards.
	privileged := c.as(t, operatorUser)
	patch := func(o client.Object, text string) {
		t.Helper()
		s.must(client.IgnoreNotFound(privileged.Patch(background, o, client.RawPatch("application/merge-patch+json", []byte(text)))))
	}

	s.untouchedBy(func() {
		resume := c.operator.stopUntil(t)
		backup := s.capiSets()[0]
		lost := []client.Object{s.deployment(), &backup}
		for _, name := range workers {
			lost = append(lost, get[clusterv1.Machine](s, name), get[infrav1.NutanixMachine](s, name))
		}
		deployment := s.deployment()
		for _, o := range lost {
			patch(o.DeepCopyObject().(client.Object), `{"metadata":{"annotations":{"cluster.x-k8s.io/paused":"capibridge"}}}`)
		}
		s.eventually("everything is paused", func() error {
			paused := []conditions.Getter{s.deployment(), &s.capiSets()[0]}
			for _, name := range workers {
				paused = append(paused, get[clusterv1.Machine](s, name))
				if !meta.IsStatusConditionTrue(get[infrav1.NutanixMachine](s, name).Status.Conditions, infrav1.PausedCondition) {
					return fmt.Errorf("NutanixMachine %s is running", name)
				}
			}
			return is("running", slices.ContainsFunc(paused, func(o conditions.Getter) bool { return !conditions.IsTrue(o, clusterv1.PausedCondition) }), false)
		})
		for _, o := range slices.Backward(append(lost, s.handover())) {
			o = o.DeepCopyObject().(client.Object)
			s.must(privileged.Delete(background, o))
			patch(o, `{"metadata":{"finalizers":null}}`)
		}

		logged := logFromNow(t)
		deployment.UID, deployment.ResourceVersion = "", ""
		s.must(c.client.Create(background, deployment))
		backup.UID, backup.ResourceVersion = "", ""
		backup.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, clusterv1.GroupVersion.WithKind("MachineDeployment"))}
		s.must(c.client.Create(background, &backup))
		s.eventually("core tries to replace the machines, and may not", func() error {
			return is("refused", strings.Contains(logged(), "may create no Machine"), true)
		})
		s.must(is("Cluster API's Machines", len(s.machines()), 0))

		resume()
		s.waitFor(toCAPI)
		s.must(is("workers", s.workers(2), workers))
		s.must(is("Cluster API's Machines", len(s.machines()), 2))
	})
	s.grow()
}
