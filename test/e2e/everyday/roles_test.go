package everyday_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capibridge/capibridge/test/e2e"
)

// clusterReader gathers what OpenShift's does, but for OpenShift's own rules, so capibridge's must be enough.
const clusterReader = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-reader}
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {rbac.authorization.k8s.io/aggregate-to-cluster-reader: "true"}
  - matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
`

// roles ends with both sets migrated, by the machine administrator.
func (c *cluster) roles(t *testing.T) {
	g := NewWithT(t)
	as := func(user, line string) e2e.Result {
		return c.Run(t, "oc", append(strings.Fields(line), "--as="+user, "--as-group="+user+"s", "--as-group=system:authenticated")...)
	}
	c.Apply(t, clusterReader)
	c.OC(t, "create", "clusterrolebinding", "readers", "--clusterrole=cluster-reader", "--group=readers")
	c.bindAsTheManualSays(t)
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "cluster-reader"}}
	c.until(t, "cluster-reader has capibridge's kinds", role, func() bool {
		return slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "handovers") })
	})

	worksFully := And(HaveField("ExitCode", 0), HaveField("Stdout", ContainSubstring("worker")),
		Not(HaveField("Stdout", ContainSubstring("forbidden"))), Not(HaveField("Stderr", ContainSubstring("forbidden"))))
	for _, line := range []string{"capi status", "capi plan worker", "get cluster-api,handovers " + inMachines} {
		g.Expect(as("reader", line)).To(worksFully, line)
	}
	g.Expect(as("reader", "capi migrate worker")).To(refused("forbidden"))

	for _, line := range []string{"capi migrate --all", "capi status", "scale machinedeployment worker --replicas=2 --dry-run=server " + inMachines} {
		g.Expect(as("machine-admin", line)).To(worksFully, line)
	}
	g.Expect(as("machine-admin", "delete machinedeployment spare --dry-run=server "+inMachines)).To(HaveField("ExitCode", 0))
	for _, user := range []string{"reader", "machine-admin"} {
		g.Expect(as(user, "get secrets "+inMachines)).To(refused("forbidden"))
		g.Expect(as(user, "label capibridge cluster a=b --dry-run=server")).To(refused("forbidden"))
	}
}

func (c *cluster) bindAsTheManualSays(t *testing.T) {
	g := NewWithT(t)
	page, err := os.ReadFile(filepath.Join(e2e.Checkout(t), "docs", "everyday.md"))
	g.Expect(err).NotTo(HaveOccurred())
	lines := regexp.MustCompile(`(?m)^oc (create \w*rolebinding .*)$`).FindAllStringSubmatch(string(page), -1)
	g.Expect(lines).NotTo(BeEmpty())
	for _, line := range lines {
		c.OC(t, strings.Fields(line[1])...)
	}
}
