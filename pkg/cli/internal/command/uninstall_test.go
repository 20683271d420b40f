package command

import (
	"context"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/installed"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

// installedCluster has one migrated set. Its operator carries out Removed when the command next reads the CAPIBridge.
type installedCluster struct {
	*cluster
	// deleted is what the command has deleted, in order.
	deleted []string
	// afterWrite runs after each write of the command's.
	afterWrite func()
	// overlook names a Deployment that the operator leaves behind.
	overlook string
}

const (
	templatesCRD   = "customresourcedefinition.apiextensions.k8s.io/nutanixmachinetemplates.infrastructure.cluster.x-k8s.io"
	operatorTitle  = "deployment.apps/capibridge-operator in openshift-capibridge"
	namespaceTitle = "namespace/openshift-capibridge"
)

func newInstalledCluster(t *testing.T, manifests string) *installedCluster {
	c := &installedCluster{cluster: newCluster(t), afterWrite: func() {}}
	c.addSet("worker")
	c.addSet("old")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	c.writes = 0
	c.create(&bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: names.Config}})
	c.create(&apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "nutanixmachinetemplates." + infrav1.GroupVersion.Group, Labels: map[string]string{packaging.ManagedByLabel: packaging.ManagedBy}},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: infrav1.GroupVersion.Group, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: infrav1.NutanixMachineTemplateKind},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: infrav1.GroupVersion.Version, Storage: true}},
		},
	})
	for line := range strings.Lines(strings.TrimSpace(manifests)) {
		object := &unstructured.Unstructured{}
		c.Expect(yaml.Unmarshal([]byte(line), object)).To(Succeed())
		c.create(object)
	}
	c.seen = interceptor.NewClient(c.seen.(client.WithWatch), interceptor.Funcs{
		Get: func(ctx context.Context, next client.WithWatch, key client.ObjectKey, o client.Object, _ ...client.GetOption) error {
			if _, ok := o.(*bridgev1.CAPIBridge); ok {
				c.carryOutRemoved()
			}
			return next.Get(ctx, key, o)
		},
		Patch: func(ctx context.Context, next client.WithWatch, o client.Object, patch client.Patch, options ...client.PatchOption) error {
			defer c.afterWrite()
			return next.Patch(ctx, o, patch, options...)
		},
		Delete: func(ctx context.Context, next client.WithWatch, o client.Object, _ ...client.DeleteOption) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			defer c.afterWrite()
			title := installed.Title(*o.(*installed.Object))
			if c.deleted = append(c.deleted, title); title == operatorTitle {
				c.remove(&corev1.Pod{ObjectMeta: inOperatorNamespace(operatorName)})
			}
			return next.Delete(ctx, o)
		},
	})
	return c
}

func (c *installedCluster) carryOutRemoved() {
	ctx, config := c.t.Context(), &bridgev1.CAPIBridge{}
	c.Expect(c.store.Get(ctx, client.ObjectKey{Name: names.Config}, config)).To(Succeed())
	if config.Spec.ManagementState != bridgev1.Removed || len(config.Status.Conditions) > 0 {
		return
	}
	c.Expect(c.phase("worker")).To(Equal(bridgev1.PhaseMachineAPI), "the rollback comes first")
	c.Expect(c.store.DeleteAllOf(ctx, &bridgev1.Handover{}, client.InNamespace(names.MachineNamespace))).To(Succeed())
	for _, name := range []string{names.CoreServiceAccount, names.ProviderServiceAccount} {
		if name != c.overlook {
			c.remove(&appsv1.Deployment{ObjectMeta: inOperatorNamespace(name)})
		}
	}
	config.Status.Conditions = []metav1.Condition{
		{Type: bridgev1.AvailableCondition, Status: "True", Reason: "Removed", Message: "idle"}, {Type: bridgev1.ProgressingCondition, Status: "False"},
	}
	c.Expect(c.store.Update(ctx, config)).To(Succeed())
}

const (
	byKustomize = `
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-capibridge}}
{apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: capibridge}}`
	byPayload = `{apiVersion: v1, kind: Namespace, metadata: {name: openshift-capibridge, annotations: {` + packaging.PayloadAnnotation + `: "true"}}}`
	byOLMv0   = byKustomize + `
{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: mine, namespace: openshift-capibridge}, spec: {name: capibridge}}
{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: capibridge.v0.1.0, namespace: openshift-capibridge}}
{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: other.v1, namespace: openshift-capibridge}}`
	byOLMv1 = byKustomize + `
{apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: mine}, spec: {source: {catalog: {packageName: capibridge}}}}
{apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: other}, spec: {source: {catalog: {packageName: other}}}}`
)

func TestUninstallDeletesWhatEachMethodInstalledWhereverItIsInterrupted(t *testing.T) {
	plain := []string{operatorTitle, templatesCRD, "clusteroperator.config.openshift.io/capibridge", namespaceTitle}
	for method, test := range map[string]struct {
		manifests string
		deleted   []string
	}{
		"kustomize": {byKustomize, plain},
		"payload":   {byPayload, []string{templatesCRD}},
		"OLM v0": {byOLMv0, slices.Concat([]string{
			"subscription.operators.coreos.com/mine in openshift-capibridge", "clusterserviceversion.operators.coreos.com/capibridge.v0.1.0 in openshift-capibridge",
		}, plain)},
		"OLM v1": {byOLMv1, slices.Concat([]string{"clusterextension.olm.operatorframework.io/mine"}, plain)},
	} {
		t.Run(method, func(t *testing.T) {
			c := newInstalledCluster(t, test.manifests)
			got := c.run("uninstall", "--dry-run")
			c.Expect(got.code).To(BeZero(), got.err)
			c.Expect(got.out).To(And(
				HavePrefix("machineset/worker rolled back, with 2 machines (dry run)\ncapibridge/cluster set to Removed"),
				HaveSuffix(strings.Join(test.deleted, " deleted (dry run)\n")+" deleted (dry run)\n"),
			))
			c.Expect(c.writes + len(c.deleted)).To(BeZero())

			// Each run is interrupted at its first write, until one has none to make.
			for runs := 0; ; runs++ {
				ctx, interrupt := context.WithCancel(t.Context())
				c.afterWrite = interrupt
				got = runWith(ctx, c.seen, "", &lockedBuffer{}, "oc-capi", "uninstall")
				if interrupt(); got.code == exitDone {
					c.Expect(runs).To(BeNumerically(">", len(test.deleted)))
					break
				}
				c.Expect(runs).To(BeNumerically("<", 20))
				c.Expect(got.code).To(Equal(exitInterrupted))
				c.Expect(got.err).To(And(ContainSubstring("interrupted"), HaveSuffix("run 'oc capi uninstall' again to go on\n")))
			}
			c.Expect(got.out).To(ContainSubstring("capibridge is uninstalled"))
			c.Expect(c.deleted).To(Equal(test.deleted))
		})
	}
}

func TestUninstallNamesEveryObstacleAndChangesNothing(t *testing.T) {
	c := newInstalledCluster(t, byKustomize)
	c.create(&clusterv1.MachineDeployment{ObjectMeta: inNamespace("gpu")})
	c.create(&clusterv1.MachineSet{ObjectMeta: inNamespace("batch")})
	c.create(&clusterv1.Machine{ObjectMeta: inNamespace("single")})
	c.remove(get[mapiv1beta1.MachineSet](c.cluster, "worker"))
	for _, args := range [][]string{{"uninstall"}, {"uninstall", "--dry-run"}} {
		got := c.run(args...)
		c.Expect(got.code).To(Equal(exitFailed))
		c.Expect(got.err).To(ContainSubstring(`
  machinedeployment.cluster.x-k8s.io/gpu: run 'oc capi attach gpu'
  machineset.cluster.x-k8s.io/batch: move its work elsewhere, and delete it
  machine.cluster.x-k8s.io/single: move its work elsewhere, and delete it
error: machineset/worker: its Machine API MachineSet is gone`))
	}
	c.Expect(c.writes + len(c.deleted)).To(BeZero())
}

func TestUninstallKeepsTheOperatorWhileAnythingOfItsIsLeft(t *testing.T) {
	c := newInstalledCluster(t, byKustomize)
	c.overlook = names.CoreServiceAccount
	edit(c.cluster, "worker-0", func(twin *mapiv1beta1.Machine) { twin.Finalizers = []string{names.Finalizer} })
	got := c.run("uninstall")
	c.Expect(got.code).To(Equal(exitPartial))
	c.Expect(got.err).To(MatchRegexp("has not removed machine.machine.openshift.io/worker-0 .*deployment.apps/cluster-api-core"))
	c.Expect(c.deleted).To(BeEmpty())
}

func TestUninstallKeepsACRDThatHasAUsersObjects(t *testing.T) {
	c := newInstalledCluster(t, byKustomize)
	c.create(&infrav1.NutanixMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "elsewhere", Name: "mine"}})
	got := c.run("uninstall")
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(got.err).To(ContainSubstring(templatesCRD + " is kept for nutanixmachinetemplate.infrastructure.cluster.x-k8s.io/mine in elsewhere"))
	c.Expect(c.deleted).To(And(ContainElement(namespaceTitle), Not(ContainElement(templatesCRD))))
}

func TestARemovalIsNotDoneOnTheWordOfAnOldStatus(t *testing.T) {
	g, config := NewWithT(t), &bridgev1.CAPIBridge{Spec: bridgev1.CAPIBridgeSpec{ManagementState: bridgev1.Removed}}
	config.Generation, config.Status.Conditions = 2, []metav1.Condition{{Type: bridgev1.ProgressingCondition, Status: "False", ObservedGeneration: 1}}
	g.Expect(removalProgress(config)).To(Equal("waiting for the operator"))
	config.Status.Conditions[0] = metav1.Condition{Type: bridgev1.ProgressingCondition, Status: "True", ObservedGeneration: 2, Reason: "RemovalPending", Message: "a pool"}
	g.Expect(removalProgress(config)).To(Equal("RemovalPending: a pool"))
	config.Spec.ManagementState = bridgev1.Managed
	g.Expect(removalProgress(config)).Error().To(MatchError(ContainSubstring("someone else changed")))
}

func TestUninstallDeletesTheHandoverOfASetOfWhichNothingIsLeft(t *testing.T) {
	c := newInstalledCluster(t, byPayload)
	c.addHandover(bridgev1.SubjectMachineSet, "gone")
	edit(c.cluster, "gone", func(h *bridgev1.Handover) { h.Spec.Phase = bridgev1.PhaseClusterAPI })
	got := c.run("uninstall")
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(c.deleted).To(HaveExactElements("handover.capibridge.openshift.io/gone in openshift-machine-api", templatesCRD))
}

func TestUninstallTakesAPoolOnceItIsAttached(t *testing.T) {
	c := newInstalledCluster(t, byPayload)
	c.addPool("gpu")
	c.expectRun("uninstall", exitFailed, "Refused/Standalone", "gpu=Refused/Standalone")
	c.Expect(c.writes + len(c.deleted)).To(BeZero())

	c.Expect(c.run("attach", "--all").code).To(BeZero())
	c.remove(get[infrav1.NutanixMachineTemplate](c.cluster, "gpu"))
	report := c.expectRun("uninstall", exitDone, "Done/AsExpected", "gpu=Done/AsExpected", "worker=Done/AsExpected")
	c.Expect(report.Actions).To(HaveExactElements(actionResult{"capibridge/cluster", "set to Removed"}, actionResult{templatesCRD, "deleted"}))
}
