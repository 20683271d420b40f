package everyday_test

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

var server = metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: names.PluralNamesServer}

func apiService() *apiregistrationv1.APIService {
	return &apiregistrationv1.APIService{ObjectMeta: metav1.ObjectMeta{Name: names.PluralNamesAPIService}}
}

func (c *cluster) configure(t *testing.T, spec string) {
	t.Helper()
	c.OC(t, "patch", "capibridge", "cluster", "--type=merge", "-p", `{"spec":`+spec+`}`)
}

// reports waits until the condition has a reason. With "", it waits until there is no such condition.
func (c *cluster) reports(t *testing.T, reason string) {
	t.Helper()
	config := &bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: names.Config}}
	c.until(t, fmt.Sprintf("the reason for plural names is %q", reason), config, func() bool {
		found := meta.FindStatusCondition(config.Status.Conditions, bridgev1.PluralNamesCondition)
		return config.Status.ObservedGeneration == config.Generation && (found == nil && reason == "" || found != nil && found.Reason == reason)
	})
}

// pluralsReach waits until a user whose oc has no stale cache finds the group by a plural.
func (c *cluster) pluralsReach(t *testing.T, group string) {
	t.Helper()
	c.Eventually(t, "plurals reach "+group, func() error {
		got := c.Run(t, "oc", "get", "machinesets", "spare", inMachines, "-o=name", "--cache-dir="+t.TempDir())
		if got != (e2e.Result{Stdout: "machineset." + group + "/spare\n"}) {
			return fmt.Errorf("oc gives %+v", got)
		}
		return nil
	})
}

func (c *cluster) turnPluralNamesOn(t *testing.T) {
	t.Helper()
	c.configure(t, `{"pluralNames":"MachineAPI"}`)
	c.reports(t, bridgev1.AsExpectedReason)
	c.pluralsReach(t, "machine.openshift.io")
}

func (c *cluster) replicasLost(t *testing.T) {
	g, registered := NewWithT(t), apiService()
	g.Expect(c.Client.Get(t.Context(), client.ObjectKeyFromObject(registered), registered)).To(Succeed())
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: server}
	c.until(t, "one pod may be evicted", budget, func() bool { return budget.Status.DisruptionsAllowed == 1 })
	pods := &corev1.PodList{}
	g.Expect(c.Client.List(t.Context(), pods, client.InNamespace(server.Namespace), client.MatchingLabels(budget.Spec.Selector.MatchLabels))).To(Succeed())
	g.Expect(pods.Items).To(HaveLen(2))
	g.Expect(pods.Items[0].Spec.NodeName).NotTo(Equal(pods.Items[1].Spec.NodeName))

	// With the control plane cordoned, the evicted pod's successor cannot start.
	const controlPlane = "--selector=node-role.kubernetes.io/master"
	evict := func(pod *corev1.Pod) error {
		return c.Client.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{})
	}
	c.OC(t, "adm", "cordon", controlPlane)
	g.Expect(evict(&pods.Items[0])).To(Succeed())
	g.Expect(evict(&pods.Items[1])).To(MatchError(ContainSubstring("disruption budget")))
	c.untilGone(t, &pods.Items[0])
	deployment := &appsv1.Deployment{ObjectMeta: server}
	c.until(t, "one pod is left", deployment, func() bool { return deployment.Status.AvailableReplicas == 1 })
	// A status for a later generation shows that the operator has looked.
	c.configure(t, `{"prism":{"api":"v4"}}`)
	c.reports(t, bridgev1.AsExpectedReason)
	c.prints(t, "True "+string(registered.UID), "get", "apiservice", registered.Name, "-o=jsonpath={.status.conditions[0].status} {.metadata.uid}")
	c.OC(t, "get", "--raw", "/apis/"+names.PluralNamesGroup+"/"+names.PluralNamesVersion)

	g.Expect(c.Client.Delete(t.Context(), &pods.Items[1])).To(Succeed())
	c.reports(t, "ServerUnavailable")
	c.untilGone(t, registered)
	c.pluralsReach(t, "cluster.x-k8s.io")

	c.OC(t, "adm", "uncordon", controlPlane)
	c.reports(t, bridgev1.AsExpectedReason)
}

// expectWithdrawnFirst checks the operator's deletions since a number of writes.
func (c *cluster) expectWithdrawnFirst(t *testing.T, since int) {
	t.Helper()
	c.untilGone(t, &corev1.ServiceAccount{ObjectMeta: server})
	deletions := slices.DeleteFunc(c.Writes(t)[since:], func(w sandbox.APIRequest) bool {
		return w.Verb != "delete" || !c.RunsAs(e2e.Operator, w.User) || w.Name != names.PluralNamesServer && w.Name != names.PluralNamesAPIService
	})
	g := NewWithT(t)
	g.Expect(deletions).To(ContainElement(HaveField("Resource", "deployments")))
	g.Expect(deletions[0].Resource).To(Equal("apiservices"))
	c.untilGone(t, apiService())
}

func (c *cluster) backToDefault(t *testing.T) {
	since := len(c.Writes(t))
	c.configure(t, `{"pluralNames":null}`)
	c.reports(t, "")
	c.expectWithdrawnFirst(t, since)
	c.pluralsReach(t, "cluster.x-k8s.io")
}

func (c *cluster) namespaceDeleted(t *testing.T) {
	c.turnPluralNamesOn(t)
	c.OC(t, "delete", inOperator, "deployment/"+e2e.Operator, "--cascade=foreground")
	c.pluralsReach(t, "machine.openshift.io")

	c.OC(t, "delete", "namespace", names.OperatorNamespace, "--wait=false")
	c.untilGone(t, apiService())
	c.untilGone(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.OperatorNamespace}})
}
