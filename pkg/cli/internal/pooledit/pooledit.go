// Package pooledit changes a pool that exists. It starts from the pool's own
// MachineDeployments and templates, and touches only the settings that are given,
// so applying the result changes nothing else. It is pure.
package pooledit

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// Pool is a pool as the cluster has it.
type Pool struct {
	// Name is the full name, from which the names of new members are made.
	Name string
	// Members holds its MachineDeployments. Edit needs at least one, and the template of each.
	Members []*convert.Set
	// NameTaken says whether a new member may not have a name.
	NameTaken func(name string) bool
}

// Edit returns manifests of the whole pool, with the settings that are set in
// given. Their warnings say what applying them will cost.
func (p Pool) Edit(given bridgev1.WorkerPool, infra *configv1.Infrastructure) ([]*convert.Set, error) {
	converted, err := convertGiven(given, infra)
	if err != nil {
		return nil, err
	}
	var members []*convert.Set
	for _, member := range p.Members {
		members = append(members, manifestOf(member))
	}
	if len(given.FailureDomains) > 0 {
		if members, err = p.spread(members, domainsOf(converted)); err != nil {
			return nil, err
		}
	}
	return p.apply(members, given, converted[0])
}

// apply puts the given settings into manifests. Those beyond p.Members are new.
func (p Pool) apply(members []*convert.Set, given bridgev1.WorkerPool, converted *convert.Set) ([]*convert.Set, error) {
	if given.Replicas != nil {
		scale(members, *given.Replicas)
	}

	for i, member := range members {
		machine, vm := &member.Deployment.Spec.Template, &member.Template.Spec.Template.Spec
		if err := editMachine(machine, given, converted.Deployment.Spec.Template); err != nil {
			return nil, fmt.Errorf("MachineDeployment %s: %w", member.Deployment.Name, err)
		}
		if given.MachineSet != nil {
			setEntry(&member.Deployment.Annotations, names.MachineSetAnnotation, strconv.FormatBool(*given.MachineSet))
		}
		if faults := workerpool.ApplyStrategy(member.Deployment, given.Strategy); len(faults) > 0 {
			return nil, faults
		}
		before := vm.DeepCopy()
		editVM(vm, given, converted.Template.Spec.Template.Spec)
		if machine.Spec.FailureDomain == "" {
			editPlacement(vm, given, converted.Template.Spec.Template.Spec)
		} else if len(given.FailureDomains) > 0 {
			// The domain takes their place, and a MachineSet in front could not keep them.
			vm.Cluster, vm.Subnets = infrav1.NutanixResourceIdentifier{}, nil
		} else if given.Cluster != nil || len(given.Subnets) > 0 {
			warn(member, "is in failure domain %s, which takes the place of its Element and subnets", machine.Spec.FailureDomain)
		}

		added := i >= len(p.Members)
		if added || !equality.Semantic.DeepEqual(before, vm) {
			// Other sets may use the old template, so it stays as it is.
			member.Template.ObjectMeta = copyAs(member.Template.ObjectMeta, hashname.Template(member.Deployment.Name, *vm))
			machine.Spec.InfrastructureRef.Name = member.Template.Name
		} else {
			*vm = *before
		}
		if !added {
			warnOfCosts(p.Members[i].Deployment, member)
		} else if given.Replicas == nil {
			warn(member, "is new, and starts empty; give --replicas to add machines")
		}
	}
	members[0].Warnings = append(members[0].Warnings, converted.Warnings...)
	return members, nil
}

// convertGiven checks the given settings and returns their Cluster API form, once
// for each given failure domain. The other settings in the result mean nothing.
func convertGiven(given bridgev1.WorkerPool, infra *configv1.Infrastructure) ([]*convert.Set, error) {
	// A strategy can be judged only with the one that it changes.
	given.Name, given.Strategy = "given", nil
	standIn := mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierName, Name: ptr.To("unused")}
	return workerpool.Sets(given, bridgev1.Prism{Cluster: &standIn, Subnets: []mapiv1.NutanixResourceIdentifier{standIn}}, infra)
}

func domainsOf(sets []*convert.Set) []string {
	var domains []string
	for _, set := range sets {
		domains = append(domains, set.Deployment.Spec.Template.Spec.FailureDomain)
	}
	return domains
}

// spread gives each failure domain a member. A member keeps its name, and its domain if that is listed.
func (p Pool) spread(members []*convert.Set, domains []string) ([]*convert.Set, error) {
	assigned, leftOut := p.assign(domains)
	// Two members may share a domain.
	leftOut = slices.DeleteFunc(leftOut, func(md *clusterv1.MachineDeployment) bool {
		return slices.Contains(domains, md.Spec.Template.Spec.FailureDomain)
	})
	if len(leftOut) > 0 {
		md := leftOut[0]
		return nil, fmt.Errorf("failureDomains: leaves out %s, where MachineDeployment %s is; list it too, "+
			"or first delete its machines with 'oc delete machinedeployment %s -n %s'", md.Spec.Template.Spec.FailureDomain, md.Name, md.Name, names.MachineNamespace)
	}
	for i, name := range assigned {
		if at := slices.IndexFunc(members, func(m *convert.Set) bool { return m.Deployment.Name == name }); at >= 0 {
			members[at].Deployment.Spec.Template.Spec.FailureDomain = domains[i]
		} else {
			members = append(members, newMember(members[0], p.Name, name, domains[i]))
		}
	}
	return members, nil
}

// scale brings the pool to a total without moving machines between members,
// which would delete some. It grows the smallest first, or shrinks the largest.
func scale(members []*convert.Set, total int32) {
	var counts []*int32
	surplus := -int64(total)
	for _, member := range members {
		spec := &member.Deployment.Spec
		spec.Replicas = ptr.To(ptr.Deref(spec.Replicas, 1))
		counts, surplus = append(counts, spec.Replicas), surplus+int64(*spec.Replicas)
	}
	byCount := func(a, b *int32) int { return cmp.Compare(*a, *b) }
	for ; surplus < 0; surplus++ {
		*slices.MinFunc(counts, byCount)++
	}
	slices.Reverse(counts)
	for ; surplus > 0; surplus-- {
		*slices.MaxFunc(counts, byCount)--
	}
}

func warnOfCosts(before *clusterv1.MachineDeployment, member *convert.Set) {
	after := member.Deployment
	if from, to := ptr.Deref(before.Spec.Replicas, 1), ptr.Deref(after.Spec.Replicas, 1); to < from {
		warn(member, "is scaled down from %d to %d", from, to)
	}
	was, is := before.Spec.Template.Spec, after.Spec.Template.Spec
	sameVMs := was.InfrastructureRef == is.InfrastructureRef && was.FailureDomain == is.FailureDomain &&
		equality.Semantic.DeepEqual(was.Bootstrap, is.Bootstrap)
	switch onDelete := clusterv1.OnDeleteMachineDeploymentStrategyType; {
	case after.Spec.Rollout.Strategy.Type == onDelete:
	case !sameVMs:
		warn(member, "has the RollingUpdate strategy, so this change replaces its machines")
	case before.Spec.Rollout.Strategy.Type == onDelete:
		warn(member, "will be rolled only for later changes; if it has machines from before its last one, run 'oc capi rollout start %s' first", after.Name)
	}
}

func warn(member *convert.Set, format string, args ...any) {
	member.Warnings = append(member.Warnings, "MachineDeployment "+member.Deployment.Name+" "+fmt.Sprintf(format, args...))
}
