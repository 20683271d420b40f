package nutaniximage

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/test/prismsim"
)

const (
	mirror    = "https://mirror.invalid/rhcos.qcow2"
	secretURL = "https://robot:hunter2-pass@mirror.invalid/t0ken-in-path/rhcos.qcow2?a=b&signature=s1gned%2Fvalue"
)

var digest = strings.Repeat("0f", 32)

type fixture struct {
	Gomega
	t     *testing.T
	clock *clocktesting.FakeClock
	prism *prismsim.Sim
	store client.WithWatch
	r     *Reconciler
	// crashAt counts down the provider's writes to the API server. The one that reaches 0 is lost with the process.
	crashAt int
	// statuses has every status that was written.
	statuses []infrav1.NutanixImageStatus
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ns", Name: name} }

func newFixture(t *testing.T, options prismsim.Options) *fixture {
	f := &fixture{Gomega: NewWithT(t), t: t, clock: clocktesting.NewFakeClock(time.Now())}
	options.Now, options.Profile.Create = f.clock.Now, 20*time.Second
	f.prism = prismsim.New(options)
	f.prism.AddCluster(prismsim.Cluster{Name: "pe"})
	scheme := runtime.NewScheme()
	f.Expect(errors.Join(corev1.AddToScheme(scheme), clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme))).To(Succeed())
	f.store = fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&infrav1.NutanixImage{}).WithObjects(
		&clusterv1.Cluster{ObjectMeta: named("demo"), Spec: clusterv1.ClusterSpec{
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixClusterKind, Name: "demo"},
		}},
		&infrav1.NutanixCluster{ObjectMeta: named("demo"), Spec: infrav1.NutanixClusterSpec{
			PrismCentral:    &infrav1.NutanixPrismEndpoint{Address: "prism.invalid", CredentialRef: &infrav1.NutanixCredentialReference{Name: "default"}},
			CreateIfMissing: infrav1.NutanixPrerequisites{OwnershipCategory: true},
		}},
	).Build()
	for _, key := range []string{"default", "other"} {
		f.prism.AddAPIKey("key-" + key)
		f.create(&corev1.Secret{ObjectMeta: named(key), Data: map[string][]byte{
			"credentials": fmt.Appendf(nil, `[{"type":"api_key","data":{"prismCentral":{"apiKey":"key-%s"}}}]`, key),
		}})
	}
	f.restart()
	return f
}

func inBothDialects(t *testing.T, story func(*fixture)) {
	for _, api := range []prismsim.API{prismsim.V3, prismsim.V4} {
		t.Run(string(api), func(t *testing.T) { story(newFixture(t, prismsim.Options{API: api})) })
	}
}

var errCrashed = errors.New("crashed")

func (f *fixture) restart() {
	write := func(do func() error) error {
		if f.crashAt--; f.crashAt == 0 {
			return errCrashed
		}
		return do()
	}
	c := interceptor.NewClient(f.store, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, p client.Patch, opts ...client.PatchOption) error {
			return write(func() error { return c.Patch(ctx, o, p, opts...) })
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, o client.Object, p client.Patch, opts ...client.SubResourcePatchOption) error {
			f.statuses = append(f.statuses, o.(*infrav1.NutanixImage).Status)
			return write(func() error { return c.Status().Patch(ctx, o, p, opts...) })
		},
	})
	pool := account.NewPool(account.Options{Clock: f.clock, UserAgent: "capibridge-test", Transport: f.prism.Transport()})
	f.r = &Reconciler{Client: c, Live: c, Config: config.NewReader(c, c, pool), Clock: f.clock}
}

func (f *fixture) create(o client.Object) { f.Expect(f.store.Create(f.t.Context(), o)).To(Succeed()) }

func (f *fixture) ask(name string, edits ...func(*infrav1.NutanixImageSpec)) {
	image := &infrav1.NutanixImage{ObjectMeta: named(name), Spec: infrav1.NutanixImageSpec{ClusterName: "demo", Name: "rhcos-new", URL: mirror, SHA256: digest}}
	image.UID, image.CreationTimestamp = types.UID(name), metav1.NewTime(f.clock.Now())
	for _, edit := range edits {
		edit(&image.Spec)
	}
	f.create(image)
}

func bySecret(name string) func(*infrav1.NutanixImageSpec) {
	return func(s *infrav1.NutanixImageSpec) { s.URL, s.URLSecret = "", &infrav1.LocalReference{Name: name} }
}

func (f *fixture) askBySecret(name, address string) {
	f.ask(name, bySecret(name))
	secret := &corev1.Secret{ObjectMeta: named(name), Data: map[string][]byte{infrav1.NutanixImageURLKey: []byte(address)}}
	secret.OwnerReferences = []metav1.OwnerReference{{Kind: infrav1.NutanixImageKind, Name: name, UID: types.UID(name)}}
	f.create(secret)
}

func (f *fixture) status(name string) infrav1.NutanixImageStatus {
	image := &infrav1.NutanixImage{}
	f.Expect(f.store.Get(f.t.Context(), client.ObjectKey{Namespace: "ns", Name: name}, image)).To(Succeed())
	return image.Status
}

// step reconciles each request once, and lets two seconds pass.
func (f *fixture) step(names ...string) {
	for _, name := range names {
		_, err := f.r.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: client.ObjectKey{Namespace: "ns", Name: name}})
		if errors.Is(err, errCrashed) {
			f.restart()
			continue
		}
		f.Expect(err).NotTo(HaveOccurred())
	}
	f.clock.Step(2 * time.Second)
}

// finish steps until the first request has finished, and returns its status.
func (f *fixture) finish(names ...string) infrav1.NutanixImageStatus {
	for range 100 {
		f.step(names...)
		if status := f.status(names[0]); status.FinishedAt != nil {
			return status
		}
	}
	f.t.Fatalf("%s is still %+v", names[0], f.status(names[0]))
	return infrav1.NutanixImageStatus{}
}

func (f *fixture) records() map[string]string {
	cluster := &infrav1.NutanixCluster{}
	f.Expect(f.store.Get(f.t.Context(), client.ObjectKey{Namespace: "ns", Name: "demo"}, cluster)).To(Succeed())
	return cluster.Annotations
}

func (f *fixture) downloads() (n int) {
	for _, request := range f.prism.Writes() {
		if request.Op == prismsim.CreateImage {
			n++
		}
	}
	return n
}

// expectOneImage checks a request at the moment that it has finished.
func (f *fixture) expectOneImage(status infrav1.NutanixImageStatus) {
	f.Expect(status.Phase).To(Equal(infrav1.NutanixImageReady), status.Message)
	f.Expect(f.prism.Images()).To(HaveExactElements(And(
		HaveField("UUID", status.UUID), HaveField("Name", "rhcos-new"), HaveField("State", "COMPLETE"), HaveField("SHA256", digest),
		HaveField("Categories", HaveKeyWithValue("kubernetes-io-cluster-demo", ConsistOf("owned"))),
	)))
	f.Expect(f.records()).To(BeEmpty())
}

func TestAnImageIsUploadedOnceForAllWhoAsk(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.ask("first")
		f.askBySecret("signed", secretURL)
		f.ask("other-account", func(s *infrav1.NutanixImageSpec) { s.CredentialsSecret = &infrav1.LocalReference{Name: "other"} })
		all := []string{"first", "signed", "other-account"}
		f.step(all...)
		f.Expect(f.status("signed")).To(And(HaveField("Phase", infrav1.NutanixImagePending), HaveField("Reason", infrav1.WaitingForImageReason)))
		f.expectOneImage(f.finish(all...))
		f.expectOneImage(f.finish("signed", "other-account"))
		f.expectOneImage(f.finish("other-account"))
		f.ask("later")
		f.expectOneImage(f.finish("later"))
		f.Expect(f.downloads()).To(Equal(1))
	})
}

func TestACrashAtAnyWriteMakesNoSecondImage(t *testing.T) {
	for _, api := range []prismsim.API{prismsim.V3, prismsim.V4} {
		for _, refuse := range []bool{false, true} {
			for _, drop := range []bool{false, true} {
				for at := 1; ; at++ {
					f := newFixture(t, prismsim.Options{API: api, RefuseReplays: refuse})
					t.Logf("%s: replays refused %t, reply lost %t, crash at write %d", api, refuse, drop, at)
					f.crashAt = at
					f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, Drop: drop})
					f.ask("a")
					f.expectOneImage(f.finish("a"))
					if f.crashAt > 0 {
						f.Expect(at).To(BeNumerically(">", 3), "some crashes happened")
						break
					}
				}
			}
		}
	}
}

func TestAnImageThatShowsLateIsNotUploadedAgainAfterARestart(t *testing.T) {
	f := newFixture(t, prismsim.Options{API: prismsim.V3})
	f.ask("a")
	f.step("a")
	lag := f.prism.Inject(prismsim.Fault{Op: prismsim.ListImages, Shift: 1, Times: prismsim.Always})
	for range 15 {
		f.step("a")
	}
	f.Expect(f.prism.Images()).To(HaveExactElements(HaveField("State", "COMPLETE")))
	f.Expect(f.status("a").Phase).To(Equal(infrav1.NutanixImagePending))
	f.restart()
	f.step("a")
	f.step("a")
	lag()
	f.expectOneImage(f.finish("a"))
	f.Expect(f.downloads()).To(Equal(1))
}

func TestAnImageThatIsListedBeforeItsChecksumFailsIsNeverReady(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, FailTask: "Checksum mismatch"})
		f.ask("a")
		f.step("a")
		early := f.prism.Images()[0]
		early.State = "COMPLETE"
		f.prism.AddImage(early)
		f.restart()
		f.Expect(f.finish("a")).To(And(HaveField("Reason", infrav1.DownloadFailedReason), HaveField("Message", ContainSubstring("Checksum mismatch"))))
	})
}

func TestAFailureIsFinalAndTheNextRequestTriesAtOnce(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, FailTask: "404 Not Found"})
		f.ask("a")
		f.Expect(f.finish("a")).To(And(HaveField("Phase", infrav1.NutanixImageFailed), HaveField("Message", ContainSubstring("404 Not Found"))))
		f.ask("b")
		f.step("b")
		f.Expect(f.downloads()).To(Equal(2))
		f.expectOneImage(f.finish("b", "a"))
		f.Expect(f.status("a").Phase).To(Equal(infrav1.NutanixImageFailed))
	})
}

func TestARequestIsNotFailedByAnothersURL(t *testing.T) {
	for name, others := range map[string][]string{"that waits too": {"bad"}, "that has gone": nil} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, prismsim.Options{})
			f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, FailTask: "403 Forbidden"})
			f.askBySecret("bad", secretURL)
			f.step("bad")
			f.ask("good")
			f.expectOneImage(f.finish(append([]string{"good"}, others...)...))
			f.Expect(f.downloads()).To(Equal(2))
		})
	}
}

func TestNoPartOfASecretURLIsShown(t *testing.T) {
	for name, fault := range map[string]prismsim.Fault{
		"in a task":         {FailTask: "cannot fetch " + secretURL},
		"in pieces":         {FailTask: "GET /t0ken-in-path/rhcos.qcow2 as robot:hunter2-pass has the bad signature s1gned/value"},
		"in a refusal":      {Status: 400, Echo: true},
		"in a server error": {Status: 500, Echo: true, Times: 10},
	} {
		t.Run(name, func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				fault.Op = prismsim.CreateImage
				f.prism.Inject(fault)
				f.askBySecret("a", secretURL)
				f.step("a")
				records := f.records()
				f.finish("a")
				f.Expect(f.statuses).To(ContainElement(HaveField("Reason", BeElementOf(infrav1.DownloadFailedReason, infrav1.UnreachableReason))))
				f.Expect(fmt.Sprint(f.statuses, records)).NotTo(MatchRegexp("robot|hunter2|t0ken|s1gned"))
			})
		})
	}
}

func TestOnlyARequestsOwnSecretIsSent(t *testing.T) {
	f := newFixture(t, prismsim.Options{})
	f.create(&corev1.Secret{ObjectMeta: named("webhook"), Data: map[string][]byte{infrav1.NutanixImageURLKey: []byte(secretURL)}})
	f.ask("borrowed", bySecret("webhook"))
	f.ask("missing", bySecret("missing"))
	f.askBySecret("garbled", "hunter2")
	for _, name := range []string{"borrowed", "missing", "garbled"} {
		f.Expect(f.finish(name)).To(And(HaveField("Reason", infrav1.InvalidSpecReason), HaveField("Message", HavePrefix("spec.urlSecret: "))))
	}
	f.Expect(f.prism.Writes()).To(BeEmpty())
	f.askBySecret("own", secretURL+"\n")
	f.expectOneImage(f.finish("own"))
	f.Expect(f.prism.Images()[0].SourceURL).To(Equal(secretURL))
}

func TestANameThatIsTakenIsRefused(t *testing.T) {
	const ours = "Created by capibridge"
	for want, images := range map[string][]prismsim.Image{
		"content is unknown": {{}},
		"ISO_IMAGE":          {{Description: ours, Type: prismsim.ISOImage}},
		"2 images":           {{Description: ours, UUID: "00000000-0000-0000-0000-00000000000a"}, {Description: ours, UUID: "00000000-0000-0000-0000-00000000000b"}},
	} {
		f := newFixture(t, prismsim.Options{})
		for _, image := range images {
			image.Name = "rhcos-new"
			f.prism.AddImage(image)
		}
		f.ask("a")
		f.Expect(f.finish("a")).To(And(HaveField("Reason", infrav1.ImageNameTakenReason), HaveField("Message", ContainSubstring(want))))
		f.Expect(f.downloads()).To(BeZero())
	}
}

func TestEachProjectGetsACopyOnlyWhereImagesBelongToProjects(t *testing.T) {
	for release, copies := range map[prismsim.Release]int{prismsim.PC7_5: 1, prismsim.PC7_6: 2} {
		f := newFixture(t, prismsim.Options{Release: release})
		for _, project := range []string{"red", "blue"} {
			f.prism.AddProject(prismsim.Project{Name: project})
			f.ask(project, func(s *infrav1.NutanixImageSpec) {
				s.Project = &infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: project}
			})
		}
		f.Expect(f.finish("red", "blue").Phase).To(Equal(infrav1.NutanixImageReady))
		f.Expect(f.finish("blue").Phase).To(Equal(infrav1.NutanixImageReady))
		f.Expect(f.prism.Images()).To(HaveLen(copies))
	}
}

func TestAFinishedRequestExpiresAndLeavesTheImage(t *testing.T) {
	f := newFixture(t, prismsim.Options{})
	f.ask("a", func(s *infrav1.NutanixImageSpec) { s.TTLSecondsAfterFinished = new(int32(600)) })
	status := f.finish("a")
	f.step("a")
	f.Expect(f.status("a").Phase).To(Equal(infrav1.NutanixImageReady))
	f.clock.Step(10 * time.Minute)
	f.step("a")
	f.Expect(f.store.Get(t.Context(), client.ObjectKey{Namespace: "ns", Name: "a"}, &infrav1.NutanixImage{})).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
	f.expectOneImage(status)
}

func TestAPausedClusterGetsNoImage(t *testing.T) {
	f := newFixture(t, prismsim.Options{})
	f.Expect(f.store.Patch(t.Context(), &clusterv1.Cluster{ObjectMeta: named("demo")}, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"paused":true}}`)))).To(Succeed())
	f.ask("a")
	f.step("a")
	f.Expect(f.status("a")).To(And(HaveField("Phase", infrav1.NutanixImagePending), HaveField("Reason", clusterv1.PausedReason)))
	f.Expect(f.prism.Requests()).To(BeEmpty())
}
