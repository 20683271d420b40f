package installer

import (
	"fmt"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/utils/ptr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/decode"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// whyNoMachineAPI says why nothing would link a MachineSet's Machines to their Nodes, or returns "".
func (p *preparation) whyNoMachineAPI(config *installConfig) string {
	const onlyOnNutanix = "the Machine API's controllers run only on platform nutanix"
	switch capabilities := config.Capabilities; {
	case config.Platform.None != nil:
		return fmt.Sprintf("%s has platform none, and %s", config.source, onlyOnNutanix)
	case config.Platform.Nutanix == nil && p.Method == UPI:
		return onlyOnNutanix + ", and no install-config says that the cluster is on it (name one with --install-config)"
	case capabilities.BaselineCapabilitySet == configv1.ClusterVersionCapabilitySetNone &&
		!slices.Contains(capabilities.AdditionalEnabledCapabilities, configv1.ClusterVersionCapabilityMachineAPI):
		// Every other baseline has it.
		return config.source + " leaves out the MachineAPI capability (add it to capabilities.additionalEnabledCapabilities)"
	}
	return ""
}

// checkMachineSets checks that each MachineSet that is asked for, or relied on, will exist.
func (p *preparation) checkMachineSets(config *installConfig) {
	attached := slices.DeleteFunc(slices.Clone(p.Config.WorkerPools), func(pool bridgev1.WorkerPool) bool { return !ptr.Deref(pool.MachineSet, false) })
	switch why := p.whyNoMachineAPI(config); {
	case why == "":
	case p.MachineSets:
		p.fail("--machinesets: %s; without the flag, pools scale with 'oc scale machinedeployment'", why)
	default:
		for _, pool := range attached {
			p.fail("%s: machineSet: %s; without the field, the pool scales with 'oc scale machinedeployment'", p.where(pool), why)
		}
	}

	for _, doc := range p.autoscalers {
		var autoscaler struct {
			Spec struct {
				Target autoscalingv1.CrossVersionObjectReference `json:"scaleTargetRef"`
			} `json:"spec"`
		}
		_, _ = decode.Decoder{}.Decode(doc.JSON, &autoscaler, nil) // What cannot be read names no MachineSet.
		target := autoscaler.Spec.Target.Name
		if !slices.ContainsFunc(attached, func(pool bridgev1.WorkerPool) bool {
			return slices.Contains(workerpool.Names(pool, p.infrastructure.Status.InfrastructureName), target)
		}) {
			p.warn("%s: will find no MachineSet %q, and OpenShift's autoscaler cannot scale a MachineDeployment; "+
				"with --machinesets, each pool gets one named <infrastructure name>-<pool>", doc, target)
		}
	}
}
