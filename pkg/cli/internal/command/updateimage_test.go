package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/bootimage"
)

const (
	installedImage = clusterName + "-rhcos"
	// releaseImage is spelt out because sets keep it: every later version must know it for this checksum's.
	releaseImage = installedImage + "-9.6.1-271a413b"
	releaseURL   = "https://images.example/9.6.1.qcow2"
	signedURL    = "https://robot:hunter2@mirror.example/t0ken/rhcos.qcow2?signature=s1gned"
)

var releaseDigest, otherDigest = strings.Repeat("ab", 32), strings.Repeat("cd", 32)

// imageCluster adds a release, and a provider that answers each request at the second look.
type imageCluster struct {
	*rollingCluster
	// asked has the spec of each request that was answered, with the URL from its Secret.
	asked []infrav1.NutanixImageSpec
	// failure fails each upload, stuck never ends one, and meanwhile runs during each.
	failure   string
	stuck     bool
	meanwhile func()
	// deny refuses a get or a create, and loseReplies is how many creates and patches take effect with no reply.
	deny                 func(verb string, o client.Object) error
	loseReplies, creates int
}

func streamWith(release, digest string) string {
	return fmt.Sprintf(`{"architectures": {"x86_64": {"artifacts": {"nutanix": {"release": %[1]q,
		"formats": {"qcow2": {"disk": {"location": "https://images.example/%[1]s.qcow2", "sha256": %[2]q}}}}}}}}`, release, digest)
}

func newImageCluster(t *testing.T) *imageCluster {
	c := &imageCluster{rollingCluster: newRollingCluster(t), deny: func(string, client.Object) error { return nil }, meanwhile: func() {}}
	c.create(&clusterv1.Cluster{ObjectMeta: inNamespace(clusterName)})
	c.create(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: bootimage.ConfigMap.Namespace, Name: bootimage.ConfigMap.Name},
		Data:       map[string]string{"releaseVersion": "4.22.1", "stream": streamWith("9.6.1", releaseDigest)},
	})
	c.create(&configv1.ClusterVersion{ObjectMeta: metav1.ObjectMeta{Name: "version"}, Status: configv1.ClusterVersionStatus{
		History: []configv1.UpdateHistory{{State: configv1.CompletedUpdate, Version: "4.22.1"}, {State: configv1.CompletedUpdate, Version: "4.14.0"}},
	}})
	reply := func(dryRun []string, err error) error {
		if err == nil && len(dryRun) == 0 && c.loseReplies > 0 {
			c.loseReplies--
			return errors.New("connection reset")
		}
		return err
	}
	c.seen = interceptor.NewClient(c.seen.(client.WithWatch), interceptor.Funcs{
		Get: func(ctx context.Context, next client.WithWatch, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
			if err := c.deny("get", o); err != nil {
				return err
			}
			err := next.Get(ctx, key, o, opts...)
			if request, ok := o.(*infrav1.NutanixImage); ok && err == nil {
				c.provide(request.DeepCopy())
			}
			return err
		},
		Create: func(ctx context.Context, next client.WithWatch, o client.Object, opts ...client.CreateOption) error {
			if err := c.deny("create", o); err != nil {
				return err
			}
			dryRun := (&client.CreateOptions{}).ApplyOptions(opts).DryRun
			if o.SetUID(types.UID(o.GetName())); len(dryRun) == 0 {
				c.creates++
			}
			return reply(dryRun, next.Create(ctx, o, opts...))
		},
		Patch: func(ctx context.Context, next client.WithWatch, o client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return reply((&client.PatchOptions{}).ApplyOptions(opts).DryRun, next.Patch(ctx, o, patch, opts...))
		},
	})
	return c
}

func (c *imageCluster) provide(request *infrav1.NutanixImage) {
	spec, status := request.Spec, &request.Status
	if spec.URLSecret != nil {
		secret := &corev1.Secret{}
		if c.store.Get(c.t.Context(), client.ObjectKey{Namespace: request.Namespace, Name: spec.URLSecret.Name}, secret) != nil {
			return
		}
		c.Expect(secret.OwnerReferences).To(ConsistOf(HaveField("UID", request.UID)))
		c.Expect(spec.URL).To(BeEmpty())
		spec.URL = string(secret.Data[infrav1.NutanixImageURLKey])
	}
	switch {
	case status.FinishedAt != nil:
		return
	case status.Phase == "" || c.stuck:
		status.Phase, status.Message = infrav1.NutanixImagePending, "Prism Central is downloading the image"
	default:
		c.meanwhile()
		c.asked = append(c.asked, spec)
		*status = infrav1.NutanixImageStatus{Phase: infrav1.NutanixImageReady, UUID: "uuid-1", FinishedAt: new(metav1.Now())}
		if c.failure != "" {
			status.Phase, status.Reason, status.Message = infrav1.NutanixImageFailed, infrav1.DownloadFailedReason, c.failure
		}
	}
	c.Expect(c.store.Update(c.t.Context(), request)).To(Succeed())
}

func (c *imageCluster) addImagePool(name string, strategy clusterv1.MachineDeploymentRolloutStrategyType) {
	c.addRollingPool(name, strategy)
	edit(c.cluster, c.templateOf(name).Name, func(t *infrav1.NutanixMachineTemplate) {
		t.Spec.Template.Spec.Image = &infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: installedImage}
		// The sample set's, so that both need one request.
		t.Spec.Template.Spec.Project = &infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: "research"}
	})
}

func (c *imageCluster) templateOf(pool string) *infrav1.NutanixMachineTemplate {
	return get[infrav1.NutanixMachineTemplate](c.cluster, get[clusterv1.MachineDeployment](c.cluster, pool).Spec.Template.Spec.InfrastructureRef.Name)
}

func (c *imageCluster) providerSpecOf(set string) string {
	return string(get[mapiv1beta1.MachineSet](c.cluster, set).Spec.Template.Spec.ProviderSpec.Value.Raw)
}

// patchSpec merges JSON into a set's providerSpec.
func (c *imageCluster) patchSpec(set, value string) {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"template":{"spec":{"providerSpec":{"value":`+value+`}}}}}`))
	c.Expect(c.store.Patch(c.t.Context(), &mapiv1beta1.MachineSet{ObjectMeta: inNamespace(set)}, patch)).To(Succeed())
}

func (c *imageCluster) editRelease(change func(*corev1.ConfigMap, *configv1.ClusterVersionStatus)) {
	images, version := &corev1.ConfigMap{}, &configv1.ClusterVersion{}
	c.Expect(errors.Join(c.store.Get(c.t.Context(), bootimage.ConfigMap, images), c.store.Get(c.t.Context(), client.ObjectKey{Name: "version"}, version))).To(Succeed())
	change(images, &version.Status)
	c.Expect(errors.Join(c.store.Update(c.t.Context(), images), c.store.Update(c.t.Context(), version))).To(Succeed())
}

// bootImage is what status is told of a set.
func (c *imageCluster) bootImage(kind, name string) *fleet.BootImageReport {
	f, err := fleet.Read(c.t.Context(), c.store)
	c.Expect(err).NotTo(HaveOccurred())
	images, err := fleet.ReadBootImages(c.t.Context(), c.seen, f)
	c.Expect(err).NotTo(HaveOccurred())
	return images.Report(kind, name)
}

func (c *imageCluster) update(code int, line string) (report imageReport) {
	got := c.run(strings.Fields("update-image -o json " + line)...)
	c.ExpectWithOffset(1, got.code).To(Equal(code), got.err)
	c.Expect(got.out + got.err).NotTo(MatchRegexp("robot|hunter2|t0ken|s1gned"))
	c.Expect(json.Unmarshal([]byte(got.out), &report)).To(Succeed())
	return report
}

func (c *imageCluster) requests() []infrav1.NutanixImage {
	var all infrav1.NutanixImageList
	c.Expect(c.store.List(c.t.Context(), &all)).To(Succeed())
	return all.Items
}

func (c *imageCluster) expectNoWrite() { c.ExpectWithOffset(1, c.writes+c.creates).To(BeZero()) }

func TestUpdateImageChangesOnlyTheImageAndOnlyOnce(t *testing.T) {
	c := newImageCluster(t)
	c.addSet("legacy")
	c.patchSpec("legacy", `{"image": null, "Image": {"type": "uuid", "uuid": "old-uuid"}, "fromALaterRelease": 7}`)
	c.addMigrated("worker")
	c.addImagePool("pool", clusterv1.OnDeleteMachineDeploymentStrategyType)
	c.addSet("windows")
	edit(c.cluster, "windows", func(s *mapiv1beta1.MachineSet) { s.Spec.Template.Labels[names.MAPIOSLabel] = "Windows" })
	c.addImagePool("windows-pool", clusterv1.OnDeleteMachineDeploymentStrategyType)
	edit(c.cluster, "windows-pool", func(md *clusterv1.MachineDeployment) {
		md.Spec.Template.Labels = map[string]string{names.MAPIOSLabel: "Windows"}
	})
	c.addMachine("master-0", "master")
	worker, pool := c.providerSpecOf("worker"), c.templateOf("pool")
	c.Expect(c.bootImage("MachineSet", "worker")).To(Equal(&fleet.BootImageReport{Image: installedImage, State: fleet.BootImageBehind, Release: "9.6.1"}))
	c.Expect(c.bootImage("MachineSet", "windows")).To(BeNil())

	c.Expect(c.update(exitDone, "--all --dry-run").Items).To(ContainElement(And(HaveField("Name", "pool"), HaveField("Image", releaseImage), HaveField("Changed", false))))
	c.meanwhile = func() { c.Expect(c.writes).To(BeZero(), "no set changes before Prism has the image") }
	c.expectNoWrite()
	report := c.update(exitDone, "--all")

	c.Expect(c.asked).To(HaveExactElements(And(HaveField("Name", releaseImage), HaveField("URL", releaseURL), HaveField("SHA256", releaseDigest))))
	c.Expect(c.requests()).To(BeEmpty())
	c.Expect(c.providerSpecOf("worker")).To(MatchJSON(strings.Replace(worker, installedImage, releaseImage, 1)))
	c.Expect(c.providerSpecOf("legacy")).To(And(ContainSubstring(releaseImage), ContainSubstring("fromALaterRelease"), Not(ContainSubstring("old-uuid"))))
	c.Expect(get[infrav1.NutanixMachineTemplate](c.cluster, pool.Name)).To(Equal(pool))
	pool.Spec.Template.Spec.Image.Name = releaseImage
	c.Expect(c.templateOf("pool").Spec).To(Equal(pool.Spec))
	c.Expect(c.bootImage("MachineDeployment", "pool").State).To(Equal(fleet.BootImageCurrent))
	c.Expect(report.Items).To(HaveEach(HaveField("ReplacesMachines", "")))
	c.Expect(c.rolloutOf("worker")).To(BeNil())
	c.Expect(report.PreviousImages).To(ConsistOf(
		previousImage{"old-uuid", []string{}},
		HaveField("UsedBy", And(ContainElements("machineset/windows", "machinedeployment/windows-pool", "machine/master-0"), Not(ContainElement("machineset/worker")))),
	))

	c.writes, c.creates = 0, 0
	c.Expect(c.update(exitDone, "--all").Items).To(HaveEach(HaveField("Result", BeElementOf(outcomeUnchanged, outcomeSkipped))))
	for line, reason := range map[string]string{"windows": "Unsupported", "machine/master-0": "Unsupported", "master-0": "Unsupported", "worker nobody": "NotFound", "-l a=b": "NotFound"} {
		c.Expect(c.update(exitFailed, line).Reason).To(Equal(reason), line)
	}
	c.expectNoWrite()
}

func TestUpdateImageSaysFirstWhoseMachinesAreReplaced(t *testing.T) {
	c := newImageCluster(t)
	c.addSet("a-legacy")
	c.addMigrated("b-plain")
	c.addMigrated("c-policy")
	c.addImagePool("d-rolling", clusterv1.RollingUpdateMachineDeploymentStrategyType)
	c.create(&bridgev1.MachineRolloutPolicy{ObjectMeta: inNamespace("a-legacy")})
	c.create(&bridgev1.MachineRolloutPolicy{ObjectMeta: inNamespace("c-policy")})
	edit(c.cluster, "b-plain", func(s *mapiv1beta1.MachineSet) { s.Labels["kustomize.toolkit.fluxcd.io/name"] = "machines" })
	for _, line := range []string{"update-image --all --dry-run", "update-image --all"} {
		got := c.run(strings.Fields(line)...)
		c.Expect(got.code).To(BeZero(), got.err)
		c.Expect(got.out).To(HavePrefix("machineset/c-policy: this replaces its machines, since it has a MachineRolloutPolicy\n" +
			"machinedeployment/d-rolling: this replaces its machines, since its strategy is RollingUpdate\nimage " + releaseImage))
		c.Expect(strings.Count(got.err, "machineset/b-plain: Flux (Kustomization machines) will put the old image back")).To(Equal(1))
	}
	c.Expect(c.templateOf("d-rolling").Spec.Template.Spec.Image.Name).To(Equal(releaseImage))
}

func TestUpdateImageWarnsOfASetWhoseEditsAreNotInForce(t *testing.T) {
	c := newImageCluster(t)
	c.addMigrated("worker")
	c.listError = nil
	edit(c.cluster, "worker", func(h *bridgev1.Handover) {
		meta.SetStatusCondition(&h.Status.Conditions, metav1.Condition{
			Type: bridgev1.SynchronizedCondition, Status: metav1.ConditionFalse, Reason: bridgev1.ConversionFailedReason, Message: "memorySize is wrong",
		})
	})
	c.Expect(c.update(exitDone, "worker").Items[0].Warnings).To(ConsistOf(ContainSubstring("memorySize is wrong")))
}

func TestUpdateImageRollsOutOnlyWhatCan(t *testing.T) {
	c := newImageCluster(t)
	c.addSet("legacy")
	c.addMigrated("worker")
	c.Expect(c.update(exitFailed, "worker legacy --rollout").Reason).To(Equal(reasonNotMigrated))
	c.update(exitDone, "worker --rollout --dry-run")
	c.expectNoWrite()
	c.Expect(c.update(exitDone, "--all --rollout").Items).To(HaveExactElements(
		And(HaveField("Changed", true), HaveField("Warnings", ConsistOf(ContainSubstring("not replaced")))),
		And(HaveField("Changed", true), HaveField("Result", outcomeDone), HaveField("Rollout", Not(BeNil()))),
	))
	c.Expect(c.replaced).To(ConsistOf("worker-0", "worker-1"))
}

func TestARolloutThatFailsKeepsTheImageFromLaterSets(t *testing.T) {
	c := newImageCluster(t)
	c.addMigrated("first")
	c.addMigrated("second")
	c.neverJoins = "16Gi"
	c.Expect(c.update(exitPartial, "--all --rollout").Items).To(HaveExactElements(
		And(HaveField("Changed", true), HaveField("Result", outcomeFailed)), HaveField("Result", outcomeNotStarted),
	))
	c.Expect(c.providerSpecOf("second")).NotTo(ContainSubstring(releaseImage))
}

func TestAnUploadThatFailsOrTakesTooLongChangesNoSet(t *testing.T) {
	c := newImageCluster(t)
	c.addSet("worker")
	c.failure = "Checksum mismatch"
	report := c.update(exitFailed, "worker --url "+signedURL)
	c.Expect(report.Reason).To(Equal(infrav1.DownloadFailedReason))
	c.Expect(report.Message).To(And(ContainSubstring("Checksum mismatch"), ContainSubstring("give --sha256")))
	c.Expect(c.requests()).To(BeEmpty())

	c.stuck = true
	c.Expect(c.update(exitTimedOut, "worker --timeout 1ns").Message).To(ContainSubstring("the upload goes on"))
	c.Expect(c.requests()).To(ConsistOf(HaveField("Spec.TTLSecondsAfterFinished", Not(BeNil()))))
	c.scaleToZero(names.ProviderServiceAccount)
	c.Expect(c.update(exitFailed, "worker").Reason).To(Equal("ProviderNotRunning"))
	c.Expect(c.writes).To(BeZero())
}

func TestUpdateImageNamesAnImageByItsContent(t *testing.T) {
	c := newImageCluster(t)
	for _, name := range []string{"mirrored", "own", "later"} {
		c.addSet(name)
	}
	file := write(t, filepath.Join(t.TempDir(), "url"), "\ufeff"+signedURL+"\r\n")
	c.Expect(c.update(exitDone, "mirrored --url-file "+file).Images).To(ConsistOf(uploadedImage{releaseImage, "uuid-1", releaseDigest, "9.6.1"}))
	own := c.update(exitDone, "own --url http://mirror.example/a?sha256="+strings.ToUpper(otherDigest)).Images[0].Name
	c.Expect(c.asked).To(HaveExactElements(HaveField("URL", signedURL), HaveField("SHA256", otherDigest)))
	c.Expect(c.bootImage("MachineSet", "own").State).To(Equal(fleet.BootImageBehind))
	mistyped := c.update(exitDone, "own --dry-run --url http://mirror.example/a --sha256 "+otherDigest[:63]+"0")
	c.Expect(mistyped.Items[0].Image).NotTo(Equal(own))

	c.editRelease(func(images *corev1.ConfigMap, _ *configv1.ClusterVersionStatus) {
		images.Data["stream"] = streamWith("9.8.0", otherDigest)
	})
	c.Expect(c.bootImage("MachineSet", "own").State).To(Equal(fleet.BootImageCurrent))
	c.Expect(c.bootImage("MachineSet", "mirrored").State).To(Equal(fleet.BootImageBehind))
	c.Expect(c.update(exitDone, "later").Items[0].Image).To(Equal(own))
}

func TestEachStreamProjectAndAccountIsAskedFor(t *testing.T) {
	c := newImageCluster(t)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		c.addSet(name)
		c.patchSpec(name, `{"project": null, "credentialsSecret": null}`)
	}
	c.patchSpec("c", `{"project": {"type": "name", "name": "blue"}}`)
	c.patchSpec("d", `{"credentialsSecret": {"name": "own"}}`)
	edit(c.cluster, "e", func(s *mapiv1beta1.MachineSet) { s.Labels[bootimage.StreamLabel] = "rhel-10" })
	c.Expect(c.update(exitFailed, "--all").Reason).To(Equal(reasonNoReleaseImage))
	c.editRelease(func(images *corev1.ConfigMap, _ *configv1.ClusterVersionStatus) {
		images.Data["streams"] = `{"rhel-10": ` + streamWith("10.2", otherDigest) + `}`
	})
	c.update(exitDone, "--all --upload-only")
	c.Expect(c.writes).To(BeZero())
	c.Expect(c.asked).To(HaveExactElements(
		HaveField("Name", releaseImage), HaveField("Project.Name", "blue"), HaveField("CredentialsSecret.Name", "own"), HaveField("SHA256", otherDigest),
	))
	c.update(exitDone, "a")
	c.update(exitDone, "a --upload-only")
	c.Expect(c.asked).To(HaveLen(6), "an image that a set names already can be put back")
}

func TestUpdateImageIsRefusedWhileTheReleaseIsInDoubt(t *testing.T) {
	for name, change := range map[string]func(*corev1.ConfigMap, *configv1.ClusterVersionStatus){
		"progressing": func(_ *corev1.ConfigMap, s *configv1.ClusterVersionStatus) {
			s.Conditions = []configv1.ClusterOperatorStatusCondition{{Type: configv1.OperatorProgressing, Status: configv1.ConditionTrue}}
		},
		"partly upgraded": func(_ *corev1.ConfigMap, s *configv1.ClusterVersionStatus) {
			s.History[0].State = configv1.PartialUpdate
		},
		"another release": func(m *corev1.ConfigMap, _ *configv1.ClusterVersionStatus) { m.Data["releaseVersion"] = "4.23.0" },
	} {
		t.Run(name, func(t *testing.T) {
			c := newImageCluster(t)
			c.addSet("worker")
			c.editRelease(change)
			c.Expect(c.bootImage("MachineSet", "worker").State).To(Equal(fleet.BootImageUnknown))
			for _, line := range []string{"worker", "worker --url " + releaseURL} {
				c.Expect(c.update(exitFailed, line).Reason).To(Equal(bridgev1.ClusterUpgradingReason))
			}
			c.expectNoWrite()
			c.update(exitDone, "worker --url "+releaseURL+" --sha256 "+releaseDigest)
		})
	}
}

func TestTheInstallersImageIsNotBehindUntilAnUpgrade(t *testing.T) {
	c := newImageCluster(t)
	c.addSet("worker")
	c.editRelease(func(_ *corev1.ConfigMap, s *configv1.ClusterVersionStatus) { s.History = s.History[:1] })
	c.Expect(c.bootImage("MachineSet", "worker").State).To(Equal(fleet.BootImageAsInstalled))
}

func TestUpdateImageOutlastsLostRepliesAndOtherEdits(t *testing.T) {
	c := newImageCluster(t)
	c.addSet("worker")
	c.addImagePool("pool", clusterv1.OnDeleteMachineDeploymentStrategyType)
	c.loseReplies, c.meanwhile = 5, func() { c.patchSpec("worker", `{"memorySize": "99Gi"}`) }
	c.Expect(c.update(exitDone, "--all --url "+signedURL).Items).To(HaveEach(HaveField("Changed", true)))
	c.Expect(c.loseReplies).To(BeZero())
	c.Expect(c.asked).To(HaveLen(1))
	c.Expect(c.providerSpecOf("worker")).To(And(ContainSubstring("99Gi"), ContainSubstring(releaseImage)))
	c.Expect(c.templateOf("pool").Spec.Template.Spec.Image.Name).To(Equal(releaseImage))

	c.addSet("moved")
	c.meanwhile = func() { c.patchSpec("moved", `{"project": {"type": "name", "name": "elsewhere"}}`) }
	c.Expect(c.update(exitFailed, "moved").Reason).To(Equal(reasonEdited))
	c.Expect(c.providerSpecOf("moved")).NotTo(ContainSubstring(releaseImage))
}

func TestUpdateImageSaysWhichRightIsMissingBeforeItWrites(t *testing.T) {
	c := newImageCluster(t)
	c.addSet("worker")
	forbid := func(verb, kind string, err error) {
		c.deny = func(v string, o client.Object) error {
			if v == verb && strings.HasSuffix(fmt.Sprintf("%T", o), "."+kind) {
				return err
			}
			return nil
		}
	}
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	for _, test := range []struct {
		verb, kind, flags, reason, says string
		err                             error
	}{
		{"get", "ConfigMap", "", reasonDenied, "give both --url and --sha256", forbidden},
		{"create", "NutanixImage", "", reasonDenied, "ask a cluster administrator", forbidden},
		{"create", "Secret", "--url " + signedURL, reasonDenied, "ask a cluster administrator", forbidden},
		{"create", "NutanixImage", "", reasonNotInstalled, "too old", &meta.NoKindMatchError{}},
	} {
		forbid(test.verb, test.kind, test.err)
		c.Expect(c.update(exitFailed, "worker "+test.flags)).To(And(HaveField("Reason", test.reason), HaveField("Message", ContainSubstring(test.says))))
	}
	c.patchError = func(client.Object) error { return forbidden }
	c.update(exitDone, "worker --dry-run=client")
	forbid("get", "Nothing", nil)
	c.Expect(c.update(exitFailed, "worker").Reason).To(Equal(reasonDenied))
	c.expectNoWrite()
	forbid("get", "ConfigMap", forbidden)
	c.Expect(c.bootImage("MachineSet", "worker").State).To(Equal(fleet.BootImageUnknown))
}

func TestUpdateImageRepeatsNoURLInAnError(t *testing.T) {
	file := func(text string) string { return write(t, filepath.Join(t.TempDir(), "url"), text) }
	for line, code := range map[string]int{
		"": exitUsage, "a " + signedURL: exitUsage, "a --url=": exitUsage, "a --url ftp://robot@a/b": exitUsage, "a --url https://robot:%zz@a": exitUsage,
		"a --url https://robot@a/b.qcow2.gz": exitUsage, "a --url " + signedURL + "&sha256=ab": exitUsage, "a --url-file " + signedURL: exitUsage,
		"a --sha256 " + releaseDigest: exitUsage, "a --url http://a --sha256 " + signedURL: exitUsage, "a --url http://a --url-file b": exitUsage,
		"a --url " + signedURL + "&sha256=" + otherDigest + " --sha256 " + releaseDigest: exitUsage,
		"a --timeout -1s": exitUsage, "a --rollout --upload-only": exitUsage,
		"a --url-file " + file(""): exitFailed, "a --url-file " + file(signedURL+"\n"+signedURL): exitFailed, "a --url-file " + t.TempDir(): exitFailed,
	} {
		g, got := NewWithT(t), offline("", strings.Fields("update-image "+line)...)
		g.Expect(got.code).To(Equal(code), line)
		g.Expect(got.out + got.err).NotTo(MatchRegexp("robot|hunter2|t0ken|s1gned|no cluster"))
	}
}
