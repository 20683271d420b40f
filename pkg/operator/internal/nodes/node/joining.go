package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/operator/internal/nodes/approver"
	"github.com/capibridge/capibridge/pkg/operator/internal/scrape"
)

// Where a machine can stop on its way to being a Node, in order.
const (
	vmNotReady             = "VMNotReady"
	kubeletNotSeen         = "KubeletNotSeen"
	certificateNotApproved = "CertificateNotApproved"
	nodeUninitialized      = "NodeUninitialized"
	nodeNotLinked          = "NodeNotLinked"
)

var withoutNodeDesc = prometheus.NewDesc("capibridge_machine_without_node_seconds",
	"How long a Cluster API Machine has waited to become a Node, by the step that it has not passed.", []string{"name", "reason"}, nil)

// serveMetrics serves them for as long as the manager runs.
func serveMetrics(mgr ctrl.Manager) error {
	return scrape.Serve(mgr, &collector{reader: mgr.GetClient(), clock: clock.RealClock{}})
}

// collector reads the cache at each scrape, so a series ends when its machine joins or goes.
type collector struct {
	reader client.Reader
	clock  clock.PassiveClock
}

func (*collector) Describe(out chan<- *prometheus.Desc) { out <- withoutNodeDesc }

func (c *collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	machines, nodes, csrs := &clusterv1.MachineList{}, &corev1.NodeList{}, &certificatesv1.CertificateSigningRequestList{}
	shared := client.UnsafeDisableDeepCopy
	if err := errors.Join(c.reader.List(ctx, machines, shared), c.reader.List(ctx, nodes, shared), c.reader.List(ctx, csrs, shared)); err != nil {
		// Failing the scrape would lose the other metrics too.
		ctrl.Log.Error(err, "Listing machines for metrics")
		return
	}
	nodesByName := map[string]*corev1.Node{}
	for i := range nodes.Items {
		nodesByName[nodes.Items[i].Name] = &nodes.Items[i]
	}
	waiting := approver.WaitingNodes(csrs.Items)
	for i := range machines.Items {
		machine := &machines.Items[i]
		if reason, since := whyNoNode(machine, nodesByName, waiting); reason != "" {
			out <- prometheus.MustNewConstMetric(withoutNodeDesc, prometheus.GaugeValue, c.clock.Since(since).Seconds(), machine.Name, reason)
		}
	}
}

// whyNoNode returns the step that a machine has not passed, or "". The wait counts from
// when its VM became ready, so that a slow VM does not use up the kubelet's time.
func whyNoNode(machine *clusterv1.Machine, nodes map[string]*corev1.Node, waitingForCertificate []string) (reason string, since time.Time) {
	if _, paused := machine.Annotations[clusterv1.PausedAnnotation]; paused || !machine.DeletionTimestamp.IsZero() {
		return "", since
	}
	since = machine.CreationTimestamp.Time
	vm := meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineInfrastructureReadyCondition)
	vmReady := vm != nil && vm.Status == metav1.ConditionTrue
	if vmReady {
		since = vm.LastTransitionTime.Time
	}
	var node *corev1.Node
	asking := false
	for _, name := range nodeNames(machine) {
		if nodes[name] != nil {
			node = nodes[name]
		}
		asking = asking || slices.Contains(waitingForCertificate, name)
	}
	switch {
	case node != nil && uninitialized(node):
		return nodeUninitialized, since
	case machine.Status.NodeRef.IsDefined():
		return "", since
	case !vmReady:
		return vmNotReady, since
	case asking:
		return certificateNotApproved, since
	case node != nil:
		return nodeNotLinked, since
	}
	return kubeletNotSeen, since
}
