package pooledit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// In this file, given says which settings to change, and converted holds their new values.

func editVM(vm *infrav1.NutanixMachineSpec, given bridgev1.WorkerPool, converted infrav1.NutanixMachineSpec) {
	setIf(given.VCPUSockets != 0, &vm.VCPUSockets, converted.VCPUSockets)
	setIf(given.VCPUsPerSocket != 0, &vm.VCPUsPerSocket, converted.VCPUsPerSocket)
	setIf(given.MemorySize != nil, &vm.MemorySize, converted.MemorySize)
	setIf(given.SystemDiskSize != nil, &vm.SystemDiskSize, converted.SystemDiskSize)
	setIf(given.BootType != "", &vm.BootType, converted.BootType)
	setIf(given.Project != nil, &vm.Project, converted.Project)
	setIf(given.GPUs != nil, &vm.GPUs, converted.GPUs)
	if given.Image != nil {
		vm.Image, vm.ImageLookup = converted.Image, nil
	}
	if given.DataDisks != nil {
		vm.DataDisks = editDisks(vm.DataDisks, converted.DataDisks)
	}
	if given.Categories != nil {
		vm.AdditionalCategories = editCategories(vm.AdditionalCategories, converted.AdditionalCategories)
	}
}

func editPlacement(vm *infrav1.NutanixMachineSpec, given bridgev1.WorkerPool, converted infrav1.NutanixMachineSpec) {
	setIf(given.Cluster != nil, &vm.Cluster, converted.Cluster)
	setIf(len(given.Subnets) > 0, &vm.Subnets, converted.Subnets)
}

// editDisks replaces the list. A disk that is given by size alone keeps the other settings of the one in its place.
func editDisks(old, given []infrav1.NutanixMachineVMDisk) []infrav1.NutanixMachineVMDisk {
	disks := slices.Clone(given)
	for i, disk := range disks[:min(len(old), len(disks))] {
		if disk.DeviceProperties == nil && disk.StorageConfig == nil && disk.DataSource == nil {
			disks[i] = old[i]
			disks[i].DiskSize = disk.DiskSize
		}
	}
	return disks
}

// editCategories replaces the values of the given keys, and keeps the order of what stays. An empty list removes all.
func editCategories(old, given []infrav1.NutanixCategoryIdentifier) []infrav1.NutanixCategoryIdentifier {
	if len(given) == 0 {
		return nil
	}
	categories := slices.DeleteFunc(slices.Clone(old), func(have infrav1.NutanixCategoryIdentifier) bool {
		keyGiven := slices.ContainsFunc(given, func(c infrav1.NutanixCategoryIdentifier) bool { return c.Key == have.Key })
		return keyGiven && !slices.Contains(given, have)
	})
	for _, category := range given {
		if !slices.Contains(categories, category) {
			categories = append(categories, category)
		}
	}
	return categories
}

// editMachine adds Node labels, annotations and taints to those that the template has.
func editMachine(machine *clusterv1.MachineTemplateSpec, given bridgev1.WorkerPool, converted clusterv1.MachineTemplateSpec) error {
	setIf(given.UserDataSecret != "", &machine.Spec.Bootstrap, converted.Spec.Bootstrap)

	// What Cluster API does not pass to a Node itself is encoded in annotations.
	before, err := names.DecodeNodeMetadata(machine.Annotations)
	if err != nil {
		return err
	}
	added, err := names.DecodeNodeMetadata(converted.Annotations)
	if err != nil {
		return err
	}
	encoded := names.NodeMetadata{Labels: maps.Clone(before.Labels), Annotations: maps.Clone(before.Annotations), Taints: slices.Clone(before.Taints)}
	addEntries(given.NodeLabels, added.Labels, &encoded.Labels, &machine.Labels)
	addEntries(given.NodeAnnotations, added.Annotations, &encoded.Annotations, &machine.Annotations)
	if given.Taints != nil && len(given.Taints) == 0 {
		machine.Spec.Taints, encoded.Taints = nil, nil
		delete(machine.Annotations, names.NodeTaintsAnnotation)
	}
	for _, taint := range converted.Spec.Taints {
		same := func(have clusterv1.MachineTaint) bool { return have.Key == taint.Key && have.Effect == taint.Effect }
		if at := slices.IndexFunc(machine.Spec.Taints, same); at >= 0 {
			machine.Spec.Taints[at].Value = taint.Value
		} else {
			machine.Spec.Taints = append(machine.Spec.Taints, taint)
		}
	}
	for _, taint := range added.Taints {
		if at := slices.IndexFunc(encoded.Taints, func(have corev1.Taint) bool { return have.MatchTaint(&taint) }); at >= 0 {
			encoded.Taints[at].Value = taint.Value
		} else {
			encoded.Taints = append(encoded.Taints, taint)
		}
	}
	if !equality.Semantic.DeepEqual(before, encoded) {
		for key, value := range encoded.Encode() {
			setEntry(&machine.Annotations, key, value)
		}
	}
	return nil
}

// addEntries puts each given entry where the conversion put it: with the encoded ones, or on the Machine.
func addEntries(given, convertedEncoded map[string]string, encoded, onMachine *map[string]string) {
	for key, value := range given {
		_, belongsEncoded := convertedEncoded[key]
		if _, isEncoded := (*encoded)[key]; belongsEncoded || isEncoded {
			setEntry(encoded, key, value)
		}
		if !belongsEncoded {
			setEntry(onMachine, key, value)
		}
	}
}

func setEntry(m *map[string]string, key, value string) {
	if *m == nil {
		*m = map[string]string{}
	}
	(*m)[key] = value
}

func setIf[T any](given bool, field *T, value T) {
	if given {
		*field = value
	}
}
