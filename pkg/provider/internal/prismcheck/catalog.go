package prismcheck

import (
	"slices"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

const (
	v3 = prism.V3
	v4 = prism.V4
)

var (
	onV3   = []prism.Version{v3}
	onV4   = []prism.Version{v4}
	onEach = []prism.Version{v3, v4}
	once   = []prism.Version{""}
)

const needsVM = "needs --create-vm"

// assumption is a row of a table in docs/prism.md or docs/check-prism.md, which says what it means.
type assumption struct {
	name string
	apis []prism.Version
	// unsettled says why it has no verdict, if it gets none.
	unsettled string
}

var (
	reservedUUID        = &assumption{"reserved-uuid", onV3, needsVM}
	repeat              = &assumption{"repeat", onEach, needsVM}
	listedInTime        = &assumption{"listed-in-time", onEach, needsVM}
	refusalMakesNothing = &assumption{"refusal", onEach, "only a counter-example could settle it"}
	briefNotFound       = &assumption{"brief-not-found", onEach, "only a counter-example could settle it"}
	notFound            = &assumption{"not-found", onEach, ""}
	longFilter          = &assumption{"long-filter", onEach, ""}
	patternFilter       = &assumption{"pattern-filter", onV3, ""}
	prefixFilter        = &assumption{"prefix-filter", onEach, ""}
	taskFilter          = &assumption{"task-filter", onV4, ""}
	session             = &assumption{"session", once, ""}
	v4Versions          = &assumption{"v4-versions", onV4, "some reads were denied or had no answer"}
	versionInfo         = &assumption{"version-info", onV4, "the request had no answer"}
	limitHeaders        = &assumption{"limit-headers", onV4, "no request succeeded"}
	elementRelease      = &assumption{"element-release", onEach, "no connected Element could be read"}
	ignition            = &assumption{"ignition", onEach, needsVM}
	taskNamesVM         = &assumption{"task-names-vm", onV4, needsVM}
	createdOff          = &assumption{"created-off", onV4, needsVM}
	attribute           = &assumption{"attribute", onV4, needsVM}
	gpuCount            = &assumption{"gpu-count", onV4, "needs a GPU that both APIs show"}
	imageSize           = &assumption{"image-size", onV4, "needs an image that both APIs show"}
	containerGroups     = &assumption{"container-groups", onV3, "the account sees no storage container"}

	assumptions = []*assumption{
		reservedUUID, repeat, listedInTime, refusalMakesNothing, briefNotFound, longFilter, patternFilter, prefixFilter, session,
		{"lockout", once, "trying it could lock the account"},
		ignition,
		{"failover", once, "needs a failover"},
		{"project-scope", onV4, "needs a VM that uses another project's image or subnet"},
		gpuCount,
		{"detach", onV3, "trying it would put a volume group at risk"},
		{"others-tasks", once, "needs a second account"},
		notFound, taskFilter, v4Versions, versionInfo, limitHeaders, elementRelease, taskNamesVM, createdOff, attribute, imageSize, containerGroups,
	}
)

// permission is a row of the table in docs/prism.md, under Prism's own name.
type permission struct {
	name string
	apis []prism.Version
	// onlyFor is what needs it, or empty if every cluster does.
	onlyFor string
	// unsettled says why it has no verdict, if it gets none.
	unsettled string
}

func (p *permission) when() string {
	if p.onlyFor == "" {
		return "always"
	}
	return "for " + p.onlyFor
}

// forAPI picks between the names that v3 and v4 have for one permission.
func forAPI(api prism.Version, inV3, inV4 *permission) *permission {
	if api == v3 {
		return inV3
	}
	return inV4
}

var (
	viewVMV3       = &permission{"View Virtual Machine", onV3, "", ""}
	viewVMV4       = &permission{"View Existing Virtual Machine", onV4, "", ""}
	viewTask       = &permission{"View Task", onEach, "", needsVM}
	viewCluster    = &permission{"View Cluster", onEach, "", ""}
	viewSubnet     = &permission{"View Subnet", onEach, "", ""}
	viewImage      = &permission{"View Image", onEach, "", ""}
	viewCategoryV3 = &permission{"View Value Category", onV3, "", ""}
	viewCategoryV4 = &permission{"View Category", onV4, "", ""}
	viewProject    = &permission{"View Project", onEach, "project", ""}
	viewContainer  = &permission{"View Storage Container", onEach, "a storage container that is given by name", ""}
	viewHost       = &permission{"View Host", onV3, "gpus", "no connected Element could be read"}
	viewGPUs       = &permission{"View Cluster Pgpu Profiles, View Cluster Vgpu Profiles", onV4, "gpus", "no connected Element could be read"}
	createVMV3     = &permission{"Create Virtual Machine", onV3, "", needsVM}
	createVMV4     = &permission{"Create New Virtual Machine", onV4, "", needsVM}
	setAttribute   = &permission{"Update Virtual Machine Custom Attributes", onV4, "a provider ID that outlives a failover", needsVM}
	powerOn        = &permission{"Power On Virtual Machine", onV4, "", needsVM}
	deleteVMV3     = &permission{"Delete Virtual Machine", onV3, "", needsVM}
	deleteVMV4     = &permission{"Delete Existing Virtual Machine", onV4, "", needsVM}

	permissions = slices.Concat([]*permission{
		viewVMV3, viewVMV4, viewTask, viewCluster, viewSubnet, viewImage, viewCategoryV3, viewCategoryV4, viewProject, viewContainer, viewHost, viewGPUs,
		createVMV3, createVMV4, setAttribute, powerOn, deleteVMV3, deleteVMV4,
	},
		untried(onV3, "View Name Category", "View Category Mapping", "Create Category Mapping"),
		untried(onV3, "Create Or Update Name Category", "Create Or Update Value Category", "Update Virtual Machine"),
		untried(onV4, "Create Category", "Detach Volume Group From AHV VM"),
		untried(onEach, "Create Image"),
	)
)

func untried(apis []prism.Version, names ...string) (out []*permission) {
	for _, name := range names {
		out = append(out, &permission{name: name, apis: apis, unsettled: "the check does nothing that needs it"})
	}
	return out
}
