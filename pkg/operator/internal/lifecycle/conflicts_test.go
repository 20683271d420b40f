package lifecycle

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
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
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

const clustersCRD = "clusters.cluster.x-k8s.io"

var fromAPreview = map[string]string{"release.openshift.io/feature-set": "CustomNoUpgrade,TechPreviewNoUpgrade"}

func namedCRD(name string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (c *openShift) crd(name string) *apiextensionsv1.CustomResourceDefinition {
	crd := namedCRD(name)
	c.Expect(c.exists(crd)).To(BeTrue())
	return crd
}

func (c *openShift) runsCore() bool {
	return c.exists(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: names.CoreServiceAccount}})
}

func withFeatureSet(set configv1.FeatureSet, release string) func(*openShift) {
	return func(c *openShift) {
		gate, version := &configv1.FeatureGate{}, &configv1.ClusterVersion{}
		gate.Name, gate.Spec.FeatureSet = "cluster", set
		version.Name, version.Status.Desired.Version = "version", release
		c.add(gate, version)
	}
}

func withClusterWebhook(annotations map[string]string, scope *metav1.LabelSelector) func(*openShift) {
	return func(c *openShift) {
		c.add(&admissionv1.ValidatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: "cluster-capi-operator", Annotations: annotations},
			Webhooks:   []admissionv1.ValidatingWebhook{{Name: "validation.cluster.cluster.x-k8s.io", NamespaceSelector: scope}},
		})
	}
}

// withEngine installs the multicluster engine's operator and, unless the list is "", an engine with those components.
func withEngine(list string) func(*openShift) {
	return func(c *openShift) {
		c.add(namedCRD("multiclusterengines.multicluster.openshift.io"))
		if list != "" {
			engine := &unstructured.Unstructured{}
			c.Expect(yaml.Unmarshal([]byte(`{apiVersion: multicluster.openshift.io/v1, kind: MultiClusterEngine,
  metadata: {name: hub}, spec: {overrides: {components: `+list+`}}}`), engine)).To(Succeed())
			c.add(engine)
		}
	}
}

func TestEachOtherOwnerIsNamedAndLeftAloneInEitherOrder(t *testing.T) {
	for name, test := range map[string]struct {
		arrive       func(*openShift)
		reason, says string
		onlyV1beta1  bool
	}{
		"TechPreview on 4.20":  {withFeatureSet(configv1.TechPreviewNoUpgrade, "4.20.3"), "PreviewFeatureSet", "4.22", true},
		"Custom on 4.21":       {withFeatureSet(configv1.CustomNoUpgrade, "4.21.0-rc.1"), "PreviewFeatureSet", "CustomNoUpgrade", true},
		"the preview's hook":   {withClusterWebhook(fromAPreview, &metav1.LabelSelector{}), "PreviewFeatureSet", "validatingwebhookconfiguration/cluster-capi-operator", true},
		"someone else's hook":  {withClusterWebhook(nil, &metav1.LabelSelector{}), "AnotherClusterAPI", "validatingwebhookconfiguration/cluster-capi-operator", false},
		"a default engine":     {withEngine("[]"), "MultiClusterEngine", "hypershift", true},
		"an engine to come":    {withEngine(""), "MultiClusterEngine", "multiclusterengines.multicluster.openshift.io", true},
		"an engine's own core": {withEngine("[{name: hypershift, enabled: false}, {name: cluster-api, enabled: true}]"), "MultiClusterEngine", "cluster-api", true},
	} {
		named := And(HaveField("Reason", test.reason), HaveField("Message", ContainSubstring(test.says)))
		t.Run(name+", before us", func(t *testing.T) {
			c := newOpenShift(t)
			test.arrive(c)
			c.Expect(c.settle()).To(And(letTheClusterUpgrade("1"), ContainElements("Available=True/"+test.reason, "Progressing=False/AsExpected")))
			c.Expect(c.condition(bridgev1.ConflictingCondition)).To(named)
			c.Expect(c.writes).To(ConsistOf(HavePrefix("CAPIBridge ")))
		})
		t.Run(name+", after us", func(t *testing.T) {
			c := runningOpenShift(t)
			c.migrateASet()
			test.arrive(c)
			c.Expect(c.settle()).To(ContainElement("Degraded=True/" + test.reason))
			c.Expect(c.condition(bridgev1.ConflictingCondition)).To(named)
			c.Expect(c.runsCore() && c.machines.running).To(BeTrue(), "the set is looked after")
			c.Expect(c.crd(clustersCRD).Spec.Conversion.Webhook).NotTo(BeNil())

			edit(c, &bridgev1.Handover{}, names.MachineNamespace, "worker", func(h *bridgev1.Handover) { h.Spec.Phase = bridgev1.PhaseMachineAPI })
			c.Expect(c.settle()).To(And(letTheClusterUpgrade("1"), ContainElement("Available=True/"+test.reason)))
			c.Expect(c.runsCore() || c.machines.running).To(BeFalse(), "with that rolled back, we give way")
			crd := c.crd(clustersCRD)
			c.Expect(crd.Spec.Conversion.Webhook).To(BeNil())
			if test.onlyV1beta1 {
				c.Expect(crd.Status.StoredVersions).To(ConsistOf("v1beta1"))
			}
		})
	}
}

func TestWhatOwnsNoCRDOfOursIsNoConflict(t *testing.T) {
	for name, arrive := range map[string]func(*openShift){
		"Default on 4.20":     withFeatureSet(configv1.Default, "4.20.3"),
		"TechPreview on 4.22": withFeatureSet(configv1.TechPreviewNoUpgrade, "4.22.0-ec.1"),
		"TechPreview on 5.0":  withFeatureSet(configv1.TechPreviewNoUpgrade, "5.0.0"),
		"4.22's hook":         withClusterWebhook(nil, &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "openshift-cluster-api"}}),
		"no HyperShift":       withEngine("[{name: hypershift, enabled: false}]"),
	} {
		t.Run(name, func(t *testing.T) {
			c := newOpenShift(t)
			arrive(c)
			c.settle()
			c.Expect(c.condition(bridgev1.ConflictingCondition).Status).To(Equal(metav1.ConditionFalse))
			c.Expect(c.runsCore()).To(BeTrue())
		})
	}
}

func TestAPreviewsCRDsAreKnownByTheirAnnotation(t *testing.T) {
	c, theirs := newOpenShift(t), namedCRD(clustersCRD)
	theirs.Annotations = fromAPreview
	c.add(theirs)
	c.Expect(c.settle()).To(ContainElement("Available=True/PreviewFeatureSet"))
	c.Expect(c.crd(clustersCRD).ResourceVersion).To(Equal(theirs.ResourceVersion))
}

func TestACRDThatSomeoneElseRewroteIsTheirs(t *testing.T) {
	const versions, copyOfOurs = `{"f:spec":{"f:versions":{}}}`, `{"f:metadata":{"f:labels":{"f:app.kubernetes.io/managed-by":{}}},"f:spec":{"f:versions":{}}}`
	for _, test := range []struct {
		manager, fields string
		theirs          bool
	}{
		{"hypershift", versions, true},
		{"kubectl-edit", versions, false},
		{"velero-server", copyOfOurs, false},
		{"an-injector", `{"f:spec":{"f:conversion":{"f:webhook":{"f:clientConfig":{"f:caBundle":{}}}}}}`, false},
	} {
		t.Run(test.manager, func(t *testing.T) {
			c := runningOpenShift(t)
			c.migrateASet()
			edit(c, namedCRD(""), "", clustersCRD, func(crd *apiextensionsv1.CustomResourceDefinition) {
				crd.Spec.Conversion.Webhook.ClientConfig.Service.Namespace = "hypershift"
			})
			// The fake client tracks no managers.
			fields := &metav1.FieldsV1{}
			fields.SetRawString(test.fields)
			c.r.client = interceptor.NewClient(c.r.client.(client.WithWatch), interceptor.Funcs{
				Get: func(ctx context.Context, inner client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
					err := inner.Get(ctx, key, object)
					if key.Name == clustersCRD {
						object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: test.manager, FieldsV1: fields}})
					}
					return err
				},
			})
			c.r.reader = c.r.client
			report := c.settle()
			crd := c.crd(clustersCRD)
			c.Expect(crd.Spec.Conversion.Webhook.ClientConfig.Service.Namespace == "hypershift").To(Equal(test.theirs))
			if test.theirs {
				c.Expect(report).To(ContainElement("Degraded=True/ForeignCRDs"))
				c.Expect(c.condition(bridgev1.ConflictingCondition).Message).To(ContainSubstring("hypershift"))
				c.Expect(crd.Labels).NotTo(HaveKey(components.ManagedByLabel))
				c.Expect(crd.Annotations).NotTo(HaveKey("service.beta.openshift.io/inject-cabundle"), "service-ca would overwrite their authority")
			}
		})
	}
}

func TestGivingWayLosesNobodysObjects(t *testing.T) {
	c := runningOpenShift(t)
	elsewhere := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "hosted", Name: "theirs"}}
	c.add(elsewhere, &clusterv1.MachineDrainRule{ObjectMeta: inMachines("mine")})
	withEngine("[]")(c)
	c.Expect(c.settle()).To(letTheClusterUpgrade("1"))
	c.Expect(c.runsCore()).To(BeTrue(), "their Cluster may need our conversion webhook")

	c.Expect(c.store.Delete(c.ctx, elsewhere)).To(Succeed())
	c.Expect(c.settle()).To(letTheClusterUpgrade("1"))
	c.Expect(c.runsCore()).To(BeFalse())
	const rules = "machinedrainrules.cluster.x-k8s.io"
	c.Expect(c.crd(rules).Spec.Versions).To(ContainElement(And(HaveField("Name", "v1beta2"), HaveField("Storage", true))))
	c.Expect(c.condition(bridgev1.ConflictingCondition).Message).To(ContainSubstring(rules))

	c.Expect(c.store.Delete(c.ctx, namedCRD("multiclusterengines.multicluster.openshift.io"))).To(Succeed())
	c.settle()
	c.Expect(c.runsCore()).To(BeTrue(), "with the engine gone, we are back")
	c.Expect(c.crd(clustersCRD).Spec.Versions).To(ContainElement(And(HaveField("Name", "v1beta2"), HaveField("Storage", true))))
}

// The API server would drop the fields that a new release has added.
func TestAnUpgradeBesideAnotherOwnerStillUpdatesOurOwnCRDs(t *testing.T) {
	const handovers = "handovers.capibridge.openshift.io"
	c := runningOpenShift(t)
	c.migrateASet()
	withEngine("[]")(c)
	edit(c, namedCRD(""), "", handovers, func(crd *apiextensionsv1.CustomResourceDefinition) {
		crd.Spec.Versions[0].AdditionalPrinterColumns = nil
	})
	c.Expect(c.store.Delete(c.ctx, namedCRD(clustersCRD))).To(Succeed())
	c.r.Version = "2"
	c.Expect(c.settle()).To(ContainElement("operator 2"))
	c.Expect(c.crd(handovers).Spec.Versions[0].AdditionalPrinterColumns).NotTo(BeEmpty())
	c.Expect(c.exists(namedCRD(clustersCRD))).To(BeFalse(), "a shared CRD that is missing is the other's to install")
}
