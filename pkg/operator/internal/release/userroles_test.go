package release

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestRolesForPeopleReachNoCredentialAndNoControllersState(t *testing.T) {
	g := NewWithT(t)
	for _, rule := range readerRules() {
		g.Expect(rule.Verbs).To(ConsistOf("get", "list", "watch"))
		g.Expect(rule.Resources).NotTo(ContainElement(BeElementOf("secrets", "configmaps", "*")))
	}
	closed := strings.Fields("* secrets capibridges handovers clusters nutanixclusters externalcontrolplanes")
	for _, rule := range machineAdminRules() {
		g.Expect(rule.Resources).NotTo(ContainElement(Or(BeElementOf(closed), HaveSuffix("/status"))))
	}
}
