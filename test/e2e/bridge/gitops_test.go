package bridge_test

import (
	"strings"
	"sync/atomic"
	"testing"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

// repository has the manifests of one set, in each form that docs/gitops.md describes.
type repository struct {
	set
	*application
	source        *mapiv1beta1.MachineSet
	made, deleted *atomic.Int32
}

func newRepository(t *testing.T, c *e2e.Cluster, name string, replicas int32) repository {
	s := set{t, c, name}
	t.Cleanup(s.cleanUp)
	r := repository{s, newApplication(s), e2e.MachineSet(name, replicas), &atomic.Int32{}, &atomic.Int32{}}
	withNodeMetadata(r.source)
	e2e.EditProviderSpec(&r.source.Spec.Template.Spec, func(p *mapiv1.NutanixMachineProviderConfig) { c.Stock(t, p) })
	t.Cleanup(c.Prism.OnChange(func(event prismsim.Event) {
		switch {
		case !strings.HasPrefix(event.VM.Name, name+"-"):
		case event.Type == prismsim.VMCreated:
			r.made.Add(1)
		case event.Type == prismsim.VMDeleted:
			r.deleted.Add(1)
		}
	}))
	return r
}

func (r repository) want(replicas int32, memory string) {
	r.source.Spec.Replicas = &replicas
	e2e.EditProviderSpec(&r.source.Spec.Template.Spec, func(p *mapiv1.NutanixMachineProviderConfig) { p.MemorySize = resource.MustParse(memory) })
}

// machineSet is the MachineSet's manifest, with a request unless that is empty.
func (r repository) machineSet(request bridgev1.Authority) manifest.Object {
	r.t.Helper()
	ms := r.source.DeepCopy()
	if request != "" {
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, names.AuthoritativeAPIAnnotation, string(request))
	}
	o, err := manifest.From(ms)
	r.must(err)
	return o
}

// pool is what oc capi convert makes of that manifest, and the annotation that says whether it has a MachineSet.
func (r repository) pool(hasMachineSet string) []manifest.Object {
	r.t.Helper()
	input, err := yaml.Marshal(r.machineSet(toCAPI).Object)
	r.must(err)
	result := r.c.RunWithInput(r.t, string(input), "oc-capi", "convert", "-f", "-")
	r.must(is(result.Stderr, result.ExitCode, 0))
	objects, err := manifest.Decode([]byte(result.Stdout))
	r.must(err)
	for _, o := range objects {
		if o.GetKind() == "MachineDeployment" {
			o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{names.MachineSetAnnotation: hasMachineSet}))
		}
	}
	return objects
}

// step checks that the cluster ends as Git says, having made and deleted just so many VMs. With none, no VM or Node may change.
func (r repository) step(title string, made, deleted int32, do func()) {
	r.t.Helper()
	r.t.Log(title)
	want := []int32{r.made.Load() + made, r.deleted.Load() + deleted}
	if made+deleted == 0 {
		r.untouchedBy(func() { do(); r.settles() })
	} else {
		do()
		r.settles()
	}
	r.eventually("Prism has reported", func() error { return is("VMs made and deleted", []int32{r.made.Load(), r.deleted.Load()}, want) })
	for _, vm := range r.vms() {
		r.hasNodeMetadata(vm.Name)
	}
}

// reaches commits a request, and waits for it as a script would.
func (r repository) reaches(target bridgev1.Authority) {
	r.t.Helper()
	r.commit(r.machineSet(target))
	r.oc("wait", "machineset", r.name, "--timeout="+r.c.Timeout.String(),
		`--for=jsonpath={.status.conditions[?(@.type=="ClusterAPI")].reason}=`+string(target))
	r.waitFor(target)
}

func aWholeLifeInGit(t *testing.T, c *e2e.Cluster) {
	r := newRepository(t, c, "git", 1)
	var first string
	r.step("Create", 1, 0, func() {
		r.commit(r.machineSet(""))
		first = c.WaitForWorkers(t, r.name, 1)[0].Name
	})
	r.step("Migrate", 0, 0, func() {
		r.reaches(toCAPI)
		r.oc("wait", "machineset", r.name, "--for=condition=ClusterAPI", "--timeout=0")
	})
	r.step("Edit and scale", 1, 0, func() {
		r.want(2, "24Gi")
		r.commit(r.machineSet(toCAPI))
		second := without(r.workers(2), first)[0]
		r.must(is("memory", []int64{r.memoryOf(first), r.memoryOf(second)}, []int64{16 << 10, 24 << 10}))
	})
	r.step("Remove it by mistake", 0, 0, func() {
		r.commit()
		r.fails("scale it to 0 first")
		r.commit(r.machineSet(toCAPI))
	})
	r.step("Roll back", 0, 0, func() { r.reaches(toMAPI) })
	r.step("Migrate again", 0, 0, func() { r.reaches(toCAPI) })

	r.step("Detach, which needs the prune to come last", 0, 0, func() {
		r.change(func() { r.pruneFirst = true })
		r.commit(r.pool("false")...)
		r.fails("is controlled by Cluster API")
		r.change(func() { r.pruneFirst = false })
		r.rests(asPool)
		r.must(is("twins", len(r.twins()), 0))
	})
	r.step("Revert the detach, with either order", 0, 0, func() {
		r.commit(r.machineSet(toCAPI))
		r.fails("is to have no MachineSet")
		r.change(func() { r.pruneFirst = true })
		r.fails("deletes its machines")
		r.commit(r.pool("false")...)
		r.change(func() { r.pruneFirst = false })
		r.settles()
		r.rests(asPool)
	})
	r.step("Edit and shrink the pool", 0, 1, func() {
		r.want(1, "28Gi")
		r.commit(r.pool("false")...)
		first = r.running(1)[0]
	})

	r.step("Attach", 0, 0, func() {
		r.commit(r.pool("true")...)
		r.rests(asSet)
		r.workers(1)
	})
	r.step("Edit and scale the attached pool", 1, 0, func() {
		r.want(2, "32Gi")
		r.commit(r.pool("true")...)
		r.must(is("memory", r.memoryOf(without(r.workers(2), first)[0]), 32<<10))
		r.synchronized(corev1.ConditionTrue, "")
	})
	r.step("Roll the attached pool back", 0, 0, func() {
		r.commit(r.machineSet(toMAPI))
		r.settles()
		r.waitFor(toMAPI)
	})
	r.step("Migrate once more", 0, 0, func() { r.reaches(toCAPI) })

	r.step("Retire", 0, 2, func() {
		r.want(0, "32Gi")
		r.commit(r.machineSet(toCAPI))
		// The second commit does not wait for the machines to go.
		r.settles()
		r.commit()
		r.waitUntilGone()
	})
}

// A new cluster's workers are pools with a MachineSet from the start.
func aPoolsLifeInGit(t *testing.T, c *e2e.Cluster) {
	r := newRepository(t, c, "gitpool", 1)
	r.step("Create", 1, 0, func() {
		r.commit(r.pool("true")...)
		r.rests(asSet)
		r.workers(1)
		r.synchronized(corev1.ConditionTrue, "")
	})
	r.step("Remove it by mistake", 0, 0, func() {
		r.commit()
		r.fails("scale it to 0 first")
		r.commit(r.pool("true")...)
	})
	r.step("Retire", 0, 1, func() {
		r.want(0, "16Gi")
		r.commit(r.pool("true")...)
		r.settles()
		r.commit()
		r.waitUntilGone()
	})
}

// Where spec.authoritativeAPI exists, it defaults to MachineAPI in every manifest that leaves it out.
func gitAfterTheCommandLine(t *testing.T, c *e2e.Cluster) {
	r := newRepository(t, c, "gitcli", 0)
	r.step("Create", 0, 0, func() { r.commit(r.machineSet("")) })
	r.step("Migrate by hand", 0, 0, r.migrate)
	r.step("Replace it with a manifest that asks for nothing", 0, 0, func() {
		r.source.Spec.DeletePolicy = "Oldest"
		text, err := yaml.Marshal(r.machineSet("").Object)
		r.must(err)
		result := c.RunWithInput(t, string(text), "oc", "replace", "-f", "-")
		r.must(is(result.Stderr, result.ExitCode, 0))
		r.commit(r.machineSet(""))
		r.ordersBy(clusterv1.OldestMachineSetDeletionOrder)
		r.must(is("the target", r.handover().Spec.Target, toCAPI))
	})
	r.step("Roll back", 0, 0, func() { r.reaches(toMAPI) })
}
