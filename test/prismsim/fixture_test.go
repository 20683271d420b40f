package prismsim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	pe1       = "00000000-0000-4000-8000-0000000000e1"
	pe2       = "00000000-0000-4000-8000-0000000000e2"
	net1      = "00000000-0000-4000-8000-0000000000b1"
	net2      = "00000000-0000-4000-8000-0000000000b2"
	overlay   = "00000000-0000-4000-8000-0000000000b3"
	rhcos     = "00000000-0000-4000-8000-0000000000a1"
	dataImage = "00000000-0000-4000-8000-0000000000a2"
	iso       = "00000000-0000-4000-8000-0000000000a3"
	project   = "00000000-0000-4000-8000-0000000000d1"
	container = "00000000-0000-4000-8000-0000000000f1"

	v3API = "/api/nutanix/v3/"
	v4VMs = "/api/vmm/v4.1/ahv/config/vms"
)

// fixture is a stocked simulator on a fake clock, and a bare client of it.
type fixture struct {
	*Sim
	t     *testing.T
	time  time.Time
	agent string
}

func stockFor(s *Sim) {
	s.AddCluster(Cluster{UUID: pe1, Name: "pe1"})
	s.AddCluster(Cluster{UUID: pe2, Name: "pe2"})
	s.AddSubnet(Subnet{UUID: net1, Name: "machines", ClusterUUID: pe1})
	s.AddSubnet(Subnet{UUID: net2, Name: "machines", ClusterUUID: pe2})
	s.AddSubnet(Subnet{UUID: overlay, Name: "overlay"})
	s.AddImage(Image{UUID: rhcos, Name: "demo-rhcos"})
	s.AddImage(Image{UUID: dataImage, Name: "data-image"})
	s.AddImage(Image{UUID: iso, Name: "tools.iso", Type: ISOImage})
	s.AddProject(Project{UUID: project, Name: "demo-project"})
	s.AddStorageContainer(StorageContainer{UUID: container, Name: "fast", ClusterUUID: pe1})
	s.AddHost(Host{Name: "host1", ClusterUUID: pe1, GPUs: []GPU{{Name: "Tesla T4 compute", DeviceID: 7864}, {Name: "Ampere 40", DeviceID: 8757}}})
	s.AddCategory("AppType", "Kubernetes")
	s.AddCategory("Environment", "Production")
	s.AddCategory("Environment", "Staging")
	s.AddCategory("kubernetes-io-cluster-demo", "owned")
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, time: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), agent: "test"}
	f.Sim = New(Options{Profile: Standard, Seed: 1, Now: func() time.Time { return f.time }})
	stockFor(f.Sim)
	return f
}

func (f *fixture) advance(d time.Duration) { f.time = f.time.Add(d) }
func (f *fixture) settle()                 { f.advance(10 * time.Second) }

type result struct {
	status int
	header http.Header
	raw    string
	body   any
}

// at follows a dotted path through the body, and gives nil if it leads nowhere.
func (r result) at(path string) any {
	v := r.body
	for _, step := range strings.Split(path, ".") {
		switch node := v.(type) {
		case map[string]any:
			v = node[step]
		case []any:
			i, _ := strconv.Atoi(step)
			if i >= len(node) {
				return nil
			}
			v = node[i]
		default:
			return nil
		}
	}
	return v
}

func (r result) text(path string) string { s, _ := r.at(path).(string); return s }
func (r result) count(path string) int   { l, _ := r.at(path).([]any); return len(l) }

// do sends a request with the password, unless headers (in pairs) replace it.
// A dropped reply has the status zero.
func (f *fixture) do(method, path, body string, headers ...string) result {
	f.t.Helper()
	req, err := http.NewRequest(method, "https://prism.invalid"+path, bytes.NewReader([]byte(body)))
	if err != nil {
		f.t.Fatal(err)
	}
	req.SetBasicAuth(Username, Password)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", f.agent)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := f.Transport().RoundTrip(req)
	if err != nil {
		return result{}
	}
	defer resp.Body.Close()
	raw, _ := io.ReadAll(resp.Body)
	r := result{status: resp.StatusCode, header: resp.Header, raw: string(raw)}
	_ = json.Unmarshal(raw, &r.body)
	return r
}

func (f *fixture) get(path string) result { f.t.Helper(); return f.do("GET", path, "") }

// write sends a v4 write with a new request ID.
func (f *fixture) write(method, path, body string, headers ...string) result {
	f.t.Helper()
	return f.do(method, path, body, append([]string{"Ntnx-Request-Id", derivedUUID(f.RequestCount())}, headers...)...)
}

func (f *fixture) etag(uuid string) string { return f.get(v4VMs + "/" + uuid).header.Get("ETag") }

func (f *fixture) v3Task(r result) result {
	return f.get(v3API + "tasks/" + r.text("status.execution_context.task_uuid"))
}

func (f *fixture) v4Task(r result) result {
	return f.get("/api/prism/v4.0/config/tasks/" + r.text("data.extId"))
}

// v3Body is a request for a VM. Fields in the extras override earlier ones.
func v3Body(name, metadata, resources string) string {
	return fmt.Sprintf(`{"metadata":{"kind":"vm"%s},"spec":{"name":%q,"cluster_reference":{"kind":"cluster","uuid":%q},"resources":{
		"power_state":"ON","memory_size_mib":4096,"nic_list":[{"subnet_reference":{"kind":"subnet","uuid":%q}}]%s}}}`, metadata, name, pe1, net1, resources)
}

func (f *fixture) create(name string) result { return f.do("POST", v3API+"vms", v3Body(name, "", "")) }

func (f *fixture) running(name string) string {
	uuid := f.create(name).text("metadata.uuid")
	f.settle()
	return uuid
}

// fullV3 asks for a VM with every setting.
var fullV3 = v3Body("full",
	`,"project_reference":{"kind":"project","uuid":"`+project+`"},"use_categories_mapping":true,"categories_mapping":{"Environment":["Staging","Production"]}`,
	`,"num_sockets":4,"num_vcpus_per_socket":2,"machine_type":"Q35","boot_config":{"boot_type":"SECURE_BOOT"},
	"nic_list":[{"subnet_reference":{"kind":"subnet","uuid":"`+overlay+`"}},{"subnet_reference":{"kind":"subnet","uuid":"`+net1+`"}}],
	"gpu_list":[{"device_id":7864,"mode":"PASSTHROUGH_COMPUTE","vendor":"NVIDIA"}],
	"guest_customization":{"cloud_init":{"user_data":"aGVsbG8="}},
	"disk_list":[
		{"data_source_reference":{"kind":"image","uuid":"`+rhcos+`"},"disk_size_mib":20480},
		{"data_source_reference":{"kind":"image","uuid":"`+iso+`"},"disk_size_mib":1024,"device_properties":{"device_type":"CDROM"}},
		{"disk_size_mib":1024,"device_properties":{"disk_address":{"adapter_type":"PCI","device_index":3}},
		 "storage_config":{"flash_mode":"ENABLED","storage_container_reference":{"kind":"storage_container","uuid":"`+container+`"}}}]`)
