package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/pooledit"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// existingPools is what generate knows of the pools and sets that a cluster has already.
type existingPools struct {
	// complete is true if it was read from the cluster, so that a name which it lacks is free.
	complete bool
	// noMachineAPI is true of a cluster that does not serve the Machine API's kinds.
	noMachineAPI bool
	mapiSets     []mapiv1beta1.MachineSet
	handovers    []bridgev1.Handover
	deployments  []clusterv1.MachineDeployment
	templates    []infrav1.NutanixMachineTemplate
	healthChecks []clusterv1.MachineHealthCheck
	// pending maps the names of MachineDeployments that the operator has yet to create to their pool in the CAPIBridge.
	pending map[string]string
}

func readExistingPools(ctx context.Context, c client.Client, config *bridgev1.CAPIBridge, cluster string) (existingPools, error) {
	var (
		sets        mapiv1beta1.MachineSetList
		deployments clusterv1.MachineDeploymentList
		templates   infrav1.NutanixMachineTemplateList
		handovers   bridgev1.HandoverList
		checks      clusterv1.MachineHealthCheckList
		unserved    []client.ObjectList
	)
	// Only a kind that the cluster does not serve counts as having no objects.
	listServed := func(what string, into client.ObjectList) error {
		if err := c.List(ctx, into, client.InNamespace(names.MachineNamespace)); meta.IsNoMatchError(err) {
			unserved = append(unserved, into)
		} else if err != nil {
			return fmt.Errorf("listing %s: %w", what, err)
		}
		return nil
	}
	err := cmp.Or(listServed("MachineSets", &sets), listServed("MachineDeployments", &deployments),
		listServed("NutanixMachineTemplates", &templates), listServed("Handovers", &handovers), listServed("MachineHealthChecks", &checks))
	if err != nil {
		return existingPools{}, err
	}
	e := existingPools{
		complete: true, noMachineAPI: slices.Contains(unserved, client.ObjectList(&sets)),
		mapiSets: sets.Items, handovers: handovers.Items, deployments: deployments.Items, templates: templates.Items,
		healthChecks: checks.Items, pending: map[string]string{},
	}
	for _, pool := range config.Spec.WorkerPools {
		created := slices.ContainsFunc(config.Status.WorkerPools, func(s bridgev1.WorkerPoolStatus) bool {
			return s.Name == pool.Name && s.State == bridgev1.WorkerPoolCreated
		})
		if !created {
			for _, name := range append(workerpool.Names(pool, cluster), cluster+"-"+pool.Name) {
				e.pending[convert.Name(name)] = pool.Name
			}
		}
	}
	return e, nil
}

func (e existingPools) deployment(name string) *clusterv1.MachineDeployment {
	if at := slices.IndexFunc(e.deployments, func(md clusterv1.MachineDeployment) bool { return md.Name == name }); at >= 0 {
		return &e.deployments[at]
	}
	return nil
}

// withTemplate returns nil if the MachineDeployment's template is missing.
func (e existingPools) withTemplate(md *clusterv1.MachineDeployment) *convert.Set {
	ref := md.Spec.Template.Spec.InfrastructureRef
	at := slices.IndexFunc(e.templates, func(t infrav1.NutanixMachineTemplate) bool { return t.Name == ref.Name })
	if at < 0 || ref.Kind != infrav1.NutanixMachineTemplateKind {
		return nil
	}
	return &convert.Set{Deployment: md, Template: &e.templates[at]}
}

// mapiSet names the Machine API MachineSet that a MachineDeployment's name belongs to, or returns "".
func (e existingPools) mapiSet(name string) string {
	for _, set := range e.mapiSets {
		if convert.Name(set.Name) == name {
			return set.Name
		}
	}
	if md := e.deployment(name); md != nil && e.isMigratedSet(md) {
		return name
	}
	return ""
}

// isMigratedSet holds even while the MachineSet is missing, as in a restore. A pool has a Handover too.
func (e existingPools) isMigratedSet(md *clusterv1.MachineDeployment) bool {
	name := md.Labels[names.HandoverLabel]
	if at := slices.IndexFunc(e.handovers, func(h bridgev1.Handover) bool { return h.Name == name }); at >= 0 {
		return !e.handovers[at].Spec.Standalone
	}
	// An export has no Handovers. Only a set has a count that two APIs agree on.
	return name != "" && md.Annotations[names.SyncedReplicasAnnotation] != ""
}

func (e existingPools) taken(name string) bool {
	return e.deployment(name) != nil || e.refusal(name) != nil
}

// refusal says why generate may not print a MachineDeployment of this name, and what to run instead.
func (e existingPools) refusal(name string) error {
	md, set := e.deployment(name), e.mapiSet(name)
	const inNamespace = " -n " + names.MachineNamespace
	onClusterAPI := md != nil && md.Annotations[clusterv1.PausedAnnotation] != names.BridgeMark
	if onClusterAPI && md.Annotations[names.MachineSetAnnotation] == "true" {
		// An attached pool keeps its settings in its MachineDeployment, and the MachineSet follows.
		set = ""
	}
	switch {
	case set != "" && onClusterAPI:
		return fmt.Errorf("name: %s is a Machine API MachineSet that has been migrated; change it with 'oc edit machineset %s%s', "+
			"or first make it a pool with 'oc capi detach %s'", set, set, inNamespace, set)
	case set != "":
		return fmt.Errorf("name: %s is a Machine API MachineSet; change it with 'oc edit machineset %s%s', "+
			"move it with 'oc capi migrate %s', or choose another name", set, set, inNamespace, set)
	case md != nil && md.DeletionTimestamp != nil:
		return fmt.Errorf("name: MachineDeployment %s is being deleted; wait until it is gone, or choose another name", name)
	case e.pending[name] != "":
		return fmt.Errorf("name: %s belongs to worker pool %s of the CAPIBridge, which the operator has yet to create; "+
			"change it with 'oc edit capibridge %s', or choose another name", name, e.pending[name], names.Config)
	}
	return nil
}

// find returns the pool with a full name. It has no members if it does not exist, and a member has no template if that is missing.
func (e existingPools) find(name string) (pooledit.Pool, error) {
	pool := pooledit.Pool{Name: name, NameTaken: e.taken}
	if err := e.refusal(convert.Name(name)); err != nil {
		return pool, err
	}
	members := pooledit.Members(name, e.deployments)
	madeAsPool := func(md *clusterv1.MachineDeployment) bool {
		return e.mapiSet(md.Name) == "" || md.Annotations[names.PoolAnnotation] != "" || md.Annotations[names.MachineSetAnnotation] != ""
	}
	if !slices.ContainsFunc(members, madeAsPool) {
		// The installer's numbered MachineSets are not a pool, and leave its name free.
		return pool, nil
	}
	for _, md := range members {
		if err := e.refusal(md.Name); err != nil {
			return pool, err
		}
		pool.Members = append(pool.Members, cmp.Or(e.withTemplate(md), &convert.Set{Deployment: md}))
	}
	return pool, nil
}

func unknownSettings(md *clusterv1.MachineDeployment) error {
	ref := md.Spec.Template.Spec.InfrastructureRef
	return fmt.Errorf("MachineDeployment %s names %s %s, which was not found, so its settings are unknown", md.Name, ref.Kind, ref.Name)
}
