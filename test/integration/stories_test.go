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
}

// together are stories that keep to their own sets, so they run at once.
var together = []story{
	{"MigrateScaleAndRollBack", migrateScaleAndRollBack},
	{"BornAskingForClusterAPI", bornAskingForClusterAPI},
	{"MachineWithNoSet", machineWithNoSet},
	{"CompletionIsRecordedLast", completionIsRecordedLast},
	{"ScaleUpPastAHeldDeletion", scaleUpPastAHeldDeletion},
	{"GitOps", gitOps},
	{"DangerousWrites", dangerousWrites},
	{"DeletingAnUnmigratedSet", deletingAnUnmigratedSet},
}

// alone are stories that disturb the operator or the cloud.
var alone = []story{
	{"BothSidesScaledAtOnce", bothSidesScaledAtOnce},
	{"Restore", restore},
	{"CancelWhileAVMIsBeingMade", cancelWhileAVMIsBeingMade},
	{"CrashAfterEveryWrite", crashAfterEveryWrite},
	{"RequestsFailAtRandom", requestsFailAtRandom},
}

func TestBridge(t *testing.T) {
	server := startServer(t)
	_ = t.Run("Default", func(t *testing.T) { tellAll(t, server.startCluster(t, configv1.Default)) }) &&
		// A story that fails leaves its machines behind, under the old CRDs.
		t.Run("TechPreview", func(t *testing.T) { tellAll(t, server.startCluster(t, configv1.TechPreviewNoUpgrade)) })
}

func tellAll(t *testing.T, c *cluster) {
	var group sync.WaitGroup
	for _, s := range together {
		group.Go(func() { t.Run(s.name, func(t *testing.T) { s.tell(t, c) }) })
	}
	group.Wait()
	for _, s := range alone {
		t.Run(s.name, func(t *testing.T) { s.tell(t, c) })
	}
}
