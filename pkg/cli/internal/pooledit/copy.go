package pooledit

import (
	"cmp"

	configv1 "github.com/openshift/api/config/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// Copy returns a new pool that has a model's settings, but for those that are set in given.
// There is a member for each of memberNames: one for each given failure domain, or one.
func Copy(model *convert.Set, pool string, memberNames []string, given bridgev1.WorkerPool, infra *configv1.Infrastructure) ([]*convert.Set, error) {
	converted, err := convertGiven(given, infra)
	if err != nil {
		return nil, err
	}
	cluster := infra.Status.InfrastructureName
	model = manifestOf(model)
	md := model.Deployment

	// These are about the model itself, and not about its machines.
	md.Spec.Paused = nil
	for _, key := range []string{
		clusterv1.PausedAnnotation, clusterv1.AutoscalerMinSizeAnnotation, clusterv1.AutoscalerMaxSizeAnnotation, names.MachineSetAnnotation,
	} {
		delete(md.Annotations, key)
	}
	// The model may be another cluster's, whose ownership category the VMs must not get.
	md.Spec.ClusterName, md.Spec.Template.Spec.ClusterName = cluster, cluster
	for _, labels := range []map[string]string{md.Labels, md.Spec.Template.Labels, model.Template.Labels} {
		for _, key := range []string{clusterv1.ClusterNameLabel, names.MAPIClusterLabel} {
			if _, ok := labels[key]; ok {
				labels[key] = cluster
			}
		}
	}

	var members []*convert.Set
	for i, domain := range domainsOf(converted) {
		members = append(members, newMember(model, pool, convert.Name(memberNames[i]), cmp.Or(domain, md.Spec.Template.Spec.FailureDomain)))
	}
	given.Replicas = cmp.Or(given.Replicas, md.Spec.Replicas, ptr.To[int32](1))
	return Pool{Name: pool}.apply(members, given, converted[0])
}
