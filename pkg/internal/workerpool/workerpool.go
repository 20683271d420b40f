// Package workerpool turns a worker pool into standalone Cluster API objects,
// by way of the MachineSets that the installer would write for it. It is pure.
package workerpool

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/placeholder"
)

// The installer's defaults for a compute pool.
const (
	DefaultReplicas       = 3
	DefaultVCPUSockets    = 4
	DefaultVCPUsPerSocket = 1
	DefaultMemory         = "16Gi"
	DefaultSystemDisk     = "120Gi"
)

// ImageName is the installer's name for a cluster's RHCOS image.
func ImageName(infrastructureName string) string {
	return infrastructureName + "-rhcos"
}

// Share is how many of total replicas go to one of several failure domains, when they are dealt out in order.
func Share(total int32, domains, index int) int32 {
	return int32((int(total) + domains - 1 - index) / domains)
}

// Names returns <infrastructure name>-<pool>, or, with several failure domains, that name with each one's index added.
func Names(pool bridgev1.WorkerPool, cluster string) []string {
	name := cluster + "-" + pool.Name
	if len(pool.FailureDomains) <= 1 {
		return []string{name}
	}
	var out []string
	for i := range pool.FailureDomains {
		out = append(out, fmt.Sprintf("%s-%d", name, i))
	}
	return out
}

// Sets returns one Set for each of the pool's Names, with the replicas dealt out
// in order. Errors are convert.FieldErrors, with paths within the pool.
func Sets(pool bridgev1.WorkerPool, prism bridgev1.Prism, infra *configv1.Infrastructure) ([]*convert.Set, error) {
	return NamedSets(pool, Names(pool, infra.Status.InfrastructureName), prism, infra)
}

// NamedSets is Sets with other names: one for each failure domain, or one if the pool has none.
func NamedSets(pool bridgev1.WorkerPool, setNames []string, prism bridgev1.Prism, infra *configv1.Infrastructure) ([]*convert.Set, error) {
	cluster := infra.Status.InfrastructureName
	if cluster == "" {
		return nil, convert.FieldErrors{{Detail: "the cluster has no infrastructure name yet"}}
	}
	if pool.Name == "" {
		return nil, convert.FieldErrors{{Field: "name", Detail: "is required"}}
	}
	domains := pool.FailureDomains
	if len(domains) == 0 {
		domains = []string{""}
	}
	total := ptr.Deref(pool.Replicas, DefaultReplicas)
	if total < 0 {
		return nil, convert.FieldErrors{{Field: "replicas", Detail: fmt.Sprintf("%d is negative", total)}}
	}

	var (
		sets []*convert.Set
		errs convert.FieldErrors
	)
	for i, name := range setNames {
		domain := domains[i]
		if slices.Contains(domains[:i], domain) {
			errs = append(errs, convert.FieldError{Field: "failureDomains", Detail: fmt.Sprintf("lists %s twice", domain)})
		}
		raw, err := json.Marshal(providerConfig(pool, prism, infra, domain))
		if err != nil {
			return nil, err
		}
		set, err := convert.MachineSet(machineSet(pool, name, cluster, Share(total, len(domains), i), raw), convert.Options{Infrastructure: infra})
		if faults, ok := errors.AsType[convert.FieldErrors](err); ok {
			for _, fault := range faults {
				// A bad name is reported once, and not again for the labels that hold it.
				if strings.Contains(fault.Field, names.MAPIMachineSetLabel) || fault.Field == "spec.selector" {
					continue
				}
				if fault.Field = poolPaths.Replace(fault.Field); !slices.Contains(errs, fault) {
					errs = append(errs, fault)
				}
			}
			continue
		} else if err != nil {
			return nil, err
		}
		for j, warning := range set.Warnings {
			set.Warnings[j] = poolPaths.Replace(warning)
		}
		if pool.MachineSet != nil {
			metav1.SetMetaDataAnnotation(&set.Deployment.ObjectMeta, names.MachineSetAnnotation, strconv.FormatBool(*pool.MachineSet))
		}
		if faults := ApplyStrategy(set.Deployment, pool.Strategy); len(faults) > 0 {
			return nil, append(errs, faults...)
		}
		sets = append(sets, set)
	}
	errs = append(errs, checkHealthCheck(pool.HealthCheck)...)
	if len(errs) > 0 {
		return nil, errs
	}
	return sets, nil
}

var poolPaths = strings.NewReplacer(
	"spec.template.spec.providerSpec.value.failureDomain.name", "failureDomains",
	"spec.template.spec.providerSpec.value.userDataSecret.name", "userDataSecret",
	"spec.template.spec.providerSpec.value.", "",
	"spec.template.spec.metadata.labels", "nodeLabels",
	"spec.template.spec.metadata.annotations", "nodeAnnotations",
	"spec.template.spec.taints", "taints",
	"metadata.name", "name",
)

func providerConfig(pool bridgev1.WorkerPool, prism bridgev1.Prism, infra *configv1.Infrastructure, domain string) *mapiv1.NutanixMachineProviderConfig {
	out := &mapiv1.NutanixMachineProviderConfig{
		Cluster:        ptr.Deref(cmp.Or(pool.Cluster, prism.Cluster), onlyElement(infra)),
		Subnets:        pool.Subnets,
		Image:          ptr.Deref(pool.Image, byName(ImageName(infra.Status.InfrastructureName))),
		VCPUSockets:    cmp.Or(pool.VCPUSockets, DefaultVCPUSockets),
		VCPUsPerSocket: cmp.Or(pool.VCPUsPerSocket, DefaultVCPUsPerSocket),
		MemorySize:     ptr.Deref(pool.MemorySize, resource.MustParse(DefaultMemory)),
		SystemDiskSize: ptr.Deref(pool.SystemDiskSize, resource.MustParse(DefaultSystemDisk)),
		BootType:       pool.BootType,
		Project:        ptr.Deref(pool.Project, mapiv1.NutanixResourceIdentifier{}),
		Categories:     pool.Categories,
		GPUs:           pool.GPUs,
		DataDisks:      pool.DataDisks,
		UserDataSecret: &corev1.LocalObjectReference{Name: cmp.Or(pool.UserDataSecret, names.DefaultUserDataSecret)},
	}
	if len(out.Subnets) == 0 {
		out.Subnets = prism.Subnets
	}
	if domain != "" {
		out.FailureDomain = &mapiv1.NutanixFailureDomainReference{Name: domain}
	}
	return out
}

// onlyElement returns the Infrastructure's Prism Element, if it has just one.
func onlyElement(infra *configv1.Infrastructure) mapiv1.NutanixResourceIdentifier {
	if nutanix := infra.Spec.PlatformSpec.Nutanix; nutanix != nil && len(nutanix.PrismElements) == 1 && !placeholder.FromInstaller(nutanix.PrismElements[0].Name) {
		return byName(nutanix.PrismElements[0].Name)
	}
	return mapiv1.NutanixResourceIdentifier{}
}

func byName(name string) mapiv1.NutanixResourceIdentifier {
	return mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierName, Name: &name}
}

func machineSet(pool bridgev1.WorkerPool, name, cluster string, replicas int32, providerSpec []byte) *mapiv1beta1.MachineSet {
	out := &mapiv1beta1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{names.MAPIClusterLabel: cluster}},
	}
	out.Spec.Replicas = &replicas
	out.Spec.Selector.MatchLabels = map[string]string{names.MAPIClusterLabel: cluster, names.MAPIMachineSetLabel: convert.Name(name)}
	out.Spec.Template.Labels = map[string]string{
		names.MAPIClusterLabel: cluster, names.MAPIMachineSetLabel: convert.Name(name),
		names.MAPIRoleLabel: "worker", names.MAPITypeLabel: "worker",
	}
	out.Spec.Template.Spec = mapiv1beta1.MachineSpec{
		ObjectMeta:   mapiv1beta1.ObjectMeta{Labels: pool.NodeLabels, Annotations: pool.NodeAnnotations},
		Taints:       pool.Taints,
		ProviderSpec: mapiv1beta1.ProviderSpec{Value: &runtime.RawExtension{Raw: providerSpec}},
	}
	return out
}
