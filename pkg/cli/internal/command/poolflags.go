package command

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/input"
	"github.com/capibridge/capibridge/pkg/cli/internal/installer"
	"github.com/capibridge/capibridge/pkg/internal/decode"
)

// funcFlag is a flag that hands each of its values to a function.
type funcFlag struct {
	kind string
	set  func(string) error
}

func (p funcFlag) String() string         { return "" }
func (p funcFlag) Type() string           { return p.kind }
func (p funcFlag) Set(value string) error { return p.set(value) }

func countFlag(minimum int32, set func(int32)) funcFlag {
	return funcFlag{"int", func(value string) error {
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil || int32(n) < minimum {
			return fmt.Errorf("use a whole number of at least %d", minimum)
		}
		set(int32(n))
		return nil
	}}
}

func sizeFlag(set func(resource.Quantity)) funcFlag {
	return funcFlag{"size", func(value string) error {
		var q resource.Quantity
		if _, invalid := (decode.Decoder{}).Decode([]byte(strconv.Quote(value)), &q, nil); len(invalid) > 0 {
			return invalid[0]
		}
		set(q)
		return nil
	}}
}

func identifierFlag(set func(mapiv1.NutanixResourceIdentifier)) funcFlag {
	return funcFlag{"uuid|name", func(value string) error {
		if value == "" {
			return errors.New("give a UUID or a name")
		}
		set(installer.Identifier(value))
		return nil
	}}
}

func pairFlag(set func(key, value string)) funcFlag {
	return funcFlag{"key=value", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return errors.New("use key=value")
		}
		set(key, value)
		return nil
	}}
}

// poolFlags adds the flags that describe a pool's VMs and Nodes. They fill in the returned pool.
func poolFlags(cmd *cobra.Command) *bridgev1.WorkerPool {
	p := &bridgev1.WorkerPool{NodeLabels: map[string]string{}, NodeAnnotations: map[string]string{}}
	flags := cmd.Flags()
	flags.Var(countFlag(1, func(n int32) { p.VCPUSockets = n }), "vcpu-sockets", "CPU sockets of each VM; the installer's default is 4")
	flags.Var(countFlag(1, func(n int32) { p.VCPUsPerSocket = n }), "vcpus-per-socket", "Cores in each socket; the installer's default is 1")
	flags.Var(sizeFlag(func(q resource.Quantity) { p.MemorySize = &q }), "memory", "Memory of each VM; the installer's default is 16Gi")
	flags.Var(sizeFlag(func(q resource.Quantity) { p.SystemDiskSize = &q }), "system-disk", "Size of the system disk; the installer's default is 120Gi")
	flags.Var(sizeFlag(func(q resource.Quantity) { p.DataDisks = append(p.DataDisks, mapiv1.NutanixVMDisk{DiskSize: q}) }), "data-disk", "Size of an empty data disk; can be repeated")
	flags.StringVar((*string)(&p.BootType), "boot-type", "", "Legacy, UEFI or SecureBoot")
	flags.Var(identifierFlag(func(id mapiv1.NutanixResourceIdentifier) { p.Image = &id }), "os-image", "An image that Prism has, in place of the cluster's RHCOS image")
	flags.Var(identifierFlag(func(id mapiv1.NutanixResourceIdentifier) { p.Project = &id }), "project", "The Prism project of the VMs")
	flags.Var(pairFlag(func(key, value string) {
		p.Categories = append(p.Categories, mapiv1.NutanixCategory{Key: key, Value: value})
	}), "category", "A Prism category for the VMs; can be repeated")
	flags.Var(funcFlag{"name|id", func(value string) error {
		p.GPUs = append(p.GPUs, parseGPU(value))
		return nil
	}}, "gpu", "A GPU for each VM, by name or device ID; can be repeated")
	flags.StringVar(&p.UserDataSecret, "user-data-secret", "", "The Secret with the Ignition, in place of worker-user-data")
	flags.Var(pairFlag(func(key, value string) { p.NodeLabels[key] = value }), "node-label", "A label for the Nodes; can be repeated")
	flags.Var(pairFlag(func(key, value string) { p.NodeAnnotations[key] = value }), "node-annotation", "An annotation for the Nodes; can be repeated")
	flags.Var(funcFlag{"key[=value]:effect", func(text string) error {
		pair, effect, ok := strings.Cut(text, ":")
		if !ok {
			return errors.New("use key=value:NoSchedule, or another effect")
		}
		key, value, _ := strings.Cut(pair, "=")
		p.Taints = append(p.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
		return nil
	}}, "taint", "A taint for the Nodes; can be repeated")
	poolCareFlags(cmd, p)
	return p
}

func parseGPU(value string) mapiv1.NutanixGPU {
	if id, err := strconv.ParseInt(value, 10, 32); err == nil {
		return mapiv1.NutanixGPU{Type: mapiv1.NutanixGPUIdentifierDeviceID, DeviceID: ptr.To(int32(id))}
	}
	return mapiv1.NutanixGPU{Type: mapiv1.NutanixGPUIdentifierName, Name: &value}
}

// overlayPool lays flags over a pool. A list replaces the pool's, and labels and annotations add to them.
func overlayPool(pool, flags *bridgev1.WorkerPool) {
	pool.Replicas = cmp.Or(flags.Replicas, pool.Replicas)
	pool.MachineSet = cmp.Or(flags.MachineSet, pool.MachineSet)
	pool.Cluster = cmp.Or(flags.Cluster, pool.Cluster)
	pool.Image = cmp.Or(flags.Image, pool.Image)
	pool.Project = cmp.Or(flags.Project, pool.Project)
	pool.VCPUSockets = cmp.Or(flags.VCPUSockets, pool.VCPUSockets)
	pool.VCPUsPerSocket = cmp.Or(flags.VCPUsPerSocket, pool.VCPUsPerSocket)
	pool.MemorySize = cmp.Or(flags.MemorySize, pool.MemorySize)
	pool.SystemDiskSize = cmp.Or(flags.SystemDiskSize, pool.SystemDiskSize)
	pool.BootType = cmp.Or(flags.BootType, pool.BootType)
	pool.UserDataSecret = cmp.Or(flags.UserDataSecret, pool.UserDataSecret)
	replaceList(&pool.FailureDomains, flags.FailureDomains)
	replaceList(&pool.Subnets, flags.Subnets)
	replaceList(&pool.Categories, flags.Categories)
	replaceList(&pool.GPUs, flags.GPUs)
	replaceList(&pool.DataDisks, flags.DataDisks)
	replaceList(&pool.Taints, flags.Taints)
	overlayCare(pool, flags)
	addEntries(&pool.NodeLabels, flags.NodeLabels)
	addEntries(&pool.NodeAnnotations, flags.NodeAnnotations)
}

func replaceList[T any](list *[]T, with []T) {
	if len(with) > 0 {
		*list = with
	}
}

func addEntries(to *map[string]string, from map[string]string) {
	if *to == nil && len(from) > 0 {
		*to = map[string]string{}
	}
	maps.Copy(*to, from)
}

// decodePool reads a pool definition: one entry of a CAPIBridge's spec.workerPools, with no kind.
func decodePool(doc input.Document) (bridgev1.WorkerPool, error) {
	var pool bridgev1.WorkerPool
	if doc.Kind != "" {
		return pool, fmt.Errorf("%s: is not a pool definition, which has no kind", doc)
	}
	unknown, invalid := decode.Decoder{}.Decode(doc.JSON, &pool, nil)
	return pool, errors.Join(fieldErrors(doc.String(), append(unknown, invalid...), nil)...)
}
