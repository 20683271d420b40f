package nutanixpreflight

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/test/prismsim"
)

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "ns", Name: name, Generation: 3}
}

func byName(name string) infrav1.NutanixResourceIdentifier {
	return infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: name}
}

func TestAPreflightFollowsPrismAndOnlyReads(t *testing.T) {
	for _, api := range []prismsim.API{prismsim.V3, prismsim.V4} {
		t.Run(string(api), func(t *testing.T) {
			g, now := NewWithT(t), clocktesting.NewFakeClock(time.Now())
			sim := prismsim.New(prismsim.Options{Now: now.Now, API: api})
			element := sim.AddCluster(prismsim.Cluster{Name: "pe"}).UUID
			t4 := []prismsim.GPU{{Name: "T4", DeviceID: 1}}
			sim.AddHost(prismsim.Host{Name: "h", ClusterUUID: element, GPUs: t4})
			vm := sim.AddVM(prismsim.VM{Name: "uses the only GPU", Settings: prismsim.Settings{ClusterUUID: element, GPUs: t4}})

			image := byName("rhcos")
			preflight := &infrav1.NutanixPreflight{ObjectMeta: named("worker"), Spec: infrav1.NutanixPreflightSpec{
				ClusterName: "demo", TemplateName: "worker", FailureDomain: "east", ProviderIDs: []string{"nutanix://" + vm.UUID},
			}}
			template := &infrav1.NutanixMachineTemplate{ObjectMeta: named("worker")}
			template.Spec.Template.Spec = infrav1.NutanixMachineSpec{
				MemorySize: resource.MustParse("8Gi"), SystemDiskSize: resource.MustParse("120Gi"), Image: &image,
				GPUs:                 []infrav1.NutanixGPU{{Type: "name", Name: "T4"}},
				AdditionalCategories: []infrav1.NutanixCategoryIdentifier{{Key: "k", Value: "v"}},
				CredentialsSecret:    &infrav1.LocalReference{Name: "own"},
			}
			scheme := runtime.NewScheme()
			for _, add := range []func(*runtime.Scheme) error{corev1.AddToScheme, clusterv1.AddToScheme, infrav1.AddToScheme} {
				g.Expect(add(scheme)).To(Succeed())
			}
			c := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(preflight).WithObjects(preflight, template,
				&clusterv1.Cluster{ObjectMeta: named("demo"), Spec: clusterv1.ClusterSpec{
					InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixClusterKind, Name: "demo"},
				}},
				&infrav1.NutanixCluster{ObjectMeta: named("demo"), Spec: infrav1.NutanixClusterSpec{
					PrismCentral:    &infrav1.NutanixPrismEndpoint{Address: "prism.invalid"},
					CreateIfMissing: infrav1.NutanixPrerequisites{OwnershipCategory: true, Images: []infrav1.NutanixImageSource{{Name: "rhcos", URL: "https://mirror.invalid/a"}}},
				}},
				&infrav1.NutanixFailureDomain{ObjectMeta: named("east"), Spec: infrav1.NutanixFailureDomainSpec{
					PrismElementCluster: byName("pe"), Subnets: []infrav1.NutanixResourceIdentifier{byName("net")},
				}},
			).Build()
			pool := account.NewPool(account.Options{Clock: now, UserAgent: "capibridge-test", Transport: sim.Transport()})
			r := &Reconciler{Client: c, Config: config.NewReader(c, c, pool), Clock: now}

			// failures reconciles, waits as told, and returns the messages of the checks that failed.
			var waited time.Duration
			failures := func() map[string]string {
				key := client.ObjectKeyFromObject(preflight)
				result, err := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: key})
				g.Expect(err).NotTo(HaveOccurred())
				waited = result.RequeueAfter
				now.Step(waited)
				g.Expect(c.Get(t.Context(), key, preflight)).To(Succeed())
				g.Expect(preflight.Status.ObservedGeneration).To(Equal(preflight.Generation))
				g.Expect(preflight.Status.Checks).To(HaveLen(3))
				out := map[string]string{}
				for _, check := range preflight.Status.Checks {
					if !check.Passed {
						g.Expect(check.Fix).NotTo(BeEmpty())
						out[check.Name] = check.Message
					}
				}
				return out
			}

			g.Expect(failures()).To(And(HaveLen(3), HaveKeyWithValue(infrav1.PreflightPrismAccess, ContainSubstring("Secret ns/own does not exist"))))
			sim.AddAPIKey("key")
			g.Expect(c.Create(t.Context(), &corev1.Secret{ObjectMeta: named("own"), Data: map[string][]byte{
				"credentials": []byte(`[{"type":"api_key","data":{"prismCentral":{"apiKey":"key"}}}]`),
			}})).To(Succeed())
			g.Expect(failures()).To(And(HaveLen(1), HaveKeyWithValue(infrav1.PreflightTemplate, And(
				ContainSubstring("failure domain east: subnets[0]: no subnet"), ContainSubstring("spec.additionalCategories[0]")))))
			g.Expect(waited).To(BeNumerically("<=", failingSlot))

			sim.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: element})
			sim.AddCategory("k", "v")
			g.Expect(failures()).To(BeEmpty(), "no GPU need be free, and the image would be created")
			version := preflight.ResourceVersion
			sim.Inject(prismsim.Fault{Status: 500})
			for range 5 {
				g.Expect(failures()).To(BeEmpty())
			}
			g.Expect(sim.PendingFaults()).To(BeZero())
			g.Expect(preflight.ResourceVersion).To(Equal(version))

			sim.RemoveVM(vm.UUID)
			now.Step(account.IdleSlot)
			g.Expect(failures()).To(BeEmpty(), "a failure is confirmed first")
			g.Expect(failures()).To(And(HaveLen(1), HaveKeyWithValue(infrav1.PreflightVMs, ContainSubstring(vm.UUID))))
			g.Expect(sim.Writes()).To(BeEmpty())
		})
	}
}
