package command

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

const operatorName = names.OperatorServiceAccount

func inOperatorNamespace(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: name, Labels: map[string]string{packaging.NameLabel: name}}
}

// startComponents gives each a Deployment, a pod, and a Lease that stays fresh for longer than any test.
func (c *cluster) startComponents() {
	for name, lease := range map[string]string{
		operatorName: operatorName, names.CoreServiceAccount: names.CoreLease, names.ProviderServiceAccount: names.ProviderServiceAccount,
	} {
		deployment := &appsv1.Deployment{ObjectMeta: inOperatorNamespace(name)}
		if name != operatorName {
			deployment.Labels[packaging.ManagedByLabel] = packaging.ManagedBy
		}
		c.create(deployment)
		c.create(&corev1.Pod{ObjectMeta: inOperatorNamespace(name), Status: runningSince(-24 * time.Hour)})
		c.create(&coordinationv1.Lease{ObjectMeta: inOperatorNamespace(lease), Spec: renewedIn(time.Hour)})
	}
}

func runningSince(d time.Duration) corev1.PodStatus {
	running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(d))}
	return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: running}}}}
}

func renewedIn(d time.Duration) coordinationv1.LeaseSpec {
	return coordinationv1.LeaseSpec{HolderIdentity: new("pod"), RenewTime: &metav1.MicroTime{Time: time.Now().Add(d)}}
}

func (c *cluster) replace(o client.Object) {
	c.remove(o)
	c.create(o)
}

func (c *cluster) remove(o client.Object) {
	c.Expect(c.store.Delete(c.t.Context(), o)).To(Succeed())
}

func (c *cluster) scaleToZero(name string) {
	c.replace(&appsv1.Deployment{ObjectMeta: inOperatorNamespace(name), Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}})
}

func (c *cluster) status(args ...string) (report statusReport) {
	got := c.run(append([]string{"status"}, args...)...)
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(yaml.Unmarshal([]byte(got.out), &report)).To(Succeed())
	return report
}

func TestEveryCommandSaysThatTheOperatorIsDown(t *testing.T) {
	operator := func() metav1.ObjectMeta { return inOperatorNamespace(operatorName) }
	for cause, stop := range map[string]func(*cluster){
		"is scaled to 0":     func(c *cluster) { c.scaleToZero(operatorName) },
		"has no Deployment":  func(c *cluster) { c.remove(&appsv1.Deployment{ObjectMeta: operator()}) },
		"has no running pod": func(c *cluster) { c.replace(&corev1.Pod{ObjectMeta: operator()}) },
		"held its Lease has ended": func(c *cluster) {
			c.replace(&corev1.Pod{ObjectMeta: operator(), Status: runningSince(2 * time.Hour)})
		},
		"Lease was last renewed": func(c *cluster) {
			c.replace(&coordinationv1.Lease{ObjectMeta: operator(), Spec: renewedIn(-time.Minute)})
		},
		"has taken its Lease": func(c *cluster) { c.remove(&coordinationv1.Lease{ObjectMeta: operator()}) },
	} {
		t.Run(cause, func(t *testing.T) {
			c := newCluster(t)
			c.addSet("worker")
			c.Expect(c.run("migrate", "worker").code).To(BeZero())
			stop(c)
			c.writes = 0
			for line, code := range map[string]int{
				"status": exitDone, "status worker -o wide": exitDone, "version": exitDone, "generate pool": exitDone, "status typo": exitFailed,
				"plan --all": exitFailed, "migrate worker": exitFailed, "rollback --all": exitFailed, "rollback worker --dry-run": exitFailed,
				"detach worker --wait=false": exitFailed, "uninstall": exitFailed,
			} {
				got := c.run(strings.Fields(line)...)
				c.Expect(got.err).To(And(ContainSubstring("the operator is not running: "), ContainSubstring(cause), ContainSubstring("rollback-without-operator.md")), line)
				c.Expect(got.code).To(Equal(code), line)
			}
			c.Expect(c.writes).To(BeZero())
			c.Expect(c.run("status").out).To(MatchRegexp(`ClusterAPI +2 +2 +2 +0 +Unknown +the operator is not running\n`))
			for _, format := range []string{"json", "yaml"} {
				c.Expect(c.status("-o", format).Problems).To(ConsistOf(HaveField("Reason", "OperatorNotRunning")))
			}
		})
	}
}

func TestOLMsCopyCountsOnlyOnceTheOtherIsGone(t *testing.T) {
	c := newCluster(t)
	c.create(&appsv1.Deployment{ObjectMeta: inOperatorNamespace(packaging.OLMDeployment)})
	c.scaleToZero(operatorName)
	c.Expect(c.status("-o", "json").Problems).To(HaveLen(1))
	c.remove(&appsv1.Deployment{ObjectMeta: inOperatorNamespace(operatorName)})
	c.Expect(c.status("-o", "json").Problems).To(BeEmpty())
}

func TestStatusSaysThatCoreOrTheProviderIsDown(t *testing.T) {
	for name, want := range map[string]string{names.CoreServiceAccount: "Cluster API core is not running", names.ProviderServiceAccount: "the provider is not running"} {
		c := newCluster(t)
		c.addSet("migrated")
		c.addSet("old")
		c.Expect(c.run("migrate", "migrated").code).To(BeZero())
		c.scaleToZero(name)
		report := c.status("-o", "yaml")
		c.Expect(report.Problems).To(ConsistOf(HaveField("Message", HavePrefix(want))))
		c.Expect(report.Items).To(HaveExactElements(HaveField("Message", want), HaveField("Message", "")))
		c.Expect(c.run("rollback", "migrated", "--dry-run").err).To(HavePrefix("warning: " + want))
	}
}

func TestACommandWaitsForAnOperatorThatIsRestarting(t *testing.T) {
	c, looks := newCluster(t), 0
	c.addSet("worker")
	c.replace(&coordinationv1.Lease{ObjectMeta: inOperatorNamespace(operatorName)})
	c.listError = func(list client.ObjectList) error {
		if _, ok := list.(*coordinationv1.LeaseList); ok {
			if looks++; looks == 3 {
				c.replace(&coordinationv1.Lease{ObjectMeta: inOperatorNamespace(operatorName), Spec: renewedIn(time.Hour)})
			}
		}
		return nil
	}
	got := c.run("migrate", "worker")
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(got.err).To(HavePrefix("warning: the operator is not running; waiting"))
}

func TestAWaitEndsWhenSomeoneStopsTheOperator(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.holdIn["worker"] = bridgev1.PhaseFencing
	c.onPhase = func(string, bridgev1.Phase) { c.scaleToZero(operatorName) }
	got := c.run("migrate", "worker", "--timeout", "0")
	c.Expect(got.code).To(Equal(exitFailed))
	c.Expect(got.err).To(And(ContainSubstring("the request stands, but the operator is not running"), Not(ContainSubstring("carries on"))))
	c.Expect(get[mapiv1beta1.MachineSet](c, "worker").Annotations).To(HaveKeyWithValue(names.AuthoritativeAPIAnnotation, "ClusterAPI"))
}

func TestAUserWhoMayNotSeeTheOperatorIsToldSoAndCanGoOn(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.listError = func(list client.ObjectList) error {
		if _, ok := list.(*appsv1.DeploymentList); ok {
			return apierrors.NewForbidden(schema.GroupResource{Resource: "deployments"}, "", errors.New("no"))
		}
		return nil
	}
	got := c.run("migrate", "worker")
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(got.err).To(HavePrefix("warning: cannot tell whether the operator"))
	c.Expect(c.status("-o", "json").Problems).To(ConsistOf(HaveField("Reason", "ComponentsUnknown")))
}

func TestALeaseIsJudgedByTheAPIServersClock(t *testing.T) {
	g, clock, theirs := NewWithT(t), &serverClock{}, time.Now().Add(-48*time.Hour)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", theirs.UTC().Format(http.TimeFormat))
	}))
	defer server.Close()
	response, err := (&http.Client{Transport: clock.wrap(server.Client().Transport)}).Get(server.URL)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(response.Body.Close()).To(Succeed())
	g.Expect(clock.Now()).To(BeTemporally("~", theirs, time.Hour))
}

func TestAnOperatorThatHasGivenWayIsIdleAndNotBroken(t *testing.T) {
	c := newCluster(t)
	c.remove(&appsv1.Deployment{ObjectMeta: inOperatorNamespace(names.CoreServiceAccount)})
	c.create(&bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: names.Config}, Status: bridgev1.CAPIBridgeStatus{Conditions: []metav1.Condition{
		{Type: bridgev1.AvailableCondition, Status: "True", Reason: "MultiClusterEngine", Message: "capibridge is idle"},
		{Type: bridgev1.ConflictingCondition, Status: "True", Reason: "MultiClusterEngine"},
	}}})
	c.Expect(c.status("-o", "json").Problems).To(ConsistOf(HaveField("Reason", "Idle")))
}
