package doctor

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// checkNode takes a machine that has a VM.
func (e *exam) checkNode(ctx context.Context, s *set, m member) {
	at := s.placeOf(m.Machine)
	if m.CAPI != nil {
		if _, err := names.DecodeNodeMetadata(m.CAPI.Annotations); err != nil {
			e.add(nodeMetadataInvalid, at, err.Error())
		}
	}
	node := m.Node
	if node == nil {
		node = e.nodeNamedAs(ctx, m)
	}
	if node != nil {
		at.node = node.Name
	}
	switch {
	case node != nil && fleet.Uninitialized(node):
		e.await(nodeUninitialized, at, "the cloud controller has not initialized its Node", node.CreationTimestamp.Time, prompt)
	case m.Node != nil:
		e.checkReadiness(at, node)
	case node != nil:
		if node.Spec.ProviderID != "" || !e.blame(at.object, operatorNotRunning) {
			e.await(nodeNotLinked, at, "a Node has its name, and does not have its provider ID", latest(node.CreationTimestamp.Time, m.Created()), prompt)
		}
	case m.NodeRef() != "":
		e.add(nodeMissing, at, "its Node no longer exists")
	default:
		e.checkJoining(ctx, at, m)
	}
}

func (e *exam) checkReadiness(at place, node *corev1.Node) {
	ready := corev1.NodeCondition{Status: corev1.ConditionFalse, LastTransitionTime: node.CreationTimestamp}
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		ready = node.Status.Conditions[i]
	}
	var usual time.Duration
	switch starting := ready.Status == corev1.ConditionFalse && e.now.Sub(node.CreationTimestamp.Time) < slow; {
	case ready.Status == corev1.ConditionTrue:
		return
	// A Node is cordoned for the reboot that each update needs.
	case starting || node.Spec.Unschedulable:
		usual = slow
	}
	e.await(nodeNotReady, at, strings.TrimSuffix("its Node is not Ready: "+ready.Message, ": "), latest(ready.LastTransitionTime.Time, node.CreationTimestamp.Time), usual)
}

// checkJoining takes a machine that has never had a Node.
func (e *exam) checkJoining(ctx context.Context, at place, m member) {
	booted := latest(m.Created(), m.Readiness().LastTransitionTime.Time)
	refused, request := m.report.Reason == certificateNotApproved.code, e.pendingRequest(ctx, m)
	if request != nil {
		at.name = request.Name
	}
	switch {
	case refused && request != nil:
		e.await(certificateNotApproved, at, "it is waiting for "+m.report.WaitingFor, request.CreationTimestamp.Time, moment)
	case refused:
		e.await(certificateNotApproved.with(certificateNotApproved.fix, "oc get csr"), at, "it is waiting for "+m.report.WaitingFor, booted, slow)
	case request != nil:
		// machine-approver knows only machines that have a twin.
		if m.Twin != nil || !e.blame(at.object, operatorNotRunning) {
			e.await(certificateNotApproved, at, fmt.Sprintf("its kubelet's request, csr/%s, is pending", request.Name), request.CreationTimestamp.Time, prompt)
		}
	case !e.reader.knows("", &certificatesv1.CertificateSigningRequestList{}):
		e.skip("why "+at.object+" has no Node", "certificate requests cannot be read")
	case !m.OnClusterAPI() || !e.blame(at.object, providerNotRunning):
		e.await(kubeletNotSeen, at, "it has a VM, and no kubelet has asked to join", booted, slow)
	}
}

// nodeNames are those under which a machine's kubelet may register.
func (m member) nodeNames() []string {
	found := []string{m.Name}
	if m.CAPI != nil {
		for _, address := range m.CAPI.Status.Addresses {
			if address.Type == clusterv1.MachineInternalDNS {
				found = append(found, strings.ToLower(strings.TrimSuffix(address.Address, ".")))
			}
		}
	}
	return found
}

func (e *exam) nodeNamedAs(ctx context.Context, m member) *corev1.Node {
	var nodes corev1.NodeList
	e.reader.list(ctx, &nodes, "")
	candidates := m.nodeNames()
	if i := slices.IndexFunc(nodes.Items, func(n corev1.Node) bool { return slices.Contains(candidates, n.Name) }); i >= 0 {
		return &nodes.Items[i]
	}
	return nil
}

// pendingRequest returns the oldest request of a machine's kubelet for its first certificate, or nil.
func (e *exam) pendingRequest(ctx context.Context, m member) (oldest *certificatesv1.CertificateSigningRequest) {
	var requests certificatesv1.CertificateSigningRequestList
	e.reader.list(ctx, &requests, "")
	for i, csr := range requests.Items {
		block, _ := pem.Decode(csr.Spec.Request)
		if len(csr.Status.Conditions) > 0 || csr.Spec.SignerName != certificatesv1.KubeAPIServerClientKubeletSignerName || block == nil {
			continue
		}
		request, err := x509.ParseCertificateRequest(block.Bytes)
		if err == nil && slices.Contains(m.nodeNames(), strings.TrimPrefix(request.Subject.CommonName, "system:node:")) &&
			(oldest == nil || csr.CreationTimestamp.Before(&oldest.CreationTimestamp)) {
			oldest = &requests.Items[i]
		}
	}
	return oldest
}
