package lifecycle

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

func withMachineAPI(t *testing.T) *openShift {
	c := runningOpenShift(t)
	c.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.OperatorNamespace}},
		&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "machinesets.machine.openshift.io"}})
	return c
}

func (c *openShift) setPluralNames(api bridgev1.PluralNames) {
	edit(c, &bridgev1.CAPIBridge{}, "", names.Config, func(config *bridgev1.CAPIBridge) { config.Spec.PluralNames = api })
}

func pluralNamesServer() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: names.PluralNamesServer}}
}

func TestThePluralNamesServerStaysUntilItsAPIServiceIsGone(t *testing.T) {
	for name, end := range map[string]func(*openShift){
		"a removal":   func(c *openShift) { c.setState(bridgev1.Removed) },
		"the default": func(c *openShift) { c.setPluralNames(bridgev1.PluralNamesClusterAPI) },
	} {
		t.Run(name, func(t *testing.T) {
			c := withMachineAPI(t)
			registered := components.PluralNamesAPIService()
			registered.CreationTimestamp = metav1.NewTime(c.clock.Now())
			c.add(registered)
			c.setPluralNames(bridgev1.PluralNamesMachineAPI)
			c.Expect(c.r.Reconcile(c.ctx, ctrl.Request{})).Error().NotTo(HaveOccurred())
			c.Expect(c.exists(components.PluralNamesAPIService())).To(BeTrue())

			working := c.r.plurals.Client
			c.r.plurals.Client = interceptor.NewClient(c.store, interceptor.Funcs{
				Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
					return errors.New("the API server is away")
				},
			})
			end(c)
			c.Expect(c.r.Reconcile(c.ctx, ctrl.Request{})).Error().To(MatchError(ContainSubstring(names.PluralNamesAPIService)))
			c.Expect(c.exists(pluralNamesServer())).To(BeTrue())

			c.r.plurals.Client = working
			c.settle()
			c.Expect([]bool{c.exists(components.PluralNamesAPIService()), c.exists(pluralNamesServer())}).To(HaveEach(false))
		})
	}
}

func TestPluralNamesThatDoNotWorkAreReportedForAsLongAsTheyAreAskedFor(t *testing.T) {
	c := withMachineAPI(t)
	c.Expect(c.condition(bridgev1.PluralNamesCondition)).To(BeNil())
	c.Expect(c.exists(pluralNamesServer())).To(BeFalse())

	// No aggregator runs here, so the APIService never becomes available.
	c.setPluralNames(bridgev1.PluralNamesMachineAPI)
	c.settle()
	c.Expect(c.condition(bridgev1.PluralNamesCondition)).To(HaveField("Reason", "ServerUnreachable"))
	c.Expect(c.condition(bridgev1.DegradedCondition)).To(HaveField("Reason", "PluralNamesUnavailable"))

	c.setPluralNames(bridgev1.PluralNamesClusterAPI)
	c.settle()
	c.Expect(c.condition(bridgev1.PluralNamesCondition)).To(BeNil())
	c.Expect(c.condition(bridgev1.DegradedCondition)).To(HaveField("Reason", asExpected))
}
