package pooledit

import (
	"cmp"
	"fmt"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// Members returns the MachineDeployments of the pool with a full name, in order of their numbers.
//
// They are the one of that name and those that are annotated with it. A pool that
// the installer or the operator spread has no annotation, and is known by its
// shape: NAME-0, NAME-1 and so on, each in a failure domain, and none called NAME.
func Members(pool string, all []clusterv1.MachineDeployment) []*clusterv1.MachineDeployment {
	exists := func(name string) bool {
		return slices.ContainsFunc(all, func(md clusterv1.MachineDeployment) bool { return md.Name == convert.Name(name) })
	}
	byShape := !exists(pool) && exists(memberName(pool, 0))

	var members []*clusterv1.MachineDeployment
	for i := range all {
		md := &all[i]
		owner, annotated := md.Annotations[names.PoolAnnotation]
		numbered := memberNumber(pool, md.Name) >= 0
		inDomain := md.Spec.Template.Spec.FailureDomain != ""
		switch {
		case md.Name == convert.Name(pool):
		case numbered && owner == pool:
		case numbered && !annotated && byShape && inDomain:
		default:
			continue
		}
		members = append(members, md)
	}
	slices.SortFunc(members, func(a, b *clusterv1.MachineDeployment) int {
		return cmp.Compare(memberNumber(pool, a.Name), memberNumber(pool, b.Name))
	})
	return members
}

// assign names the member for each failure domain: the one that is in it, else one whose
// own domain is not listed, else a new one. It also returns the members that got none.
func (p Pool) assign(domains []string) (assigned []string, leftOut []*clusterv1.MachineDeployment) {
	assigned = make([]string, len(domains))
	var movable []*clusterv1.MachineDeployment
	for _, member := range p.Members {
		md := member.Deployment
		switch at := slices.Index(domains, md.Spec.Template.Spec.FailureDomain); {
		case at < 0:
			movable = append(movable, md)
		case assigned[at] == "":
			assigned[at] = md.Name
		default:
			leftOut = append(leftOut, md)
		}
	}
	number := len(p.Members)
	for i := range assigned {
		switch {
		case assigned[i] != "":
		case len(movable) > 0:
			assigned[i], movable = movable[0].Name, movable[1:]
		default:
			for p.NameTaken(memberName(p.Name, number)) {
				number++
			}
			assigned[i] = memberName(p.Name, number)
			number++
		}
	}
	return assigned, append(leftOut, movable...)
}

// KeptNames returns the names that sets must have to take the place of the pool's members,
// whatever their order and count, and a warning for each member that none replaces.
func (p Pool) KeptNames(sets []*convert.Set) (kept, warnings []string) {
	kept, leftOut := p.assign(domainsOf(sets))
	for _, md := range leftOut {
		warnings = append(warnings, fmt.Sprintf("MachineDeployment %s is left out; applying this leaves it as it is, and pruning deletes its machines", md.Name))
	}
	return kept, warnings
}

func memberName(pool string, number int) string {
	return convert.Name(fmt.Sprintf("%s-%d", pool, number))
}

// maxFailureDomains is the most that an Infrastructure or a pool definition may list.
const maxFailureDomains = 32

// memberNumber returns the number in a member's name, or -1. It tries each, since a long name ends in a hash.
func memberNumber(pool, name string) int {
	for number := range 2 * maxFailureDomains {
		if memberName(pool, number) == name {
			return number
		}
	}
	return -1
}
