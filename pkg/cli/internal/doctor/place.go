package doctor

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
)

// set is a set, a pool or a single machine, under either API.
type set struct {
	fleet.SetReport
	subject *fleet.Subject
	members []member
	// owner is the object that an administrator edits, as oc names it.
	owner string
	// edited is when that, or the Cluster API object behind it, was last changed.
	edited time.Time
}

// member is a machine, with what status says of it.
type member struct {
	*inventory.Machine
	report fleet.MachineReport
}

// takeSets returns none if it could be wrong about who controls them.
func (e *exam) takeSets() (sets []*set) {
	if !e.knowsSets() {
		return nil
	}
	// An outage would replace each report's reason.
	snap := *e.snap
	snap.Components = fleet.Components{}
	for _, report := range snap.Reports() {
		subject, found := snap.Behind(report)
		s := &set{SetReport: report, subject: subject, owner: qualified(report.Kind, clusterv1.GroupVersion.Group, report.Name)}
		if subject.Object != nil && !subject.Standalone() {
			s.owner, s.edited = qualified(report.Kind, mapiv1beta1.GroupName, report.Name), lastEdit(subject.Object)
		}
		if subject.Deployment != nil {
			s.edited = latest(s.edited, lastEdit(subject.Deployment))
		}
		for _, capiSet := range found.Sets {
			s.edited = latest(s.edited, lastEdit(capiSet))
		}
		byName := map[string]fleet.MachineReport{}
		for _, m := range report.Machines {
			byName[m.Name] = m
		}
		for _, m := range append(found.Machines, found.Lost...) {
			s.members = append(s.members, member{m, byName[m.Name]})
		}
		sets = append(sets, s)
	}
	return sets
}

func qualified(kind, group, name string) string {
	return strings.ToLower(kind) + "." + group + "/" + name
}

// lastEdit is when anything but an object's status was last written.
func lastEdit(object metav1.Object) time.Time {
	edited := object.GetCreationTimestamp().Time
	for _, entry := range object.GetManagedFields() {
		if entry.Time != nil && entry.Subresource != "status" {
			edited = latest(edited, entry.Time.Time)
		}
	}
	return edited
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// place is where a fault is: the object to name, and the words that its commands need.
type place struct {
	object string
	set    *set

	name, machine, vm, node, secret, resource, namespace string
}

// place is empty for a nil set.
func (s *set) place() place {
	if s == nil {
		return place{}
	}
	return place{object: s.Title(), set: s}
}

func (s *set) placeOf(m *inventory.Machine) place {
	at := place{object: "machine/" + m.Name, set: s}
	switch {
	case m.Twin != nil:
		at.machine = qualified("Machine", mapiv1beta1.GroupName, m.Twin.Name)
	case m.CAPI != nil:
		at.machine = qualified("Machine", clusterv1.GroupVersion.Group, m.CAPI.Name)
	}
	if m.Infra != nil {
		at.vm = "nutanixmachine/" + m.Infra.Name
	}
	if m.Node != nil {
		at.node = m.Node.Name
	}
	return at
}

var (
	placeholder = regexp.MustCompile(`\{[a-z]+\}`)
	plainWord   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/=-]*$`)
)

// fill returns a command for this place, or "" if the place lacks something that the command names.
func (at place) fill(command string) string {
	words := map[string]string{
		"{name}": at.name, "{machine}": at.machine, "{vm}": at.vm, "{node}": at.node, "{resource}": at.resource,
		"{secret}": "secret/" + cmp.Or(at.secret, names.DefaultCredentialsSecret),
	}
	if s := at.set; s != nil {
		words["{owner}"], words["{set}"] = s.owner, s.Name
		if s.Kind == bridgev1.SubjectMachine {
			words["{set}"] = s.Title()
		}
	}
	complete := true
	filled := placeholder.ReplaceAllStringFunc(command, func(key string) string {
		switch word := words[key]; {
		case key == "{scope}" && at.namespace == "":
			return "--all-namespaces"
		case key == "{scope}":
			return "-n " + at.namespace
		case plainWord.MatchString(word):
			return word
		default:
			// No object can have such a name, so it has no place in a shell.
			complete = false
			return ""
		}
	})
	if !complete {
		return ""
	}
	return filled
}
