package command

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/pooledit"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// poolCareFlags adds the flags that say when a pool's machines are replaced.
func poolCareFlags(cmd *cobra.Command, p *bridgev1.WorkerPool) {
	strategy := func() *bridgev1.PoolStrategy {
		p.Strategy = cmp.Or(p.Strategy, &bridgev1.PoolStrategy{})
		return p.Strategy
	}
	check := func() *bridgev1.PoolHealthCheck {
		p.HealthCheck = cmp.Or(p.HealthCheck, &bridgev1.PoolHealthCheck{})
		return p.HealthCheck
	}
	// The pool's own checks judge the value.
	share := func(set func(*intstr.IntOrString)) funcFlag {
		return funcFlag{"N|N%", func(value string) error {
			set(new(intstr.Parse(value)))
			return nil
		}}
	}
	flags := cmd.Flags()
	flags.Var(funcFlag{"string", func(value string) error {
		strategy().Type = value
		return nil
	}}, "strategy", "OnDelete, the default, or RollingUpdate, under which each change to the VMs replaces them")
	flags.Var(share(func(n *intstr.IntOrString) { strategy().MaxSurge = n }), "max-surge", "Extra machines during a RollingUpdate; the default is 1")
	flags.Var(share(func(n *intstr.IntOrString) { strategy().MaxUnavailable = n }), "max-unavailable", "Machines out of service during a RollingUpdate; the default is 0")
	flags.BoolFunc("health-check", "Add a MachineHealthCheck, which replaces unhealthy machines", func(value string) error {
		enabled, err := strconv.ParseBool(value)
		check().Enabled = &enabled
		return err
	})
	flags.Var(funcFlag{"duration", func(value string) error {
		d, err := time.ParseDuration(value)
		if err != nil || d < time.Second || d.Seconds() > math.MaxInt32 {
			return errors.New("use a time of at least 1s, such as 5m")
		}
		check().UnhealthyAfterSeconds = new(int32(math.Ceil(d.Seconds())))
		return nil
	}}, "unhealthy-after", "How long the health check lets a Node be not Ready; the default is 5m")
	flags.Var(share(func(n *intstr.IntOrString) { check().MaxUnhealthy = n }), "max-unhealthy", "The health check stops while more machines than this are unhealthy; the default is 1")
}

// overlayCare lays those flags over a pool, field by field.
func overlayCare(pool, flags *bridgev1.WorkerPool) {
	if given := flags.Strategy; given != nil {
		was := ptr.Deref(pool.Strategy, bridgev1.PoolStrategy{})
		if given.Type == string(clusterv1.OnDeleteMachineDeploymentStrategyType) {
			was = bridgev1.PoolStrategy{}
		}
		pool.Strategy = &bridgev1.PoolStrategy{
			Type: cmp.Or(given.Type, was.Type), MaxSurge: cmp.Or(given.MaxSurge, was.MaxSurge), MaxUnavailable: cmp.Or(given.MaxUnavailable, was.MaxUnavailable),
		}
	}
	if given := flags.HealthCheck; given != nil {
		was := ptr.Deref(pool.HealthCheck, bridgev1.PoolHealthCheck{})
		pool.HealthCheck = &bridgev1.PoolHealthCheck{
			Enabled: given.Enabled, UnhealthyAfterSeconds: cmp.Or(given.UnhealthyAfterSeconds, was.UnhealthyAfterSeconds), MaxUnhealthy: cmp.Or(given.MaxUnhealthy, was.MaxUnhealthy),
		}
	}
}

// healthCheckOf returns the health check that has the name of a MachineDeployment's own, or nil.
func (e existingPools) healthCheckOf(deployment string) *clusterv1.MachineHealthCheck {
	name := workerpool.HealthCheckName(deployment)
	if at := slices.IndexFunc(e.healthChecks, func(check clusterv1.MachineHealthCheck) bool { return check.Name == name }); at >= 0 {
		return &e.healthChecks[at]
	}
	return nil
}

// healthCheck returns the health check to print with one of a pool's members, or nil. A new member gets one like its model's.
func (g *generation) healthCheck(pool bridgev1.WorkerPool, set *convert.Set, members []*convert.Set) (*clusterv1.MachineHealthCheck, error) {
	ours := func(deployment string) *clusterv1.MachineHealthCheck {
		if check := g.existing.healthCheckOf(deployment); check != nil && check.Spec.Selector.MatchLabels[clusterv1.MachineDeploymentNameLabel] == deployment &&
			check.Labels[names.HealthCheckLabel] == "" {
			return pooledit.HealthCheckManifest(check)
		}
		return nil
	}
	name := set.Deployment.Name
	own := ours(name)
	base := own
	switch {
	case g.model != nil:
		base = ours(g.model.Deployment.Name)
	case g.overwrite:
		base = nil
	case g.existing.deployment(name) == nil:
		base = cmp.Or(own, ours(members[0].Deployment.Name))
	}
	switch check := workerpool.HealthCheck(set.Deployment, pool.HealthCheck, base); {
	case check != nil && own == nil && g.existing.healthCheckOf(name) != nil:
		return nil, fmt.Errorf("healthCheck: MachineHealthCheck %s exists, and is not this pool's; rename or delete it", check.Name)
	case check == nil && own != nil:
		set.Warnings = append(set.Warnings, fmt.Sprintf("MachineHealthCheck %s is left out, and applying this does not delete it; "+
			"run 'oc delete machinehealthcheck.cluster.x-k8s.io %s -n %s'", own.Name, own.Name, names.MachineNamespace))
		return nil, nil
	default:
		return check, nil
	}
}

// noteUnchecked says which of the given names only Prism can vouch for. Those that another template has too go without saying.
func (g *generation) noteUnchecked(pool bridgev1.WorkerPool, sets []*convert.Set) {
	if !g.existing.complete || len(sets) == 0 {
		return
	}
	var unchecked []string
	note := func(what string, given bool, same func(a, b *infrav1.NutanixMachineSpec) bool) {
		known := func(t infrav1.NutanixMachineTemplate) bool {
			return same(&t.Spec.Template.Spec, &sets[0].Template.Spec.Template.Spec)
		}
		if given && !slices.ContainsFunc(g.existing.templates, known) {
			unchecked = append(unchecked, what)
		}
	}
	type vm = *infrav1.NutanixMachineSpec
	equal := equality.Semantic.DeepEqual
	note("image", pool.Image != nil, func(a, b vm) bool { return equal(a.Image, b.Image) })
	note("Element", pool.Cluster != nil, func(a, b vm) bool { return a.Cluster == b.Cluster })
	note("subnets", len(pool.Subnets) > 0, func(a, b vm) bool { return equal(a.Subnets, b.Subnets) })
	note("project", pool.Project != nil, func(a, b vm) bool { return equal(a.Project, b.Project) })
	note("categories", len(pool.Categories) > 0, func(a, b vm) bool { return equal(a.AdditionalCategories, b.AdditionalCategories) })
	note("GPUs", len(pool.GPUs) > 0, func(a, b vm) bool { return equal(a.GPUs, b.GPUs) })
	if len(unchecked) > 0 {
		g.inputNotef("Prism has not been asked about the %s of pool %s; once this is applied, 'oc capi status %s' names anything that it lacks",
			strings.Join(unchecked, ", "), pool.Name, sets[0].Deployment.Name)
	}
}
