package handover

import (
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capilabels "sigs.k8s.io/cluster-api/util/labels"

	"github.com/capibridge/capibridge/pkg/internal/hashname"
)

// RemediatesExternally says whether a health check hands unhealthy Machines to
// another controller instead of deleting them. The fence does not stop that.
func RemediatesExternally(check *mapiv1beta1.MachineHealthCheck) bool {
	return check.Spec.RemediationTemplate != nil || check.Annotations["machine.openshift.io/remediation-strategy"] == "external-baremetal"
}

// Budget is how many of its own machines Cluster API may find unhealthy and
// still remediate, when a check covers machines on both APIs. The Machine API
// counts the twins, so its half needs no correction.
func Budget(maxUnhealthy *intstr.IntOrString, total, unhealthyElsewhere int) int32 {
	allowed := total
	if maxUnhealthy != nil {
		limit := *maxUnhealthy
		if limit.Type == intstr.String {
			// The Machine API also takes a plain number in quotes.
			limit = intstr.Parse(limit.StrVal)
		}
		var err error
		if allowed, err = intstr.GetScaledValueFromIntOrPercent(&limit, total, false); err != nil {
			return 0
		}
	}
	return int32(max(0, allowed-unhealthyElsewhere))
}

// MirroredLabel is the key under which a Cluster API Machine carries a label of its twin's.
// Core would put some keys on the Node, or act on them, so those go under a hash.
func MirroredLabel(key string) string {
	reachesNode := len(capilabels.GetManagedLabels(map[string]string{key: ""})) > 0
	if reachesNode || strings.Contains(key, "cluster.x-k8s.io/") || key == clusterv1.MachineDeploymentUniqueLabel {
		return "capibridge.openshift.io/" + hashname.Append("label", key)
	}
	return key
}
