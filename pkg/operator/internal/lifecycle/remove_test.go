package lifecycle

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

func TestARemovalLeavesAPodItsRightsUntilItHasStopped(t *testing.T) {
	c := runningOpenShift(t)
	core := metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: names.CoreServiceAccount}
	pod, account := &corev1.Pod{ObjectMeta: core}, &corev1.ServiceAccount{ObjectMeta: core}
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: core.Namespace, Name: "capibridge-" + core.Name}}
	pod.Labels = map[string]string{components.NameLabel: core.Name}
	c.add(pod)

	c.setState(bridgev1.Removed)
	c.settle()
	c.Expect(c.exists(&appsv1.Deployment{ObjectMeta: core})).To(BeFalse())
	c.Expect([]bool{c.exists(account), c.exists(role)}).To(HaveEach(BeTrue()))
	c.Expect(c.condition(bridgev1.ProgressingCondition).Message).To(ContainSubstring("pod/" + pod.Name))

	c.Expect(c.store.Delete(c.ctx, pod)).To(Succeed())
	c.Expect(c.settle()).To(ContainElement("Available=True/Removed"))
	c.Expect([]bool{c.exists(account), c.exists(role)}).To(HaveEach(BeFalse()))
}
