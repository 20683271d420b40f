package prismsim

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// Size is the size of a Prism Central, which sets its rate limits. The zero
// value states limits that no client reaches, and refuses nothing.
type Size string

// The sizes.
const (
	XSmall Size = "xsmall"
	Small  Size = "small"
	Large  Size = "large"
	XLarge Size = "xlarge"
)

// Sizes lists them, smallest first.
var Sizes = []Size{XSmall, Small, Large, XLarge}

// perSecond has a limit for each of Sizes.
type perSecond [4]int

const unlimited = 1000

var (
	overallLimit = perSecond{30, 40, 60, 80}
	// endpointLimits are the x-rate-limit figures of Nutanix's v4 specifications.
	endpointLimits = map[Op]perSecond{
		ListVMs:               {2, 3, 5, 7},
		CreateVM:              {5, 8, 20, 20},
		PowerOnVM:             {5, 10, 15, 15},
		DeleteVM:              {5, 10, 15, 15},
		GetVM:                 {10, 20, 25, 25},
		ListTasks:             {6, 6, 6, 6},
		ListClusters:          {10, 10, 10, 10},
		ListStorageContainers: {10, 10, 10, 10},
		ListGPUs:              {10, 10, 10, 10},
		ListImages:            {15, 15, 15, 15},
		CreateImage:           {5, 5, 5, 5},
	}
	// otherLimit stands in for the figures that were not looked up.
	otherLimit = perSecond{5, 5, 5, 5}
)

// at returns the limit for a size, or zero for none.
func (p perSecond) at(size Size) int {
	if size == "" {
		return 0
	}
	return p[slices.Index(Sizes, size)]
}

// limits is guarded by Sim.mu.
type limits struct {
	overall   bucket
	endpoints map[Op]lastSecond
}

// admit applies the limits, and states them in the reply's headers.
func (s *Sim) admit(c *call) bool {
	size := s.opts.Size
	if c.FromMAPI() {
		size = "" // The test actuator polls a hundred times as often as the real provider.
	}
	overall := cmp.Or(s.opts.RateLimit, overallLimit.at(size))
	admitted := s.overall.admit(overall, c.Time)
	if !admitted {
		c.header.Set("Retry-After", "1")
	}
	if c.API == V4 || !admitted {
		stateLimit(c.header, "X-Ratelimit-", overall, s.overall.taken())
	}
	if c.API == V3 {
		return admitted
	}

	own := cmp.Or(endpointLimits[c.Op], otherLimit).at(size)
	recent := s.endpoints[c.Op].at(c.Time)
	if admitted = admitted && (own == 0 || len(recent) < own); admitted && own > 0 {
		recent = append(recent, c.Time)
	}
	s.endpoints[c.Op] = recent
	stateLimit(c.header, "X-Api-Ratelimit-", own, len(recent))
	c.header.Set("X-Api-Ratelimit-Refresh-Period-Seconds", "1")
	return admitted
}

func stateLimit(header http.Header, prefix string, limit, taken int) {
	limit = cmp.Or(limit, unlimited)
	header.Set(prefix+"Limit", strconv.Itoa(limit))
	header.Set(prefix+"Remaining", strconv.Itoa(max(0, limit-taken)))
	header.Set(prefix+"Reset", "0")
}

// lastSecond has the times of the requests that were admitted lately. Counting over
// any one second is the strictest reading of a limit.
type lastSecond []time.Time

func (l lastSecond) at(now time.Time) lastSecond {
	return slices.DeleteFunc(l, func(t time.Time) bool { return now.Sub(t) >= time.Second })
}

// bucket admits so many requests a second, in bursts of at most as many.
type bucket struct {
	used float64
	at   time.Time
}

func (b *bucket) admit(limit int, now time.Time) bool {
	if limit <= 0 {
		return true
	}
	b.used, b.at = max(0, b.used-now.Sub(b.at).Seconds()*float64(limit)), now
	if b.used+1 > float64(limit) {
		return false
	}
	b.used++
	return true
}

func (b *bucket) taken() int { return int(math.Ceil(b.used)) }
