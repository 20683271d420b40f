package alerting

import (
	"context"
	"errors"
	"os"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/capibridge/capibridge/api/names"
)

func TestTheRuleIsInstalledRepairedAndRemoved(t *testing.T) {
	g, ctx, c := NewWithT(t), t.Context(), fake.NewClientBuilder().Build()
	install := func() *unstructured.Unstructured {
		rule := emptyRule()
		g.Expect(InstallOperatorDown(ctx, c)).To(Succeed())
		g.Expect(c.Get(ctx, client.ObjectKeyFromObject(rule), rule)).To(Succeed())
		return rule
	}
	first := install()
	g.Expect(first.GetOwnerReferences()).To(BeEmpty())
	g.Expect(first.GetNamespace()).NotTo(Equal(names.OperatorNamespace))
	g.Expect(first.MarshalJSON()).To(ContainSubstring(`"alert":"CAPIBridgeOperatorDown"`))
	g.Expect(install()).To(Equal(first), "nothing is written when nothing has changed")

	emptied := first.DeepCopy()
	delete(emptied.Object, "spec")
	g.Expect(c.Update(ctx, emptied)).To(Succeed())
	g.Expect(install().Object["spec"]).To(Equal(first.Object["spec"]))

	for range 2 {
		g.Expect(RemoveOperatorDown(ctx, c)).To(Succeed())
		g.Expect(c.Get(ctx, client.ObjectKeyFromObject(first), emptyRule())).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
	}
}

func TestOnlyAClusterWithNoMonitoringIsPassedOver(t *testing.T) {
	for failure, want := range map[error]OmegaMatcher{&meta.NoKindMatchError{}: Succeed(), errors.New("timed out"): HaveOccurred()} {
		c := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
			Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
				return failure
			},
			Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error { return failure },
		}).Build()
		NewWithT(t).Expect(InstallOperatorDown(t.Context(), c)).To(want)
		NewWithT(t).Expect(RemoveOperatorDown(t.Context(), c)).To(want)
	}
}

func TestTheAlertHasARunbookAndNeedsNoMetricOfOurs(t *testing.T) {
	g, alert := NewWithT(t), operatorDown()
	g.Expect(os.ReadFile("../../../../docs/runbooks/" + alert.Name + ".md")).To(HavePrefix("# " + alert.Name + "\n"))
	g.Expect(alert.Expr).NotTo(ContainSubstring("capibridge_"))
}
