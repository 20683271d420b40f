package actuator

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	configv1 "github.com/openshift/api/config/v1"
	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// The actuator must ask for exactly the VM that the real provider asked for.
func TestRequestsMatchTheRealProviders(t *testing.T) {
	// As in the package test/reference, which this module cannot import.
	dir := os.Getenv("CAPIBRIDGE_REFERENCE")
	if dir == "" {
		dir = "../../../../shared/reference"
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			t.Skip("the outside references are not here: set CAPIBRIDGE_REFERENCE")
		}
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, "mapi-output", name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	for _, name := range []string{"plain", "full-uefi", "full-secureboot"} {
		t.Run(name, func(t *testing.T) {
			var m machinev1beta1.Machine
			if err := yaml.Unmarshal(read(name+".machine.yaml"), &m); err != nil {
				t.Fatal(err)
			}
			a := &Actuator{client: cluster{userData: read("worker-user-data.json")}, transport: inventory{}}
			s, err := a.open(t.Context(), &m)
			if err != nil {
				t.Fatal(err)
			}
			userData, err := s.userData(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			request, err := s.request(t.Context(), userData)
			if err != nil {
				t.Fatal(err)
			}
			got, _ := json.Marshal(request)
			if diff := cmp.Diff(expand(t, read(name+".vm-create.json")), expand(t, got)); diff != "" {
				t.Errorf("-real +ours:\n%s", diff)
			}
		})
	}
}

// expand decodes a request and its Ignition, less the empty objects that the
// real provider's Ignition types add.
func expand(t *testing.T, data []byte) map[string]any {
	var request map[string]any
	if err := json.Unmarshal(data, &request); err != nil {
		t.Fatal(err)
	}
	cloudInit := request
	for _, key := range []string{"spec", "resources", "guest_customization", "cloud_init"} {
		cloudInit = cloudInit[key].(map[string]any)
	}
	decoded, _ := base64.StdEncoding.DecodeString(cloudInit["user_data"].(string))
	var ignition any
	if err := json.Unmarshal(decoded, &ignition); err != nil {
		t.Fatal(err)
	}
	prune(ignition)
	cloudInit["user_data"] = ignition
	return request
}

func prune(v any) (empty bool) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			prune(item)
		}
	case map[string]any:
		for key, item := range v {
			if prune(item) {
				delete(v, key)
			}
		}
		return len(v) == 0
	}
	return false
}

type cluster struct {
	client.Client
	userData []byte
}

func (c cluster) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	switch o := obj.(type) {
	case *configv1.Infrastructure:
		o.Spec.PlatformSpec.Nutanix = &configv1.NutanixPlatformSpec{PrismCentral: configv1.NutanixPrismEndpoint{Address: "prism.invalid", Port: 9440}}
	case *corev1.Secret:
		o.Data = map[string][]byte{
			"userData":    c.userData,
			"credentials": []byte(`[{"type":"basic_auth","data":{"prismCentral":{"username":"u","password":"p"}}}]`),
		}
	}
	return nil
}

// inventory answers look-ups as the Prism behind the recordings did.
type inventory struct{}

func (inventory) RoundTrip(r *http.Request) (*http.Response, error) {
	const prefix = "00000000-0000-4000-8000-0000000000"
	reply := "{}"
	if r.Method == http.MethodPost {
		body, _ := io.ReadAll(r.Body)
		for name, id := range map[string]string{"demo-rhcos": "a1", "data-image": "a2", "demo-project": "d1"} {
			if strings.Contains(string(body), `"name==`+name+`"`) {
				reply = `{"entities":[{"metadata":{"uuid":"` + prefix + id + `"}}]}`
			}
		}
	}
	if strings.HasSuffix(r.URL.Path, "/hosts/list") {
		reply = `{"metadata":{"total_matches":1,"offset":0},"entities":[{"status":{"cluster_reference":{"uuid":"` + prefix + `e1"},"resources":{"gpu_list":[
			{"name":"Tesla T4 compute","device_id":7864,"mode":"PASSTHROUGH_COMPUTE","vendor":"NVIDIA","status":"UNUSED"},
			{"name":"Ampere 40","device_id":8757,"mode":"PASSTHROUGH_COMPUTE","vendor":"NVIDIA","status":"UNUSED"}]}}}]}`
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(reply)), Request: r}, nil
}
