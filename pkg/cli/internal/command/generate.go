package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/input"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/cli/internal/pooledit"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/decode"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
	"github.com/capibridge/capibridge/pkg/internal/platform"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

func (a *app) generateCommand() *cobra.Command {
	var files []string
	g := &generation{app: a}
	cmd := &cobra.Command{
		Use:   "generate NAME | -f FILE",
		Short: "Print a MachineDeployment and its template, for a new pool or to change one",
		Long: `Print a MachineDeployment and its NutanixMachineTemplate, from flags or from pool definitions.
They are named <infrastructure name>-NAME, and need no Machine API object. Nothing is applied.

A pool definition is one entry of a CAPIBridge's spec.workerPools; flags are laid over it. The Prism
Element, subnets and image default to the CAPIBridge's, and then to those of the cluster's workers,
whose project, categories and boot type a new pool gets too. --from copies every setting of one set.

If the pool exists, its own values are the defaults, and only the settings that you give change.

If the files include an Infrastructure, no cluster is contacted. To change a pool that way, include
its MachineDeployments, NutanixMachineTemplates and MachineHealthChecks too.`,
		Example: `  # Two infrastructure Nodes
  oc capi generate infra --replicas 2 --memory 32Gi \
    --node-label node-role.kubernetes.io/infra= --taint node-role.kubernetes.io/infra:NoSchedule | oc apply -f -

  # Give that pool's later machines more memory, and keep the rest
  oc capi generate infra --memory 48Gi | oc apply -f -

  # Workers that are replaced after each change, two at a time, and when they are unhealthy
  oc capi generate app --strategy RollingUpdate --max-surge 2 --health-check | oc apply -f -

  # Six workers over two failure domains
  oc capi generate web --replicas 6 --failure-domain rack-a --failure-domain rack-b

  # Workers that 'oc scale machineset' and the autoscaler can scale
  oc capi generate batch --replicas 1 --machineset | oc apply -f -

  # Like the set gpu, with more memory
  oc capi generate big-gpu --from gpu --replicas 1 --memory 256Gi

  # From a pool definition
  oc capi generate -f pool.yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := poolFlags(cmd)
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "Pool definitions, or a CAPIBridge, and optionally an Infrastructure; - for standard input")
	cmd.Flags().Var(countFlag(0, func(n int32) { flags.Replicas = &n }), "replicas", "Workers over all failure domains; the installer's default is 3")
	cmd.Flags().StringSliceVar(&flags.FailureDomains, "failure-domain", nil, "A failure domain, which gets a MachineDeployment of its own; can be repeated")
	cmd.Flags().Var(identifierFlag(func(id mapiv1.NutanixResourceIdentifier) { flags.Cluster = &id }), "element", "The Prism Element")
	cmd.Flags().Var(identifierFlag(func(id mapiv1.NutanixResourceIdentifier) { flags.Subnets = append(flags.Subnets, id) }), "subnet", "A subnet, the primary one first; can be repeated")
	cmd.Flags().BoolVar(&g.overwrite, "overwrite", false, "Print the pool as if it were new, so that applying it resets every setting that is not given")
	cmd.Flags().StringVar(&g.from, "from", "", "A MachineSet or MachineDeployment whose settings the new pool starts with")
	machineSet := cmd.Flags().Bool("machineset", false, "Put a Machine API MachineSet in front of the pool, for 'oc scale machineset' and the autoscaler")
	outputFormat := output.Flag(cmd, output.YAML, output.YAML, output.JSON)
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		if len(args)+len(files) == 0 {
			return usagef("give a NAME, or pool definitions with -f")
		}
		if cmd.Flags().Changed("machineset") {
			flags.MachineSet = machineSet
		}
		if err := g.readFiles(files); err != nil {
			return err
		}
		switch {
		case len(args) == 1 && len(g.pools) > 1:
			return usagef("NAME cannot rename the %d pools in the files", len(g.pools))
		case len(args) == 1 && len(g.pools) == 1:
			g.pools[0].Name = args[0]
		case len(args) == 1:
			g.pools = []sourcedPool{{WorkerPool: bridgev1.WorkerPool{Name: args[0]}}}
		case len(g.pools) == 0:
			return fmt.Errorf("%s: no pool definition; give a NAME", strings.Join(files, ", "))
		}
		if g.infra == nil {
			if err := g.readCluster(ctx); err != nil {
				return err
			}
		}
		if err := g.findModel(); err != nil {
			return err
		}
		objects, err := g.objects(flags)
		if err != nil {
			return err
		}
		return output.PrintObjects(a.Out, outputFormat, objects)
	})
	return cmd
}

// generation is one run of generate.
type generation struct {
	*app
	pools    []sourcedPool
	infra    *configv1.Infrastructure
	config   *bridgev1.CAPIBridge
	worker   typicalWorker
	existing existingPools
	// overwrite ignores the values of an existing pool.
	overwrite bool
	// from names the set or pool to copy, and model is that in standalone form.
	from  string
	model *convert.Set
}

type sourcedPool struct {
	bridgev1.WorkerPool
	file string
}

// where starts a message about the pool.
func (p sourcedPool) where(name string) string {
	return strings.TrimPrefix(strings.TrimSpace(p.file+": pool "+name), ": ")
}

func (g *generation) readFiles(files []string) error {
	docs, err := (&input.Reader{Stdin: g.In}).Read(files...)
	errs := []error{err}
	for _, doc := range docs {
		switch {
		case isInfrastructure(doc):
			var unreadable decode.Faults
			g.infra, unreadable = decodeInfrastructure(doc)
			errs = append(errs, fieldErrors(doc.String(), unreadable, nil)...)
		case doc.Kind == "CAPIBridge":
			g.config = &bridgev1.CAPIBridge{}
			errs = append(errs, fieldErrors(doc.String(), decodeObject(doc, g.config), nil)...)
			for _, pool := range g.config.Spec.WorkerPools {
				g.pools = append(g.pools, sourcedPool{pool, doc.File})
			}
		case doc.Kind == "MachineDeployment" && doc.APIVersion == clusterv1.GroupVersion.String():
			var md clusterv1.MachineDeployment
			errs = append(errs, fieldErrors(doc.String(), decodeObject(doc, &md), nil)...)
			g.existing.deployments = append(g.existing.deployments, md)
		case doc.Kind == "MachineHealthCheck" && doc.APIVersion == clusterv1.GroupVersion.String():
			var check clusterv1.MachineHealthCheck
			errs = append(errs, fieldErrors(doc.String(), decodeObject(doc, &check), nil)...)
			g.existing.healthChecks = append(g.existing.healthChecks, check)
		case doc.Kind == "MachineSet" && doc.APIVersion == mapiv1beta1.GroupVersion.String() && g.from != "":
			var set mapiv1beta1.MachineSet
			errs = append(errs, fieldErrors(doc.String(), decodeObject(doc, &set), nil)...)
			g.existing.mapiSets = append(g.existing.mapiSets, set)
		case doc.Kind == infrav1.NutanixMachineTemplateKind:
			var template infrav1.NutanixMachineTemplate
			errs = append(errs, fieldErrors(doc.String(), decodeObject(doc, &template), nil)...)
			g.existing.templates = append(g.existing.templates, template)
		default:
			pool, err := decodePool(doc)
			g.pools, errs = append(g.pools, sourcedPool{pool, doc.File}), append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (g *generation) readCluster(ctx context.Context) error {
	if len(g.existing.deployments)+len(g.existing.templates)+len(g.existing.mapiSets)+len(g.existing.healthChecks) > 0 {
		return usagef("MachineSets, MachineDeployments and templates are read from files only offline; add the cluster's Infrastructure, or leave them out")
	}
	c, err := g.connect()
	if err != nil {
		return fmt.Errorf("%w; to work offline, pass the cluster's Infrastructure with -f", err)
	}
	if g.infra, err = fleet.ReadInfrastructure(ctx, c); err != nil || g.infra == nil {
		return cmp.Or(err, errors.New("the cluster has no Infrastructure; is it OpenShift?"))
	}
	if err := g.warnOfOutages(ctx, c); err != nil {
		return err
	}
	config, err := fleet.ReadConfig(ctx, c)
	if err != nil {
		return err
	}
	config = cmp.Or(config, &bridgev1.CAPIBridge{})
	g.config = cmp.Or(g.config, config)
	if g.existing, err = readExistingPools(ctx, c, config, g.infra.Status.InfrastructureName); err != nil {
		return err
	}
	g.worker = g.typicalWorker()
	return nil
}

func (g *generation) objects(flags *bridgev1.WorkerPool) ([]runtime.Object, error) {
	var (
		out  []runtime.Object
		errs []error
	)
	claims, size := workerpool.Claims{}, workerpool.Size{}
	infra := platform.Resolve(g.infra, g.config).Infrastructure
	for _, source := range g.pools {
		pool, fullName := source.WorkerPool, g.fullName(source.Name)
		pool.Name = strings.TrimPrefix(pool.Name, g.infra.Status.InfrastructureName+"-")
		where := source.where(pool.Name)
		if overlayPool(&pool, flags); len(pool.FailureDomains) > 0 && (pool.Cluster != nil || len(pool.Subnets) > 0) {
			g.inputWarningf("%s: its failure domains take the place of its Element and subnets", where)
		}
		if err := size.Add(pool, ptr.Deref(g.config, bridgev1.CAPIBridge{}).Spec.Prism); err != nil {
			return nil, fmt.Errorf("%s: %w", where, err)
		}
		sets, err := g.sets(pool, fullName, infra)
		if err == nil && ptr.Deref(pool.MachineSet, false) {
			err = g.checkAttachable(sets)
		}
		errs = append(errs, fieldErrors(where, nil, err)...)
		errs = append(errs, fieldErrors(where, nil, claims.Claim(sets))...)
		for _, set := range sets {
			check, err := g.healthCheck(pool, set, sets)
			errs = append(errs, fieldErrors(where, nil, err)...)
			for _, warning := range set.Warnings {
				g.inputWarningf("%s: %s", where, warning)
			}
			if out = append(out, set.Template, set.Deployment); check != nil {
				out = append(out, check)
			}
		}
		g.noteUnchecked(pool, sets)
	}
	return out, errors.Join(errs...)
}

// checkAttachable makes the operator's checks, so that a pool does not ask for a MachineSet that it will never get.
func (g *generation) checkAttachable(sets []*convert.Set) error {
	cluster := platform.Resolve(g.infra, g.config)
	switch {
	case cluster.Type != configv1.NutanixPlatformType:
		return fmt.Errorf("machineSet: the cluster's platform is %s, and the Machine API's controllers run only on platform Nutanix; "+
			"leave out --machineset, and scale with 'oc scale machinedeployment'", cluster.Type)
	case g.existing.noMachineAPI:
		return errors.New("machineSet: the cluster lacks the MachineAPI capability, so it has no MachineSets; " +
			"enable that, or leave out --machineset and scale with 'oc scale machinedeployment'")
	}
	for _, set := range sets {
		if _, err := convert.PoolToMachineSet(set, convert.Options{Infrastructure: cluster.Infrastructure}); err != nil {
			return fmt.Errorf("machineSet: MachineDeployment %s has no Machine API form: %s", set.Deployment.Name, err.Error())
		}
	}
	return nil
}

// fullName puts the infrastructure name before a pool's, unless the name is that of a
// set which exists without it, as one that was detached may.
func (g *generation) fullName(name string) string {
	prefix := g.infra.Status.InfrastructureName + "-"
	full := prefix + strings.TrimPrefix(name, prefix)
	exists := func(name string) bool {
		return g.existing.taken(convert.Name(name)) || len(pooledit.Members(name, g.existing.deployments)) > 0
	}
	if !g.overwrite && !exists(full) && exists(name) {
		return name
	}
	return full
}

// sets returns a pool's objects: those that exist, with the given settings changed, or new ones.
func (g *generation) sets(pool bridgev1.WorkerPool, fullName string, infra *configv1.Infrastructure) ([]*convert.Set, error) {
	existing, err := g.existing.find(fullName)
	switch {
	case err != nil:
		return nil, err
	case len(existing.Members) == 0 || g.overwrite:
		return g.newSets(pool, existing, infra)
	case g.from != "":
		return nil, fmt.Errorf("name: %s exists, and --from makes a new pool; choose another name, or add --overwrite to replace its settings", fullName)
	}
	for _, member := range existing.Members {
		if member.Template == nil {
			return nil, unknownSettings(member.Deployment)
		}
	}
	g.inputNotef("%s exists, and keeps every setting that is not given", fullName)
	return existing.Edit(pool, infra)
}

// newSets takes nothing from an existing pool but its names, because a MachineDeployment that is renamed loses its machines.
func (g *generation) newSets(pool bridgev1.WorkerPool, existing pooledit.Pool, infra *configv1.Infrastructure) ([]*convert.Set, error) {
	prism := ptr.Deref(g.config, bridgev1.CAPIBridge{}).Spec.Prism
	if g.model == nil {
		g.withDefaults(&pool, prism, existing)
	}
	build := func(setNames []string) ([]*convert.Set, error) {
		if g.model != nil {
			return pooledit.Copy(g.model, existing.Name, setNames, pool, infra)
		}
		return workerpool.NamedSets(pool, setNames, prism, infra)
	}
	sets, err := build(workerpool.Names(pool, infra.Status.InfrastructureName))
	var warnings []string
	if err == nil && len(existing.Members) > 0 {
		var kept []string
		kept, warnings = existing.KeptNames(sets)
		sets, err = build(kept)
	} else if err == nil && g.overwrite && !g.existing.complete && len(pool.FailureDomains) > 0 {
		err = errors.New("failureDomains: the names of a pool's MachineDeployments cannot be told from this list, and one that is renamed loses its machines; " +
			"add the last output with -f, or leave out --overwrite if the pool is new")
	}
	if err != nil {
		return nil, err
	}
	sets[0].Warnings = append(sets[0].Warnings, warnings...)
	for _, set := range sets {
		md := set.Deployment
		if err := g.existing.refusal(md.Name); err != nil {
			return nil, err
		}
		metav1.SetMetaDataAnnotation(&md.ObjectMeta, names.PoolAnnotation, existing.Name)
		old := g.existing.deployment(md.Name)
		// Leaving this out would reset nothing: the MachineSet would stay, and generate would no longer know the pool.
		if old != nil && pool.MachineSet == nil && old.Annotations[names.MachineSetAnnotation] != "" {
			md.Annotations[names.MachineSetAnnotation] = old.Annotations[names.MachineSetAnnotation]
		}
		switch exists := old != nil; {
		case exists && g.overwrite:
			set.Warnings = append(set.Warnings, fmt.Sprintf(
				"MachineDeployment %s exists; applying this sets its replicas to %d and resets its other settings", md.Name, *md.Spec.Replicas))
		case exists:
			return nil, fmt.Errorf("name: MachineDeployment %s exists, and is not part of this pool; "+
				"change it with 'oc capi generate %s', or choose another name", md.Name, md.Name)
		case !g.existing.complete && !g.overwrite:
			markOffline(set)
		}
	}
	return sets, nil
}

// markOffline says, in an annotation and a warning, that a set was made without knowing whether it exists.
func markOffline(set *convert.Set) {
	md := set.Deployment
	spec, _ := json.Marshal(md.Spec) // An API struct cannot fail to marshal.
	metav1.SetMetaDataAnnotation(&md.ObjectMeta, names.GeneratedOfflineAnnotation, hashname.Append("", string(spec)))
	set.Warnings = append(set.Warnings, fmt.Sprintf("no cluster was read, so this output is only for creating MachineDeployment %s; "+
		"to change one that exists, leave out the Infrastructure, or add the MachineDeployment and its template with -f", md.Name))
}
