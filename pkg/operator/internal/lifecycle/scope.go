package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/platform"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// cause is the reason and the message of a condition.
type cause struct{ reason, message string }

// scope is what one reconcile did and saw. The status is a function of it.
type scope struct {
	config   *bridgev1.CAPIBridge
	platform platform.Platform
	// release is the operator's version, and installed the last one that every operand ran.
	release, installed string

	// idle says why there is nothing to do on this cluster.
	idle *cause
	// conflict describes another Cluster API that is installed.
	conflict *cause
	// givingWay says that the components are gone or going because of it. Otherwise keptFor names any machines that keep them.
	givingWay bool
	keptFor   string
	// ownCRDs are the components' CRDs that exist and are ours. lostCRDs have our label, and another owner.
	ownCRDs  map[string]*metav1.PartialObjectMetadata
	lostCRDs []string
	// engineInstalled says that the cluster has the multicluster engine's CRD.
	engineInstalled bool
	// olmCopy says that OLM has installed a second copy of the operator.
	olmCopy    bool
	machineAPI bool

	// rollingOut is true from the start of an install or upgrade until its end.
	rollingOut bool
	// waiting names the first stage that is not ready.
	waiting      string
	awaitingCRDs bool
	// pollSoon asks for another look soon, where no watch would tell.
	pollSoon bool
	failure  error
	// controllersRunning says that the controllers that act on machines have been started.
	controllersRunning bool

	pluralNames pluralNames

	// removalRefusal says why Removed is not carried out.
	removalRefusal    string
	removing, removed bool
	// stoppingPod is one that a removal is waiting for.
	stoppingPod string

	operands  []operand
	cluster   *clusterv1.Cluster
	prism     *metav1.Condition
	handovers []bridgev1.Handover
	// capiMachines says that Cluster API has a MachineSet or a machine.
	capiMachines bool

	ownCredentials []prismhealth.Problem
	unclaimedVMs   *prismhealth.Problem
	// conflictingDomains are the CAPIBridge's failure domains that would move a migrated set.
	conflictingDomains []string
}

type operand struct {
	deployment *appsv1.Deployment
	pods       []corev1.Pod
}

// observe reads what the status reports and sync did not need.
func (r *reconciler) observe(ctx context.Context, s *scope) error {
	if s.installed == "" || s.removing || s.idle != nil {
		return nil
	}
	for _, name := range components.Operands {
		o := operand{deployment: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: name}}}
		err := client.IgnoreNotFound(r.client.Get(ctx, client.ObjectKeyFromObject(o.deployment), o.deployment))
		if err == nil {
			o.pods, err = r.pods(ctx, name)
		}
		if err != nil {
			return err
		}
		s.operands = append(s.operands, o)
	}

	handovers, cluster, nutanix := &bridgev1.HandoverList{}, &clusterv1.Cluster{}, &infrav1.NutanixCluster{}
	// Where the watches have not started, a CRD may be missing, and the cache would wait for it.
	reader := r.reader
	if s.controllersRunning {
		reader = r.client
	}
	sets, machines, inMachines := &clusterv1.MachineSetList{}, &infrav1.NutanixMachineList{}, client.InNamespace(names.MachineNamespace)
	errs := []error{reader.List(ctx, handovers, inMachines), reader.List(ctx, sets, inMachines), reader.List(ctx, machines, inMachines)}
	if s.platform.Infrastructure != nil {
		key := client.ObjectKey{Namespace: names.MachineNamespace, Name: s.platform.Name()}
		errs = append(errs, reader.Get(ctx, key, cluster), reader.Get(ctx, key, nutanix))
		_, s.conflictingDomains = s.platform.KeepMigratedSetsInPlace(sets.Items)
	}
	s.ownCredentials, s.unclaimedVMs = prismhealth.OwnCredentials(machines.Items), prismhealth.UnclaimedVMs(nutanix)
	s.handovers, s.cluster, s.capiMachines = handovers.Items, cluster, len(sets.Items)+len(machines.Items) > 0
	slices.SortFunc(s.handovers, func(a, b bridgev1.Handover) int { return cmp.Compare(a.Name, b.Name) })
	if c := meta.FindStatusCondition(nutanix.Status.Conditions, infrav1.PrismCentralAvailableCondition); c != nil {
		s.prism = c
	}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return ignoreAbsent(err) == nil })...)
}

// ignoreAbsent drops the error for an object, or a whole kind, that does not exist. A kind
// whose CRD was deleted while this process ran gives NotFound, and not NoMatch.
func ignoreAbsent(err error) error {
	if meta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// pods returns an operand's pods that may have a process, terminating ones too.
func (r *reconciler) pods(ctx context.Context, operand string) ([]corev1.Pod, error) {
	pods := &corev1.PodList{}
	err := r.client.List(ctx, pods, client.InNamespace(names.OperatorNamespace), client.MatchingLabels{components.NameLabel: operand})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	}), err
}

// clusterNotReadyMessage says why core could not look after a machine of this Cluster.
func clusterNotReadyMessage(cluster *clusterv1.Cluster) string {
	switch {
	case cluster == nil || cluster.Name == "":
		return "the Cluster API Cluster does not exist yet"
	case !cluster.DeletionTimestamp.IsZero():
		return "cluster/" + cluster.Name + " is being deleted"
	case !ptr.Deref(cluster.Status.Initialization.InfrastructureProvisioned, false), !ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false):
		return "cluster/" + cluster.Name + " is not initialized yet"
	case !meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterRemoteConnectionProbeCondition):
		return "Cluster API core cannot read Nodes with secret/" + cluster.Name + "-kubeconfig yet"
	}
	return ""
}

func (s *scope) sets() (counts bridgev1.SetCounts) {
	for _, h := range s.handovers {
		if h.Spec.Subject.Kind != bridgev1.SubjectMachineSet || h.Spec.Standalone {
			continue
		}
		switch h.Spec.Phase.Authority() {
		case bridgev1.AuthorityMachineAPI:
			counts.MachineAPI++
		case bridgev1.AuthorityClusterAPI:
			counts.ClusterAPI++
		default:
			counts.Migrating++
		}
	}
	return counts
}

// hasMachines says whether Cluster API looks after any machine, or any set or pool that could have one.
func (s *scope) hasMachines() bool {
	return s.capiMachines || s.keptFor != "" || s.removalRefusal != "" ||
		slices.ContainsFunc(s.handovers, func(h bridgev1.Handover) bool { return h.Spec.Phase.Authority() != bridgev1.AuthorityMachineAPI }) ||
		slices.ContainsFunc(s.config.Status.WorkerPools, func(p bridgev1.WorkerPoolStatus) bool { return p.State == bridgev1.WorkerPoolCreated })
}

// inUse is also true of a new cluster that is waiting for its workers.
func (s *scope) inUse() bool { return s.hasMachines() || len(s.config.Spec.WorkerPools) > 0 }

func subjectName(h bridgev1.Handover) string {
	if h.Spec.Standalone {
		return "machinedeployment/" + h.Spec.Subject.Name
	}
	return strings.ToLower(h.Spec.Subject.Kind) + "/" + h.Spec.Subject.Name
}
