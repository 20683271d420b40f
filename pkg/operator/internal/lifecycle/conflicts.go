package lifecycle

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// findConflicts looks for someone else's Cluster API, and for a second copy of the operator.
func (r *reconciler) findConflicts(ctx context.Context, s *scope, inv *inventory) error {
	err := r.client.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: packaging.OLMDeployment}, &appsv1.Deployment{})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	s.olmCopy = err == nil && !r.OLM

	const fix = ". No set will be migrated. Remove it, or set spec.managementState to Removed in capibridge/cluster"
	core, err := r.otherCore(ctx)
	if err != nil {
		return err
	}
	if core != "" {
		s.conflict = &cause{"AnotherClusterAPI", "another Cluster API core is installed, with " + core + fix}
		return nil
	}
	var foreign []string
	for _, c := range components.CRDs().Components {
		live := metadataOf(crdKind)
		if err := r.client.Get(ctx, client.ObjectKeyFromObject(c.Object), live); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		if !isOurs(live, inv.find(refOf(c.Object))) {
			foreign = append(foreign, live.Name)
		}
	}
	if len(foreign) > 0 {
		s.conflict = &cause{"ForeignCRDs", "something else installed the CRDs " + strings.Join(foreign, ", ") + ", which capibridge will not alter" + fix}
	}
	return nil
}

// otherCore finds another Cluster API core by the webhook that every core serves, whatever it is called and wherever it runs.
func (r *reconciler) otherCore(ctx context.Context) (string, error) {
	configurations := &admissionv1.ValidatingWebhookConfigurationList{}
	if err := r.client.List(ctx, configurations); err != nil {
		return "", err
	}
	var found []string
	for _, configuration := range configurations.Items {
		for _, hook := range configuration.Webhooks {
			if hook.Name == "validation.machine.cluster.x-k8s.io" && configuration.Name != components.WebhookConfiguration {
				found = append(found, "validatingwebhookconfiguration/"+configuration.Name)
			}
		}
	}
	slices.Sort(found)
	return strings.Join(found, ", "), nil
}

func (r *reconciler) hasCRD(ctx context.Context, name string) (bool, error) {
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, metadataOf(crdKind))
	return err == nil, client.IgnoreNotFound(err)
}
