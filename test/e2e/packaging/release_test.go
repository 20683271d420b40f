package packaging_test

import (
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/test/e2e"
)

// This builds the real programs, for this machine only and with the flags of make build, whose cache
// it needs. The tests in hack/release pack several platforms, with a stand-in for the compiler.
func TestAReleaseRunsEachCommandThatItsManifestsName(t *testing.T) {
	const version = "v0.1.0-test"
	g, dist, platform := NewWithT(t), t.TempDir(), "linux/"+runtime.GOARCH
	runMake(t, "release", "VERSION="+version, "DIST="+dist, "IMAGE_PLATFORMS="+platform, "CLI_PLATFORMS="+platform, "BUILD_FLAGS=", "PUSH=false")
	release := filepath.Join(dist, version)
	root := unpackImage(t, filepath.Join(release, "capibridge-image.tar"))
	bundle := unpackImage(t, filepath.Join(release, "capibridge-bundle.tar"))
	g.Expect(filepath.Join(root, "manifests/image-references")).To(BeARegularFile())

	// The operator writes the pods of the first two. The tests with a cluster show that they take their flags.
	commands := [][]string{{"/usr/bin/" + e2e.Core}, {"/usr/bin/" + e2e.Provider}, {"/usr/bin/oc-capi"}}
	for _, pattern := range []string{
		filepath.Join(release, "install.yaml"), filepath.Join(release, "infrastructure-components.yaml"),
		filepath.Join(bundle, "manifests/*.yaml"), filepath.Join(root, "manifests/*.yaml"),
	} {
		containers := containersIn(g, pattern)
		g.Expect(containers).NotTo(BeEmpty(), pattern)
		for _, c := range containers {
			g.Expect(c.Command).NotTo(BeEmpty(), pattern)
			commands = append(commands, slices.Concat(c.Command, c.Args))
		}
	}
	for _, command := range commands {
		program := filepath.Join(root, command[0])
		g.Expect(needsALoader(g, program)).To(BeFalse(), "the image has no C library for %s", command[0])
		// Flags are parsed in order, so one that the program does not take fails before --help is reached.
		help := func(extra ...string) ([]byte, error) {
			cmd := exec.CommandContext(t.Context(), program, slices.Concat(command[1:], extra, []string{"--help"})...)
			cmd.Dir, cmd.Env = root, []string{"HOME=" + root}
			return cmd.CombinedOutput()
		}
		g.Expect(help()).To(ContainSubstring("--kubeconfig"), "%s", command)
		_, err := help("--no-such-flag")
		g.Expect(err).To(HaveOccurred(), "%s", command)
	}

	cli := untar(t, filepath.Join(release, "oc-capi_"+version+"_linux_"+runtime.GOARCH+".tar.gz"))
	g.Expect(exec.CommandContext(t.Context(), filepath.Join(cli, "oc-capi"), "version", "--client").Output()).To(ContainSubstring(version))
}

func untar(t *testing.T, file string) string {
	dir := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "tar", "-xf", file, "-C", dir).CombinedOutput()
	NewWithT(t).Expect(err).NotTo(HaveOccurred(), "%s", output)
	return dir
}

// unpackImage follows an OCI archive's indexes down to its one layer, with no code of the tool that wrote it.
func unpackImage(t *testing.T, archive string) string {
	g, layout := NewWithT(t), untar(t, archive)
	for file := filepath.Join(layout, "index.json"); ; {
		var document struct{ Manifests, Layers []struct{ Digest string } }
		data, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(json.Unmarshal(data, &document)).To(Succeed())
		next := slices.Concat(document.Manifests, document.Layers)
		g.Expect(next).To(HaveLen(1))
		file = filepath.Join(layout, "blobs", strings.Replace(next[0].Digest, ":", "/", 1))
		if len(document.Layers) > 0 {
			return untar(t, file)
		}
	}
}

// workload has the pods of a Deployment, or of a ClusterServiceVersion.
type workload struct {
	Spec struct {
		Template corev1.PodTemplateSpec
		Install  struct {
			Spec struct {
				Deployments []struct{ Spec appsv1.DeploymentSpec }
			}
		}
	}
}

func containersIn(g Gomega, pattern string) (containers []corev1.Container) {
	files, err := filepath.Glob(pattern)
	g.Expect(err).NotTo(HaveOccurred())
	for _, file := range files {
		data, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		for document := range strings.SplitSeq(string(data), "\n---\n") {
			var w workload
			g.Expect(yaml.Unmarshal([]byte(document), &w)).To(Succeed(), file)
			pods := []corev1.PodSpec{w.Spec.Template.Spec}
			for _, d := range w.Spec.Install.Spec.Deployments {
				pods = append(pods, d.Spec.Template.Spec)
			}
			for _, pod := range pods {
				containers = slices.Concat(containers, pod.InitContainers, pod.Containers)
			}
		}
	}
	return containers
}

func needsALoader(g Gomega, program string) bool {
	file, err := elf.Open(program)
	g.Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	return slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
