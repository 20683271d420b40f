// Package controlplane runs etcd, kube-apiserver, kube-controller-manager and
// kube-scheduler on loopback, with OpenShift's authorization settings.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/capibridge/capibridge/test/sandbox/loopback"
	"github.com/capibridge/capibridge/test/sandbox/pki"
	"github.com/capibridge/capibridge/test/sandbox/process"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// There is no node-lifecycle controller: it would need a heartbeat from every
// guest, which at a thousand Nodes is most of what the API server could do.
var controllers = []string{
	"certificatesigningrequest-signing-controller", "clusterrole-aggregation-controller", "daemonset-controller",
	"deployment-controller", "disruption-controller", "garbage-collector-controller", "namespace-controller",
	"pod-garbage-collector-controller", "replicaset-controller", "root-ca-certificate-publisher-controller",
	"serviceaccount-controller", "serviceaccount-token-controller",
}

// ControlPlane is a running Kubernetes control plane.
type ControlPlane struct {
	// Config connects as system:admin, with no rate limit.
	Config *rest.Config
	// Serving is the API server's certificate, which is good for any port of 127.0.0.1.
	Serving pki.Pair
	// Audit reads the API server's audit log.
	Audit *AuditLog

	dir, logs string
	programs  tools.Set
	ports     *loopback.Block
	ca        *pki.CA
	clientset kubernetes.Interface

	// mu guards the processes once they have started, since one can be replaced.
	mu        sync.Mutex
	processes []*process.Process
	apiServer int
}

// Start runs a control plane with its state in dir, and returns once the API server is ready.
func Start(ctx context.Context, programs tools.Set, ports *loopback.Block, dir, logs string) (*ControlPlane, error) {
	c := &ControlPlane{dir: dir, logs: logs, programs: programs, ports: ports, Audit: &AuditLog{path: filepath.Join(logs, "audit.jsonl")}}
	for _, step := range []func(context.Context) error{c.writeKeys, c.startAPIServer, c.grantFinalizers, c.startControllers} {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, err
		}
	}
	return c, nil
}

// Stop kills every program. Their state is not worth a clean shutdown.
func (c *ControlPlane) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
}

// Err says which program has exited, if one has.
func (c *ControlPlane) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.processes {
		if err := p.Err(); err != nil {
			return err
		}
	}
	return nil
}

// RestartAPIServer crashes the API server, and waits until its successor is ready.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	next, err := c.processes[c.apiServer].Restart()
	if err == nil {
		c.processes[c.apiServer] = next
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	return c.waitForAPIServer(ctx)
}

func (c *ControlPlane) file(name string) string { return filepath.Join(c.dir, name) }

func (c *ControlPlane) run(program string, args ...string) error {
	p, err := process.Start(process.Spec{
		Path: c.programs.Path(program), Args: args, Log: filepath.Join(c.logs, program+".log"),
		// These programs allocate heavily, and memory is less scarce than cores.
		Env: []string{"GOGC=300", "ETCD_UNSUPPORTED_ARCH=arm64"},
	})
	if err != nil {
		return fmt.Errorf("starting %s: %w", program, err)
	}
	c.processes = append(c.processes, p)
	return nil
}

func (c *ControlPlane) writeKeys(context.Context) (err error) {
	if c.ca, err = pki.NewCA("sandbox"); err != nil {
		return err
	}
	if c.Serving, err = c.ca.Server("127.0.0.1", "localhost", "kubernetes.default.svc"); err != nil {
		return err
	}
	_, tokenKey, err := pki.NewKey()
	if err != nil {
		return err
	}
	_, _, caErr := c.ca.Write(c.dir, "ca")
	_, _, servingErr := c.Serving.Write(c.dir, "serving")
	return errors.Join(caErr, servingErr,
		os.WriteFile(c.file("tokens.key"), tokenKey, 0o600),
		os.WriteFile(c.file("audit-policy.yaml"), []byte(auditPolicy), 0o600))
}

func (c *ControlPlane) startAPIServer(ctx context.Context) (err error) {
	var clientPort, peerPort, port int
	for _, p := range []*int{&clientPort, &peerPort, &port} {
		if *p, err = c.ports.Port(); err != nil {
			return err
		}
	}
	etcd, peer := "http://"+loopback.Address(clientPort), "http://"+loopback.Address(peerPort)
	if err := c.run(tools.Etcd,
		"--data-dir="+c.file("etcd"), "--unsafe-no-fsync", "--logger=zap", "--log-level=warn",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
	); err != nil {
		return err
	}
	// An API server that finds no etcd backs off for a second or more.
	if err := c.wait(ctx, func() error { return listening(clientPort) }); err != nil {
		return err
	}

	c.apiServer = len(c.processes)
	if err := c.run(tools.APIServer,
		"--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(port),
		// Endpoints may not hold a loopback address.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range="+c.ports.ServiceCIDR(),
		"--tls-cert-file="+c.file("serving.crt"), "--tls-private-key-file="+c.file("serving.key"), "--client-ca-file="+c.file("ca.crt"),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.file("tokens.key"), "--service-account-signing-key-file="+c.file("tokens.key"),
		"--authorization-mode=RBAC,Node", "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		// Only the node-lifecycle controller would remove that plugin's taint.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--audit-policy-file="+c.file("audit-policy.yaml"), "--audit-log-path="+c.Audit.path, "--audit-log-maxsize=0",
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
		// No Node has such an address, so a request for a pod's log fails without a connection to a kubelet that does not exist.
		"--kubelet-preferred-address-types=ExternalDNS",
		"--allow-privileged",
	); err != nil {
		return err
	}

	c.Config = &rest.Config{Host: "https://" + loopback.Address(port), QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: c.ca.Cert}}
	if c.Config, err = c.user("system:admin", "system:masters"); err != nil {
		return err
	}
	if c.clientset, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	return c.waitForAPIServer(ctx)
}

func (c *ControlPlane) waitForAPIServer(ctx context.Context) error {
	return c.wait(ctx, func() error { return c.clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() })
}

func (c *ControlPlane) wait(ctx context.Context, ready func() error) error {
	for {
		reason := ready()
		if reason == nil {
			return nil
		}
		if err := c.Err(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the control plane is not ready: %w: %w", reason, ctx.Err())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// grantFinalizers saves up to 30 seconds at startup. Unless a caller may
// finalize anything, OwnerReferencesPermissionEnforcement looks up the owner's
// kind in a cache that it then keeps for that long. The operator's own pod would
// fill the cache just before the operator installs its CRDs.
func (c *ControlPlane) grantFinalizers(ctx context.Context) error {
	meta := metav1.ObjectMeta{Name: "sandbox:workload-finalizers"}
	_, err := c.clientset.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{
		ObjectMeta: meta,
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*/finalizers"}, Verbs: []string{"update"}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	_, err = c.clientset.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects: []rbacv1.Subject{
			{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: "deployment-controller"},
			{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: "replicaset-controller"},
		},
	}, metav1.CreateOptions{})
	return err
}

func (c *ControlPlane) startControllers(context.Context) error {
	for program, args := range map[string][]string{
		tools.Scheduler: nil,
		tools.ControllerManager: {
			"--controllers=" + strings.Join(controllers, ","), "--use-service-account-credentials",
			"--service-account-private-key-file=" + c.file("tokens.key"), "--root-ca-file=" + c.file("ca.crt"),
			"--cluster-signing-cert-file=" + c.file("ca.crt"), "--cluster-signing-key-file=" + c.file("ca.key"),
			// The default is a system directory, which it would try to create.
			"--flex-volume-plugin-dir=" + c.file("volume-plugins"),
		},
	} {
		config, err := c.user("system:" + program)
		if err != nil {
			return err
		}
		kubeconfig := c.file(program + ".kubeconfig")
		if err := WriteKubeconfig(kubeconfig, config, ""); err != nil {
			return err
		}
		args = append(args, "--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000")
		if err := c.run(program, args...); err != nil {
			return err
		}
	}
	return nil
}
