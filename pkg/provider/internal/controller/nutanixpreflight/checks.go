package nutanixpreflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// maxNamed is how many missing VMs a message lists.
const maxNamed = 5

var accessFixes = map[string]string{
	infrav1.WaitingForClusterReason:     "Wait for the operator to create the Cluster, and see its status if it does not.",
	infrav1.NotConfiguredReason:         "Set the address of Prism Central.",
	infrav1.CredentialsMissingReason:    "Create or correct the credentials Secret.",
	infrav1.CredentialsRejectedReason:   "Put a working password or API key in the credentials Secret, and unlock the account if it is locked.",
	infrav1.PermissionDeniedReason:      "Give the Prism account the permission that it lacks.",
	infrav1.CertificateNotTrustedReason: "Add Prism Central's certificate authority to the cluster's trust bundle, and use an address that its certificate names.",
}

func noAccess(wait *vm.Wait) []infrav1.NutanixPreflightCheck {
	const skipped, fix = "not checked, for want of access to Prism Central", "Mend " + infrav1.PreflightPrismAccess + " first."
	return []infrav1.NutanixPreflightCheck{
		{
			Name: infrav1.PreflightPrismAccess, Message: wait.Message,
			Fix: cmp.Or(accessFixes[wait.Reason], "Check the address of Prism Central, the proxy, and the route from the control-plane nodes."),
		},
		{Name: infrav1.PreflightVMs, Message: skipped, Fix: fix},
		{Name: infrav1.PreflightTemplate, Message: skipped, Fix: fix},
	}
}

// check returns every check's result, or the error that kept them from being made.
func (r *Reconciler) check(ctx context.Context, object *infrav1.NutanixPreflight) ([]infrav1.NutanixPreflightCheck, error) {
	cluster, err := r.Config.Cluster(ctx, client.ObjectKey{Namespace: object.Namespace, Name: object.Spec.ClusterName})
	if err != nil {
		return nil, err
	}
	nutanixCluster, err := r.Config.NutanixCluster(ctx, cluster)
	if err != nil {
		return nil, err
	}
	template, err := r.template(ctx, object)
	if err != nil {
		return nil, err
	}
	userData, err := r.checkUserData(ctx, object, template)
	if err != nil {
		return nil, err
	}
	acct, err := r.Config.Account(ctx, nutanixCluster, template.Spec.Template.Spec.CredentialsSecret)
	if err != nil {
		return nil, err
	}
	if err := r.checkAccess(ctx, acct); err != nil {
		return nil, err
	}

	vms, err := checkVMs(ctx, acct, object.Spec.ProviderIDs)
	if err != nil {
		return nil, err
	}
	resolves, err := r.checkTemplate(ctx, acct, object, nutanixCluster, template)
	access := infrav1.NutanixPreflightCheck{Name: infrav1.PreflightPrismAccess, Passed: true, Message: "Prism Central accepts the credentials"}
	return append([]infrav1.NutanixPreflightCheck{access, vms, resolves}, userData...), err
}

// template returns an empty one if there is none. It waits while the cache has yet to show the one that was asked about.
func (r *Reconciler) template(ctx context.Context, object *infrav1.NutanixPreflight) (*infrav1.NutanixMachineTemplate, error) {
	spec, template := object.Spec, &infrav1.NutanixMachineTemplate{}
	if spec.TemplateName == "" {
		return template, nil
	}
	err := r.Client.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: spec.TemplateName}, template)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	behind := spec.TemplateUID != "" && (template.UID != spec.TemplateUID || template.Generation < spec.TemplateGeneration)
	if behind || apierrors.IsNotFound(err) && r.Clock.Since(object.CreationTimestamp.Time) < failingSlot {
		return nil, vm.Waiting("", failingSlot, "the template may be on its way")
	}
	return template, nil
}

func (r *Reconciler) checkAccess(ctx context.Context, acct *account.Account) error {
	if _, err := acct.RecentClusters(ctx, accessLife); err != nil {
		return err
	}
	return r.logins.get(r.Clock, acct, func() (time.Duration, error) {
		if err := acct.VerifyPassword(ctx); err != nil {
			return account.FastSlot, err
		}
		return accessLife, nil
	})
}

func checkVMs(ctx context.Context, acct *account.Account, providerIDs []string) (infrav1.NutanixPreflightCheck, error) {
	var refs []prism.VMRef
	var missing []string
	for _, id := range providerIDs {
		if uuid := vm.ParseProviderID(id); uuid != "" {
			refs = append(refs, prism.VMRef{UUID: uuid})
		} else {
			missing = append(missing, id)
		}
	}
	for _, ref := range refs {
		acct.ExpectVMs(ref, func() []prism.VMRef { return refs })
		_, err := acct.VM(ctx, ref, account.IdleSlot)
		if errors.Is(err, prism.ErrNotFound) {
			// One false answer should not hold up a migration.
			_, err = acct.ReadVM(ctx, ref.UUID)
		}
		if errors.Is(err, prism.ErrNotFound) {
			missing = append(missing, infrav1.ProviderIDPrefix+ref.UUID)
		} else if err != nil {
			return infrav1.NutanixPreflightCheck{}, err
		}
	}

	check := infrav1.NutanixPreflightCheck{Name: infrav1.PreflightVMs, Passed: len(missing) == 0, Message: fmt.Sprintf("%d of %d VMs exist", len(providerIDs)-len(missing), len(providerIDs))}
	if !check.Passed {
		check.Message += "; Prism Central does not have " + strings.Join(missing[:min(len(missing), maxNamed)], ", ")
		check.Fix = "Delete each Machine whose VM is gone. If the VM exists, check that the Prism account can see it."
	}
	return check, nil
}

func (r *Reconciler) checkTemplate(
	ctx context.Context, acct *account.Account, object *infrav1.NutanixPreflight, nutanixCluster *infrav1.NutanixCluster, template *infrav1.NutanixMachineTemplate,
) (infrav1.NutanixPreflightCheck, error) {
	check := infrav1.NutanixPreflightCheck{Name: infrav1.PreflightTemplate}
	switch {
	case object.Spec.TemplateName == "":
		check.Passed, check.Message = true, "there is no template to check"
		return check, nil
	case template.Name == "":
		check.Message, check.Fix = "NutanixMachineTemplate "+object.Spec.TemplateName+" does not exist", "Create the template."
		return check, nil
	}

	req := vm.Request{
		Spec: &template.Spec.Template.Spec, FailureDomain: object.Spec.FailureDomain,
		ClusterID: object.Spec.ClusterName, CreateIfMissing: nutanixCluster.Spec.CreateIfMissing, KubernetesVersion: object.Spec.Version,
	}
	var err error
	if req.Placement, err = r.Config.Placement(ctx, nutanixCluster, req.FailureDomain); err == nil {
		err = vm.Check(ctx, acct, req)
	}
	if wait := vm.Explain(err); wait != nil && wait.Reason == infrav1.InvalidSpecReason {
		check.Message, check.Fix = wait.Message, "Correct the set's providerSpec or the pool's template, or create what it names in Prism Central."
		return check, nil
	}
	check.Passed, check.Message = true, "everything that the template names exists"
	return check, err
}
