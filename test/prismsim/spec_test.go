package prismsim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/test/reference"
)

// vendorFile reads a file that the vendor publishes beside its v3 client.
func vendorFile(t *testing.T, name string) []byte {
	t.Helper()
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/nutanix-cloud-native/prism-go-client").Output()
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "v3", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

type schema struct {
	Ref        string             `json:"$ref"`
	Type       string             `json:"type"`
	Required   []string           `json:"required"`
	Enum       []any              `json:"x-ntnx-enum"`
	Properties map[string]*schema `json:"properties"`
	Items      *schema            `json:"items"`
}

type swagger struct {
	Definitions map[string]*schema
	Paths       map[string]map[string]struct {
		Responses map[string]struct{ Schema *schema }
	}
}

func loadSwagger(t *testing.T) *swagger {
	var s swagger
	if err := json.Unmarshal(vendorFile(t, "swagger.json"), &s); err != nil {
		t.Fatal(err)
	}
	return &s
}

func (sw *swagger) resolve(s *schema) *schema {
	for s.Ref != "" {
		s = sw.Definitions[strings.TrimPrefix(s.Ref, "#/definitions/")]
	}
	return s
}

func jsonType(v any) string {
	return map[string]string{
		"map[string]interface {}": "object", "[]interface {}": "array", "string": "string", "float64": "integer", "bool": "boolean",
	}[fmt.Sprintf("%T", v)]
}

// unspecified are fields that the vendor's client reads, though the
// specification leaves them out (the second, of category lists only).
var unspecified = []string{"execution_context", "total_matches"}

// violations is stricter than JSON Schema: it refuses unlisted properties.
func (sw *swagger) violations(path string, s *schema, v any) (found []string) {
	s = sw.resolve(s)
	if s.Type != "" && s.Type != jsonType(v) {
		return []string{fmt.Sprintf("%s: %v is no %s", path, v, s.Type)}
	}
	if s.Enum != nil && !slices.Contains(s.Enum, v) {
		found = append(found, fmt.Sprintf("%s: %v is not in %v", path, v, s.Enum))
	}
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			found = append(found, sw.violations(path+"[]", s.Items, item)...)
		}
	case map[string]any:
		for _, key := range s.Required {
			if v[key] == nil {
				found = append(found, path+"."+key+": is missing")
			}
		}
		for key, item := range v {
			switch {
			case s.Properties[key] != nil:
				found = append(found, sw.violations(path+"."+key, s.Properties[key], item)...)
			case s.Properties != nil && !slices.Contains(unspecified, key):
				found = append(found, path+"."+key+": is not in the specification")
			}
		}
	}
	return found
}

func TestV3RepliesMeetTheSpecification(t *testing.T) {
	g, f, sw := NewWithT(t), newFixture(t), loadSwagger(t)
	created := f.do("POST", v3API+"vms", fullV3)
	vm, task := created.text("metadata.uuid"), created.text("status.execution_context.task_uuid")
	f.Inject(Fault{Op: CreateVM, ErrorState: "no memory"})
	broken := f.running("broken")
	group := f.AttachVolumeGroup(vm, "pvc").UUID
	f.do("POST", v3API+"idempotence_identifiers", `{"client_identifier":"me","count":1}`)

	type request struct{ method, path, body string }
	requests := []request{
		{"GET", "users/me", ""}, {"GET", "vms/" + vm, ""}, {"GET", "vms/" + broken, ""}, {"GET", "tasks/" + task, ""},
		{"GET", "clusters/" + pe1, ""}, {"GET", "subnets/" + net1, ""}, {"GET", "projects/" + project, ""}, {"GET", "images/" + rhcos, ""},
		{"GET", "volume_groups/" + group, ""}, {"GET", "idempotence_identifiers/me", ""},
		{"POST", "idempotence_identifiers", `{"client_identifier":"other","count":2}`},
		{"POST", "tasks/poll", `{"poll_timeout_seconds":0,"task_uuid_list":["` + task + `"]}`},
		{"POST", "groups", `{"entity_type":"storage_container","group_member_attributes":[{"attribute":"container_name"}]}`},
		{"PUT", "categories/Team", `{"name":"Team"}`}, {"PUT", "categories/Team/a", `{"value":"a"}`},
		{"GET", "categories/Team", ""}, {"GET", "categories/Team/a", ""}, {"POST", "categories/Team/list", "{}"},
	}
	for _, kind := range []string{"vms", "tasks", "clusters", "hosts", "subnets", "projects", "images", "volume_groups"} {
		requests = append(requests, request{"POST", kind + "/list", "{}"})
	}

	paths := map[string]string{}
	for path := range sw.Paths {
		paths[regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path[1:], "*")] = path
	}
	for _, route := range v3Routes {
		g.Expect(sw.Paths[paths[route.path]]).To(HaveKey(strings.ToLower(route.method)), route.path)
	}
	for _, r := range requests {
		i := slices.IndexFunc(v3Routes, func(route route) bool {
			_, matches := route.match(r.method, strings.Split(r.path, "/"))
			return matches
		})
		got := f.do(r.method, v3API+r.path, r.body)
		g.Expect(got.status).To(Equal(200), got.raw)
		want := sw.Paths[paths[v3Routes[i].path]][strings.ToLower(r.method)].Responses["200"].Schema
		for _, violation := range sw.violations("", want, got.body) {
			t.Errorf("%s %s: %s", r.method, v3Routes[i].path, violation)
		}
	}
	g.Expect(sw.violations("", sw.Definitions["vm_status"], f.get(v3API+"vms/"+pe1).body)).To(BeEmpty())
}

// A field that the simulator accepts and Prism does not would hide a client's mistake.
func TestV3AcceptsOnlySpecifiedFields(t *testing.T) {
	sw := loadSwagger(t)
	var walk func(path string, typ reflect.Type, s *schema)
	walk = func(path string, typ reflect.Type, s *schema) {
		s = sw.resolve(s)
		switch {
		case typ.Kind() == reflect.Pointer:
			walk(path, typ.Elem(), s)
		case typ.Kind() == reflect.Slice && s.Items != nil:
			walk(path, typ.Elem(), s.Items)
		case typ.Kind() == reflect.Struct && s.Properties != nil:
			for field := range typ.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if s.Properties[name] == nil {
					t.Errorf("%s.%s is not in the specification", path, name)
					continue
				}
				walk(path+"."+name, field.Type, s.Properties[name])
			}
		}
	}
	for name, typ := range map[string]reflect.Type{
		"vm_intent_input":               reflect.TypeFor[v3Input[v3VMSpec]](),
		"vm_list_metadata":              reflect.TypeFor[v3ListRequest](),
		"image_resources":               reflect.TypeFor[v3ImageResources](),
		"idempotence_identifiers_input": reflect.TypeFor[v3IdentifiersRequest](),
	} {
		walk(name, typ, sw.Definitions[name])
	}
}

// invented lists what ours has that a recording lacks, or has as another type.
func invented(path string, ours, recorded any) (found []string) {
	if jsonType(ours) != jsonType(recorded) {
		return []string{fmt.Sprintf("%s: %v, but recorded %v", path, ours, recorded)}
	}
	switch ours := ours.(type) {
	case map[string]any:
		for key, v := range ours {
			found = append(found, invented(path+"."+key, v, recorded.(map[string]any)[key])...)
		}
	case []any:
		if list := recorded.([]any); len(list) > 0 && len(ours) > 0 {
			found = invented(path+"[]", ours[0], list[0])
		}
	}
	return found
}

func TestRecordedRequestsGetRepliesLikeTheRecorded(t *testing.T) {
	const recordedVM, cluster = "bdbbad7a-a401-4f9a-a789-2b8406905b56", "00061f7f-44f7-19dc-3be1-7cc25586ee44"
	g, f := NewWithT(t), newFixture(t)
	f.AddCluster(Cluster{UUID: cluster, Name: "ncn-dev-sandbox"})
	f.AddImage(Image{UUID: "70cfd137-a8d9-4169-a5ac-cf9ad6ddb03a"})
	f.AddSubnet(Subnet{UUID: "b2e46975-2cde-4a49-9dda-815eb4fcd679", Name: "vlan173", ClusterUUID: cluster})
	f.AddSubnet(Subnet{UUID: "c7938dc6-7659-453e-a688-e26020c68e43", Name: "sherlock_net", ClusterUUID: cluster})
	same := map[string][]string{
		"CreateVM": {"status.state", "spec", "metadata.spec_version"},
		"GetVM": {
			"status.state", "status.name", "status.cluster_reference", "status.resources.power_state", "status.resources.hypervisor_type",
			"spec.resources.boot_config", "spec.resources.machine_type", "spec.resources.num_vcpus_per_socket",
			"spec.resources.disk_list.0.device_properties", "spec.resources.disk_list.0.disk_size_bytes", "spec.resources.nic_list.0.subnet_reference",
		},
		"GetSubnet":                   {"status.name", "status.resources.subnet_type"},
		"CreateIdempotenceIdentifers": {"count", "client_identifier"},
	}
	vm := recordedVM
	for _, name := range []string{
		"CreateVM", "GetVM", "ListVM", "GetSubnet", "ListSubnet",
		"CreateIdempotenceIdentifers", "GetIdempotenceIdentifers", "DeleteIdempotenceIdentifers",
	} {
		var recording struct {
			Spec struct {
				Req  struct{ Method, URL, Body string }
				Resp struct {
					Status int `json:"status_code"`
					Body   string
				}
			}
		}
		g.Expect(yaml.Unmarshal(vendorFile(t, "mocks/TestOperations_"+name+".yaml"), &recording)).To(Succeed())
		req, want := recording.Spec.Req, result{status: recording.Spec.Resp.Status}
		g.Expect(json.Unmarshal([]byte(recording.Spec.Resp.Body), &want.body)).To(Succeed())

		path := req.URL[strings.Index(req.URL, v3API):]
		got := f.do(req.Method, strings.ReplaceAll(path, recordedVM, vm), req.Body)
		f.settle()
		if name == "CreateVM" {
			vm = got.text("metadata.uuid")
		}
		g.Expect(got.status).To(Equal(want.status), "%s: %s", name, got.raw)
		for _, difference := range invented(name, got.body, want.body) {
			t.Error(difference)
		}
		for _, path := range same[name] {
			g.Expect(got.at(path)).To(Equal(want.at(path)), name+": "+path)
		}
	}
}

func TestRealMAPIRequestsAreAccepted(t *testing.T) {
	dir := reference.Dir(t, "mapi-output")
	// The full requests break the specification, which only MAPI may do.
	for name, statusForOthers := range map[string]int{"plain": 202, "full-uefi": 422, "full-secureboot": 422} {
		g, f := NewWithT(t), newFixture(t)
		body, err := os.ReadFile(filepath.Join(dir, name+".vm-create.json"))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(f.do("POST", v3API+"vms", string(body)).status).To(Equal(statusForOthers), name)
		f.agent = "nutanix/v3"
		created := f.do("POST", v3API+"vms", string(body))
		f.settle()
		vm, _ := f.VM(created.text("metadata.uuid"))
		g.Expect(vm.PowerState).To(Equal(PowerOn), created.raw)
		g.Expect(string(vm.UserData)).To(ContainSubstring("/etc/hostname"))
	}
}
