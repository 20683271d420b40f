package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/capibridge/capibridge/api/names"
)

// OpenShift's timings, which ride out a restart of the API server.
const (
	leaseDuration = 137 * time.Second
	renewDeadline = 107 * time.Second
	retryPeriod   = 26 * time.Second

	leaseName = names.OperatorServiceAccount
)

var errStandingBy = errors.New("deployment/" + names.OperatorServiceAccount + " in " + names.OperatorNamespace +
	" is another copy of the operator, and this one, from OLM, stands by while it exists")

// lock is a Lease that changes hands without waiting out OpenShift's long
// timings when that is safe. Its identity is the pod's name, so a restarted
// container holds it at once.
type lock struct {
	resourcelock.LeaseLock
	kube    kubernetes.Interface
	options Options
	// renewed is when this process last wrote the lease, in Unix seconds.
	renewed atomic.Int64
}

func newLock(kube kubernetes.Interface, o Options) (*lock, error) {
	identity := o.PodName
	if identity == "" {
		host, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		identity = host + "_" + string(uuid.NewUUID())
	}
	return &lock{kube: kube, options: o, LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: leaseName},
		Client:     kube.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}, nil
}

// Get watches another's lease for one retry period, to see a release at once.
// It shows as free a lease whose pod is gone.
func (l *lock) Get(ctx context.Context) (record *resourcelock.LeaderElectionRecord, raw []byte, err error) {
	if l.renewed.Load() != 0 {
		return l.LeaseLock.Get(ctx)
	}
	_ = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, retryPeriod, true, func(context.Context) (bool, error) {
		record, raw, err = l.look(ctx)
		return apierrors.IsNotFound(err) || record != nil && (record.HolderIdentity == "" || record.HolderIdentity == l.Identity()), nil
	})
	return record, raw, err
}

func (l *lock) look(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if err := l.eligible(ctx); err != nil {
		return nil, nil, err
	}
	record, raw, err := l.LeaseLock.Get(ctx)
	if err == nil && record.HolderIdentity != l.Identity() && l.podIsGone(ctx, record.HolderIdentity) {
		record.HolderIdentity, raw = "", nil
	}
	return record, raw, err
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.note(l.LeaseLock.Create(ctx, record))
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.note(l.LeaseLock.Update(ctx, record))
}

func (l *lock) note(err error) error {
	if err == nil {
		l.renewed.Store(time.Now().Unix())
	}
	return err
}

func (l *lock) podIsGone(ctx context.Context, holder string) bool {
	// No pod's name has an underscore: that holder is a process outside the cluster.
	if holder == "" || strings.Contains(holder, "_") {
		return false
	}
	_, err := l.kube.CoreV1().Pods(names.OperatorNamespace).Get(ctx, holder, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

// eligible says why this copy may not lead.
func (l *lock) eligible(ctx context.Context) error {
	if l.options.OLM {
		_, err := l.kube.AppsV1().Deployments(names.OperatorNamespace).Get(ctx, names.OperatorServiceAccount, metav1.GetOptions{})
		if err == nil {
			return errStandingBy
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// giveWay stops OLM's copy, and so releases the lease, when another is installed.
func (l *lock) giveWay(ctx context.Context) error {
	if !l.options.OLM {
		return nil
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(5 * time.Second):
			if err := l.eligible(ctx); errors.Is(err, errStandingBy) {
				return err
			}
		}
	}
}

// healthy fails for a leader that has outlived its lease and not exited.
func (l *lock) healthy(*http.Request) error {
	if renewed := l.renewed.Load(); renewed != 0 && time.Since(time.Unix(renewed, 0)) > leaseDuration {
		return fmt.Errorf("the lease was last renewed at %s", time.Unix(renewed, 0).UTC().Format(time.RFC3339))
	}
	return nil
}

// reachable checks that this process can use the API server with its own permissions.
func (l *lock) reachable(ctx context.Context) error {
	if _, err := l.Client.Leases(names.OperatorNamespace).Get(ctx, leaseName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
