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
