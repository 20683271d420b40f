// Package prismsim simulates a Nutanix Prism Central: its inventory, VMs and
// tasks, its sessions and limits, and the ways in which it fails.
//
// One state is served in two dialects, v3 and v4. The wire types are the
// simulator's own, so that a mistake in a client is not mirrored here.
package prismsim

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
)

// The account that every simulator starts with.
const (
	Username = "admin"
	Password = "sim-Pa55word-9f3c"
)

// CentralName is the name of the cluster that is Prism Central itself.
const CentralName = "pc1"

// Profile says how long Prism takes.
type Profile struct {
	// Request is added to every reply. It is ignored under an injected clock.
	Request time.Duration
	// Create is the time to create a VM or an image.
	Create time.Duration
	// Address is the time from power-on until the VM's addresses show.
	Address time.Duration
	// Delete is the time to delete a VM or an image.
	Delete time.Duration
	// Update is the time to change a VM's power state or settings.
	Update time.Duration
}

var (
	// Fast keeps every operation asynchronous, and no slower than that needs.
	Fast = Profile{Create: 50 * time.Millisecond, Address: 20 * time.Millisecond, Delete: 50 * time.Millisecond, Update: 10 * time.Millisecond}
	// Standard is the profile that benchmarks use.
	Standard = Profile{Request: 20 * time.Millisecond, Create: 3 * time.Second, Address: time.Second, Delete: time.Second, Update: 100 * time.Millisecond}
)

// ProfileByName returns the profile called "fast" or "standard".
func ProfileByName(name string) (Profile, error) {
	switch name {
	case "fast":
		return Fast, nil
	case "standard":
		return Standard, nil
	}
	return Profile{}, fmt.Errorf("unknown Prism profile %q: want fast or standard", name)
}

// API names the dialects that a client is served.
type API string

// The dialects.
const (
	V3   API = "v3"
	V4   API = "v4"
	Both API = "both"
)

// Options configure a simulator. The zero value serves both dialects, with no
// delays and no limits.
type Options struct {
	Release Release
	Size    Size
	Profile Profile
	// Now replaces the wall clock. The simulator then starts no timers: work
	// that is due happens at the next request or method call.
	Now func() time.Time
	// Seed makes generated UUIDs repeatable. Zero picks one at random.
	Seed uint64
	// API limits the dialects served to clients other than MAPI.
	API API
	// RateLimit is the number of requests a second above which Prism answers 429,
	// in place of the overall limit of the Size.
	RateLimit int
	// PageLimit lowers the largest page of every list.
	PageLimit int
	// LockoutAfter locks an account for 15 minutes after so many failed logins in a row.
	LockoutAfter int
	// RefuseReplays makes a repeated create a 409. Otherwise it gets the first
	// one's reply. No source says which of the two Prism does.
	RefuseReplays bool
	// LooseFilters makes a v3 filter match any part of a name.
	LooseFilters bool
}

// Sim is a Prism Central. It is safe for concurrent use.
type Sim struct {
	realTime bool
	now      func() time.Time

	mu   sync.Mutex
	opts Options
	rand *rand.ChaCha8

	clusters     table[Cluster]
	hosts        table[Host]
	subnets      table[Subnet]
	images       table[Image]
	projects     table[Project]
	categories   table[Category]
	containers   table[StorageContainer]
	volumeGroups table[VolumeGroup]
	vms          table[vm]
	tasks        table[task]
	categoryKeys []string
	unregistered []string
	lastAddress  map[string]int

	identifiers map[string]*identifier
	batches     map[string]v3Identifiers
	requestIDs  map[string]*task

	accounts
	limits
	faults   []*Fault
	defects  []Defect
	chaos    func(Request) Fault
	requests []Request

	agenda []job
	timer  *time.Timer
	notifier
}

// New returns a Prism Central that manages nothing yet.
func New(opts Options) *Sim {
	if opts.Seed == 0 {
		opts.Seed = rand.Uint64()
	}
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], opts.Seed)
	s := &Sim{
		realTime:    opts.Now == nil,
		now:         opts.Now,
		opts:        opts,
		rand:        rand.NewChaCha8(seed),
		lastAddress: map[string]int{},
		identifiers: map[string]*identifier{},
		batches:     map[string]v3Identifiers{},
		requestIDs:  map[string]*task{},
		accounts:    newAccounts(),
		limits:      limits{endpoints: map[Op]lastSecond{}},
	}
	if s.realTime {
		s.now = time.Now
	}
	s.AddUser(Username, Password)
	s.AddCluster(Cluster{Name: CentralName, Central: true})
	return s
}

// Configure changes options while the simulator runs. Now and Seed are fixed.
func (s *Sim) Configure(change func(*Options)) {
	defer s.enter()()
	change(&s.opts)
}

// enter locks the state and brings it up to the present. The function that it
// returns unlocks it and tells subscribers what happened.
func (s *Sim) enter() (leave func()) {
	s.mu.Lock()
	s.advance()
	return func() {
		s.advance()
		s.mu.Unlock()
		s.deliver()
	}
}

// job is work that Prism does in the background.
type job struct {
	at time.Time
	do func(at time.Time)
}

func (s *Sim) schedule(at time.Time, do func(at time.Time)) {
	i := len(s.agenda)
	for i > 0 && s.agenda[i-1].at.After(at) {
		i--
	}
	s.agenda = slices.Insert(s.agenda, i, job{at, do})
}

func (s *Sim) advance() {
	now := s.now()
	for len(s.agenda) > 0 && !s.agenda[0].at.After(now) {
		j := s.agenda[0]
		s.agenda = s.agenda[1:]
		j.do(j.at)
	}
	if !s.realTime || len(s.agenda) == 0 {
		return
	}
	wait := s.agenda[0].at.Sub(now)
	if s.timer == nil {
		s.timer = time.AfterFunc(wait, func() { s.enter()() })
		return
	}
	s.timer.Reset(wait)
}

func (s *Sim) newUUID() string {
	return uuid.Must(uuid.NewRandomFromReader(s.rand)).String()
}

// derivedUUID names a part of an entity, such as a disk, without storing the name.
func derivedUUID(parts ...any) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendln(nil, parts...)).String()
}

// table holds entities by UUID, in the order in which they were added.
type table[T any] struct {
	rows []*T
	byID map[string]*T
}

func (t *table[T]) get(id string) *T { return t.byID[id] }

func (t *table[T]) put(id string, v T) *T {
	if row := t.byID[id]; row != nil {
		*row = v
		return row
	}
	if t.byID == nil {
		t.byID = map[string]*T{}
	}
	t.byID[id] = &v
	t.rows = append(t.rows, &v)
	return &v
}

func (t *table[T]) remove(id string) bool {
	row := t.byID[id]
	delete(t.byID, id)
	t.rows = slices.DeleteFunc(t.rows, func(r *T) bool { return r == row })
	return row != nil
}

func (t *table[T]) where(match func(*T) bool) []*T {
	var found []*T
	for _, row := range t.rows {
		if match(row) {
			found = append(found, row)
		}
	}
	return found
}

func (t *table[T]) find(match func(*T) bool) *T {
	if i := slices.IndexFunc(t.rows, match); i >= 0 {
		return t.rows[i]
	}
	return nil
}

func (t *table[T]) values() []T {
	values := make([]T, len(t.rows))
	for i, row := range t.rows {
		values[i] = *row
	}
	return values
}
