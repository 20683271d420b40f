package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/input"
	"github.com/capibridge/capibridge/pkg/internal/platform"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

func (a *app) generateCommand() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:   "generate NAME | -f FILE",
		Short: "Print a MachineDeployment and its template for new workers",
		Long: `Print a MachineDeployment and its NutanixMachineTemplate, from flags or from pool definitions.
They are named <infrastructure name>-NAME, and need no Machine API object. Nothing is applied.

A pool definition is one entry of a CAPIBridge's spec.workerPools; flags are laid over it. The Prism
Element, subnets and image default to the CAPIBridge's, and then to those of the cluster's workers.
If the files include an Infrastructure, no cluster is contacted.`,
		Example: `  # Two infrastructure Nodes
  oc capi generate infra --replicas 2 --memory 32Gi \
    --node-label node-role.kubernetes.io/infra= --taint node-role.kubernetes.io/infra:NoSchedule | oc apply -f -

  # Six workers over two failure domains
  oc capi generate web --replicas 6 --failure-domain rack-a --failure-domain rack-b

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
	output := outputFlag(cmd, formatYAML, formatYAML, formatJSON)
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		if len(args)+len(files) == 0 {
			return usagef("give a NAME, or pool definitions with -f")
		}
		g := &generation{app: a}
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
		objects, err := g.objects(flags)
		if err != nil {
			return err
		}
		return printObjects(a.Out, output, objects)
	})
	return cmd
}

// generation is one run of generate.
type generation struct {
	*app
	pools  []sourcedPool
	infra  *configv1.Infrastructure
	config *bridgev1.CAPIBridge
	// worker is how the cluster's workers are made, if it has any.
	worker mapiv1.NutanixMachineProviderConfig
	// taken says which kind of object has each name already.
	taken map[string]string
}

type sourcedPool struct {
	bridgev1.WorkerPool
	file string
}

func (g *generation) readFiles(files []string) error {
	docs, err := (&input.Reader{Stdin: g.In}).Read(files...)
	errs := []error{err}
	for _, doc := range docs {
		switch {
		case isInfrastructure(doc):
			var unreadable convert.FieldErrors
			g.infra, unreadable = decodeInfrastructure(doc)
			errs = append(errs, fieldErrors(doc.String(), unreadable, nil)...)
		case doc.Kind == "CAPIBridge":
			g.config = &bridgev1.CAPIBridge{}
			errs = append(errs, fieldErrors(doc.String(), decodeObject(doc, g.config), nil)...)
			for _, pool := range g.config.Spec.WorkerPools {
				g.pools = append(g.pools, sourcedPool{pool, doc.File})
			}
		default:
			pool, err := decodePool(doc)
			g.pools, errs = append(g.pools, sourcedPool{pool, doc.File}), append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (g *generation) readCluster(ctx context.Context) error {
	c, err := g.connect()
	if err != nil {
		return fmt.Errorf("%w; to work offline, pass the cluster's Infrastructure with -f", err)
	}
	if g.infra, err = readInfrastructure(ctx, c); err != nil || g.infra == nil {
		return cmp.Or(err, errors.New("the cluster has no Infrastructure; is it OpenShift?"))
	}
	if g.config == nil {
		g.config = &bridgev1.CAPIBridge{}
		if err := c.Get(ctx, client.ObjectKey{Name: names.Config}, g.config); err != nil && !absent(err) {
			return fmt.Errorf("reading the CAPIBridge: %w", err)
		}
	}
	var (
		sets        mapiv1beta1.MachineSetList
		deployments clusterv1.MachineDeploymentList
		templates   infrav1.NutanixMachineTemplateList
	)
	if err := cmp.Or(list(ctx, c, "MachineSets", &sets), list(ctx, c, "MachineDeployments", &deployments), list(ctx, c, "NutanixMachineTemplates", &templates)); err != nil {
		return err
	}

	g.taken = map[string]string{}
	for _, set := range sets.Items {
		g.taken[convert.Name(set.Name)] = "MachineSet"
	}
	for i, md := range deployments.Items {
		at := slices.IndexFunc(templates.Items, func(t infrav1.NutanixMachineTemplate) bool {
			return t.Name == md.Spec.Template.Spec.InfrastructureRef.Name
		})
		if at < 0 || g.taken[md.Name] != "" {
			continue
		}
		g.taken[md.Name] = "MachineDeployment"
		options := convert.Options{Form: convert.Bridged, Infrastructure: platform.Resolve(g.infra, g.config).Infrastructure}
		if set, err := convert.ToMachineSet(&convert.Set{Deployment: &deployments.Items[i], Template: &templates.Items[at]}, options); err == nil {
			sets.Items = append(sets.Items, *set)
		}
	}
	g.worker = typicalWorker(sets.Items, g.infra.Status.InfrastructureName)
	return nil
}

// typicalWorker prefers the installer's own sets, and passes over Windows.
func typicalWorker(sets []mapiv1beta1.MachineSet, cluster string) mapiv1.NutanixMachineProviderConfig {
	rank := func(set mapiv1beta1.MachineSet) bool { return strings.HasPrefix(set.Name, cluster+"-worker") }
	var out mapiv1.NutanixMachineProviderConfig
	sets = slices.DeleteFunc(slices.Clone(sets), func(set mapiv1beta1.MachineSet) bool {
		return set.Spec.Template.Labels[names.MAPIOSLabel] == "Windows" || !convert.IsNutanix(set.Spec.Template.Spec.ProviderSpec)
	})
	if len(sets) > 0 {
		chosen := sets[max(0, slices.IndexFunc(sets, rank))]
		// Whatever is used from it is checked with the pool.
		_, _ = convert.Decoder{FoldCase: true}.Decode(chosen.Spec.Template.Spec.ProviderSpec.Value.Raw, &out, nil)
	}
	return out
}

// withDefaults fills in, from the cluster's workers, what neither the pool nor the CAPIBridge says.
func (g *generation) withDefaults(pool *bridgev1.WorkerPool, prism bridgev1.Prism) {
	if pool.Image == nil && g.worker.Image.Type != "" {
		pool.Image = &g.worker.Image
	}
	if len(pool.FailureDomains) > 0 {
		return
	}
	noElement, noSubnets := pool.Cluster == nil && prism.Cluster == nil, len(pool.Subnets)+len(prism.Subnets) == 0
	if domain := ptr.Deref(g.worker.FailureDomain, mapiv1.NutanixFailureDomainReference{}).Name; domain != "" && noElement && noSubnets {
		pool.FailureDomains = []string{domain}
		g.notef("note: pool %s goes in failure domain %s, as other workers do; choose with --failure-domain", pool.Name, domain)
		return
	}
	if noElement && g.worker.Cluster.Type != "" {
		pool.Cluster = &g.worker.Cluster
	}
	if noSubnets {
		pool.Subnets = g.worker.Subnets
	}
}

func (g *generation) objects(flags *bridgev1.WorkerPool) ([]runtime.Object, error) {
	infra := platform.Resolve(g.infra, g.config).Infrastructure
	prism := ptr.Deref(g.config, bridgev1.CAPIBridge{}).Spec.Prism
	var (
		out  []runtime.Object
		errs []error
		made []string
	)
	for _, source := range g.pools {
		pool := source.WorkerPool
		pool.Name = strings.TrimPrefix(pool.Name, infra.Status.InfrastructureName+"-")
		where := strings.TrimPrefix(source.file+": pool "+pool.Name, ": ")
		if overlayPool(&pool, flags); len(pool.FailureDomains) > 0 && (pool.Cluster != nil || len(pool.Subnets) > 0) {
			g.notef("warning: %s: its failure domains take the place of its Element and subnets", where)
		}
		g.withDefaults(&pool, prism)
		sets, err := workerpool.Sets(pool, prism, infra)
		errs = append(errs, fieldErrors(where, nil, err)...)
		for _, set := range sets {
			name := set.Deployment.Name
			switch {
			case slices.Contains(made, name):
				errs = append(errs, fmt.Errorf("%s: name: another pool also gives a MachineDeployment named %s", where, name))
			case g.taken[name] == "MachineSet":
				errs = append(errs, fmt.Errorf("%s: name: %s is a Machine API MachineSet; choose another name, or move it with 'oc capi migrate'", where, name))
			case g.taken[name] != "":
				g.notef("warning: %s: MachineDeployment %s exists; applying this sets its replicas to %d and changes its template", where, name, *set.Deployment.Spec.Replicas)
			}
			for _, warning := range set.Warnings {
				g.notef("warning: %s: %s", where, warning)
			}
			made, out = append(made, name), append(out, set.Template, set.Deployment)
		}
	}
	return out, errors.Join(errs...)
}
