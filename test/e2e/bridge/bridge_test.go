// Package bridge_test tells the bridge's stories on the real controllers, under both feature sets.
package bridge_test

import (
	"sync"
	"testing"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/capibridge/capibridge/test/e2e"
)

type story struct {
	name string
	tell func(*testing.T, *e2e.Cluster)
}

// together are stories that keep to their own sets, so they share the cluster.
var together = []story{
	{"RollbackAndMigrateAgain", rollbackAndMigrateAgain},
	{"AutoscalerAfterTemplateEdit", autoscalerAfterTemplateEdit},
	{"HealthCheckKeepsOneBudget", healthCheckKeepsOneBudget},
	{"HooksAndNodeMetadata", hooksAndNodeMetadata},
	{"DeletePolicies", deletePolicies},
	{"DisruptionBudget", disruptionBudget},
	{"ScaleUpPastAHeldDeletion", scaleUpPastAHeldDeletion},
	{"SecondMachineSet", secondMachineSet},
	{"GitOps", gitOps},
	{"PlanNamesWhatIsInTheWay", planNamesWhatIsInTheWay},
	{"SeveralSetsAndAnInterruption", severalSetsAndAnInterruption},
	{"MachineWithNoSet", machineWithNoSet},
	{"LongNameFromZero", longNameFromZero},
	{"BornAskingForClusterAPI", bornAskingForClusterAPI},
	{"DangerousWrites", dangerousWrites},
	{"Detach", detach},
	{"CompletionIsRecordedLast", completionIsRecordedLast},
	{"DeletingAnUnmigratedSet", deletingAnUnmigratedSet},
}

// alone are stories that stop components or count every write.
var alone = []story{
	{"BothSidesScaledAtOnce", bothSidesScaledAtOnce},
	{"ScaleUpWhileCoreLags", scaleUpWhileCoreLags},
	{"ScaleDownWhileCoreLags", scaleDownWhileCoreLags},
	{"DeleteWhileCoreLags", deleteWhileCoreLags},
	{"Restore", restore},
	{"CancelWhileAVMIsBeingMade", cancelWhileAVMIsBeingMade},
	{"KilledAfterEveryWrite", killedAfterEveryWrite},
	{"Interleavings", quickInterleavings},
}

func TestDefault(t *testing.T)     { tellAll(t, configv1.Default) }
func TestTechPreview(t *testing.T) { tellAll(t, configv1.TechPreviewNoUpgrade) }

func start(t *testing.T, featureSet configv1.FeatureSet) *e2e.Cluster {
	return e2e.Start(t, e2e.Options{FeatureSet: featureSet, Intercept: true})
}

func tellAll(t *testing.T, featureSet configv1.FeatureSet) {
	t.Parallel()
	c := start(t, featureSet)
	// They mostly wait, so more run at once than -parallel would allow.
	var group sync.WaitGroup
	slots := make(chan struct{}, 5)
	for _, s := range together {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			t.Run(s.name, func(t *testing.T) { s.tell(t, c) })
		})
	}
	group.Wait()
	for _, s := range alone {
		t.Run(s.name, func(t *testing.T) { s.tell(t, c) })
	}
}
