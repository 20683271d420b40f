package decide

import (
	"math/rand/v2"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
)

func TestDeletions(t *testing.T) {
	type want = map[string]Deletion
	first := func(target Target, why cause.Cause) want { return want{"worker-0": {target, why}} }
	for name, c := range map[string]struct {
		change func(*scene)
		want   want
	}{
		"nothing asked":      {func(*scene) {}, nil},
		"twin deleted":       {func(s *scene) { deleted(s.twin(0)) }, first(WholeMachine, cause.TwinDeleted)},
		"Machine deleted":    {func(s *scene) { deleted(s.capi(0)) }, first(TwinOfDeletingMachine, cause.MachineDeleted)},
		"deletion finished":  {func(s *scene) { deleted(s.twin(0)); s.lose("MIN") }, first(TwinOnly, cause.MachineDeleted)},
		"finished unseen":    {func(s *scene) { s.lose("MIN") }, first(TwinOnly, cause.MachineDeleted)},
		"gone before its VM": {func(s *scene) { inventorytest.Unprovision(s.Evidence, 0); s.lose("MI") }, first(TwinOnly, cause.MachineDeleted)},
		"gone before any status": {func(s *scene) {
			inventorytest.Unprovision(s.Evidence, 0)
			s.twin(0).Status.Phase = nil
			s.lose("MI")
			s.only(2)
		}, first(TwinOnly, cause.UnneededTwin)},

		"chosen, and the set is not lowered yet": {func(s *scene) { s.scaledAway(2); s.set().Spec.Replicas = new(int32(3)) }, nil},
		"the same, on the way to zero":           {func(s *scene) { deleted(s.twin(0)); s.only(0); s.set().Spec.Replicas = new(int32(3)) }, nil},
		"chosen, and the set is lowered":         {func(s *scene) { s.scaledAway(2) }, first(WholeMachine, cause.TwinDeleted)},
		"chosen, and scaled back":                {func(s *scene) { s.scaledAway(3) }, first(WholeMachine, cause.TwinDeleted)},

		"Machine lost":                    {func(s *scene) { s.lose("MI") }, nil},
		"restored with no Node":           {func(s *scene) { inventorytest.Restore(s.Evidence); s.lose("MIN") }, nil},
		"Machine forced out":              {func(s *scene) { deleted(s.infra(0)); s.lose("M") }, nil},
		"NutanixMachine deleted":          {func(s *scene) { deleted(s.infra(0)) }, nil},
		"lost, and then deleted":          {func(s *scene) { deleted(s.twin(0)); s.lose("MI") }, first(WholeMachine, cause.TwinDeleted)},
		"deleted, and then forced out":    {func(s *scene) { deleted(s.twin(0)); deleted(s.infra(0)); s.lose("M") }, first(TwinOnly, cause.MachineDeleted)},
		"rebuilt once, and the VM stayed": {func(s *scene) { deleted(s.twin(0)); s.twin(0).Annotations[names.RebuiltAnnotation] = ""; s.lose("MI") }, first(TwinOnly, cause.MachineDeleted)},
		"deleted behind our pause":        {func(s *scene) { deleted(s.capi(0)); pause(s.capi(0)) }, first(ClusterAPIObjects, cause.DeletedWhilePaused)},

		"collected with its set":   {func(s *scene) { deleted(s.twin(0)); s.Evidence.MAPISet = nil }, first(TwinOnly, cause.OwnerGone)},
		"collected for an old UID": {func(s *scene) { deleted(s.twin(0)); s.mapiSet().UID = "new" }, first(TwinOnly, cause.OwnerGone)},
		"twins' CRD deleted":       {func(s *scene) { deleted(s.twin(0)); s.Terminating.TwinCRD = true }, first(TwinOnly, cause.OwnerGone)},
		"Cluster deleted":          {func(s *scene) { deleted(s.capi(0)); deleted(s.Cluster) }, nil},
		"Cluster gone":             {func(s *scene) { deleted(s.capi(0)); s.Cluster = nil }, nil},
		"CRD deleted":              {func(s *scene) { deleted(s.capi(0)); s.Terminating.CRD = "machines" }, nil},
		"namespace deleted":        {func(s *scene) { deleted(s.capi(0)); deleted(s.twin(1)); s.Terminating.Namespace = "ours" }, nil},
		"asked during a cascade":   {func(s *scene) { deleted(s.twin(0)); deleted(s.Cluster) }, first(WholeMachine, cause.TwinDeleted)},
		"deployment orphaning": {func(s *scene) {
			deleted(s.capi(0))
			deleted(s.deployment())
			s.deployment().Finalizers = []string{metav1.FinalizerOrphanDependents}
		}, nil},

		"copied Machine": {func(s *scene) {
			s.Machines = append(s.Machines, *s.capi(0).DeepCopy())
			s.capi(3).Name = "copy"
		}, want{"copy": {AllObjects, cause.Copy}}},
		"VM lost, with its Node": {func(s *scene) { s.providerSays(0, infrav1.VMNotFoundReason); s.lose("N") }, nil},
		"rebuilt for a VM that is gone": {func(s *scene) {
			marks.Set(s.capi(0), clusterv1.MachineSkipRemediationAnnotation, true)
			s.providerSays(0, infrav1.VMNotFoundReason)
			s.lose("N")
		}, first(WholeMachine, cause.VMGone)},

		"surplus while core runs the set": {func(s *scene) { s.only(2) }, nil},
		"surplus before the release":      {func(s *scene) { s.only(2); s.releasing() }, want{"worker-2": {WholeMachine, cause.Surplus}}},
		"surplus during a restore":        {func(s *scene) { s.only(2); s.releasing(); s.justRestored() }, nil},
		"scale-down before the release":   {func(s *scene) { s.mapiSet().Spec.Replicas = new(int32(2)); s.releasing() }, nil},
		"surplus, and one is unconfirmed": {func(s *scene) {
			s.only(2)
			s.releasing()
			marks.Set(s.capi(0), clusterv1.MachineSkipRemediationAnnotation, true)
		}, nil},
		"surplus of a lost Machine, in a rollback": {func(s *scene) {
			s.only(2)
			s.releasing()
			s.lose("MI")
			s.Handover.Spec.Phase = bridgev1.PhasePausing
		}, want{"worker-2": {WholeMachine, cause.Surplus}}},
		"refused a VM, in a rollback": {func(s *scene) {
			inventorytest.Unprovision(s.Evidence, 0)
			s.providerSays(0, infrav1.SurplusReason)
			s.Handover.Spec.Phase = bridgev1.PhaseReturning
		}, first(WholeMachine, cause.Surplus)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			c.change(s)
			var got want
			for m, d := range Deletions(s.take()) {
				if got == nil {
					got = want{}
				}
				got[m.Name] = d
			}
			NewWithT(t).Expect(got).To(Equal(c.want))
		})
	}
}

// Nobody has asked for anything, so whatever is lost, restored or copied, no VM may go, and none may be made.
func TestNoDamageCostsAVM(t *testing.T) {
	phases := []bridgev1.Phase{bridgev1.PhaseFencing, bridgev1.PhaseAdopting, bridgev1.PhaseReleasing, bridgev1.PhaseClusterAPI, bridgev1.PhasePausing}
	for seed := range uint64(3000) {
		g, random, scene := NewWithT(t), rand.New(rand.NewPCG(seed, 0)), newScene()
		scene.Handover.Spec.Phase = phases[random.IntN(len(phases))]
		pause(scene.set())
		inventorytest.Damage(scene.Evidence, random)
		s := scene.take()

		for m, d := range Deletions(s) {
			g.Expect(d).To(Equal(Deletion{AllObjects, cause.Copy}), "seed %d: %s", seed, m.Name)
		}
		g.Expect(Victims(s)).To(BeEmpty(), "seed %d", seed)
		g.Expect(CourseOf(s)).To(BeElementOf(FollowPhase, AwaitSubject), "seed %d", seed)
		if Shortfall(s) > 0 {
			g.Expect(Damage(s)).NotTo(BeEmpty(), "seed %d: the set would be released short", seed)
		}
	}
}
