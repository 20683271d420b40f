// Package movable labels the Secrets and ConfigMaps that a namespace's machines refer to, so
// that clusterctl move takes them along. An owner reference would do that too, but
// would have them deleted with one cluster while another, or their author, still wants them.
package movable

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
)

// Label makes clusterctl move an object that no Cluster owns.
const Label = "clusterctl.cluster.x-k8s.io/move"

// Reconciler reconciles a namespace at a time, which is what clusterctl moves.
type Reconciler struct {
	Client client.Client
	// Filter limits the objects whose references count.
	Filter config.WatchFilter
}

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(_ context.Context, mgr ctrl.Manager) error {
	namespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: o.GetNamespace()}}}
	})
	b := ctrl.NewControllerManagedBy(mgr).Named("movable").
		WatchesMetadata(&corev1.Secret{}, namespace).
		WatchesMetadata(&corev1.ConfigMap{}, namespace)
	for _, referrer := range []client.Object{
		&infrav1.NutanixCluster{}, &infrav1.NutanixMachine{}, &infrav1.NutanixMachineTemplate{}, &clusterv1.Machine{}, &clusterv1.MachineSet{},
	} {
		b = b.Watches(referrer, namespace, builder.WithPredicates(config.OrWatchLabelChanged(predicate.GenerationChangedPredicate{})))
	}
	return b.Complete(r)
}

// Reconcile implements reconcile.Reconciler. It never removes the label, which may be an administrator's.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	found, err := r.references(ctx, req.Namespace)
	if err != nil {
		return ctrl.Result{}, err
	}
	var errs []error
	for ref := range found {
		if err := r.label(ctx, req.Namespace, ref); client.IgnoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("labelling %s %s: %w", ref.kind, ref.name, err))
		}
	}
	return ctrl.Result{}, errors.Join(errs...)
}

func (r *Reconciler) label(ctx context.Context, namespace string, ref reference) error {
	object := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: ref.kind}}
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.name}, object); err != nil {
		return err
	}
	// What has an owner moves if that does, whatever its labels.
	if len(object.OwnerReferences) > 0 || metav1.HasLabel(object.ObjectMeta, Label) {
		return nil
	}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(ref.kind))
	before := object.DeepCopy()
	metav1.SetMetaDataLabel(&object.ObjectMeta, Label, "")
	return r.Client.Patch(ctx, object, client.MergeFrom(before))
}

type reference struct{ kind, name string }

type references map[reference]bool

// references includes those of templates and sets, since a set that is scaled to zero needs them later.
func (r *Reconciler) references(ctx context.Context, namespace string) (references, error) {
	var (
		clusters        infrav1.NutanixClusterList
		nutanixMachines infrav1.NutanixMachineList
		templates       infrav1.NutanixMachineTemplateList
		machines        clusterv1.MachineList
		sets            clusterv1.MachineSetList
	)
	options := []client.ListOption{client.InNamespace(namespace), client.UnsafeDisableDeepCopy}
	if r.Filter != "" {
		options = append(options, client.MatchingLabels{clusterv1.WatchLabel: string(r.Filter)})
	}
	for _, list := range []client.ObjectList{&clusters, &nutanixMachines, &templates, &machines, &sets} {
		if err := r.Client.List(ctx, list, options...); err != nil {
			return nil, err
		}
	}
	found := references{}
	for i := range clusters.Items {
		found.addPrismCentral(clusters.Items[i].Spec.PrismCentral)
	}
	for i := range nutanixMachines.Items {
		found.addVM(&nutanixMachines.Items[i].Spec)
	}
	for i := range templates.Items {
		found.addVM(&templates.Items[i].Spec.Template.Spec)
	}
	for i := range machines.Items {
		found.addUserData(&machines.Items[i].Spec)
	}
	for i := range sets.Items {
		found.addUserData(&sets.Items[i].Spec.Template.Spec)
	}
	return found, nil
}

func (found references) add(kind, name string) {
	if name != "" {
		found[reference{kind, name}] = true
	}
}

func (found references) addPrismCentral(central *infrav1.NutanixPrismEndpoint) {
	if central == nil {
		return
	}
	if ref := central.CredentialRef; ref != nil {
		found.add(infrav1.SecretKind, ref.Name)
	}
	if ref := central.AdditionalTrustBundle; ref != nil && ref.Kind == infrav1.NutanixTrustBundleKindConfigMap {
		found.add(string(ref.Kind), ref.Name)
	}
}

func (found references) addVM(spec *infrav1.NutanixMachineSpec) {
	if ref := spec.CredentialsSecret; ref != nil {
		found.add(infrav1.SecretKind, ref.Name)
	}
	if ref := spec.BootstrapRef; ref != nil && ref.Kind == infrav1.BootstrapRefKindSecret {
		found.add(infrav1.SecretKind, ref.Name)
	}
}

// addUserData leaves out another provider's machines, and data that a bootstrap provider owns.
func (found references) addUserData(spec *clusterv1.MachineSpec) {
	kind := spec.InfrastructureRef.Kind
	if (kind == infrav1.NutanixMachineKind || kind == infrav1.NutanixMachineTemplateKind) && !spec.Bootstrap.ConfigRef.IsDefined() {
		found.add(infrav1.SecretKind, ptr.Deref(spec.Bootstrap.DataSecretName, ""))
	}
}
