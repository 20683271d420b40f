package nutanixpreflight

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// secretVersion has no version if the Secret does not exist.
type secretVersion struct {
	key     client.ObjectKey
	version string
}

// checkUserData returns no check if no Secret is named. It reads each version of a Secret once, and keeps only the verdict.
func (r *Reconciler) checkUserData(ctx context.Context, object *infrav1.NutanixPreflight, template *infrav1.NutanixMachineTemplate) ([]infrav1.NutanixPreflightCheck, error) {
	key := client.ObjectKey{Namespace: object.Namespace, Name: object.Spec.DataSecretName}
	if ref := template.Spec.Template.Spec.BootstrapRef; ref != nil {
		if key.Name = ref.Name; ref.Kind != infrav1.BootstrapRefKindSecret {
			return nil, nil
		}
	}
	if key.Name == "" {
		return nil, nil
	}
	secret := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	if err := r.Client.Get(ctx, key, secret); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	err := r.userData.get(r.Clock, secretVersion{key, secret.ResourceVersion}, func() (time.Duration, error) {
		_, err := r.Config.UserData(ctx, key)
		// A Secret that is missing costs no request, and may have come since it was looked for.
		if secret.ResourceVersion == "" || err != nil && vm.Explain(err) == nil {
			return 0, err
		}
		return unchanging, err
	})
	check := infrav1.NutanixPreflightCheck{Name: infrav1.PreflightUserData, Passed: true, Message: "Secret " + key.Name + " has user data"}
	if wait := vm.Explain(err); wait != nil {
		check.Passed, check.Message, check.Fix, err = false, wait.Message, "Create the Secret, with the key userData, or name another.", nil
	}
	return []infrav1.NutanixPreflightCheck{check}, err
}
