package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
)

// UserDataCanary is in all user data that the sandbox makes, so that a leak can be found by searching.
const UserDataCanary = "Y2FuYXJ5LW9mLXRoZS11c2VyLWRhdGE0"

// gpusOfEachKind leaves a set with GPUs room to grow.
const gpusOfEachKind = 64

// IgnitionUserData returns the pointer configuration that the installer writes for a role.
func IgnitionUserData(role string) []byte {
	return fmt.Appendf(nil, `{"ignition":{"config":{"merge":[{"source":"https://api-int.%s:22623/config/%s"}]},`+
		`"security":{"tls":{"certificateAuthorities":[{"source":"data:text/plain;charset=utf-8;base64,%s"}]}},"version":"3.2.0"}}`,
		baseDomain, role, UserDataCanary)
}

// WindowsUserData returns user data like the Windows Machine Config Operator's.
func WindowsUserData() []byte {
	return []byte("<powershell>\r\n$key = '" + UserDataCanary + "'\r\nStart-Service sshd\r\n</powershell>\r\n<persist>true</persist>")
}

// CredentialsSecret returns a Secret that holds the simulator's account, in the format that ccoctl writes.
func CredentialsSecret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Data: map[string][]byte{"credentials": fmt.Appendf(nil,
			`[{"type":"basic_auth","data":{"prismCentral":{"username":%q,"password":%q},"prismElements":null}}]`, prismsim.Username, prismsim.Password)},
	}
}

func userDataSecret(name string, data []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name},
		Data:       map[string][]byte{"userData": data, "disableTemplating": []byte("true\n")},
	}
}

// Stock adds what a machine's settings name and the sandbox lacks: things in
// Prism, and Secrets. The machine's labels choose its user data.
func (s *Sandbox) Stock(ctx context.Context, config *machinev1.NutanixMachineProviderConfig, labels map[string]string) error {
	infra := &configv1.Infrastructure{}
	if err := s.Client.Get(ctx, client.ObjectKey{Name: singleton.Name}, infra); err != nil {
		return err
	}
	s.stockPrism(config, ptr.Deref(infra.Spec.PlatformSpec.Nutanix, configv1.NutanixPlatformSpec{}).FailureDomains)

	data := IgnitionUserData("worker")
	if labels[names.MAPIRoleLabel] == "master" {
		data = IgnitionUserData("master")
	} else if labels[names.MAPIOSLabel] == "Windows" {
		data = WindowsUserData()
	}
	name := func(ref *corev1.LocalObjectReference, fallback string) string {
		return cmp.Or(ptr.Deref(ref, corev1.LocalObjectReference{}).Name, fallback)
	}
	return errors.Join(
		client.IgnoreAlreadyExists(s.Client.Create(ctx, userDataSecret(name(config.UserDataSecret, names.DefaultUserDataSecret), data))),
		client.IgnoreAlreadyExists(s.Client.Create(ctx, CredentialsSecret(names.MachineNamespace, name(config.CredentialsSecret, names.DefaultCredentialsSecret)))))
}

// identifier names something in Prism by one of its two fields.
type identifier struct{ uuid, name string }

func identify[T ~string](kind T, uuid, name *string) identifier {
	if strings.EqualFold(string(kind), "name") {
		return identifier{name: ptr.Deref(name, "")}
	}
	return identifier{uuid: ptr.Deref(uuid, "")}
}

func fromMachine(id machinev1.NutanixResourceIdentifier) identifier {
	return identify(id.Type, id.UUID, id.Name)
}

func (id identifier) matches(uuid, name string) bool {
	return id.uuid != "" && id.uuid == uuid || id.name != "" && id.name == name
}

// nameOr makes up a name for something that is known only by its UUID.
func (id identifier) nameOr(kind string) string {
	return cmp.Or(id.name, kind+"-"+id.uuid[max(0, len(id.uuid)-6):])
}

func (s *Sandbox) stockPrism(config *machinev1.NutanixMachineProviderConfig, domains []configv1.NutanixFailureDomain) {
	s.stocking.Lock()
	defer s.stocking.Unlock()
	element := s.stockElement(fromMachine(config.Cluster))
	for _, subnet := range config.Subnets {
		s.stockSubnet(fromMachine(subnet), element)
	}
	for _, domain := range domains {
		domainElement := s.stockElement(identify(domain.Cluster.Type, domain.Cluster.UUID, domain.Cluster.Name))
		for _, subnet := range domain.Subnets {
			s.stockSubnet(identify(subnet.Type, subnet.UUID, subnet.Name), domainElement)
		}
		if config.FailureDomain != nil && config.FailureDomain.Name == domain.Name {
			element = domainElement
		}
	}

	s.stockImage(fromMachine(config.Image), prismsim.DiskImage)
	if id := fromMachine(config.Project); id != (identifier{}) &&
		!slices.ContainsFunc(s.Prism.Projects(), func(p prismsim.Project) bool { return id.matches(p.UUID, p.Name) }) {
		s.Prism.AddProject(prismsim.Project{UUID: id.uuid, Name: id.nameOr("project")})
	}
	for _, category := range config.Categories {
		s.Prism.AddCategory(category.Key, category.Value)
	}
	for _, gpu := range config.GPUs {
		s.stockGPU(gpu, element)
	}
	for _, disk := range config.DataDisks {
		s.stockDisk(disk, element)
	}
}

func (s *Sandbox) stockElement(id identifier) (uuid string) {
	if id == (identifier{}) {
		return DefaultElementUUID
	}
	for _, element := range s.Prism.Clusters() {
		if id.matches(element.UUID, element.Name) {
			return element.UUID
		}
	}
	return s.Prism.AddCluster(prismsim.Cluster{UUID: id.uuid, Name: id.nameOr("element")}).UUID
}

func (s *Sandbox) stockSubnet(id identifier, element string) {
	for _, subnet := range s.Prism.Subnets() {
		switch {
		case !id.matches(subnet.UUID, subnet.Name):
		case subnet.ClusterUUID == element || subnet.ClusterUUID == "":
			return
		case id.uuid != "":
			// One subnet on two Elements can only be an overlay.
			subnet.ClusterUUID = ""
			s.Prism.AddSubnet(subnet)
			return
		}
	}
	if id != (identifier{}) {
		s.Prism.AddSubnet(prismsim.Subnet{UUID: id.uuid, Name: id.nameOr("subnet"), ClusterUUID: element})
	}
}

func (s *Sandbox) stockImage(id identifier, kind string) {
	if id != (identifier{}) && !slices.ContainsFunc(s.Prism.Images(), func(i prismsim.Image) bool { return id.matches(i.UUID, i.Name) }) {
		s.Prism.AddImage(prismsim.Image{UUID: id.uuid, Name: id.nameOr("image"), Type: kind})
	}
}

func (s *Sandbox) stockDisk(disk machinev1.NutanixVMDisk, element string) {
	if disk.DataSource != nil {
		kind := prismsim.DiskImage
		if disk.DeviceProperties != nil && disk.DeviceProperties.DeviceType == machinev1.NutanixDiskDeviceTypeCDROM {
			kind = prismsim.ISOImage
		}
		s.stockImage(fromMachine(*disk.DataSource), kind)
	}
	if storage := disk.StorageConfig; storage != nil && storage.StorageContainer != nil && storage.StorageContainer.UUID != nil {
		id := identifier{uuid: *storage.StorageContainer.UUID}
		s.Prism.AddStorageContainer(prismsim.StorageContainer{UUID: id.uuid, Name: id.nameOr("container"), ClusterUUID: element})
	}
}

// stockGPU adds a host that is full of one kind of GPU.
func (s *Sandbox) stockGPU(wanted machinev1.NutanixGPU, element string) {
	name := ptr.Deref(wanted.Name, "")
	gpu := prismsim.GPU{Name: name, DeviceID: int64(crc32.ChecksumIEEE([]byte(name)) & 0xffff)}
	if wanted.Type == machinev1.NutanixGPUIdentifierDeviceID {
		id := ptr.Deref(wanted.DeviceID, 0)
		gpu = prismsim.GPU{Name: fmt.Sprintf("Device %d", id), DeviceID: int64(id)}
	}
	s.Prism.AddHost(prismsim.Host{Name: "host with " + gpu.Name, ClusterUUID: element, GPUs: slices.Repeat([]prismsim.GPU{gpu}, gpusOfEachKind)})
}
