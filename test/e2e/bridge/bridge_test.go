// Package bridge_test tells those of the bridge's stories that need the real
// Machine API, core, provider or command line. The rest are in test/integration.
package bridge_test

import (
	"sync"
	"testing"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

type story struct {
	name string
	tell func(*testing.T, *e2e.Cluster)
}

func TestDefault(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, e2e.Options{Intercept: true})
	tellInTurn(t, c, story{"Demo", playDemo})
	tellTogether(t, c,
		story{"AWholeLifeInGit", aWholeLifeInGit},
		story{"RollbackAndMigrateAgain", rollbackAndMigrateAgain},
		story{"ARolloutAndAnUndo", aRolloutAndAnUndo},
		story{"DeletePolicies", deletePolicies},
		story{"AutoscalerAfterTemplateEdit", autoscalerAfterTemplateEdit},
		story{"HealthCheckKeepsOneBudget", healthCheckKeepsOneBudget},
		story{"HooksAndNodeMetadata", hooksAndNodeMetadata},
		story{"DisruptionBudgetOfASet", asSet.told(disruptionBudget)},
		story{"DisruptionBudgetOfAPool", asPool.told(disruptionBudget)},
		story{"ASetAfterATemplateEdit", asSet.told(afterATemplateEdit)},
		story{"APoolAfterATemplateEdit", asPool.told(afterATemplateEdit)},
		story{"PoolDropsNodeMetadata", poolDropsNodeMetadata},
		story{"ARollingUpdatePool", aRollingUpdatePool},
		story{"AttachRollBackAndMigrate", attachRollBackAndMigrate},
		story{"APoolsLifeInGit", aPoolsLifeInGit},
		story{"PlanNamesWhatIsInTheWay", planNamesWhatIsInTheWay},
		story{"SeveralSetsAndAnInterruption", severalSetsAndAnInterruption},
		story{"MachineWithNoSet", machineWithNoSet},
		story{"LongNameFromZero", longNameFromZero},
		story{"Detach", detach},
		story{"ANewBootImage", aNewBootImage},
	)
	tellInTurn(t, c,
		story{"ScaleUpWhileCoreLags", scaleUpWhileCoreLags},
		story{"ScaleDownWhileCoreLags", scaleDownWhileCoreLags},
		story{"DeleteWhileCoreLags", deleteWhileCoreLags},
		story{"Explore", exploreOneSeed},
	)
}

// TestTechPreview has the stories that turn on authoritativeAPI. Its cluster
// installs the bundle, so that the demo is played under both deliveries.
func TestTechPreview(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, e2e.Options{FeatureSet: configv1.TechPreviewNoUpgrade, Delivery: sandbox.Bundle, Intercept: true})
	tellInTurn(t, c, story{"Demo", playDemo})
	tellTogether(t, c,
		story{"AWholeLifeInGit", aWholeLifeInGit},
		story{"GitAfterTheCommandLine", gitAfterTheCommandLine},
		story{"RollbackAndMigrateAgain", rollbackAndMigrateAgain},
		story{"BornAskingForClusterAPI", bornAskingForClusterAPI},
		story{"MachineWithNoSet", machineWithNoSet},
	)
	tellInTurn(t, c, story{"Explore", exploreOneSeed})
}

// tellTogether is for stories that keep to their own sets. They mostly wait, so more run at once than -parallel would allow.
func tellTogether(t *testing.T, c *e2e.Cluster, stories ...story) {
	var group sync.WaitGroup
	slots := make(chan struct{}, 5)
	for _, s := range stories {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			tellInTurn(t, c, s)
		})
	}
	group.Wait()
}

// tellInTurn is for stories that disturb a component, or look at every VM.
func tellInTurn(t *testing.T, c *e2e.Cluster, stories ...story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) { s.tell(t, c) })
	}
}
