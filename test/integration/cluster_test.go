package integration_test

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	configv1 "github.com/openshift/api/config/v1"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/capibridge/capibridge/test/integration/standin"
	"github.com/capibridge/capibridge/test/sandbox"
)

// timeout limits each wait. It allows for the race detector on a very busy machine.
var timeout = 2 * time.Minute

// background is still good in a clean-up, where a test's own context has ended.
var background = context.Background()

// cluster is the API server under one feature set, with the operator and the stand-ins running.
type cluster struct {
	*server
	featureSet configv1.FeatureSet
	cloud      *standin.Cloud
	operator   *operatorProcess
	network    *network
}

func (s *server) startCluster(t *testing.T, featureSet configv1.FeatureSet) *cluster {
	s.useFeatureSet(t, featureSet)
	c := &cluster{server: s, featureSet: featureSet, cloud: standin.NewCloud(s.client), network: &network{}}
	mgr, err := ctrl.NewManager(c.network.connect(s.config, ""), ctrl.Options{
		Scheme: sandbox.Scheme, Metrics: metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	must(t, err)
	must(t, standin.Setup(mgr, c.cloud))
	watchAuthority(t, mgr.GetCache())

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := mgr.Start(t.Context()); err != nil {
			t.Errorf("The stand-ins stopped: %v", err)
		}
	})
	c.operator = startOperator(t, c.network.connect(s.operatorConfig, sandbox.Operator))
	return c
}

// logFile has the logs of the operator and the stand-ins. It is kept if a test fails.
var logFile *os.File

func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	var err error
	if value := os.Getenv("E2E_TIMEOUT"); value != "" {
		timeout, err = time.ParseDuration(value)
	}
	if err == nil {
		logFile, err = os.CreateTemp("", "capibridge-integration-*.log")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	log := funcr.New(func(prefix, args string) { fmt.Fprintln(logFile, prefix, args) }, funcr.Options{LogTimestamp: true})
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	if m.Run() == 0 {
		_ = os.Remove(logFile.Name()) // It is only a temporary file.
	} else {
		fmt.Println("The controllers' log is", logFile.Name())
	}
}

// logFromNow returns a function that gives what has been logged since.
func logFromNow(t testing.TB) func() string {
	read := func() []byte {
		data, err := os.ReadFile(logFile.Name())
		must(t, err)
		return data
	}
	start := len(read())
	return func() string { return string(read()[start:]) }
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is[T any](what string, got, want T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}

// eventually waits until check returns nil. what completes "waiting until".
func eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	for start := time.Now(); ; {
		err := check()
		if err == nil {
			return
		}
		if time.Since(start) > timeout {
			t.Fatalf("Waiting until %s: %v", what, err)
		}
		// Each look costs the API server as much as a controller's, so a long wait looks less often.
		time.Sleep(min(50*time.Millisecond+time.Since(start)/4, time.Second))
	}
}
