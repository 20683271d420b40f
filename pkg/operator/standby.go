package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

// The copy of the operator that OLM installed does not run for leader while the
// payload's or the kustomization's is installed. The lease alone would keep the
// two from acting at once, but each change of leader would change the release.

const otherCopyInterval = 5 * time.Second

var errOtherCopy = errors.New("deployment/" + names.OperatorServiceAccount + " in " + names.OperatorNamespace +
	" is another copy of the operator, and this one, from OLM, stands by while it exists")

// standBy returns once there is no other copy, or ctx has ended. Until then, a
// manager with no controllers serves the probes, which OLM waits for.
func standBy(ctx context.Context, config *rest.Config, newManager func() (ctrl.Manager, error)) error {
	reader, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	if installed, err := otherCopyInstalled(ctx, reader); err != nil || !installed {
		return err
	}
	mgr, err := newManager()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		waitForOtherCopy(ctx, reader, false)
	}()
	ctrl.Log.Info("Standing by", "reason", errOtherCopy.Error())
	return mgr.Start(ctx)
}

// exitForOtherCopy stops its manager, which releases the lease, when another copy is installed.
type exitForOtherCopy struct{ reader client.Reader }

func (exitForOtherCopy) NeedLeaderElection() bool { return false }

func (e exitForOtherCopy) Start(ctx context.Context) error {
	if waitForOtherCopy(ctx, e.reader, true) {
		return errOtherCopy
	}
	return nil
}

// waitForOtherCopy waits until the other copy is known to be installed, or
// known not to be. It returns false if ctx ends first.
func waitForOtherCopy(ctx context.Context, reader client.Reader, wantInstalled bool) bool {
	return wait.PollUntilContextCancel(ctx, otherCopyInterval, true, func(ctx context.Context) (bool, error) {
		installed, err := otherCopyInstalled(ctx, reader)
		if err != nil && ctx.Err() == nil {
			ctrl.Log.Error(err, "Trying again")
		}
		return err == nil && installed == wantInstalled, nil
	}) == nil
}

func otherCopyInstalled(ctx context.Context, reader client.Reader) (bool, error) {
	err := reader.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: names.OperatorServiceAccount}, &appsv1.Deployment{})
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("looking for another copy of the operator: %w", err)
	}
	return err == nil, nil
}
