package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// fakeCluster stores objects, makes CRDs and Deployments ready at once, and
// enforces the policy probe only as it was when loadPolicyProbe was last called.
type fakeCluster struct {
	*WithT
	ctx   context.Context
	store client.WithWatch
	r     *reconciler

	// writes has each create and update that succeeded, as "Kind namespace/name".
	writes []string
	// failing is an object whose writes fail, in the same form, or "probe" for the dry run.
	failing string

	probePolicy  admissionv1.ValidatingAdmissionPolicy
	probeBinding admissionv1.ValidatingAdmissionPolicyBinding
}

func emptyCluster(t *testing.T) *fakeCluster {
	c, scheme := &fakeCluster{WithT: NewWithT(t), ctx: t.Context()}, runtime.NewScheme()
	c.Expect(errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), apiregistrationv1.AddToScheme(scheme), configv1.Install(scheme),
		mapiv1beta1.Install(scheme), clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme), bridgev1.AddToScheme(scheme))).To(Succeed())
	c.store = fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&bridgev1.CAPIBridge{}).
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, clientgoscheme.Codecs.UniversalDecoder())).Build()
	intercepted := interceptor.NewClient(c.store, interceptor.Funcs{
		Create: func(ctx context.Context, _ client.WithWatch, object client.Object, options ...client.CreateOption) error {
			if slices.Contains(options, client.CreateOption(client.DryRunAll)) {
				return c.admit(object)
			}
			object.SetUID(uuid.NewUUID())
			return c.write(object, func() error { return c.store.Create(ctx, object) })
		},
		Update: func(ctx context.Context, _ client.WithWatch, object client.Object, _ ...client.UpdateOption) error {
			return c.write(object, func() error { return c.store.Update(ctx, object) })
		},
	})
	c.r = &reconciler{client: intercepted, reader: intercepted}
	return c
}

// installedCluster has release 1 rolled out.
func installedCluster(t *testing.T) *fakeCluster {
	c := emptyCluster(t)
	c.Expect(c.install("1")).To(Equal(installResult{RolledOut: true}))
	c.writes = nil
	return c
}

func (c *fakeCluster) write(object client.Object, send func() error) error {
	kind, err := c.store.GroupVersionKindFor(object)
	c.Expect(err).NotTo(HaveOccurred())
	object.GetObjectKind().SetGroupVersionKind(kind)
	name := refOf(object).String()
	if name == c.failing {
		return errors.New("the API server is away")
	}
	// The fake client encodes an object at every read, and the schemas are large.
	if crd, ok := object.(*apiextensionsv1.CustomResourceDefinition); ok {
		for i := range crd.Spec.Versions {
			crd.Spec.Versions[i].Schema = nil
		}
	}
	if err := send(); err != nil {
		return err
	}
	c.writes = append(c.writes, name)
	switch object := object.(type) {
	case *appsv1.Deployment:
		n := *object.Spec.Replicas
		object.Status = appsv1.DeploymentStatus{Replicas: n, UpdatedReplicas: n, AvailableReplicas: n}
	case *apiextensionsv1.CustomResourceDefinition:
		object.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{{Type: apiextensionsv1.Established, Status: "True"}}
	default:
		return nil
	}
	return c.store.Status().Update(c.ctx, object)
}

func (c *fakeCluster) loadPolicyProbe() {
	key := client.ObjectKey{Name: components.PolicyProbeName}
	c.Expect(errors.Join(c.store.Get(c.ctx, key, &c.probePolicy), c.store.Get(c.ctx, key, &c.probeBinding))).To(Succeed())
}

func (c *fakeCluster) admit(object client.Object) error {
	policy, binding := c.probePolicy.Spec, c.probeBinding.Spec
	switch {
	case c.failing == "probe":
		return errors.New("the API server is away")
	case policy.MatchConstraints != nil && maps.Equal(policy.MatchConstraints.ObjectSelector.MatchLabels, object.GetLabels()) &&
		maps.Equal(binding.MatchResources.ObjectSelector.MatchLabels, object.GetLabels()):
		return errors.New(policy.Validations[0].Message)
	}
	return nil
}

type installResult struct {
	RolledOut bool
	Waiting   string
	Err       error
}

// install is one reconcile by the operator of a release.
func (c *fakeCluster) install(version string) installResult {
	c.r.Version = version
	inv, err := c.r.loadInventory(c.ctx)
	c.Expect(err).NotTo(HaveOccurred())
	s := &scope{}
	err = c.r.install(c.ctx, s, inv, components.Settings{Version: version})
	c.Expect(c.r.saveInventory(c.ctx, inv)).To(Succeed())
	return installResult{RolledOut: inv.Version == version, Waiting: s.waiting, Err: err}
}

// addToInstalledRelease creates objects, and records them as the operator's.
func (c *fakeCluster) addToInstalledRelease(objects ...client.Object) {
	inv, err := c.r.loadInventory(c.ctx)
	c.Expect(err).NotTo(HaveOccurred())
	for _, object := range objects {
		components.SetKind(object)
		inv.add(refOf(object)).UID = "ours"
		c.Expect(c.store.Create(c.ctx, object)).To(Succeed())
	}
	c.Expect(c.r.saveInventory(c.ctx, inv)).To(Succeed())
}

func (c *fakeCluster) exists(object client.Object) bool {
	err := c.store.Get(c.ctx, client.ObjectKeyFromObject(object), object)
	c.Expect(client.IgnoreNotFound(err)).To(Succeed())
	return err == nil
}

func TestAnUpgradeChangesNoPodUntilEveryPermissionAndPolicyIsApplied(t *testing.T) {
	c := installedCluster(t)
	var access []client.Object
	for _, stage := range components.Stages(components.Settings{}) {
		for _, component := range stage.Components {
			if kind := refOf(component.Object).Kind; strings.Contains(kind, "Role") || strings.Contains(kind, "AdmissionPolicy") || kind == "ServiceAccount" {
				access = append(access, component.Object.DeepCopyObject().(client.Object))
			}
		}
	}
	c.Expect(access).NotTo(BeEmpty())

	// Each in turn is new in release 2, and cannot be created.
	for _, object := range access {
		c.failing = refOf(object).String()
		c.Expect(c.store.Delete(c.ctx, object)).To(Succeed())
		c.Expect(c.install("2")).To(HaveField("Err", MatchError(ContainSubstring(c.failing))))
		c.Expect(c.writes).NotTo(ContainElement(HavePrefix("Deployment ")), "without %s", c.failing)
	}

	last := c.failing
	c.failing, c.writes = "", nil
	c.Expect(c.install("2")).To(Equal(installResult{RolledOut: true}))
	c.Expect(slices.DeleteFunc(c.writes, func(write string) bool { return strings.HasSuffix(write, inventoryName) })).
		To(HaveExactElements(last, HavePrefix("Deployment "), HavePrefix("Deployment ")))
}
