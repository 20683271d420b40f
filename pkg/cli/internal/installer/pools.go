package installer

import (
	"errors"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	"k8s.io/utils/ptr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/platform"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

func (p *preparation) customize() {
	pools := slices.DeleteFunc(p.Config.WorkerPools, func(pool bridgev1.WorkerPool) bool { return p.replaced(pool.Name) })
	for i := range pools {
		if p.Customize != nil {
			p.Customize(&pools[i])
		}
	}
	for _, own := range p.Pools {
		pools, p.sources[own.Name] = append(pools, own.WorkerPool), own.File
	}
	for i := range pools {
		if p.MachineSets && pools[i].MachineSet == nil {
			pools[i].MachineSet = ptr.To(true)
		}
	}
	p.Config.WorkerPools = pools
}

func (p *preparation) replaced(name string) bool {
	return slices.ContainsFunc(p.Pools, func(own Pool) bool { return own.Name == name })
}

// where starts a message about a pool.
func (p *preparation) where(pool bridgev1.WorkerPool) string {
	return strings.TrimPrefix(strings.TrimSpace(p.sources[pool.Name]+": pool "+pool.Name), ": ")
}

// checkPools converts each pool as the operator will, so that a mistake shows
// now and not an hour into the install.
func (p *preparation) checkPools() {
	// Stand-ins take the place of what is not known yet.
	infra := p.infrastructure
	if infra == nil {
		infra = &configv1.Infrastructure{Status: configv1.InfrastructureStatus{InfrastructureName: "cluster"}}
	}
	infra = platform.Resolve(infra, &bridgev1.CAPIBridge{Spec: p.Config}).Infrastructure
	for _, warning := range convert.FailureDomainWarnings(infra) {
		p.warn("%s", warning)
	}
	prism := p.Config.Prism
	standIn := bridgev1.Prism{
		Cluster: ptr.To(ptr.Deref(prism.Cluster, byName("element"))),
		Subnets: firstList(prism.Subnets, []mapiv1.NutanixResourceIdentifier{byName("subnet")}),
	}

	claims, size := workerpool.Claims{}, workerpool.Size{}
	for _, pool := range p.Config.WorkerPools {
		where := p.where(pool)
		if err := size.Add(pool, prism); err != nil {
			p.fail("%s: %w", where, err)
			return
		}
		if err := workerpool.CheckName(pool.Name); err != nil {
			p.fail("%s: %w", where, err)
			continue
		}
		p.checkPlacement(pool, where)
		sets, err := workerpool.Sets(pool, standIn, infra)
		p.report(where, err)
		p.report(where, claims.Claim(sets))
		for _, set := range sets {
			for _, warning := range set.Warnings {
				p.warn("%s: %s", where, warning)
			}
		}
	}
}

func (p *preparation) checkPlacement(pool bridgev1.WorkerPool, where string) {
	if len(pool.FailureDomains) > 0 {
		return
	}
	var flags, fields []string
	if pool.Cluster == nil && p.Config.Prism.Cluster == nil {
		flags, fields = append(flags, "--element"), append(fields, "spec.prism.cluster")
	}
	if len(pool.Subnets)+len(p.Config.Prism.Subnets) == 0 {
		flags, fields = append(flags, "--subnet"), append(fields, "spec.prism.subnets")
	}
	switch {
	case len(flags) == 0:
	case p.Method == Assisted:
		p.warn("%s: has nowhere to go yet: give %s, or after the install set %s in capibridge/cluster", where, strings.Join(flags, " and "), strings.Join(fields, " and "))
	default:
		p.fail("%s: has nowhere to go: give %s", where, strings.Join(flags, " and "))
	}
}

// report lets an odd UUID pass with a warning, as the installer lets it pass.
func (p *preparation) report(where string, err error) {
	faults, ok := errors.AsType[convert.FieldErrors](err)
	if err != nil && !ok {
		p.fail("%s: %w", where, err)
	}
	for _, fault := range faults {
		if fault.Type == convert.MalformedUUID {
			p.warn("%s: %v, so no worker can be made with it", where, fault)
		} else {
			p.fail("%s: %w", where, fault)
		}
	}
}
