package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// Snapshot is one read of everything that status reports on.
type Snapshot struct {
	Fleet      *Fleet
	Components Components
	evidence
	config          bridgev1.CAPIBridge
	templates       infrav1.NutanixMachineTemplateList
	nutanixClusters infrav1.NutanixClusterList

	clusters            clusterv1.ClusterList
	clustersKnown       bool
	refusedCertificates corev1.EventList
	allDeployments      clusterv1.MachineDeploymentList

	preflights    infrav1.NutanixPreflightList
	rollouts      bridgev1.MachineRolloutList
	rolloutsKnown bool
	policies      bridgev1.MachineRolloutPolicyList
	// forbidden has a problem for each of those kinds that the user may not read.
	forbidden []Problem
}

// ReadSnapshot reads the objects of both APIs, the Nodes, and which components run.
func ReadSnapshot(ctx context.Context, c client.Client, now func() time.Time) (snap *Snapshot, err error) {
	snap = &Snapshot{}
	if snap.Fleet, err = Read(ctx, c); err != nil {
		return nil, err
	}
	if snap.evidence, err = readEvidence(ctx, c); err != nil {
		return nil, err
	}
	if snap.Components, err = ReadComponents(ctx, c, now); err != nil {
		return nil, err
	}
	if config, err := ReadConfig(ctx, c); err != nil {
		return nil, err
	} else if config != nil {
		snap.config = *config
	}
	if err := cmp.Or(list(ctx, c, "NutanixMachineTemplates", &snap.templates), list(ctx, c, "NutanixClusters", &snap.nutanixClusters)); err != nil {
		return nil, err
	}
	return snap, cmp.Or(snap.readCauses(ctx, c), snap.readReplacements(ctx, c))
}

// readReplacements reads the kinds that an earlier release's operator does not serve, or its roles do not grant.
func (snap *Snapshot) readReplacements(ctx context.Context, c client.Client) (failure error) {
	read := func(reason, what string, into client.ObjectList) (known bool) {
		switch err := c.List(ctx, into, client.InNamespace(names.MachineNamespace)); {
		case err == nil:
			return true
		case apierrors.IsForbidden(err):
			snap.forbidden = append(snap.forbidden, Problem{reason, fmt.Sprintf("cannot tell what the %s say: %v", what, err)})
		case !Absent(err):
			failure = fmt.Errorf("listing %s: %w", what, err)
		}
		return false
	}
	if snap.rolloutsKnown = read("RolloutsUnknown", "MachineRollouts", &snap.rollouts); snap.rolloutsKnown {
		read("RolloutsUnknown", "MachineRolloutPolicies", &snap.policies)
	}
	// A Handover repeats its own.
	if slices.ContainsFunc(snap.deployments.Items, func(md clusterv1.MachineDeployment) bool { return snap.Fleet.ofDeployment(md.Name).Handover == nil }) {
		read("ChecksUnknown", "NutanixPreflights", &snap.preflights)
	}
	return failure
}

// readCauses reads what only explains why machines are missing, which shows without it. So a user may lack the right to.
func (snap *Snapshot) readCauses(ctx context.Context, c client.Client) error {
	inNamespace := client.InNamespace(names.MachineNamespace)
	readIfAllowed := func(what string, into client.ObjectList, options ...client.ListOption) (bool, error) {
		err := c.List(ctx, into, options...)
		if err != nil && !Absent(err) && !apierrors.IsForbidden(err) {
			return false, fmt.Errorf("listing %s: %w", what, err)
		}
		return err == nil, nil
	}
	var clustersErr, eventsErr error
	snap.clustersKnown, clustersErr = readIfAllowed("Clusters", &snap.clusters, inNamespace)
	// The API server keeps no cache of events, so they are read only when they can explain something.
	if slices.ContainsFunc(snap.capiMachines.Items, func(m clusterv1.Machine) bool { return !m.Status.NodeRef.IsDefined() }) {
		_, eventsErr = readIfAllowed("events", &snap.refusedCertificates, inNamespace, client.MatchingFields{"reason": reasonCertificateNotApproved})
	}
	_, deploymentsErr := readIfAllowed("MachineDeployments in all namespaces", &snap.allDeployments)
	return cmp.Or(clustersErr, eventsErr, deploymentsErr)
}
