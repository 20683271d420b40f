// Package provider_test runs the provider's binary under its own RBAC, beside
// Cluster API core. Its many fault stories are in its controllers' own tests.
package provider_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

const (
	ns            = names.MachineNamespace
	wrongPassword = "stale-Pa55word-71d0"
	apiKey        = "api-key-5e0c93b7a1"
)

func TestProvider(t *testing.T) {
	if onChosenReleases(t) {
		return
	}
	c := e2e.Start(t, e2e.Options{
		MachineSets: []*mapiv1beta1.MachineSet{e2e.MachineSet("worker", 0)},
		Args:        map[string][]string{e2e.Provider: {"--v=10"}},
	})
	migrate(t, c)
	scale := func(t *testing.T, n int) {
		c.OC(t, "scale", "machinedeployment", "worker", "-n", ns, fmt.Sprint("--replicas=", n))
	}

	t.Run("a refusal that quotes the request is reported and then recovers", func(t *testing.T) {
		restore := c.Prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 422, Echo: true, Times: prismsim.Always})
		scale(t, 1)
		awaitMachine(t, c, infrav1.InvalidSpecReason)
		c.DoctorFinds(t, infrav1.InvalidSpecReason)
		restore()
		c.WaitForDeployment(t, "worker", 1)
	})

	t.Run("a kill in mid-create makes one VM", func(t *testing.T) {
		c.Prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Drop: true, SlowTask: 2 * time.Second})
		scale(t, 2)
		c.Eventually(t, "Prism has the request", func() error {
			if c.Prism.PendingFaults() > 0 {
				return errors.New("not yet")
			}
			return nil
		})
		c.Kill(t, e2e.Provider)
		c.WaitForDeployment(t, "worker", 2)
		NewWithT(t).Expect(c.Prism.VMs()).To(HaveLen(2))
	})

	t.Run("a wrong password is rationed and a corrected Secret takes effect", func(t *testing.T) {
		g := NewWithT(t)
		setCredentials(t, c, `[{"type":"basic_auth","data":{"prismCentral":{"username":"admin","password":"`+wrongPassword+`"}}}]`)
		c.Eventually(t, "the NutanixCluster says so", func() error {
			var cluster infrav1.NutanixCluster
			g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: c.Name}, &cluster)).To(Succeed())
			return hasReason(cluster.Status.Conditions, infrav1.PrismCentralAvailableCondition, infrav1.CredentialsRejectedReason)
		})
		scale(t, 4)
		awaitMachine(t, c, infrav1.CredentialsRejectedReason)
		c.DoctorFinds(t, infrav1.CredentialsRejectedReason)
		g.Expect(c.Metrics(t, e2e.Provider)).To(MatchRegexp(`(?m)^capibridge_prism_credentials_rejected [1-9]`))
		var cluster clusterv1.Cluster
		g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: c.Name}, &cluster)).To(Succeed())
		g.Expect(meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterInfrastructureReadyCondition)).To(BeTrue(), "health checks need it")

		c.Prism.AddAPIKey(apiKey)
		setCredentials(t, c, `[{"type":"api_key","data":{"prismCentral":{"apiKey":"`+apiKey+`"}}}]`)
		c.WaitForDeployment(t, "worker", 4)
		g.Expect(c.Prism.FailedLogins()).To(BeNumerically("<=", 3))
		g.Expect(c.Metrics(t, e2e.Provider)).To(And(
			MatchRegexp(`(?m)^capibridge_machine_provision_duration_seconds_count [1-9]`),
			ContainSubstring(`capibridge_prism_requests_total{api="v4",code="401"`)))
	})

	t.Run("templates report their capacity", func(t *testing.T) {
		NewWithT(t).Expect(c.OC(t, "get", "nutanixmachinetemplates", "-n", ns, "-o", "jsonpath={.items[0].status.capacity}")).
			To(And(ContainSubstring(`"cpu"`), ContainSubstring(`"memory"`)))
	})

	t.Run("VMs with volumes are deleted", func(t *testing.T) {
		g := NewWithT(t)
		c.Prism.AttachVolumeGroup(c.Prism.VMs()[0].UUID, "pvc")
		scale(t, 0)
		c.WaitForDeployment(t, "worker", 0)
		g.Expect(c.Prism.VMs()).To(BeEmpty())
		g.Expect(c.Prism.VolumeGroups()).To(HaveLen(1))
	})

	t.Run("nothing shows credentials or user data", func(t *testing.T) {
		g := NewWithT(t)
		logs := c.Logs(t, e2e.Provider)
		events := c.OC(t, "get", "events", "-n", ns, "-o", "json")
		g.Expect(logs).To(And(ContainSubstring("Called Prism Central"), ContainSubstring("secrets/nutanix-credentials")), "the log is at its most verbose")
		g.Expect(events).To(And(ContainSubstring("Prism Central refused the VM"), ContainSubstring("VMCreated"), ContainSubstring("VMDeleted")))

		// The watcher has searched every version of every status, and the logs as they grew.
		for where, text := range map[string]string{
			"the log": logs, "events": events, "metrics": c.Metrics(t, e2e.Provider),
			"statuses": c.OC(t, "get", "nutanixclusters,nutanixpreflights,nutanixmachinetemplates", "-n", ns, "-o", "json"),
		} {
			c.Invariants.Scan(where, text)
			for _, secret := range []string{
				prismsim.Password, wrongPassword, apiKey, sandbox.UserDataCanary, "NTNX_IAM_SESSION",
				base64.StdEncoding.EncodeToString([]byte(`{"ignition":`)),
			} {
				g.Expect(strings.Contains(text, secret)).To(BeFalse(), "%s shows %s", where, secret)
			}
		}
	})
}

func migrate(t *testing.T, c *e2e.Cluster) {
	c.Eventually(t, "the set can move", func() error {
		if plan := c.Run(t, "oc", "capi", "plan", "worker"); plan.ExitCode != 0 {
			return errors.New(plan.Stdout + plan.Stderr)
		}
		return nil
	})
	c.OC(t, "capi", "migrate", "worker")
}

// setCredentials uses oc apply, which copies the data into an annotation too.
func setCredentials(t *testing.T, c *e2e.Cluster, text string) {
	c.Invariants.AddSecret(wrongPassword)
	c.Invariants.AddSecret(apiKey)
	c.Apply(t, fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":%q,"name":%q},"type":%q,"stringData":{"credentials":%q}}`,
		ns, names.DefaultCredentialsSecret, corev1.SecretTypeOpaque, text))
}

func hasReason(conditions []metav1.Condition, kind, reason string) error {
	if c := meta.FindStatusCondition(conditions, kind); c == nil || c.Reason != reason {
		return fmt.Errorf("%s is %+v", kind, c)
	}
	return nil
}

func awaitMachine(t *testing.T, c *e2e.Cluster, reason string) {
	t.Helper()
	c.Eventually(t, "a NutanixMachine is "+reason, func() error {
		var machines infrav1.NutanixMachineList
		if err := c.Client.List(t.Context(), &machines); err != nil {
			return err
		}
		err := errors.New("there is none")
		for _, m := range machines.Items {
			if err = hasReason(m.Status.Conditions, infrav1.ReadyCondition, reason); err == nil {
				break
			}
		}
		return err
	})
}
