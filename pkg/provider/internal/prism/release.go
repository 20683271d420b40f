package prism

import (
	"regexp"
	"strconv"
)

// The limits of Prism's specifications.
const (
	// MaxUserData is in bytes. It is 128,000 characters of base64.
	MaxUserData = 96000
	// MaxV4Name is the longest name of a VM in v4. v3 takes any that Kubernetes does.
	MaxV4Name = 80
)

var releasePattern = regexp.MustCompile(`(\d+)\.(\d+)`)

// aos returns an Element's release as one number, such as 703 for 7.3.1, or 0 if it is not known.
func (c Cluster) aos() int {
	match := releasePattern.FindStringSubmatch(c.Version)
	if match == nil || c.Central {
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2])
	return 100*major + minor
}

// PredatesV4 says whether an Element is older than AOS 6.8, which v4's calls on VMs need.
func (c Cluster) PredatesV4() bool { return c.aos() != 0 && c.aos() < 608 }

// WantsCloudConfig says whether an Element runs AOS 7.3, whose v4 service checks
// that user data starts with #cloud-config.
func (c Cluster) WantsCloudConfig() bool { return c.aos() == 703 }
