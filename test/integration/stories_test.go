// Package integration_test tells the bridge's stories on one real API server,
// with the real CRDs, RBAC and admission policies. The operator's machine
// controllers run in this process, beside the stand-ins of package standin.
package integration_test

import (
	"sync"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
)

type story struct {
	name string
	tell func(*testing.T, *cluster)
	on   reach
}

// reach says where a story is told. make test-quick has two minutes, so it passes -short, and leaves the rest to make test.
type reach struct{ techPreview, notDefault, short bool }

// TechPreview differs only in having authoritativeAPI, so a story that does not turn on that field is told once.
var (
	onDefault           = reach{short: true}
	onBoth              = reach{short: true, techPreview: true}
	inLongRunOnly       = reach{}
	onBothInLongRunOnly = reach{techPreview: true}
	onTechPreview       = reach{techPreview: true, notDefault: true}
)

// together are stories that keep to their own sets, so they run at once.
var together = []story{
	{"MigrateScaleAndRollBack", migrateScaleAndRollBack, onBoth},
	{"BornAskingForClusterAPI", bornAskingForClusterAPI, onBoth},
	{"MachineWithNoSet", machineWithNoSet, onBoth},
	{"CompletionIsRecordedLast", completionIsRecordedLast, onBoth},
	{"GitOps", gitOps, onBothInLongRunOnly},
	{"ScaleUpPastAHeldDeletion", scaleUpPastAHeldDeletion, onDefault},
	{"AVictimsTwinGoesFirst", aVictimsTwinGoesFirst, onDefault},
	{"DangerousWrites", dangerousWrites, onDefault},
	{"DeletingAnUnmigratedSet", deletingAnUnmigratedSet, onDefault},
	{"RestoreInAlphabeticalOrder", restored("alphabet", inAlphabeticalOrder), onBoth},
	{"RestoreOnlyTheMachineAPI", restored("mapionly", onlyTheMachineAPI), inLongRunOnly},
	{"RestoreOnlyTheSetAndItsHandover", restored("fromnodes", onlyTheSetAndItsHandover), inLongRunOnly},
	{"RestoreAllButTheMachineAPI", restored("capionly", allButTheMachineAPI), inLongRunOnly},
	{"RestoreTheMachineSetFirst", restored("setfirst", theMachineSetFirst), inLongRunOnly},
	{"RollBackInTheMiddleOfARestore", rollBackInTheMiddleOfARestore, inLongRunOnly},
	{"RestoreOverADetachedSet", restoreOverADetachedSet, inLongRunOnly},
	{"LostObjects", lostObjects, inLongRunOnly},
	{"TheFenceOutlastsItsHandover", theFenceOutlastsItsHandover, inLongRunOnly},
	{"UntrueEventsAreRefused", untrueEventsAreRefused, onDefault},
	{"CopiedObjects", copiedObjects, onDefault},
	{"ScaledAndPutBack", scaledAndPutBack, onDefault},
	{"TemplateEdits", templateEdits, onDefault},
	{"TheChecksGoOn", theChecksGoOn, onDefault},
	{"LeftoverDetach", leftoverDetach, onDefault},
	{"APoolsDayTwo", aPoolsDayTwo, onDefault},
	{"ATemplateIsNotEditedInPlace", aTemplateIsNotEditedInPlace, onDefault},
	{"ADetachedSetKeepsItsPreviousTemplate", aDetachedSetKeepsItsPreviousTemplate, inLongRunOnly},
	{"RemovalsThroughAPlural", removalsThroughAPlural, inLongRunOnly},
	{"AttachAndRollBack", attachAndRollBack, onBoth},
	{"ARollbackLeavesNothingToPrune", aRollbackLeavesNothingToPrune, inLongRunOnly},
	{"APoolBornWithAMachineSet", aPoolBornWithAMachineSet, onBothInLongRunOnly},
	{"AMachineSetOfAPoolsName", aMachineSetOfAPoolsName, onBothInLongRunOnly},
	{"APoolChangesItsStrategy", aPoolChangesItsStrategy, inLongRunOnly},
	{"AnOldMachineSetDoesNotScaleAPool", anOldMachineSetDoesNotScaleAPool, inLongRunOnly},
	{"APausedPoolIsNotScaled", aPausedPoolIsNotScaled, inLongRunOnly},
	{"ExportsCanBeDeleted", exportsCanBeDeleted, inLongRunOnly},
	{"ARestoredPool", aRestoredPool, inLongRunOnly},
	{"AMarkThroughThePlural", aMarkThroughThePlural, inLongRunOnly},
	{"RollASet", rollASet, onBoth},
	{"RollWithNoSurge", rollWithNoSurge, inLongRunOnly},
	{"RollAPoolByItsPolicy", rollAPoolByItsPolicy, inLongRunOnly},
	{"APolicyBeforeAMigration", aPolicyBeforeAMigration, inLongRunOnly},
	{"BadPolicies", badPolicies, onDefault},
	{"BadRequests", badRequests, onBoth},
	{"AMigrationWaitsForAHeldDeletion", aMigrationWaitsForAHeldDeletion, inLongRunOnly},
	{"RollBackByFieldBeforeARestoreIsSeen", rollBackByFieldBeforeARestoreIsSeen, onTechPreview},
	{"ASetNamedAsAnothersShortenedName", aSetNamedAsAnothersShortenedName, onDefault},
}

// alone are stories that disturb the operator or the cloud.
var alone = []story{
	{"BothSidesScaledAtOnce", bothSidesScaledAtOnce, onDefault},
	{"CancelWhileAVMIsBeingMade", cancelWhileAVMIsBeingMade, onBoth},
	{"CrashAfterEveryWrite", crashAfterEveryWrite, onBothInLongRunOnly},
	{"AStalledRolloutCostsNothing", aStalledRolloutCostsNothing, inLongRunOnly},
	{"ARolloutWaitsForOpenShift", aRolloutWaitsForOpenShift, inLongRunOnly},
	{"CrashAfterEveryWriteOfARollout", crashAfterEveryWriteOfARollout, inLongRunOnly},
	{"TheChecksCostNothingAndStopNothing", theChecksCostNothingAndStopNothing, inLongRunOnly},
	{"RequestsFailAtRandom", requestsFailAtRandom, onDefault},
	{"Explore", exploreASample, inLongRunOnly},
}

func TestBridge(t *testing.T) {
	server := startServer(t)
	// A story that fails leaves its machines behind, and the CRDs cannot be swapped under those.
	passed := t.Run("Default", func(t *testing.T) { tellAll(t, server.startCluster(t, configv1.Default)) })
	if passed && !testing.Short() {
		t.Run("TechPreview", func(t *testing.T) { tellAll(t, server.startCluster(t, configv1.TechPreviewNoUpgrade)) })
	}
}

func tellAll(t *testing.T, c *cluster) {
	tell := func(s story) {
		isDefault := c.featureSet == configv1.Default
		if (isDefault && !s.on.notDefault || !isDefault && s.on.techPreview) && (s.on.short || !testing.Short()) {
			t.Run(s.name, func(t *testing.T) { s.tell(t, c) })
		}
	}
	var group sync.WaitGroup
	// With all of them at once, each wait would be as long as the whole run.
	slots := make(chan struct{}, 10)
	for _, s := range together {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			tell(s)
		})
	}
	group.Wait()
	for _, s := range alone {
		tell(s)
	}
}
