// Package doctor finds what is wrong with an installation and its machines, and how to put it right.
// It only reads, and knows of Prism Central only what the provider reports.
//
// The steps run from causes to effects. A step that meets the effect of a fault which has
// been found already adds it to that finding, so that each fault is reported once.
package doctor

import (
	"context"
	"slices"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// How long something may be under way before it is a problem. The longer two are those of the alerts.
const (
	// moment is for what a controller does at once.
	moment = time.Minute
	// prompt is for what takes several controllers, and no VM.
	prompt = 5 * time.Minute
	// slow is for a VM's creation, a boot or a drain.
	slow = 15 * time.Minute
	// verySlow is for an image's download, or a handover that waits for machines.
	verySlow = 30 * time.Minute
)

// exam is one look at a cluster.
type exam struct {
	findings
	reader *reader
	snap   *fleet.Snapshot
	// config is empty if there is none.
	config bridgev1.CAPIBridge
	sets   []*set
	// prism is why the cluster's own credentials cannot be used, or nil.
	prism *Finding
	// accessFaults has one message for each reason and Secret with which machines cannot use Prism Central.
	accessFaults map[string]string
	// explained holds the NutanixMachines of which the provider has said why they are not ready.
	explained map[string]bool
}

// Examine reads the cluster and judges it. A read that fails is a finding, not an error.
//
// Nothing records when a set was scaled or an object was lost, so one look cannot tell a controller that is stuck
// from one that is about to act. If it finds such a problem, Examine calls pause and reports a second look.
func Examine(ctx context.Context, c client.Client, now func() time.Time, pause func()) (Report, error) {
	first, err := look(ctx, c, now)
	undated := isOneOf(scaling, syncing, objectMissing, templateMissing)
	if err != nil || !slices.ContainsFunc(first.Problems, func(f Finding) bool { return undated(&f) }) {
		return first, err
	}
	pause()
	return look(ctx, c, now)
}

func look(ctx context.Context, c client.Client, now func() time.Time) (Report, error) {
	e := &exam{reader: newReader(c), accessFaults: map[string]string{}, explained: map[string]bool{}}
	if err := e.read(ctx, now); err != nil {
		return Report{}, err
	}
	if e.reader.lost == nil {
		for _, step := range []func(context.Context){
			e.checkComponents, e.checkInstallation, e.checkFence, e.checkPrism, e.checkOwners,
			e.checkVMs, e.checkTemplates, e.checkMachines, e.checkSets, e.checkRollouts, e.checkBootImages, e.checkEvents,
		} {
			step(ctx)
		}
	}
	e.reportGaps()
	return e.report(), ctx.Err()
}

func (e *exam) read(ctx context.Context, now func() time.Time) (err error) {
	// Each kind comes after those that refer to it, so that a machine which is being made seems to have lost nothing.
	for _, list := range []client.ObjectList{
		&mapiv1beta1.MachineSetList{}, &clusterv1.MachineDeploymentList{}, &infrav1.NutanixMachineTemplateList{},
		&mapiv1beta1.MachineList{}, &clusterv1.MachineList{}, &infrav1.NutanixMachineList{},
	} {
		e.reader.list(ctx, list, names.MachineNamespace)
	}
	if e.snap, err = fleet.ReadSnapshot(ctx, e.reader, now); err != nil {
		return err
	}
	config, err := fleet.ReadConfig(ctx, e.reader)
	if config != nil {
		e.config = *config
	}
	e.now, e.sets = now(), e.takeSets()
	return err
}

func (e *exam) knowsSets() bool {
	return e.reader.knows(names.MachineNamespace,
		&mapiv1beta1.MachineSetList{}, &bridgev1.HandoverList{}, &clusterv1.MachineDeploymentList{}, &clusterv1.MachineSetList{})
}

func (e *exam) knowsMachines() bool {
	return e.knowsSets() && e.reader.knows("", &corev1.NodeList{}) &&
		e.reader.knows(names.MachineNamespace, &mapiv1beta1.MachineList{}, &clusterv1.MachineList{}, &infrav1.NutanixMachineList{})
}
