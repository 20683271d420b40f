package installer

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/input"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/decode"
)

// fromManifests turns each MachineSet that 'create manifests' wrote into a pool,
// and takes the file away, or the Machine API would make the workers before the
// operator runs. With no MachineSet, the Machine API operator's count of workers is met.
func (p *preparation) fromManifests() *installConfig {
	docs := p.readFolders("manifests", installerFolder)
	if len(p.errs) > 0 {
		return nil
	}
	if p.readInfrastructure(docs); len(p.errs) > 0 {
		return nil
	}
	var config *installConfig
	if p.InstallConfig != "" || p.exists(clusterConfigFile) {
		config = p.readInstallConfig(cmp.Or(p.InstallConfig, p.path(clusterConfigFile)))
	}
	if config != nil && config.Platform.Nutanix != nil {
		p.readBootImage(config)
	}
	p.overlay()

	seen := map[string]bool{}
	for _, doc := range docs {
		switch {
		case isMachineSet(doc) && seen[doc.Name]:
			p.fail("%s: another file has a MachineSet of this name", doc)
		case isMachineSet(doc):
			seen[doc.Name] = true
			p.addPool(doc, config)
			p.setAside(doc, docs)
		case doc.APIVersion == mapiv1beta1.GroupVersion.String() && doc.Kind != "Machine" && doc.Kind != "MachineHealthCheck":
			p.fail("%s: kind: must be MachineSet, Machine or MachineHealthCheck", doc)
		case doc.Kind == "MachineSet" && doc.Group() != clusterv1.GroupVersion.Group:
			p.fail("%s: apiVersion: must be %s, not %q", doc, mapiv1beta1.GroupVersion, doc.APIVersion)
		case doc.Kind == "MachineAutoscaler":
			p.autoscalers = append(p.autoscalers, doc)
		}
	}
	// An earlier run has set these aside. Those of an earlier cluster in this directory do not count.
	for _, doc := range p.readFolders(ReplacedFolder) {
		if isMachineSet(doc) && !seen[doc.Name] && p.belongsHere(doc) {
			p.addPool(doc, config)
		}
	}
	slices.SortFunc(p.Config.WorkerPools, func(a, b bridgev1.WorkerPool) int { return cmp.Compare(a.Name, b.Name) })
	if len(p.Config.WorkerPools)+len(p.Pools) == 0 {
		p.warn("%s has no MachineSet, so the cluster starts with no workers; add some later with 'oc capi generate'", p.path(installerFolder))
	}
	p.checkSecrets(docs)
	return cmp.Or(config, &installConfig{})
}

func (p *preparation) readFolders(folders ...string) []input.Document {
	var paths []string
	for _, folder := range folders {
		if p.exists(folder) {
			paths = append(paths, p.path(folder))
		}
	}
	docs, err := new(input.Reader).Read(paths...)
	if err != nil {
		p.errs = append(p.errs, err)
	}
	return docs
}

func isMachineSet(doc input.Document) bool {
	return doc.Kind == "MachineSet" && doc.Group() == mapiv1beta1.GroupName
}

func (p *preparation) belongsHere(doc input.Document) bool {
	var set mapiv1beta1.MachineSet
	_, _ = decode.Decoder{}.Decode(doc.JSON, &set, nil) // addPool reports the faults.
	cluster := p.infrastructure.Status.InfrastructureName
	return cmp.Or(set.Spec.Template.Labels[names.MAPIClusterLabel], cluster) == cluster
}

func (p *preparation) readInfrastructure(docs []input.Document) {
	at := slices.IndexFunc(docs, func(doc input.Document) bool { return doc.Kind == "Infrastructure" })
	if at < 0 {
		p.fail("%s has no Infrastructure; run 'openshift-install create manifests --dir %s' first", p.path("manifests"), p.Dir)
		return
	}
	p.infrastructure = &configv1.Infrastructure{}
	_, invalid := decode.Decoder{}.Decode(docs[at].JSON, p.infrastructure, nil)
	for _, fault := range invalid {
		p.fail("%s: %w", docs[at], fault)
	}
	if p.infrastructure.Spec.PlatformSpec.Nutanix == nil || p.infrastructure.Status.InfrastructureName == "" {
		p.fail("%s: needs spec.platformSpec.nutanix and status.infrastructureName; is this a Nutanix cluster?", docs[at])
	}
}

func (p *preparation) checkSecrets(docs []input.Document) {
	has := func(name string) bool {
		return slices.ContainsFunc(docs, func(doc input.Document) bool {
			return doc.Kind == "Secret" && doc.Name == name && doc.Namespace == names.MachineNamespace
		})
	}
	if !has(names.DefaultCredentialsSecret) {
		p.warn("no manifest has the Secret %s/%s; add it with ccoctl before 'create cluster', or no worker can be made", names.MachineNamespace, names.DefaultCredentialsSecret)
	}
	for _, pool := range p.Config.WorkerPools {
		if name := cmp.Or(pool.UserDataSecret, names.DefaultUserDataSecret); !has(name) {
			p.warn("no manifest has the Secret %s/%s, which holds the workers' Ignition", names.MachineNamespace, name)
		}
	}
}

func (p *preparation) setAside(doc input.Document, all []input.Document) {
	if slices.ContainsFunc(all, func(other input.Document) bool { return other.File == doc.File && !isMachineSet(other) }) {
		p.fail("%s: shares its file with other kinds; give it a file of its own", doc)
		return
	}
	data, err := os.ReadFile(doc.File)
	if err != nil {
		p.fail("%w", err)
	}
	folder, name := filepath.Base(filepath.Dir(doc.File)), filepath.Base(doc.File)
	if slices.Contains(p.Remove, folder+"/"+name) {
		return
	}
	if p.writes(ReplacedFolder + "/" + name) {
		p.fail("%s: a file of this name is in both manifests/ and %s/; rename one", doc, installerFolder)
	}
	p.Write = append(p.Write, File{Path: ReplacedFolder + "/" + name, Data: data})
	p.Remove = append(p.Remove, folder+"/"+name)
}

var (
	templatePath = field.NewPath("spec", "template")
	valuePath    = templatePath.Child("spec", "providerSpec", "value")
)

func (p *preparation) addPool(doc input.Document, config *installConfig) {
	var (
		set mapiv1beta1.MachineSet
		vm  mapiv1.NutanixMachineProviderConfig
	)
	unknown, invalid := decode.Decoder{}.Decode(doc.JSON, &set, nil)
	faults, template := slices.Concat(unknown, invalid), set.Spec.Template
	if convert.IsNutanix(template.Spec.ProviderSpec) {
		unknown, invalid = decode.Decoder{FoldCase: true}.Decode(template.Spec.ProviderSpec.Value.Raw, &vm, valuePath)
		faults = slices.Concat(faults, unknown, invalid)
	} else if !faults.Covers(valuePath.String()) {
		faults = append(faults, decode.Fault{Field: valuePath.String(), Detail: "must hold a NutanixMachineProviderConfig"})
	}
	if set.Name == "" {
		faults = append(faults, decode.Fault{Field: "metadata.name", Detail: "is required"})
	}
	usable := true
	for _, fault := range faults {
		switch {
		case fault.Unknown && p.AllowUnknownFields:
			p.warn("%s: %v", doc, fault)
			continue
		case fault.Unknown:
			p.fail("%s: %w (--allow-unknown-fields makes this a warning)", doc, fault)
		default:
			p.fail("%s: %w", doc, fault)
		}
		usable = false
	}
	if !usable {
		return
	}
	p.checkFitsPool(doc, &set, &vm)

	pool := bridgev1.WorkerPool{
		Name:     strings.TrimPrefix(set.Name, p.infrastructure.Status.InfrastructureName+"-"),
		Replicas: ptr.To(ptr.Deref(set.Spec.Replicas, 1)), Image: &vm.Image,
		VCPUSockets: vm.VCPUSockets, VCPUsPerSocket: vm.VCPUsPerSocket, MemorySize: &vm.MemorySize, SystemDiskSize: &vm.SystemDiskSize,
		BootType: vm.BootType, Categories: vm.Categories, GPUs: vm.GPUs, DataDisks: vm.DataDisks,
		NodeLabels: template.Spec.Labels, NodeAnnotations: template.Spec.Annotations, Taints: template.Spec.Taints,
	}
	var domain string
	if vm.FailureDomain != nil && vm.FailureDomain.Name != "" {
		// The number in the set's name says nothing about its failure domain.
		domain = vm.FailureDomain.Name
		pool.FailureDomains = []string{domain}
	} else {
		pool.Cluster, pool.Subnets = &vm.Cluster, vm.Subnets
	}
	if vm.Project.Type != "" {
		pool.Project = &vm.Project
	}
	if vm.UserDataSecret != nil && vm.UserDataSecret.Name != names.DefaultUserDataSecret {
		pool.UserDataSecret = vm.UserDataSecret.Name
	}
	if config != nil {
		p.fillDiskReferences(pool.DataDisks, config, domain)
	}
	p.sources[pool.Name] = doc.File
	p.Config.WorkerPools = append(p.Config.WorkerPools, pool)
}

// checkFitsPool reports what someone has added to a MachineSet that a pool has no field for.
func (p *preparation) checkFitsPool(doc input.Document, set *mapiv1beta1.MachineSet, vm *mapiv1.NutanixMachineProviderConfig) {
	template := set.Spec.Template
	extras := map[string]bool{
		"spec.deletePolicy":                           cmp.Or(set.Spec.DeletePolicy, "Random") != "Random",
		"spec.minReadySeconds":                        set.Spec.MinReadySeconds != 0,
		"spec.template.metadata.annotations":          len(template.Annotations) > 0,
		"spec.template.spec.lifecycleHooks":           len(convert.HookAnnotations(template.Spec.LifecycleHooks)) > 0,
		valuePath.Child("credentialsSecret").String(): vm.CredentialsSecret != nil && vm.CredentialsSecret.Name != names.DefaultCredentialsSecret,
	}
	for _, path := range slices.Sorted(maps.Keys(extras)) {
		if extras[path] {
			p.fail("%s: %s: a worker pool has no such setting; remove it, or keep this file out of the install directory and apply 'oc capi convert' of it later", doc, path)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(template.Labels)) {
		role := key == names.MAPIRoleLabel || key == names.MAPITypeLabel
		if key == names.MAPIOSLabel && template.Labels[key] == "Windows" {
			p.warn("%s: is for Windows, and a pool's machines are plain workers that the Windows Machine Config Operator never sees, so they never become Nodes; "+
				"take this file out of the install directory, and apply it and run 'oc capi migrate' after the install", doc)
		} else if role && template.Labels[key] != workerPool || !role && key != names.MAPIClusterLabel && key != names.MAPIMachineSetLabel {
			p.warn("%s: %s: is not kept; a pool labels its Nodes, and its Machines are plain workers", doc, templatePath.Child("metadata", "labels").Key(key))
		}
	}
	if len(set.Annotations) > 0 {
		p.warn("%s: metadata.annotations: are not kept; set them on the MachineDeployment, or on its MachineSet if it has one, after the install", doc)
	}
	if vm.VCPUSockets < 1 || vm.VCPUsPerSocket < 1 {
		p.fail("%s: %s: needs vcpuSockets and vcpusPerSocket of at least 1", doc, valuePath)
	}
}

// fillDiskReferences makes up for the installer, which leaves a UUID empty where a disk gives a referenceName.
func (p *preparation) fillDiskReferences(disks []mapiv1.NutanixVMDisk, config *installConfig, domain string) {
	noContainer := func(d mapiv1.NutanixVMDisk) bool {
		return d.StorageConfig != nil && d.StorageConfig.StorageContainer != nil && ptr.Deref(d.StorageConfig.StorageContainer.UUID, "") == ""
	}
	noSource := func(d mapiv1.NutanixVMDisk) bool {
		return d.DataSource != nil && ptr.Deref(d.DataSource.UUID, "")+ptr.Deref(d.DataSource.Name, "") == ""
	}
	nutanix := config.nutanix()
	declared := nutanix.DefaultMachinePlatform.over(firstList(config.Compute, []computePool{{}})[0].Platform.Nutanix).DataDisks
	if len(declared) != len(disks) || !slices.ContainsFunc(disks, noContainer) && !slices.ContainsFunc(disks, noSource) {
		return
	}
	for i, resolved := range p.dataDisks(declared, nutanix, domain, config.source+": compute[0].platform.nutanix") {
		if noContainer(disks[i]) && resolved.StorageConfig != nil && resolved.StorageConfig.StorageContainer != nil {
			disks[i].StorageConfig.StorageContainer = resolved.StorageConfig.StorageContainer
		}
		if noSource(disks[i]) && resolved.DataSource != nil {
			disks[i].DataSource = resolved.DataSource
		}
	}
}
