package vm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// A restore can take a machine back to before it asked for its VM, and can change every
// UID. What survives is the VM's description, which says whom the VM was made for.

// Origin is whom a VM was made for.
type Origin struct {
	// Owner is the NutanixMachine's namespace and name.
	Owner string
	// Cluster is the Cluster's name, and Endpoint the host of its API server, if it has one.
	Cluster, Endpoint string
}

// requestMark starts the description of the VM that one request makes.
func (o Origin) requestMark(token string) string {
	return "Created by capibridge for NutanixMachine " + o.Owner + ". Request " + token + "."
}

func (o Origin) description(token string) string {
	if o.Endpoint == "" {
		return o.requestMark(token) + " Cluster " + o.Cluster + "."
	}
	return o.requestMark(token) + " Cluster " + o.Cluster + " at " + o.Endpoint + "."
}

var describedOrigin = regexp.MustCompile(`Created by capibridge for NutanixMachine (\S+)\. Request \S+\.(?: Cluster (\S+)(?: at (\S+))?\.)?`)

// OriginOf returns as much of a VM's origin as its description has.
func OriginOf(vm prism.VM) Origin {
	match := describedOrigin.FindStringSubmatch(vm.Description)
	if match == nil {
		return Origin{}
	}
	return Origin{Owner: match[1], Cluster: match[2], Endpoint: match[3]}
}

// mayBe says whether a description's origin, which may be incomplete, can be this one.
func (o Origin) mayBe(described Origin) bool {
	return described.Owner == o.Owner && (described.Cluster == "" || described.Cluster == o.Cluster)
}

// Recover gives a machine that has no record the VM that it once made, if there is one.
// No VM may be created for such a machine until this has returned nil.
func (m *Machine) Recover(ctx context.Context) error {
	if m.Record != (Record{}) || m.Memory.searched {
		return nil
	}
	elements, err := m.Account.Clusters(ctx, func(c prism.Cluster) bool { return !c.Central && identifies(m.Element, c.UUID, c.Name) })
	if err != nil || len(elements) != 1 {
		return err // With no Element, no VM can be created either.
	}
	if elements[0].Disconnected {
		return lostTouch(infrav1.UnreachableReason, elements[0])
	}
	namesakes, err := m.Account.Namesakes(ctx, m.Name)
	if err == nil {
		err = m.recoverFrom(ctx, namesakes)
	}
	m.Memory.searched = err == nil
	return err
}

// recoverFrom records the one VM with the machine's name that was made for it. It
// returns nil if it has, or if none can have been.
func (m *Machine) recoverFrom(ctx context.Context, namesakes []prism.VM) error {
	var candidates []string
	proved := true
	for _, vm := range namesakes {
		origin := OriginOf(vm)
		if m.mayBe(origin) {
			candidates, proved = append(candidates, strings.ToLower(vm.UUID)), proved && origin == m.Origin
		}
	}
	switch {
	case len(candidates) == 0:
		return nil
	case len(candidates) > 1 || !proved:
		return Waiting(infrav1.VMExistsReason, recheckAccess,
			"VM %s (%s) may have been made for this machine, so no other is created; set spec.providerID to adopt it, or rename it in Prism Central",
			m.Name, strings.Join(candidates, ", "))
	}

	uuid := candidates[0]
	if _, err := m.Account.ReadVM(ctx, uuid); errors.Is(err, prism.ErrNotFound) {
		return Waiting(infrav1.VMExistsReason, recheckInvalid, "Prism Central lists VM %s (%s), which was made for this machine, but cannot find it", m.Name, uuid)
	} else if err != nil {
		return err
	}
	if err := m.Host.MayAdopt(ctx, uuid); err != nil {
		return err
	}
	if err := m.settleOn(ctx, uuid); err != nil {
		return err
	}
	m.Host.Event(false, "VMRecovered", fmt.Sprintf("Found VM %s (%s), which was made for this machine before its record was lost", m.Name, uuid))
	return nil
}
