package installer

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/input"
	"github.com/capibridge/capibridge/pkg/internal/decode"
)

const overridesAnnotation = "agent-install.openshift.io/install-config-overrides"

// agentClusterInstall is the part of the Agent-based Installer's manifest that stands for the install-config.
type agentClusterInstall struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		PlatformType          string `json:"platformType"`
		ProvisionRequirements struct {
			WorkerAgents int32 `json:"workerAgents"`
		} `json:"provisionRequirements"`
	} `json:"spec"`
}

func (p *preparation) readAgentManifest(doc input.Document) *installConfig {
	var manifest agentClusterInstall
	_, invalid := decode.Decoder{}.Decode(doc.JSON, &manifest, nil)
	for _, fault := range invalid {
		p.fail("%s: %w", doc, fault)
	}
	// The installer writes the annotation only if it has something to override.
	docs, err := new(input.Reader).Parse(doc.File, []byte(cmp.Or(manifest.Metadata.Annotations[overridesAnnotation], "platform: {}")))
	config := p.decodeInstallConfig(doc.File, docs, err)
	if config == nil {
		return nil
	}
	switch platform := &config.Platform; {
	case strings.EqualFold(manifest.Spec.PlatformType, "None"):
		platform.None = &struct{}{}
	case strings.EqualFold(manifest.Spec.PlatformType, "Nutanix"):
		platform.Nutanix = cmp.Or(platform.Nutanix, &nutanixPlatform{})
	}
	config.fromAgentManifest = true
	config.Compute = firstList(config.Compute, []computePool{{}})
	config.Compute[0].Replicas = &manifest.Spec.ProvisionRequirements.WorkerAgents
	return config
}

// checkNothingForgotten is for a run with no install-config, which the installers consume.
// It would otherwise replace an earlier run's settings with the defaults.
func (p *preparation) checkNothingForgotten(config *installConfig) {
	if config.source != "" && !config.fromAgentManifest {
		return
	}
	const fix = "name a copy of the install-config with --install-config"
	path := p.configPath()
	switch lost := strings.Join(p.lostSettings(), ", "); {
	case lost != "" && config.fromAgentManifest:
		p.fail("%s: an earlier run set %s, which %s does not hold; %s, or delete this file to do without", p.path(path), lost, config.source, fix)
	case lost != "":
		// Here they may as well have come from flags that are left out on purpose.
		p.warn("%s: an earlier run set %s, and this one does not; to keep that, give the flags again, or %s", p.path(path), lost, fix)
	case config.fromAgentManifest && !p.replaced(workerPool):
		p.warn("%s: holds no failure domains and no VM settings, so workers get the defaults where no flag says otherwise; %s", config.source, fix)
	}
}

// lostSettings lists what an install-config can give that the last run's CAPIBridge has, and this run's lacks.
func (p *preparation) lostSettings() []string {
	if !p.exists(p.configPath()) {
		return nil
	}
	docs, err := new(input.Reader).Read(p.path(p.configPath()))
	if err != nil {
		p.fail("%w; delete the file to start again", err)
	}
	var earlier bridgev1.CAPIBridge
	for _, doc := range docs {
		_, _ = decode.Decoder{}.Decode(doc.JSON, &earlier, nil) // What cannot be read was never in force.
	}
	lost := slices.Concat(missingFields("prism.", earlier.Spec.Prism, p.Config.Prism), missingFields("bootImage.", earlier.Spec.BootImage, p.Config.BootImage))
	for _, was := range earlier.Spec.WorkerPools {
		if was.Name != workerPool && !strings.HasPrefix(was.Name, workerPool+"-") || p.replaced(was.Name) {
			continue
		}
		// Only flags give these.
		was.MachineSet, was.UserDataSecret, was.NodeLabels, was.NodeAnnotations, was.Taints = nil, "", nil, nil, nil
		was.Strategy, was.HealthCheck = nil, nil
		if at := slices.IndexFunc(p.Config.WorkerPools, func(is bridgev1.WorkerPool) bool { return is.Name == was.Name }); at >= 0 {
			lost = append(lost, missingFields(was.Name+".", was, p.Config.WorkerPools[at])...)
		} else {
			lost = append(lost, "pool "+was.Name)
		}
	}
	return lost
}

func missingFields[T any](prefix string, was, is T) (missing []string) {
	fields := func(value T) (out map[string]json.RawMessage) {
		data, _ := json.Marshal(value) // An API struct cannot fail to marshal, and gives an object.
		_ = json.Unmarshal(data, &out)
		return out
	}
	kept := fields(is)
	for _, name := range slices.Sorted(maps.Keys(fields(was))) {
		if kept[name] == nil {
			missing = append(missing, prefix+name)
		}
	}
	return missing
}
