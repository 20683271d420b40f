package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	configv1 "github.com/openshift/api/config/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox/controlplane"
	"github.com/capibridge/capibridge/test/sandbox/loopback"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
	"github.com/capibridge/capibridge/test/sandbox/process"
)

// MachineAPIAccount is the service account of the Machine API's controllers.
const MachineAPIAccount = "machine-api-controllers"

// machineAPI is the processes of the Machine API. They are not pods: their
// Service's port, 443, would need root.
type machineAPI struct {
	specs []process.Spec
	// probes are URLs that answer once the processes are ready.
	probes []string

	mu        sync.Mutex
	processes []*process.Process
}

func (s *Sandbox) startMachineAPI(ctx context.Context) (err error) {
	if !s.options.runsMachineAPI() {
		return nil
	}
	var webhook, health, providerHealth, providerMetrics string
	for _, address := range []*string{&webhook, &health, &providerHealth, &providerMetrics} {
		port, err := s.ports.Port()
		if err != nil {
			return err
		}
		*address = loopback.Address(port)
	}
	dir, binary := s.stateFile("machine-api"), filepath.Join(s.BinDir(), MachineAPI)
	apiCA, prismCA, kubeconfig := filepath.Join(dir, "ca.crt"), filepath.Join(dir, "prism-ca.crt"), filepath.Join(dir, "kubeconfig")
	if _, _, err := s.plane.Serving.Write(dir, "tls"); err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(apiCA, s.Config.CAData, 0o600), os.WriteFile(prismCA, s.PrismServer.CAPEM, 0o600)); err != nil {
		return err
	}
	if err := s.applyOutput(ctx, exec.CommandContext(ctx, binary, "manifests", "--webhook-url", "https://"+webhook, "--ca-file", apiCA)); err != nil {
		return err
	}
	config, err := s.ServiceAccount(ctx, names.MachineNamespace, MachineAPIAccount)
	if err != nil {
		return err
	}
	s.intercept(config, MachineAPI)
	if err := controlplane.WriteKubeconfig(kubeconfig, config, names.MachineNamespace); err != nil {
		return err
	}
	migration, err := s.gateEnabled(ctx, "MachineAPIMigration")
	if err != nil {
		return err
	}

	env := []string{"KUBECONFIG=" + kubeconfig, "SSL_CERT_FILE=" + prismCA}
	common := []string{"--namespace=" + names.MachineNamespace, fmt.Sprintf("--feature-gates=MachineAPIMigration=%t", migration)}
	m := &machineAPI{probes: []string{"http://" + health + "/readyz"}, specs: []process.Spec{{
		Path: binary, Env: env, Log: s.LogFile(MachineAPI),
		Args: slices.Concat([]string{"run"}, common, []string{"--webhook-addr=" + webhook, "--webhook-cert-dir=" + dir, "--health-addr=" + health}),
	}}}
	if provider := s.options.MAPIProvider; provider != "" {
		m.specs[0].Args = append(m.specs[0].Args, "--external-provider")
		m.probes = append(m.probes, "http://"+providerHealth+"/readyz")
		m.specs = append(m.specs, process.Spec{
			Path: provider, Env: env, Log: s.LogFile("mapi-provider"),
			Args: slices.Concat(common, []string{"--metrics-bind-address=" + providerMetrics, "--health-addr=" + providerHealth}),
		})
	}
	s.machineAPI = m
	s.onClose(m.stop)
	return m.start()
}

// applyOutput applies the manifests that a command prints.
func (s *Sandbox) applyOutput(ctx context.Context, cmd *exec.Cmd) error {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%s (has make build been run?): %w\n%s", cmd, err, stderr.String())
	}
	objects, err := manifest.Decode(out)
	if err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return manifest.Apply(ctx, s.Client, "machine-api-operator", objects...)
}

func (s *Sandbox) gateEnabled(ctx context.Context, name configv1.FeatureGateName) (bool, error) {
	gates := &configv1.FeatureGate{}
	if err := s.Client.Get(ctx, client.ObjectKey{Name: singleton.Name}, gates); err != nil {
		return false, err
	}
	return slices.Contains(gates.Status.FeatureGates[0].Enabled, configv1.FeatureGateAttributes{Name: name}), nil
}

func (m *machineAPI) start() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, spec := range m.specs[len(m.processes):] {
		p, err := process.Start(spec)
		if err != nil {
			return err
		}
		m.processes = append(m.processes, p)
	}
	return nil
}

func (m *machineAPI) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.processes {
		p.Kill()
	}
	m.processes = nil
}

// err is nil unless a process has exited by itself. Like ready, it allows for a cluster with no Machine API.
func (m *machineAPI) err() error {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var errs []error
	for _, p := range m.processes {
		errs = append(errs, p.Err())
	}
	return errors.Join(errs...)
}

func (m *machineAPI) ready(ctx context.Context) error {
	if m == nil {
		return nil
	}
	for _, url := range m.probes {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return fmt.Errorf("the Machine API is not ready: %w", err)
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the Machine API is not ready: %s says %s", url, response.Status)
		}
	}
	return nil
}
