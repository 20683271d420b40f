package templates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// arrivalGrace is how long a template that has not been seen in use waits for its MachineDeployment to be applied or restored.
const arrivalGrace = time.Hour

// collector deletes the generated templates that nothing names. What it knows
// is only in memory, so a restart or a restore makes it wait longer, never less.
type collector struct {
	client client.Client
	api    client.Reader
	clock  clock.PassiveClock
	grace  time.Duration

	seen map[types.UID]sighting
	// deleted names those that have been deleted, and not used since. If one is back, some tool declares it.
	deleted sets.Set[string]
}

// sighting is what is known of one template.
type sighting struct {
	// pool is the last MachineDeployment that named it.
	pool string
	used bool
	// unusedSince is zero while it is in use.
	unusedSince time.Time
}

func newCollector(c client.Client, api client.Reader, clock clock.PassiveClock, grace time.Duration) *collector {
	return &collector{client: c, api: api, clock: clock, grace: grace, deleted: sets.New[string]()}
}

func (c *collector) setup(mgr ctrl.Manager) error {
	always := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return []ctrl.Request{{}} })
	changed := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.LabelChangedPredicate{}))
	b := ctrl.NewControllerManagedBy(mgr).Named("unused-templates")
	for _, kind := range []client.Object{
		&infrav1.NutanixMachineTemplate{}, &infrav1.NutanixPreflight{}, &clusterv1.Cluster{}, &clusterv1.MachineDeployment{}, &clusterv1.MachineSet{},
	} {
		b = b.Watches(kind, always, changed)
	}
	return b.Complete(c)
}

func (c *collector) Reconcile(ctx context.Context, _ ctrl.Request) (result ctrl.Result, _ error) {
	var templates infrav1.NutanixMachineTemplateList
	if err := c.client.List(ctx, &templates, inNamespace, client.UnsafeDisableDeepCopy); err != nil {
		return result, err
	}
	users, err := readUsers(ctx, c.client)
	if err != nil {
		return result, err
	}
	now, seen := c.clock.Now(), map[types.UID]sighting{}
	var expired []*infrav1.NutanixMachineTemplate
	for i := range templates.Items {
		template := &templates.Items[i]
		s := c.seen[template.UID]
		if pool, used := users.named[template.Name]; used {
			s = sighting{pool: cmp.Or(pool, s.pool), used: true}
			c.deleted.Delete(template.Name)
		} else if s.unusedSince.IsZero() || users.paused {
			s.unusedSince = now
		}
		seen[template.UID] = s
		if s.unusedSince.IsZero() || !generated(template, s.pool) || anothers(template) || c.deleted.Has(template.Name) {
			continue
		}
		grace := arrivalGrace
		if s.used {
			grace = c.grace
		}
		if left := s.unusedSince.Add(grace).Sub(now); left <= 0 {
			expired = append(expired, template.DeepCopy())
		} else if result.RequeueAfter == 0 || left < result.RequeueAfter {
			result.RequeueAfter = left
		}
	}
	c.seen = seen
	if err := c.delete(ctx, expired); err != nil {
		return ctrl.Result{}, err
	}
	return result, nil
}

// delete asks the API server first, as the cache may lack a MachineDeployment that has just been applied.
func (c *collector) delete(ctx context.Context, expired []*infrav1.NutanixMachineTemplate) error {
	for _, template := range expired {
		users, err := readUsers(ctx, c.api)
		if err != nil {
			return err
		}
		if _, used := users.named[template.Name]; used || users.paused {
			continue
		}
		err = c.client.Delete(ctx, template, client.Preconditions{UID: &template.UID, ResourceVersion: &template.ResourceVersion})
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting NutanixMachineTemplate %s: %w", template.Name, err)
		}
		c.deleted.Insert(template.Name)
		ctrl.LoggerFrom(ctx).Info("Deleted an unused template", "NutanixMachineTemplate", template.Name)
	}
	return nil
}

// users is what needs templates.
type users struct {
	// named has each template that something names, with a MachineDeployment that does, if any.
	named map[string]string
	// paused is true while a Cluster is, as it is during clusterctl's restores.
	paused bool
}

func readUsers(ctx context.Context, from client.Reader) (u users, _ error) {
	var (
		clusters    clusterv1.ClusterList
		deployments clusterv1.MachineDeploymentList
		machineSets clusterv1.MachineSetList
		preflights  infrav1.NutanixPreflightList
	)
	list := func(into client.ObjectList) error {
		return from.List(ctx, into, inNamespace, client.UnsafeDisableDeepCopy)
	}
	if err := errors.Join(list(&clusters), list(&deployments), list(&machineSets), list(&preflights)); err != nil {
		return u, fmt.Errorf("looking for the users of templates: %w", err)
	}
	u.paused = slices.ContainsFunc(clusters.Items, func(c clusterv1.Cluster) bool { return ptr.Deref(c.Spec.Paused, false) })
	u.named = map[string]string{}
	for i := range machineSets.Items {
		u.named[machineSets.Items[i].Spec.Template.Spec.InfrastructureRef.Name] = ""
	}
	for i := range preflights.Items {
		u.named[preflights.Items[i].Spec.TemplateName] = ""
	}
	for i := range deployments.Items {
		d := &deployments.Items[i]
		// An annotation that cannot be read names nothing that undo could go back to.
		previous, _ := workerpool.PreviousTemplate(d)
		working, _ := workerpool.WorkingTemplate(d)
		for _, template := range []*workerpool.Template{new(workerpool.TemplateOf(&d.Spec.Template.Spec)), previous, working} {
			if template != nil {
				u.named[template.Name] = d.Name
			}
		}
	}
	return u, nil
}

// generated says whether a template has the name that capibridge gives its content. That begins with its pool's name, or as much as fits.
func generated(template *infrav1.NutanixMachineTemplate, pool string) bool {
	prefix, vm := template.Name[:max(strings.LastIndex(template.Name, "-"), 0)], template.Spec.Template.Spec
	return template.Name == hashname.Template(prefix, vm) || template.Name == hashname.Template(pool, vm)
}

// anothers says whether the bridge, an owner, or a tool that applies manifests decides how long a template lives.
func anothers(template *infrav1.NutanixMachineTemplate) bool {
	claims := func(key string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return slices.Contains([]string{names.HandoverLabel, "app.kubernetes.io/instance", "app.kubernetes.io/managed-by"}, key) ||
			slices.ContainsFunc([]string{"argoproj.io", "fluxcd.io", "helm.sh", "open-cluster-management.io", "applyset.kubernetes.io"},
				func(tool string) bool { return strings.HasSuffix("."+domain, "."+tool) })
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(template.Labels)), claims) || slices.ContainsFunc(slices.Collect(maps.Keys(template.Annotations)), claims) ||
		slices.ContainsFunc(template.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind != clusterv1.ClusterKind })
}
