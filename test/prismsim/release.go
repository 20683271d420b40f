package prismsim

import (
	"strconv"
	"strings"
)

// Release names a release of Prism Central, whose Elements run the AOS that came with it.
//
// The zero value is Prism Central 7.3 over Elements that are still on AOS 7.0. That
// is the one pairing in which v4 makes any VM, and with no step beyond power-on.
type Release string

// The releases that are imitated.
const (
	PC2024_3 Release = "2024.3"
	PC7_3    Release = "7.3"
	PC7_5    Release = "7.5"
	PC7_6    Release = "7.6"
)

// Releases lists them, oldest first.
var Releases = []Release{PC2024_3, PC7_3, PC7_5, PC7_6}

// traits are what tells one release from another.
type traits struct {
	central, aos string
	// newest is the x of the newest v4.x in each namespace, as the vendor's SDK had it at the release.
	newest map[string]int
	// stableBIOSUUID means that a VM keeps its BIOS UUID in a failover, and can be listed by it.
	stableBIOSUUID bool
	// projectScopes means that images, subnets and categories belong to projects.
	projectScopes bool
}

func allAt(minor int) map[string]int {
	return map[string]int{"vmm": minor, "prism": minor, "clustermgmt": minor, "networking": minor, "volumes": minor}
}

var releaseTraits = map[Release]traits{
	"":       {central: "7.3", aos: "7.0", newest: allAt(1)},
	PC2024_3: {central: "2024.3", aos: "7.0", newest: allAt(0)},
	PC7_3:    {central: "7.3", aos: "7.3", newest: allAt(1)},
	PC7_5:    {central: "7.5", aos: "7.5", newest: allAt(2)},
	PC7_6: {
		central: "7.6", aos: "7.6", stableBIOSUUID: true, projectScopes: true,
		newest: map[string]int{"vmm": 3, "prism": 4, "clustermgmt": 3, "networking": 4, "volumes": 3, "multidomain": 4},
	},
}

func (s *Sim) release() traits {
	t, known := releaseTraits[s.opts.Release]
	if !known {
		panic("prismsim: unknown release " + strconv.Quote(string(s.opts.Release)))
	}
	return t
}

// serves says whether the release has the version of the namespace that a v4 call asks for.
func (s *Sim) serves(c *call) bool {
	if c.namespace == "multidomain" && s.opts.API == V4 {
		return true // No release lacks v3. One that did would need the projects that 7.6 has in v4.
	}
	newest, known := s.release().newest[c.namespace]
	return c.API == V3 || known && c.minor <= newest
}

// version is the release that a cluster runs.
func (s *Sim) version(c *Cluster) string {
	switch {
	case c.Version != "":
		return c.Version
	case c.Central:
		return s.release().central
	}
	return s.release().aos
}

// aos returns an Element's release as one number, such as 703 for 7.3.1.
func (s *Sim) aos(clusterUUID string) int {
	c := s.clusters.get(clusterUUID)
	if c == nil {
		c = &Cluster{}
	}
	parts := strings.Split(s.version(c)+".0", ".")
	major, _ := strconv.Atoi(parts[0])
	minor, _ := strconv.Atoi(parts[1])
	return 100*major + minor
}

// hasV4 says whether an Element is new enough for v4's calls on VMs.
func (s *Sim) hasV4(clusterUUID string) bool { return s.aos(clusterUUID) >= 608 }

// checksUserData says whether an Element's v4 service takes only a cloud-config.
func (s *Sim) checksUserData(clusterUUID string) bool { return s.aos(clusterUUID) == 703 }
