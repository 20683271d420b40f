package sandbox_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/guest"
)

func TestSimulations(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, e2e.Options{Delivery: sandbox.NoOperator, MachineSets: []*mapiv1beta1.MachineSet{e2e.MachineSet("worker", 1)}})
	worker := c.Machines(t, "worker")[0].Name
	waitForReadiness := func(t *testing.T, want bool) {
		c.Eventually(t, "the Node's readiness changes", func() error {
			var node corev1.Node
			if err := c.Client.Get(t.Context(), client.ObjectKey{Name: worker}, &node); err != nil || guest.IsReady(&node) == want {
				return err
			}
			return fmt.Errorf("it is still %t", !want)
		})
	}

	t.Run("a VM with no Machine is not let in", func(t *testing.T) {
		vm := c.Prism.AddVM(prismsim.VM{Name: "stranger", Addresses: []string{"10.9.9.9"}, UserData: []byte("#cloud-config\n"),
			Settings: prismsim.Settings{ClusterUUID: sandbox.DefaultElementUUID, Subnets: []string{sandbox.DefaultSubnetUUID}}})
		csr := &certificatesv1.CertificateSigningRequest{}
		get := func() error { return c.Client.Get(t.Context(), client.ObjectKey{Name: "csr-client-" + vm.UUID}, csr) }
		c.Eventually(t, "it asks for a certificate", get)
		// A later machine's joining shows that the approver has had its turn.
		c.AddMachine(t, e2e.Machine("master-0", "master"))
		g := NewWithT(t)
		g.Expect(get()).To(Succeed())
		g.Expect(csr.Spec.Username).To(Equal(guest.BootstrapUser))
		g.Expect(csr.Status.Conditions).To(BeEmpty())
		g.Expect(c.Snapshot(t).Nodes).To(And(Not(HaveKey("stranger")), HaveKeyWithValue("master-0", HaveField("Labels", HaveKey("node-role.kubernetes.io/master")))))
	})

	t.Run("a Node follows its VM's power", func(t *testing.T) {
		uuid := c.Snapshot(t).VMs[worker].UUID
		c.Prism.PowerOff(uuid)
		waitForReadiness(t, false)
		c.Prism.PowerOn(uuid)
		waitForReadiness(t, true)
	})

	t.Run("a disruption budget holds an eviction", func(t *testing.T) {
		g := NewWithT(t)
		c.AddWorkload(t, "web", 1, nil)
		c.OC(t, "create", "pdb", "web", "--selector=app=web", "--min-available=1")
		result := c.Run(t, "oc", "adm", "drain", worker, "--timeout=2s")
		g.Expect(result.ExitCode).NotTo(BeZero())
		g.Expect(c.OC(t, "get", "pods", "-l", "app=web", "-o=jsonpath={.items[*].spec.nodeName}")).To(Equal(worker))
		c.OC(t, "delete", "pdb", "web")
		c.OC(t, "adm", "drain", worker)
		c.OC(t, "adm", "uncordon", worker)
	})

	t.Run("a Deployment runs, restarts and rolls out as processes", func(t *testing.T) {
		g := NewWithT(t)
		for _, version := range []string{"old", "new"} {
			dir := t.TempDir()
			script := "#!/bin/sh\necho " + version + ` "$(cat "$1")" "$(` + c.Command(t.Context(), "oc").Path + " whoami)\"\nexec sleep 600\n"
			g.Expect(os.WriteFile(filepath.Join(dir, "greeter"), []byte(script), 0o700)).To(Succeed())
			c.AddImage(version, dir)
		}
		c.AddImage("missing", "")
		c.OC(t, "create", "secret", "generic", "greeting", "--from-literal=text=hello")
		deployment := sandbox.Workload("greeter", 1, nil)
		deployment.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "greeting"}}}}
		deployment.Spec.Template.Spec.Containers[0] = corev1.Container{
			Name: "greeter", Image: "old", Command: []string{"/usr/bin/greeter", "/etc/greeting/text"},
			VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: "/etc/greeting"}},
		}
		g.Expect(c.Client.Create(t.Context(), deployment)).To(Succeed())
		waitForLog := func(versions ...string) {
			c.Eventually(t, "the log shows each run", func() error {
				log, _ := os.ReadFile(c.LogFile("greeter"))
				runs := slices.Collect(strings.Lines(string(log)))
				if !slices.EqualFunc(runs, versions, func(run, version string) bool { return run == version+" hello system:serviceaccount:default:default\n" }) {
					return fmt.Errorf("it has %q", runs)
				}
				return c.DeploymentAvailable(t.Context(), deployment)
			})
		}
		waitForLog("old")
		c.Kill(t, "greeter")
		waitForLog("old", "old")

		c.OC(t, "set", "image", "deployment/greeter", "greeter=missing")
		g.Eventually(func() string { return c.OC(t, "get", "pods", "-l", "app=greeter") }, c.Timeout).Should(ContainSubstring("ImagePullBackOff"))
		g.Expect(c.Instances("greeter")).To(HaveLen(1), "the old pod stays")
		c.OC(t, "set", "image", "deployment/greeter", "greeter=new")
		waitForLog("old", "old", "new")
		g.Expect(c.Instances("greeter")).To(HaveLen(1), "the old pod is gone")
	})
}
