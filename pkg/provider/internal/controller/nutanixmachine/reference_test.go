package nutanixmachine

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/reference"
)

var ignoreGPUNames = cmpopts.IgnoreFields(prismsim.GPU{}, "Name")

// TestVMsEqualTheMachineAPIs sends Prism the requests that the Machine API's
// provider was recorded making, and compares those VMs with ours.
func TestVMsEqualTheMachineAPIs(t *testing.T) {
	dir := reference.Dir(t, "mapi-output")
	files, _ := filepath.Glob(filepath.Join(dir, "*.machine.yaml"))
	NewWithT(t).Expect(files).NotTo(BeEmpty())
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				read := func(name string) []byte {
					data, err := os.ReadFile(name)
					f.Expect(err).NotTo(HaveOccurred())
					return data
				}
				stockAsRecorded(f)
				f.setSecret("user-data", "userData", string(read(filepath.Join(dir, "worker-user-data.json"))))
				theirs := replay(f, read(strings.Replace(file, ".machine.yaml", ".vm-create.json", 1)))

				var recorded mapiv1beta1.Machine
				f.Expect(yaml.Unmarshal(read(file), &recorded)).To(Succeed())
				recorded.Spec.ProviderID = nil
				pair, err := convert.Machine(&recorded, convert.Options{})
				f.Expect(err).NotTo(HaveOccurred())
				f.add(recorded.Name, func(s *spec) { *s = pair.NutanixMachine.Spec; s.ProviderID = "" })
				edit(f, recorded.Name, func(m *clusterv1.Machine) { m.Labels = pair.Machine.Labels })
				ours := f.awaitVM(recorded.Name)

				// Where the Machine API contradicts Prism's specification, we follow the specification.
				if theirs.Settings.BootType == "SECURE_BOOT" {
					theirs.Settings.MachineType = "Q35"
					for i, d := range theirs.Settings.Disks {
						theirs.Settings.Disks[i].Adapter = strings.Replace(d.Adapter, "IDE", "SATA", 1)
					}
				}
				f.Expect(ours.Name).To(Equal(theirs.Name))
				f.Expect(ours.Settings).To(BeComparableTo(theirs.Settings, ignoreGPUNames))
				f.Expect(withoutEmptyObjects(f, ours.UserData)).To(Equal(withoutEmptyObjects(f, theirs.UserData)))

				status := f.machine(recorded.Name).Status
				f.Expect([]string{status.Region, status.Zone, status.InstanceType, status.PowerState, status.InstanceState}).To(Equal([]string{
					recorded.Labels[names.MAPIRegionLabel], recorded.Labels[names.MAPIZoneLabel], recorded.Labels[names.MAPIInstanceTypeLabel],
					recorded.Annotations[names.MAPIPowerStateAnnotation], recorded.Annotations[names.MAPIInstanceStateAnnotation],
				}))
				f.Expect(status.Addresses).To(HaveLen(len(recorded.Status.Addresses)))
				for i, want := range recorded.Status.Addresses {
					f.Expect(string(status.Addresses[i].Type)).To(Equal(string(want.Type)))
					f.Expect(status.Addresses[i].Address).To(BeElementOf(want.Address, ours.Addresses[0]))
				}
			})
		})
	}
}

func stockAsRecorded(f *fixture) {
	const prefix = "00000000-0000-4000-8000-0000000000"
	f.prism.Remove(f.element.UUID)
	pe := f.prism.AddCluster(prismsim.Cluster{UUID: prefix + "e1", Name: "pe1"}).UUID
	f.prism.AddSubnet(prismsim.Subnet{UUID: prefix + "b1", Name: "recorded", ClusterUUID: pe})
	f.prism.AddImage(prismsim.Image{UUID: prefix + "a1", Name: "demo-rhcos"})
	f.prism.AddImage(prismsim.Image{UUID: prefix + "a2", Name: "data-image"})
	f.prism.AddImage(prismsim.Image{UUID: prefix + "a3", Name: "cd", Type: prismsim.ISOImage})
	f.prism.AddProject(prismsim.Project{UUID: prefix + "d1", Name: "demo-project"})
	f.prism.AddStorageContainer(prismsim.StorageContainer{UUID: prefix + "f1", Name: "container", ClusterUUID: pe})
	f.prism.AddCategory("Environment", "Production")
	f.prism.AddCategory("AppType", "Kubernetes")
	f.prism.AddHost(prismsim.Host{Name: "h", ClusterUUID: pe, GPUs: []prismsim.GPU{{Name: "Tesla T4 compute", DeviceID: 7864}, {Name: "other", DeviceID: 8757}}})
}

// replay returns the VM that a recorded request makes, and removes it again.
func replay(f *fixture, body []byte) prismsim.VM {
	req, err := http.NewRequest(http.MethodPost, "https://prism.invalid/api/nutanix/v3/vms", bytes.NewReader(body))
	f.Expect(err).NotTo(HaveOccurred())
	req.SetBasicAuth(prismsim.Username, prismsim.Password)
	req.Header.Set("User-Agent", "nutanix/v3")
	req.Header.Set("Content-Type", "application/json")
	reply, err := f.prism.Transport().RoundTrip(req)
	f.Expect(err).NotTo(HaveOccurred())
	defer reply.Body.Close()
	f.Expect(reply).To(HaveHTTPStatus(http.StatusAccepted))
	f.run(time.Minute)
	vm := f.prism.VMs()[0]
	f.prism.RemoveVM(vm.UUID)
	return vm
}

// withoutEmptyObjects drops what the Machine API adds by passing Ignition through Go structs.
func withoutEmptyObjects(f *fixture, data []byte) any {
	var prune func(any) any
	prune = func(v any) any {
		switch v := v.(type) {
		case []any:
			for i := range v {
				v[i] = prune(v[i])
			}
		case map[string]any:
			for key := range v {
				if object, ok := prune(v[key]).(map[string]any); ok && len(object) == 0 {
					delete(v, key)
				}
			}
		}
		return v
	}
	var v any
	f.Expect(json.Unmarshal(data, &v)).To(Succeed())
	return prune(v)
}
