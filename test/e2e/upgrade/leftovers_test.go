package upgrade_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

const (
	ours        = "--selector=app.kubernetes.io/managed-by=capibridge-operator"
	objectsFile = "hack/oldest-supported-objects"

	// setGuard refuses the deletion of a migrated MachineSet. retiredName is what an older release might have called it.
	setGuard    = "capibridge-front-sets"
	retiredName = "capibridge-retired"
)

// inventory is the operator's record of what it has installed.
type inventory struct {
	stored  *corev1.ConfigMap
	Version string              `json:"version"`
	Image   string              `json:"image"`
	Objects []map[string]string `json:"objects"`
}

func (c cluster) inventory(t *testing.T) *inventory {
	g, inv := NewWithT(t), &inventory{stored: &corev1.ConfigMap{}}
	g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: names.OperatorNamespace, Name: "capibridge-inventory"}, inv.stored)).To(Succeed())
	g.Expect(json.Unmarshal([]byte(inv.stored.Data["inventory"]), inv)).To(Succeed())
	return inv
}

// list has a line such as "Role namespace/name" for each object.
func (inv *inventory) list() (lines []string) {
	for _, object := range inv.Objects {
		lines = append(lines, object["kind"]+" "+path.Join(object["namespace"], object["name"]))
	}
	slices.Sort(lines)
	return lines
}

// checkObjectsFile keeps true the list that a unit test compares with what is installed now.
func (c cluster) checkObjectsFile(t *testing.T) {
	g := NewWithT(t)
	data, err := os.ReadFile(filepath.Join(e2e.Checkout(t), objectsFile))
	g.Expect(err).NotTo(HaveOccurred())
	installed := strings.Join(c.inventory(t).list(), "\n") + "\n"
	g.Expect(string(data) == installed).To(BeTrue(), "%s should list what the oldest supported release installs:\n%s", objectsFile, installed)
}

// checkNothingIsLeftBehind compares what has the operator's label with what this release says that it installs.
func (c cluster) checkNothingIsLeftBehind(t *testing.T) {
	g, operator := NewWithT(t), &configv1.ClusterOperator{}
	const clusterScoped = "crds,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"
	var labelled metav1.PartialObjectMetadataList
	g.Expect(json.Unmarshal([]byte(c.OC(t, "get", "--all-namespaces", ours, "-o=json",
		clusterScoped+",deployments,services,configmaps,serviceaccounts,networkpolicies,roles,rolebindings")), &labelled)).To(Succeed())
	g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Name: names.ClusterOperator}, operator)).To(Succeed())

	var found []string
	for _, object := range labelled.Items {
		if object.Name != "capibridge-inventory" {
			found = append(found, object.Kind+" "+path.Join(object.Namespace, object.Name))
		}
		// The inventory is inherited from the old release, but the related objects are this one's own.
		if object.Namespace == "" {
			g.Expect(operator.Status.RelatedObjects).To(ContainElement(HaveField("Name", object.Name)), "a %s is left behind", object.Kind)
		}
	}
	g.Expect(found).To(ConsistOf(c.inventory(t).list()))
}

// plantOlderObjects makes the installed release one that has setGuard under
// retiredName, a ServiceAccount of that name, and another role for the provider.
// It leaves no operator running, since that would undo it.
func (c cluster) plantOlderObjects(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	c.OC(t, "delete", "deployment", e2e.Operator, "--namespace="+names.OperatorNamespace)
	c.Eventually(t, "the operator has stopped", func() error {
		if len(c.Instances(e2e.Operator)) > 0 {
			return errors.New("it runs")
		}
		return nil
	})

	policy, binding := &admissionv1.ValidatingAdmissionPolicy{}, &admissionv1.ValidatingAdmissionPolicyBinding{}
	g.Expect(errors.Join(c.Client.Get(ctx, client.ObjectKey{Name: setGuard}, policy), c.Client.Get(ctx, client.ObjectKey{Name: setGuard}, binding))).To(Succeed())
	retired := metav1.ObjectMeta{Name: retiredName, Labels: policy.Labels}
	binding.Spec.PolicyName = retiredName
	for _, object := range []client.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: retired, Spec: policy.Spec},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: retired, Spec: binding.Spec},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: retiredName, Labels: policy.Labels}},
		// A release that retires a name has this permission in its own role.
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "delete-retired"}, Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{admissionv1.GroupName}, Resources: []string{"*"}, ResourceNames: []string{retiredName}, Verbs: []string{"delete"},
		}}},
	} {
		g.Expect(c.Client.Create(ctx, object)).To(Succeed())
	}
	c.OC(t, "create", "clusterrolebinding", "delete-retired", "--clusterrole=delete-retired", "--serviceaccount="+names.OperatorNamespace+":"+e2e.Operator)
	c.OC(t, "patch", "clusterrole", e2e.Provider, "--type=json", "-p", `[{"op":"add","path":"/rules/-","value":{"apiGroups":["older"],"resources":["x"],"verbs":["get"]}}]`)
	g.Expect(errors.Join(c.Client.Delete(ctx, binding), c.Client.Delete(ctx, policy))).To(Succeed())

	inv := c.inventory(t)
	inv.Objects = append(slices.DeleteFunc(inv.Objects, func(object map[string]string) bool { return object["name"] == setGuard }),
		map[string]string{"apiVersion": admissionv1.SchemeGroupVersion.String(), "kind": "ValidatingAdmissionPolicy", "name": retiredName},
		map[string]string{"apiVersion": admissionv1.SchemeGroupVersion.String(), "kind": "ValidatingAdmissionPolicyBinding", "name": retiredName},
		map[string]string{"apiVersion": "v1", "kind": "ServiceAccount", "namespace": names.OperatorNamespace, "name": retiredName},
	)
	data, err := json.Marshal(inv)
	g.Expect(err).NotTo(HaveOccurred())
	inv.stored.Data["inventory"] = string(data)
	g.Expect(c.Client.Update(ctx, inv.stored)).To(Succeed())
	c.waitUntilSetIsGuardedBy(t, retiredName)
}

func (c cluster) waitUntilSetIsGuardedBy(t *testing.T, policy string) {
	c.Eventually(t, policy+" guards the set", func() error {
		if err := c.Client.Delete(t.Context(), e2e.MachineSet(set, 0), client.DryRunAll); err == nil || !strings.Contains(err.Error(), "'"+policy+"'") {
			return fmt.Errorf("deleting it gives: %w", err)
		}
		return nil
	})
}

// operatorRequests returns a function that lists what the operator has tried to
// change since this call, as "create validatingadmissionpolicies/name 201".
func (c cluster) operatorRequests(t *testing.T) func() []string {
	all := func() []sandbox.APIRequest {
		requests, err := c.APIRequests()
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return requests
	}
	start := len(all())
	return func() (lines []string) {
		for _, r := range all()[start:] {
			if c.RunsAs(e2e.Operator, r.User) && (r.IsWrite() || r.DryRun) {
				lines = append(lines, fmt.Sprintf("%s %s/%s %d", r.Verb, r.Resource, r.Name, r.Code))
			}
		}
		return lines
	}
}

// checkAccessPrecedesPods fails if a permission or a policy was applied after a Deployment was changed.
func checkAccessPrecedesPods(t *testing.T, requests []string) {
	g := NewWithT(t)
	first := slices.IndexFunc(requests, func(line string) bool { return strings.HasPrefix(line, "update deployments/") })
	g.Expect(first).To(BeNumerically(">=", 0), "no Deployment was updated")
	g.Expect(requests[first:]).NotTo(ContainElement(And(
		MatchRegexp(`^(create|update) (\w*role|serviceaccounts|validatingadmissionpolic)`), Not(ContainSubstring("/capibridge-policy-probe ")),
	)))
}

// checkRetirement fails unless the planted policy went after the API server had shown that it enforced its successor.
func checkRetirement(t *testing.T, requests []string) {
	g := NewWithT(t)
	firstDelete := slices.IndexFunc(requests, func(line string) bool {
		return strings.HasPrefix(line, "delete ") && strings.Contains(line, retiredName)
	})
	g.Expect(firstDelete).To(BeNumerically(">=", 0), "nothing retired was deleted")
	g.Expect(strings.Join(requests[:firstDelete], "\n")).To(MatchRegexp(
		`(?s)create validatingadmissionpolicies/%[1]s 201.*create validatingadmissionpolicybindings/%[1]s 201.*create configmaps/capibridge-policy-probe 422`, setGuard))
}
