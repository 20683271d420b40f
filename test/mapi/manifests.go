package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"

	"github.com/openshift/machine-api-operator/pkg/webhooks"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

const (
	serviceAccount = "machine-api-controllers"
	rbacFile       = "install/0000_30_machine-api-operator_09_rbac.yaml"
)

func manifestsCommand(flags *flag.FlagSet) func() error {
	url := flags.String("webhook-url", "", "where the API server reaches the webhooks, such as https://127.0.0.1:8443")
	caFile := flags.String("ca-file", "", "the CA of the webhooks' certificate")
	module := flags.String("module-dir", moduleDir(), "the source of machine-api-operator")
	return func() error {
		if *url == "" || *caFile == "" {
			return errors.New("--webhook-url and --ca-file are required")
		}
		ca, err := os.ReadFile(*caFile)
		if err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
		if err := writeRBAC(os.Stdout, *module); err != nil {
			return err
		}
		return writeWebhooks(os.Stdout, *url, ca)
	}
}

// moduleDir finds the source that this binary was compiled from. Its manifests
// belong to no Go package, so they cannot be embedded.
func moduleDir() string {
	pc := reflect.ValueOf(webhooks.NewMachineDefaulter).Pointer()
	file, _ := runtime.FuncForPC(pc).FileLine(pc)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// writeRBAC copies the controllers' service account, with the roles and
// bindings that share its name.
func writeRBAC(out io.Writer, module string) error {
	f, err := os.Open(filepath.Join(module, rbacFile))
	if err != nil {
		return fmt.Errorf("%w: run `go mod download` in test/mapi, or set --module-dir", err)
	}
	defer f.Close()
	documents := utilyaml.NewYAMLReader(bufio.NewReader(f))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var object metav1.PartialObjectMetadata
		if err := errors.Join(err, yaml.Unmarshal(document, &object)); err != nil {
			return fmt.Errorf("%s: %w", rbacFile, err)
		}
		if object.Name != serviceAccount {
			continue
		}
		if _, err := fmt.Fprintf(out, "---\n%s\n", strings.TrimSpace(strings.TrimPrefix(string(document), "---"))); err != nil {
			return err
		}
	}
}

func writeWebhooks(out io.Writer, url string, ca []byte) error {
	redirect := func(c *admissionv1.WebhookClientConfig) {
		*c = admissionv1.WebhookClientConfig{URL: new(url + *c.Service.Path), CABundle: ca}
	}
	// Without its annotations, service-ca leaves a configuration's CA alone.
	mutating, validating := webhooks.NewMachineMutatingWebhookConfiguration(), webhooks.NewMachineValidatingWebhookConfiguration()
	mutating.Annotations, validating.Annotations = nil, nil
	for i := range mutating.Webhooks {
		redirect(&mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		redirect(&validating.Webhooks[i].ClientConfig)
	}
	for _, object := range []metav1.Object{mutating, validating} {
		document, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", document); err != nil {
			return err
		}
	}
	return nil
}
