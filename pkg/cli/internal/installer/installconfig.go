package installer

import (
	"encoding/json"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/capibridge/capibridge/pkg/cli/internal/input"
	"github.com/capibridge/capibridge/pkg/internal/decode"
)

// installConfig is the part of install-config.yaml that bears on workers.
type installConfig struct {
	Compute  []computePool `json:"compute"`
	Platform struct {
		Nutanix *nutanixPlatform `json:"nutanix"`
		None    *struct{}        `json:"none"`
	} `json:"platform"`
	Capabilities configv1.ClusterVersionCapabilitiesSpec `json:"capabilities"`
	FeatureSet   configv1.FeatureSet                     `json:"featureSet"`
	FIPS         bool                                    `json:"fips"`

	// source is where it was read, for messages. It is empty if there is none.
	source string
	// fromAgentManifest is true of what an AgentClusterInstall tells, which is nothing of the workers but their number.
	fromAgentManifest bool
}

type computePool struct {
	Name         string `json:"name"`
	Replicas     *int32 `json:"replicas"`
	Architecture string `json:"architecture"`
	Management   string `json:"management"`
	Platform     struct {
		Nutanix machinePool `json:"nutanix"`
	} `json:"platform"`
}

// unread is a known field that is not used. It keeps no content, so a password cannot travel on.
type unread struct{}

func (*unread) UnmarshalJSON([]byte) error { return nil }

type nutanixPlatform struct {
	PrismCentral struct {
		Endpoint endpoint `json:"endpoint"`
		Username unread   `json:"username"`
		Password unread   `json:"password"`
	} `json:"prismCentral"`
	PrismElements          []prismElement  `json:"prismElements"`
	SubnetUUIDs            []string        `json:"subnetUUIDs"`
	ClusterOSImage         string          `json:"clusterOSImage"`
	PreloadedOSImageName   string          `json:"preloadedOSImageName"`
	DefaultMachinePlatform machinePool     `json:"defaultMachinePlatform"`
	FailureDomains         []failureDomain `json:"failureDomains"`
	LoadBalancer           struct {
		Type string `json:"type"`
	} `json:"loadBalancer"`

	APIVIP              unread `json:"apiVIP"`
	APIVIPs             unread `json:"apiVIPs"`
	IngressVIP          unread `json:"ingressVIP"`
	IngressVIPs         unread `json:"ingressVIPs"`
	DNSRecordsType      unread `json:"dnsRecordsType"`
	PrismAPICallTimeout unread `json:"prismAPICallTimeout"`
}

type endpoint struct {
	Address string `json:"address"`
	Port    int32  `json:"port"`
}

type prismElement struct {
	UUID     string   `json:"uuid"`
	Name     string   `json:"name"`
	Endpoint endpoint `json:"endpoint"`
}

type failureDomain struct {
	Name              string             `json:"name"`
	PrismElement      prismElement       `json:"prismElement"`
	SubnetUUIDs       []string           `json:"subnetUUIDs"`
	StorageContainers []storageReference `json:"storageContainers"`
	DataSourceImages  []storageReference `json:"dataSourceImages"`
}

type storageReference struct {
	ReferenceName string `json:"referenceName"`
	UUID          string `json:"uuid"`
	Name          string `json:"name"`
}

type machinePool struct {
	// CPUs counts sockets.
	CPUs           int32 `json:"cpus"`
	CoresPerSocket int32 `json:"coresPerSocket"`
	MemoryMiB      int32 `json:"memoryMiB"`
	OSDisk         struct {
		DiskSizeGiB int32 `json:"diskSizeGiB"`
	} `json:"osDisk"`
	BootType       mapiv1.NutanixBootType            `json:"bootType"`
	Project        *mapiv1.NutanixResourceIdentifier `json:"project"`
	Categories     []mapiv1.NutanixCategory          `json:"categories"`
	GPUs           []mapiv1.NutanixGPU               `json:"gpus"`
	DataDisks      []dataDisk                        `json:"dataDisks"`
	FailureDomains []string                          `json:"failureDomains"`
}

type dataDisk struct {
	DiskSize         resource.Quantity                     `json:"diskSize"`
	DeviceProperties *mapiv1.NutanixVMDiskDeviceProperties `json:"deviceProperties"`
	StorageConfig    *struct {
		DiskMode         mapiv1.NutanixDiskMode `json:"diskMode"`
		StorageContainer *storageReference      `json:"storageContainer"`
	} `json:"storageConfig"`
	DataSourceImage *storageReference `json:"dataSourceImage"`
}

// The places that hold an install-config. The installer consumes the first as it writes one of the others.
const (
	installConfigFile = "install-config.yaml"
	clusterConfigFile = "manifests/cluster-config.yaml"
	agentInstallFile  = "cluster-manifests/agent-cluster-install.yaml"
)

// findInstallConfig returns nil if there is none, or if it could not be read.
func (p *preparation) findInstallConfig() *installConfig {
	if p.InstallConfig != "" {
		return p.readInstallConfig(p.InstallConfig)
	}
	for _, file := range []string{installConfigFile, clusterConfigFile, agentInstallFile} {
		if p.exists(file) {
			return p.readInstallConfig(p.path(file))
		}
	}
	return nil
}

func (p *preparation) readInstallConfig(path string) *installConfig {
	docs, err := new(input.Reader).Read(path)
	if err == nil && len(docs) == 1 {
		switch docs[0].Kind {
		case "AgentClusterInstall":
			return p.readAgentManifest(docs[0])
		case "ConfigMap":
			var holder corev1.ConfigMap
			_ = json.Unmarshal(docs[0].JSON, &holder) // What cannot be read holds no install-config.
			docs, err = new(input.Reader).Parse(path, []byte(holder.Data["install-config"]))
		}
	}
	return p.decodeInstallConfig(path, docs, err)
}

// decodeInstallConfig takes the result of reading a file.
func (p *preparation) decodeInstallConfig(path string, docs []input.Document, err error) *installConfig {
	switch {
	case err != nil:
		p.errs = append(p.errs, err)
		return nil
	case len(docs) != 1:
		p.fail("%s: must hold one install-config, and holds %d", path, len(docs))
		return nil
	}

	// The installer reads this file without regard to case, and only warns of unknown keys.
	config := &installConfig{source: path}
	unknown, invalid := decode.Decoder{FoldCase: true}.Decode(docs[0].JSON, config, nil)
	for _, fault := range unknown {
		if strings.Contains(fault.Field, "platform.nutanix.") || strings.HasPrefix(fault.Field, "compute[") && !strings.HasSuffix(fault.Field, ".hyperthreading") {
			p.warn("%s: %v (ignored)", path, fault)
		}
	}
	for _, fault := range invalid {
		if strings.HasSuffix(fault.Field, ".prismCentral") {
			fault.Detail = "must be a mapping" // The value may hold the password.
		}
		p.fail("%s: %w", path, fault)
	}
	if len(invalid) > 0 {
		return nil
	}
	return config
}
