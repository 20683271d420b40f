package approver

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const (
	nodePrefix   = "system:node:"
	nodeGroup    = "system:nodes"
	bootstrapper = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"

	// A kubelet's first request must come no sooner than this after its Machine's creation,
	// and no later than this after its VM started. The provider retries for ever, so the two can be far apart.
	earliest = -10 * time.Second
	latest   = 2 * time.Hour
)

var bootstrapperGroups = sets.New("system:authenticated", "system:serviceaccounts", "system:serviceaccounts:openshift-machine-config-operator")

// request is a kubelet's request for a certificate, well formed and from the right requester.
type request struct {
	node    string
	serving bool
	created time.Time
	x509    *x509.CertificateRequest
}

// parse applies the rules that need no Machine.
func parse(csr *certificatesv1.CertificateSigningRequest) (*request, error) {
	block, _ := pem.Decode(csr.Spec.Request)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, errors.New("it holds no certificate request")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	node, isNode := strings.CutPrefix(parsed.Subject.CommonName, nodePrefix)
	if !isNode || node == "" || !slices.Equal(parsed.Subject.Organization, []string{nodeGroup}) {
		return nil, fmt.Errorf("its subject %q is not a Node", parsed.Subject)
	}
	if len(parsed.EmailAddresses)+len(parsed.URIs) > 0 {
		return nil, errors.New("it asks for an email address or a URI")
	}

	r := &request{node: node, created: csr.CreationTimestamp.Time, x509: parsed}
	groups, purpose := sets.New(csr.Spec.Groups...), certificatesv1.UsageClientAuth
	switch csr.Spec.SignerName {
	case certificatesv1.KubeAPIServerClientKubeletSignerName:
		if csr.Spec.Username != bootstrapper || !groups.Equal(bootstrapperGroups) {
			return nil, fmt.Errorf("its requester %s is not the node bootstrapper", csr.Spec.Username)
		}
		if len(parsed.DNSNames)+len(parsed.IPAddresses) > 0 {
			return nil, errors.New("it asks for a client certificate with addresses")
		}
	case certificatesv1.KubeletServingSignerName:
		if csr.Spec.Username != parsed.Subject.CommonName || !groups.HasAll(nodeGroup, "system:authenticated") {
			return nil, fmt.Errorf("its requester %s is not the Node %s", csr.Spec.Username, node)
		}
		r.serving, purpose = true, certificatesv1.UsageServerAuth
	default:
		return nil, fmt.Errorf("its signer %s is not for kubelets", csr.Spec.SignerName)
	}
	usages := sets.New(csr.Spec.Usages...).Delete(certificatesv1.UsageKeyEncipherment)
	if !usages.Equal(sets.New(certificatesv1.UsageDigitalSignature, purpose)) {
		return nil, fmt.Errorf("its usages %q are not a kubelet's", csr.Spec.Usages)
	}
	return r, nil
}

// isFrom says whether the request claims to come from this Machine.
func (r *request) isFrom(machine *clusterv1.Machine) bool {
	if r.serving {
		return machine.Status.NodeRef.Name == r.node
	}
	return hasName(machine, r.node, clusterv1.MachineInternalDNS)
}

// check applies the rules about the Machine that the request is from.
func (r *request) check(machine *clusterv1.Machine, nodeExists bool) error {
	if r.serving {
		return r.checkAddresses(machine)
	}
	switch age, uptime := r.created.Sub(machine.CreationTimestamp.Time), r.created.Sub(vmStarted(machine)); {
	case nodeExists:
		return fmt.Errorf("the Node %s exists already", r.node)
	case machine.Status.NodeRef.IsDefined():
		return fmt.Errorf("the Machine has the Node %s already", machine.Status.NodeRef.Name)
	case !machine.DeletionTimestamp.IsZero():
		return errors.New("the Machine is being deleted")
	case age < earliest:
		return fmt.Errorf("it was made %s before the Machine, and must be made within the Machine's life", -age)
	case uptime > latest:
		return fmt.Errorf("it was made %s after the VM started, and must be made within %s", uptime, latest)
	}
	return nil
}

// vmStarted is when the provider first saw the VM on, with an address. Until it has, that is the Machine's creation.
func vmStarted(machine *clusterv1.Machine) time.Time {
	ready := meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineInfrastructureReadyCondition)
	if ready != nil && ready.Status == metav1.ConditionTrue && ready.LastTransitionTime.After(machine.CreationTimestamp.Time) {
		return ready.LastTransitionTime.Time
	}
	return machine.CreationTimestamp.Time
}

func (r *request) checkAddresses(machine *clusterv1.Machine) error {
	for _, name := range r.x509.DNSNames {
		if !hasName(machine, name, clusterv1.MachineInternalDNS, clusterv1.MachineExternalDNS, clusterv1.MachineHostName) {
			return fmt.Errorf("the name %s is not the Machine's", name)
		}
	}
	for _, ip := range r.x509.IPAddresses {
		if !slices.ContainsFunc(machine.Status.Addresses, func(a clusterv1.MachineAddress) bool {
			return (a.Type == clusterv1.MachineInternalIP || a.Type == clusterv1.MachineExternalIP) && ip.Equal(net.ParseIP(a.Address))
		}) {
			return fmt.Errorf("the address %s is not the Machine's", ip)
		}
	}
	return nil
}

func hasName(machine *clusterv1.Machine, name string, types ...clusterv1.MachineAddressType) bool {
	return slices.ContainsFunc(machine.Status.Addresses, func(a clusterv1.MachineAddress) bool {
		return slices.Contains(types, a.Type) && canonical(a.Address) == canonical(name)
	})
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
