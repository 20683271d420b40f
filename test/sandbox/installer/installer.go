// Package installer writes the files that OpenShift's installers would, and
// loads an install directory as a bootstrap node does. No installer runs: the
// names and shapes come from reading their source.
package installer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

// Method is a way to install OpenShift.
type Method string

// The values of Method, as oc capi install spells them.
const (
	IPI      Method = "ipi"
	Assisted Method = "assisted"
	Agent    Method = "agent"
	UPI      Method = "upi"
)

// Config is what an administrator puts in install-config.yaml.
type Config struct {
	BaseDomain         string
	Workers            int32
	Prism              configv1.NutanixPlatformSpec
	Username, Password string
	ElementUUID        string
	SubnetUUID         string
}

var installConfig = template.Must(template.New("install-config").Parse(`apiVersion: v1
baseDomain: {{.BaseDomain}}
metadata:
  name: lab
credentialsMode: Manual
controlPlane:
  name: master
  replicas: 3
compute:
- name: worker
  replicas: {{.Workers}}
{{- with .Prism.FailureDomains}}
  platform:
    nutanix:
      failureDomains:{{range .}}
      - {{.Name}}{{end}}
{{- end}}
networking:
  machineNetwork:
  - cidr: 198.51.100.0/24
platform:
  nutanix:
    apiVIPs: [198.51.100.2]
    ingressVIPs: [198.51.100.3]
    prismCentral:
      endpoint: {address: {{.Prism.PrismCentral.Address}}, port: {{.Prism.PrismCentral.Port}}}
      username: "{{.Username}}"
      password: "{{.Password}}"
    prismElements:{{with index .Prism.PrismElements 0}}
    - name: {{.Name}}
      endpoint: {address: {{.Endpoint.Address}}, port: {{.Endpoint.Port}}}{{end}}
      uuid: {{.ElementUUID}}
    subnetUUIDs: [{{.SubnetUUID}}]
{{- with .Prism.FailureDomains}}
    failureDomains:{{range .}}
    - name: {{.Name}}
      prismElement: {uuid: {{.Cluster.UUID}}}
      subnetUUIDs:{{range .Subnets}}
      - {{.UUID}}{{end}}{{end}}
{{- end}}
pullSecret: '{"auths":{}}'
`))

func (c Config) render() (string, error) {
	for _, domain := range c.Prism.FailureDomains {
		if slices.ContainsFunc(append([]configv1.NutanixResourceIdentifier{domain.Cluster}, domain.Subnets...), func(id configv1.NutanixResourceIdentifier) bool {
			return id.UUID == nil
		}) {
			return "", fmt.Errorf("failure domain %s: an install-config gives Elements and subnets only by UUID", domain.Name)
		}
	}
	var text strings.Builder
	err := installConfig.Execute(&text, c)
	return text.String(), err
}

// Manifests is what "openshift-install create manifests" and ccoctl write that bears on workers.
type Manifests struct {
	Infrastructure        *configv1.Infrastructure
	MachineSets           []*mapiv1beta1.MachineSet
	UserData, Credentials *corev1.Secret
}

// WriteManifests lays out an IPI install directory. install-config.yaml has been
// consumed by then, and survives only in a ConfigMap, without its credentials.
func WriteManifests(dir string, config Config, m Manifests) error {
	config.Username, config.Password = "", ""
	redacted, err := config.render()
	if err != nil {
		return err
	}
	m.Infrastructure.TypeMeta = metav1.TypeMeta{APIVersion: configv1.GroupVersion.String(), Kind: "Infrastructure"}
	m.UserData.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}
	m.Credentials.TypeMeta = m.UserData.TypeMeta
	files := map[string]client.Object{
		"manifests/cluster-infrastructure-02-config.yml":                       m.Infrastructure,
		"manifests/openshift-machine-api-nutanix-credentials-credentials.yaml": m.Credentials,
		"openshift/99_openshift-cluster-api_worker-user-data-secret.yaml":      m.UserData,
		"manifests/cluster-config.yaml": &corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-config-v1"},
			Data:       map[string]string{"install-config": redacted},
		},
	}
	for i, set := range m.MachineSets {
		files[fmt.Sprintf("openshift/99_openshift-cluster-api_worker-machineset-%d.yaml", i)] = set
	}
	for path, object := range files {
		data, err := yaml.Marshal(object)
		if err := errors.Join(err, write(dir, path, string(data))); err != nil {
			return err
		}
	}
	return nil
}

// WriteAgentConfig lays out the directory that "openshift-install agent create image" reads.
func WriteAgentConfig(dir string, config Config) error {
	text, err := config.render()
	return errors.Join(err,
		write(dir, "install-config.yaml", text),
		write(dir, "agent-config.yaml", "apiVersion: v1beta1\nkind: AgentConfig\nmetadata:\n  name: lab\nrendezvousIP: 198.51.100.10\n"))
}

func write(dir, path, text string) error {
	path = filepath.Join(dir, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

// Placeholders returns the Prism settings that the Assisted Installer leaves in a cluster's Infrastructure.
func Placeholders() *configv1.NutanixPlatformSpec {
	return &configv1.NutanixPlatformSpec{
		PrismCentral: configv1.NutanixPrismEndpoint{Address: "prism.central.placeholder.address", Port: 9440},
		PrismElements: []configv1.NutanixPrismElementEndpoint{{
			Name: "prism_endpoint_name_placeholder", Endpoint: configv1.NutanixPrismEndpoint{Address: "prism.element.placeholder.address", Port: 9440},
		}},
	}
}

// Bootstrap creates the objects in an install directory as cluster-bootstrap
// does: openshift/ is copied over manifests/, files go in the order of their
// names, only a file's first object counts, and nothing is ever updated.
//
// The real one comes back to a file that fails. This waits on it, which is stricter.
func Bootstrap(ctx context.Context, c client.Client, dir string) error {
	byName := map[string]string{}
	for _, folder := range []string{"manifests", "openshift"} {
		files, err := manifest.Files(filepath.Join(dir, folder))
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		for _, file := range files {
			byName[filepath.Base(file)] = file
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		objects, err := manifest.Read(byName[name])
		if err != nil {
			return err
		}
		if len(objects) == 0 {
			return fmt.Errorf("%s holds no object", byName[name])
		}
		if err := manifest.Retry(ctx, func() error {
			return client.IgnoreAlreadyExists(c.Create(ctx, objects[0], client.FieldOwner("cluster-bootstrap")))
		}); err != nil {
			return fmt.Errorf("%s: %w", byName[name], err)
		}
	}
	return nil
}
