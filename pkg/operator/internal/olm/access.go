// Package olm keeps the operator's permissions under OLM to its two namespaces.
//
// A bundle can hold a Role only in the namespace that it is installed in. OLM copies
// a CSV's namespaced permissions into another only in SingleNamespace mode, which the
// console cannot set up and OLM v1 offers only as a preview. Otherwise it grants them
// in every namespace. So the bundle holds the rules for the machines' namespace as a
// ClusterRole with no binding, and the operator binds it there.
package olm

import (
	"context"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// name is that of every object here. It differs from the other copies' roles, which OLM would overwrite.
const name = packaging.OLMDeployment

var subjects = []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: names.OperatorNamespace, Name: names.OperatorServiceAccount}}

// BundleRoles returns the objects that hold the operator's namespaced permissions in a bundle.
func BundleRoles(g components.Grants) []client.Object {
	return append(components.BoundRole(names.OperatorNamespace, name, g.OperatorNamespace, subjects),
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: g.MachineNamespace})
}

// Rules are the cluster-wide permissions that Bind needs.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		components.Rule(rbacv1.GroupName, "clusterroles", "get bind", name),
		components.Rule(rbacv1.GroupName, "rolebindings", "create"),
		components.Rule(rbacv1.GroupName, "rolebindings", "get", name),
		components.Rule(admissionv1.GroupName, "validatingadmissionpolicies validatingadmissionpolicybindings", "get create"),
	}
}

// objects returns the binding, after a policy that refuses any other. RBAC cannot limit
// the right to bind to one namespace. The operator may neither change nor delete the policy.
func objects() []client.Object {
	policy := &admissionv1.ValidatingAdmissionPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{
				ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
					// A binding's role cannot be changed.
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule:       admissionv1.Rule{APIGroups: []string{rbacv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"rolebindings", "clusterrolebindings"}},
				}}},
			},
			MatchConditions: []admissionv1.MatchCondition{{
				Name: "our-role", Expression: fmt.Sprintf("object.roleRef.kind == 'ClusterRole' && object.roleRef.name == '%s'", name),
			}},
			Validations: []admissionv1.Validation{{
				Expression: fmt.Sprintf("has(object.metadata.namespace) && object.metadata.namespace == '%s'", names.MachineNamespace),
				Message:    "clusterrole/" + name + " may be bound only in the namespace " + names.MachineNamespace,
			}},
		},
	}
	return []client.Object{
		policy,
		&admissionv1.ValidatingAdmissionPolicyBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
		},
		&rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name},
			Subjects:   subjects,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
		},
	}
}

// Bind returns once the operator has its permissions in both namespaces, or ctx
// has ended. From then until ctx ends, it makes again whatever is deleted.
func Bind(ctx context.Context, c client.Client) {
	// OLM may start the pod before it has made the roles.
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := createMissing(ctx, c)
		if err == nil {
			err = checkAccess(ctx, c)
		}
		if err != nil {
			ctrl.Log.Info("Waiting for the operator's permissions", "reason", err.Error())
		}
		return err == nil, nil
	})
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := createMissing(ctx, c); err != nil && ctx.Err() == nil {
			ctrl.Log.Error(err, "Repairing the operator's permissions")
		}
	}, time.Minute)
}

// createMissing has the ClusterRole own each object, so that they go when it does.
func createMissing(ctx context.Context, c client.Client) error {
	role := &rbacv1.ClusterRole{}
	if err := c.Get(ctx, client.ObjectKey{Name: name}, role); err != nil {
		return err
	}
	for _, object := range objects() {
		if err := controllerutil.SetOwnerReference(role, object, c.Scheme()); err != nil {
			return err
		}
		err := c.Get(ctx, client.ObjectKeyFromObject(object), object.DeepCopyObject().(client.Object))
		if apierrors.IsNotFound(err) {
			err = client.IgnoreAlreadyExists(c.Create(ctx, object))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkAccess asks the API server, which takes a moment to learn of a binding.
func checkAccess(ctx context.Context, c client.Client) error {
	for _, namespace := range []string{names.OperatorNamespace, names.MachineNamespace} {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "list", Resource: "configmaps"},
		}}
		if err := c.Create(ctx, review); err != nil {
			return err
		}
		if !review.Status.Allowed {
			return fmt.Errorf("rolebinding/%s in %s is missing or not in force", name, namespace)
		}
	}
	return nil
}
