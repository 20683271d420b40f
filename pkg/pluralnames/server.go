// Package pluralnames serves a version of the Machine API that has no kinds. It exists
// for cmd/capibridge-plural-names, and is not part of the promised Go API.
//
// oc gives a plural to the group with the highest discovery priority. Every CRD's group
// has the same one, and only an aggregated API, which needs a server, can raise it.
package pluralnames

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	cliflag "k8s.io/component-base/cli/flag"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/capibridge/capibridge/api/names"
)

const groupVersion = names.PluralNamesGroup + "/" + names.PluralNamesVersion

// documents are all that is served, by path. Without a schema, the API server would log an error each minute.
var documents = map[string]string{
	"/apis/" + groupVersion: `{"apiVersion":"v1","kind":"APIResourceList","groupVersion":"` + groupVersion + `","resources":[]}`,
	"/openapi/v2":           `{"swagger":"2.0","info":{"title":"` + names.PluralNamesServer + `","version":"` + names.PluralNamesVersion + `"},"paths":{}}`,
	"/openapi/v3":           `{"paths":{}}`,
}

// Options are described by their flags.
type Options struct {
	addr, certDir, healthAddr string
	tlsMinVersion             string
	tlsCipherSuites           []string
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.addr, "serve-addr", ":9443", "The address of the API, which is served over HTTPS.")
	flags.StringVar(&o.certDir, "cert-dir", "", "The directory of tls.crt and tls.key.")
	flags.StringVar(&o.healthAddr, "health-addr", ":9440", "The address of /healthz and /readyz.")
	flags.StringVar(&o.tlsMinVersion, "tls-min-version", "VersionTLS12", "The oldest TLS version to serve.")
	flags.StringSliceVar(&o.tlsCipherSuites, "tls-cipher-suites", nil, "The cipher suites to serve, by their IANA names.")
}

// Run serves the API until ctx ends.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	server, err := o.server()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		HealthProbeBindAddress: o.healthAddr,
		Metrics:                metricsserver.Options{BindAddress: "0"},
		Cache:                  cache.Options{DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", names.OperatorNamespace)},
	})
	if err != nil {
		return err
	}
	guard := &guard{client: mgr.GetClient(), live: mgr.GetAPIReader()}
	if err := errors.Join(
		mgr.Add(server),
		ctrl.NewControllerManagedBy(mgr).For(&corev1.Namespace{}).Complete(guard),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("serving", server.StartedChecker()),
		mgr.AddReadyzCheck("namespace", guard.ready),
	); err != nil {
		return err
	}
	err = mgr.Start(ctx)
	return errors.Join(err, guard.leave(context.WithoutCancel(ctx)))
}

// server authenticates nobody, since all that it has to tell is that it has nothing.
func (o *Options) server() (webhook.Server, error) {
	addr, err := net.ResolveTCPAddr("tcp", o.addr)
	if err != nil {
		return nil, fmt.Errorf("--serve-addr: %w", err)
	}
	host, _, _ := net.SplitHostPort(addr.String())
	minVersion, err := cliflag.TLSVersion(o.tlsMinVersion)
	if err != nil {
		return nil, fmt.Errorf("--tls-min-version: %w", err)
	}
	suites, err := cliflag.TLSCipherSuites(o.tlsCipherSuites)
	if err != nil {
		return nil, fmt.Errorf("--tls-cipher-suites: %w", err)
	}
	server := webhook.NewServer(webhook.Options{Host: host, Port: addr.Port, CertDir: o.certDir, TLSOpts: []func(*tls.Config){func(c *tls.Config) {
		c.MinVersion, c.CipherSuites, c.NextProtos = minVersion, suites, []string{"http/1.1"}
	}}})
	for path, document := range documents {
		server.Register(path, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			// A client that has gone needs no reply.
			_, _ = io.WriteString(w, document)
		}))
	}
	return server, nil
}
