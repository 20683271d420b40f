package lifecycle

import (
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

func ours(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{components.ManagedByLabel: components.ManagedBy}}
}

func TestAnUpgradePrunesWhatIsRetiredButNoCRDAndNothingOfAnothers(t *testing.T) {
	c := installedCluster(t)
	retired := &corev1.Service{ObjectMeta: ours("retired")}
	anothers := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "replaced-by-someone-else", UID: "theirs"}}
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: ours("crd")}
	c.addToInstalledRelease(retired, anothers, crd)

	c.Expect(c.install("2")).To(HaveField("RolledOut", true))
	c.Expect(c.exists(retired)).To(BeFalse())
	c.Expect(c.exists(anothers)).To(BeTrue())
	c.Expect(c.exists(crd)).To(BeTrue())
	c.Expect(c.writes).NotTo(ContainElement(HaveSuffix(components.PolicyProbeName)), "no policy was retired")
}

func TestARetiredPolicyGoesOnlyOnceTheOthersAreInForce(t *testing.T) {
	c := installedCluster(t)
	policy, binding := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: ours("old")}, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: ours("old")}
	probePolicy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: ours(components.PolicyProbeName)}
	probeBinding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: ours(components.PolicyProbeName)}
	c.addToInstalledRelease(policy, binding)
	waits := func(why string) {
		t.Helper()
		c.Expect(c.install("2")).To(And(HaveField("RolledOut", false), HaveField("Waiting", ContainSubstring("enforce the new admission policies"))), why)
		c.Expect(c.exists(policy) && c.exists(binding)).To(BeTrue(), why)
	}
	waits("the API server has not loaded the probe")

	c.loadPolicyProbe()
	successor := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: ours("capibridge-fence")}
	c.Expect(c.store.Delete(t.Context(), successor)).To(Succeed())
	waits("a policy was written after the probe that the API server has")

	c.loadPolicyProbe()
	c.failing = "probe"
	c.Expect(c.install("2")).To(HaveField("Err", MatchError(ContainSubstring("probing the admission policies"))))
	c.Expect(c.exists(policy) && c.exists(binding)).To(BeTrue(), "another error is no proof")

	c.failing = ""
	c.Expect(c.install("2")).To(HaveField("RolledOut", true))
	c.Expect(c.exists(successor)).To(BeTrue())
	c.Expect([]bool{c.exists(policy), c.exists(binding), c.exists(probePolicy), c.exists(probeBinding)}).To(HaveEach(BeFalse()))
}
