package prismsim

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	prismgoclient "github.com/nutanix-cloud-native/prism-go-client"
	v3 "github.com/nutanix-cloud-native/prism-go-client/v3"
	. "github.com/onsi/gomega"
)

func vendorClient(t *testing.T, s *Sim, password string, session bool) (v3.Service, error) {
	server, err := s.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	c, err := v3.NewV3Client(
		prismgoclient.Credentials{URL: strings.TrimPrefix(server.URL, "https://"), Endpoint: server.Host, Username: Username, Password: password, SessionAuth: session},
		v3.WithRoundTripper(server.Client().Transport), v3.WithLogger(new(logr.Discard())))
	if err != nil {
		return nil, err
	}
	return c.V3, nil
}

func TestVendorClientRunsAVMsLife(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	g.SetDefaultEventuallyTimeout(time.Minute)
	// The vendor's client is MAPI's, so it gets v3 whatever others are served.
	s := New(Options{Profile: Fast, API: V4})
	stockFor(s)
	events := s.Watch(ctx)
	c, err := vendorClient(t, s, Password, true)
	g.Expect(err).NotTo(HaveOccurred())
	await := func(e *v3.ExecutionContext) {
		g.Eventually(func() (string, error) {
			task, err := c.GetTask(ctx, e.TaskUUID.(string))
			return *task.Status, err
		}).Should(Equal("SUCCEEDED"))
	}
	expectEvents := func(types ...EventType) {
		for _, want := range types {
			g.Eventually(events).Should(Receive(HaveField("Type", want)))
		}
	}

	created, err := c.CreateVM(ctx, &v3.VMIntentInput{
		Metadata: &v3.Metadata{Kind: new("vm"), Categories: map[string]string{"AppType": "Kubernetes"}},
		Spec: &v3.VM{Name: new("worker"), ClusterReference: &v3.Reference{Kind: new("cluster"), UUID: new(pe1)}, Resources: &v3.VMResources{
			PowerState: new("ON"),
			NicList:    []*v3.VMNic{{SubnetReference: &v3.Reference{Kind: new("subnet"), UUID: new(net1)}}},
			DiskList:   []*v3.VMDisk{{DataSourceReference: &v3.Reference{Kind: new("image"), UUID: new(rhcos)}}},
			GpuList:    []*v3.VMGpu{{DeviceID: new(int64(7864)), Mode: new("PASSTHROUGH_COMPUTE"), Vendor: new("NVIDIA")}},
		}},
	})
	g.Expect(err).NotTo(HaveOccurred())
	expectEvents(VMCreated, VMPoweredOn, VMAddressed)
	await(created.Status.ExecutionContext)
	uuid := *created.Metadata.UUID

	vm, err := c.GetVM(ctx, uuid)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(*vm.Status.ClusterReference.Name).To(Equal("pe1"))
	g.Expect(*vm.Status.Resources.NicList[0].IPEndpointList[0].IP).To(Equal(s.VMs()[0].Addresses[0]))
	hosts, err := c.ListAllHost(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(hosts.Entities[0].Status.Resources.GPUList).To(HaveExactElements(HaveField("Status", "USED_FOR_PASSTHROUGH"), HaveField("Status", "UNUSED")))

	before := s.VMs()[0].Settings
	vm.Spec.Resources.PowerState = new("OFF")
	updated, err := c.UpdateVM(ctx, uuid, &v3.VMIntentInput{Metadata: vm.Metadata, Spec: vm.Spec})
	g.Expect(err).NotTo(HaveOccurred())
	await(updated.Status.ExecutionContext)
	expectEvents(VMUpdated, VMPoweredOff)
	g.Expect(s.VMs()[0].Settings).To(Equal(before))

	deleted, err := c.DeleteVM(ctx, uuid)
	g.Expect(err).NotTo(HaveOccurred())
	await(deleted.Status.ExecutionContext)
	expectEvents(VMDeleted)
	_, err = c.GetVM(ctx, uuid)
	g.Expect(err).To(MatchError(ContainSubstring("ENTITY_NOT_FOUND")))

	g.Expect(s.Logins()).To(Equal(1))
	g.Expect(s.Writes()).To(HaveExactElements(HaveField("Op", CreateVM), HaveField("Op", UpdateVM), HaveField("Op", DeleteVM)))
	g.Expect(s.Writes()).To(HaveEach(And(HaveField("Target", uuid), HaveField("FromMAPI()", true))))
}

func TestVendorClientReadsTheInventory(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	s := New(Options{})
	stockFor(s)
	for i := range 130 {
		s.AddVM(VM{Name: fmt.Sprint("vm-", i), Settings: Settings{ClusterUUID: pe1}})
	}
	c, err := vendorClient(t, s, Password, false)
	g.Expect(err).NotTo(HaveOccurred())
	named := func(name string) *v3.DSMetadata { return &v3.DSMetadata{Filter: new("name==" + name)} }

	g.Expect(c.ListAllVM(ctx, "")).To(HaveField("Entities", HaveLen(130)))
	g.Expect(c.ListVM(ctx, &v3.DSMetadata{})).To(HaveField("Entities", HaveLen(20)))
	g.Expect(c.ListSubnet(ctx, named("machines"))).To(HaveField("Entities", HaveLen(2)))
	g.Expect(c.ListImage(ctx, named("demo-rhcos"))).To(HaveField("Entities", ConsistOf(HaveField("Metadata.UUID", HaveValue(Equal(rhcos))))))
	g.Expect(c.ListProject(ctx, named("demo-project"))).To(HaveField("Entities", HaveLen(1)))
	clusters, err := c.ListAllCluster(ctx, "")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(*clusters.Entities[0].Status.Resources.Config.ServiceList[0]).To(Equal("PRISM_CENTRAL"))

	_, err = c.CreateOrUpdateCategoryValue(ctx, "Team", &v3.CategoryValue{Value: new("a")})
	g.Expect(err).To(MatchError(ContainSubstring("ENTITY_NOT_FOUND")), "a value needs its key")
	g.Expect(c.CreateOrUpdateCategoryKey(ctx, &v3.CategoryKey{Name: new("Team")})).NotTo(BeNil())
	g.Expect(c.CreateOrUpdateCategoryValue(ctx, "Team", &v3.CategoryValue{Value: new("a")})).NotTo(BeNil())
	g.Expect(c.CreateImage(ctx, &v3.ImageIntentInput{
		Metadata: &v3.Metadata{Kind: new("image"), Categories: map[string]string{"Team": "a"}},
		Spec:     &v3.Image{Name: new("new"), Resources: &v3.ImageResources{SourceURI: new("https://images.invalid/rhcos.qcow2")}},
	})).NotTo(BeNil())
	g.Expect(s.Images()).To(ContainElement(And(HaveField("Name", "new"), HaveField("State", "COMPLETE"))))
	g.Expect(c.DeleteCategoryValue(ctx, "Team", "a")).To(MatchError(ContainSubstring("in use")))

	_, err = vendorClient(t, s, "wrong", true)
	g.Expect(err).To(MatchError(ContainSubstring("invalid Nutanix credentials")))
}

func TestListenerHasItsOwnCAAndDropsReplies(t *testing.T) {
	g := NewWithT(t)
	s := New(Options{})
	get := func(c *http.Client, server *Server) error {
		resp, err := c.Get(server.URL + v3API + "users/me")
		if err == nil {
			resp.Body.Close()
		}
		return err
	}
	server, err := s.Listen("127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	defer server.Close()
	misnamed, err := s.Listen("127.0.0.1:0", "prism.example.com")
	g.Expect(err).NotTo(HaveOccurred())
	defer misnamed.Close()

	g.Expect(errors.As(get(misnamed.Client(), server), new(x509.UnknownAuthorityError))).To(BeTrue())
	g.Expect(errors.As(get(misnamed.Client(), misnamed), new(x509.HostnameError))).To(BeTrue())
	s.DropNextReply(GetUser)
	g.Expect(get(server.Client(), server)).To(MatchError(ContainSubstring("EOF")))
	g.Expect(get(server.Client(), server)).To(Succeed())
}
