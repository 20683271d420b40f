package v3

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

// recording answers every request with the reply of a real Prism Central, as the vendor's module records it.
type recording struct {
	Spec struct {
		Reply struct {
			Status int    `json:"status_code"`
			Body   string `json:"body"`
		} `json:"resp"`
	} `json:"spec"`
}

func (r recording) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: r.Spec.Reply.Status, Body: io.NopCloser(strings.NewReader(r.Spec.Reply.Body))}, nil
}

func TestRecordedReplies(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/nutanix-cloud-native/prism-go-client").Output()
	g.Expect(err).NotTo(HaveOccurred())
	replaying := func(name string) *Client {
		text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "v3", "mocks", "TestOperations_"+name+".yaml"))
		g.Expect(err).NotTo(HaveOccurred())
		var r recording
		g.Expect(yaml.Unmarshal(text, &r)).To(Succeed())
		now := clock.RealClock{}
		return New(rest.New(rest.Config{Host: "prism.invalid", Transport: r, Session: rest.NewSession(now, rest.Credentials{}), Limiter: rest.NewLimiter(now, 0)}), now)
	}

	const uuid = "bdbbad7a-a401-4f9a-a789-2b8406905b56"
	g.Expect(replaying("GetVM").VM(ctx, uuid)).To(Equal(prism.VM{
		UUID: uuid, BIOSUUID: uuid, Name: "test-vm", Description: "test-vm-description", Element: "00061f7f-44f7-19dc-3be1-7cc25586ee44",
		Hypervisor: "AHV", PowerState: "OFF", State: "COMPLETE", Addresses: []string{"10.23.129.96"}, Tasks: []string{"e074cb94-1123-4dca-82b0-b842f019a825"},
	}))
	g.Expect(replaying("ListVM").VMs(ctx, []prism.VMRef{{Name: "test-vm"}})).To(ConsistOf(HaveField("Name", "test-vm")))
	g.Expect(replaying("CreateVM").CreateVM(ctx, uuid, prism.VMSpec{})).To(And(HaveField("Task", HaveLen(36)), HaveField("UUID", HaveLen(36))))
	g.Expect(replaying("CreateIdempotenceIdentifers").NewToken(ctx)).To(HaveLen(36))
	g.Expect(replaying("ListSubnet").Subnets(ctx)).To(HaveEach(And(HaveField("Name", Not(BeEmpty())), HaveField("UUID", HaveLen(36)))))
}
