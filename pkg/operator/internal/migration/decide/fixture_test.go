package decide

import (
	"fmt"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// scene is a migrated set of three, worker-0 to worker-2, for a test to change before it takes a snapshot.
type scene struct {
	*inventory.Evidence
	snapshot.Snapshot
}

func newScene() *scene {
	s := &scene{Evidence: inventorytest.Migrated("worker", 3), Snapshot: snapshot.Snapshot{
		ID:  bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: "worker"},
		Now: inventorytest.Born.AddDate(0, 1, 0), RestoreGrace: time.Minute,
		Infrastructure: &configv1.Infrastructure{}, Cluster: &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "demo"}},
		Handover: &bridgev1.Handover{Spec: bridgev1.HandoverSpec{Phase: bridgev1.PhaseClusterAPI, Target: bridgev1.AuthorityClusterAPI, Template: "{}"}},
	}}
	return s
}

func (s *scene) take() *snapshot.Snapshot {
	taken := s.Snapshot
	taken.MAPISet, taken.Deployment, taken.Inventory = s.Evidence.MAPISet, s.Evidence.Deployment, inventory.Of(s.ID, s.Evidence)
	return &taken
}

func (s *scene) twin(i int) *mapiv1beta1.Machine     { return &s.Twins[i] }
func (s *scene) capi(i int) *clusterv1.Machine       { return &s.Machines[i] }
func (s *scene) infra(i int) *infrav1.NutanixMachine { return &s.Infras[i] }
func (s *scene) set() *clusterv1.MachineSet          { return &s.Sets[0] }
func (s *scene) mapiSet() *mapiv1beta1.MachineSet    { return s.Evidence.MAPISet }

func (s *scene) deployment() *clusterv1.MachineDeployment { return s.Evidence.Deployment }

// lose takes away objects of worker-0, by their initials: Twin, Machine, Infra and Node.
func (s *scene) lose(initials string) {
	if strings.Contains(initials, "T") {
		s.Twins = s.Twins[1:]
	}
	if strings.Contains(initials, "M") {
		s.Machines = s.Machines[1:]
	}
	if strings.Contains(initials, "I") {
		s.Infras = s.Infras[1:]
	}
	if strings.Contains(initials, "N") {
		s.Nodes = s.Nodes[1:]
	}
}

// only has the set ask for fewer machines than it has, as if it always had.
func (s *scene) only(replicas int32) {
	s.mapiSet().Spec.Replicas, s.deployment().Spec.Replicas, s.set().Spec.Replicas = &replicas, &replicas, &replicas
	s.deployment().Annotations[names.SyncedReplicasAnnotation] = fmt.Sprint(replicas)
}

// scaledAway has a scale-down take the first twin, and then sets the replicas.
func (s *scene) scaledAway(replicas int32) {
	marks.Set(s.capi(0), names.ChosenAnnotation, true)
	deleted(s.twin(0))
	s.only(replicas)
}

// releasing pauses the set, as it is before its release.
func (s *scene) releasing() {
	s.Handover.Spec.Phase = bridgev1.PhaseReleasing
	pause(s.set())
}

func (s *scene) justRestored() {
	s.Handover.Spec.Restored, s.Handover.CreationTimestamp = true, metav1.NewTime(s.Now)
}

func (s *scene) providerSays(i int, reason string) {
	s.infra(i).Status.Conditions = []metav1.Condition{{Type: infrav1.ReadyCondition, Status: metav1.ConditionFalse, Reason: reason}}
}

func pause(o metav1.Object)   { marks.Set(o, clusterv1.PausedAnnotation, true) }
func deleted(o metav1.Object) { o.SetDeletionTimestamp(new(metav1.NewTime(inventorytest.Born))) }

func namesOf(machines []*inventory.Machine) (all []string) {
	for _, m := range machines {
		all = append(all, m.Name)
	}
	return all
}
