package config

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/nutanix-cloud-native/prism-go-client/environment/credentials"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/placeholder"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// recheck is only a safety net: every object read here is watched.
const recheck = time.Minute

const defaultPort = 9440

var errNotAnEndpoint = errors.New("give a DNS name or an IP address and a port, such as prism.example.com:9440, with no scheme or path")

// Account returns the cluster's Prism account, or the one in override if that is not nil.
func (r *Reader) Account(ctx context.Context, cluster *infrav1.NutanixCluster, override *infrav1.LocalReference) (*account.Account, error) {
	config, err := r.AccountConfig(ctx, cluster, override)
	if err != nil {
		return nil, err
	}
	return r.accounts.Get(config)
}

// AccountConfig returns the settings of that account.
func (r *Reader) AccountConfig(ctx context.Context, cluster *infrav1.NutanixCluster, override *infrav1.LocalReference) (account.Config, error) {
	central := cluster.Spec.PrismCentral
	if central == nil {
		return r.defaultConfig(ctx, cluster, override)
	}
	config := account.Config{Address: strings.Trim(strings.TrimSpace(central.Address), "[]"), Port: cmp.Or(central.Port, defaultPort), Insecure: central.Insecure}
	if central.API != infrav1.PrismAPIAuto {
		config.API = prism.Version(central.API)
	}
	if err := checkNoPlaceholder(config.Address); err != nil {
		return config, notConfigured(cluster, ".address", err.Error())
	}
	// The value is not quoted, since a URL can hold a password.
	if !isAddress(config.Address) {
		return config, notConfigured(cluster, ".address", "give a DNS name or an IP address, with no scheme, port or path")
	}

	const sameNamespace = "must be unset or the NutanixCluster's own namespace"
	var secret string
	switch ref := central.CredentialRef; {
	case override != nil:
		secret = override.Name
	case ref == nil:
		return config, notConfigured(cluster, ".credentialRef", "name the Secret that holds the credentials")
	case cmp.Or(ref.Namespace, cluster.Namespace) != cluster.Namespace:
		return config, notConfigured(cluster, ".credentialRef.namespace", sameNamespace)
	default:
		secret = ref.Name
	}
	var err error
	key := client.ObjectKey{Namespace: cluster.Namespace, Name: secret}
	if config.Credentials, err = r.credentials(ctx, key); err != nil {
		return config, err
	}
	if err := r.checkDestination(ctx, key, config); err != nil {
		return config, err
	}

	switch ref := central.AdditionalTrustBundle; {
	case ref == nil:
	case ref.Kind == infrav1.NutanixTrustBundleKindString:
		config.TrustBundle = ref.Data
	case cmp.Or(ref.Namespace, cluster.Namespace) != cluster.Namespace:
		return config, notConfigured(cluster, ".additionalTrustBundle.namespace", sameNamespace)
	default:
		config.TrustBundle, err = r.trustBundle(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: ref.Name})
	}
	return config, err
}

func notConfigured(cluster *infrav1.NutanixCluster, field, problem string) error {
	return vm.Waiting(infrav1.NotConfiguredReason, recheck, "NutanixCluster %s: spec.prismCentral%s: %s", cluster.Name, field, problem)
}

func canonical(address string) string { return strings.TrimSuffix(strings.ToLower(address), ".") }

func isAddress(address string) bool {
	name := canonical(address)
	_, err := netip.ParseAddr(name)
	return err == nil || len(validation.IsDNS1123Subdomain(strings.ReplaceAll(name, "_", "a"))) == 0
}

func checkNoPlaceholder(address string) error {
	if name := canonical(address); placeholder.FromInstaller(name) {
		return errors.New(name + " is the installer's placeholder; set the address of Prism Central")
	}
	return nil
}

// trustBundle accepts an empty ConfigMap, which is how one starts before OpenShift fills it.
func (r *Reader) trustBundle(ctx context.Context, key client.ObjectKey) (string, error) {
	data, err := r.shared(ctx, source{configMapKind, key})
	if err != nil {
		return "", err
	}
	bundle := cmp.Or(data["ca-bundle.crt"], data["ca.crt"])
	switch {
	case data == nil:
		return "", vm.Waiting(infrav1.CertificateNotTrustedReason, recheck, "the trust bundle's ConfigMap %s does not exist", key)
	case len(data) > 0 && bundle == "" && !hasAny(data, "ca-bundle.crt", "ca.crt"):
		return "", vm.Waiting(infrav1.CertificateNotTrustedReason, recheck, "ConfigMap %s has neither ca-bundle.crt nor ca.crt", key)
	}
	return bundle, nil
}

func hasAny(data map[string]string, keys ...string) bool {
	for _, key := range keys {
		if _, ok := data[key]; ok {
			return true
		}
	}
	return false
}

func (r *Reader) credentials(ctx context.Context, key client.ObjectKey) (rest.Credentials, error) {
	data, err := r.shared(ctx, source{secretKind, key})
	if err != nil {
		return rest.Credentials{}, err
	}
	if data == nil {
		return rest.Credentials{}, vm.Waiting(infrav1.CredentialsMissingReason, recheck, "Secret %s does not exist; create it with the key %s", key, credentials.KeyName)
	}
	found, err := ParseCredentials(data[credentials.KeyName])
	if err != nil {
		return rest.Credentials{}, vm.Waiting(infrav1.CredentialsMissingReason, recheck, "Secret %s: key %s: %v", key, credentials.KeyName, err)
	}
	return found, nil
}

// ParseCredentials reads the format that all of Nutanix's Kubernetes components
// share, in which only the first entry counts. Its errors quote none of the text.
func ParseCredentials(text string) (rest.Credentials, error) {
	var entries []struct {
		Type credentials.CredentialType `json:"type"`
		Data struct {
			PrismCentral struct {
				credentials.BasicAuth
				APIKey string `json:"apiKey"`
			} `json:"prismCentral"`
		} `json:"data"`
	}
	if json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &entries) != nil || len(entries) == 0 {
		return rest.Credentials{}, errors.New(`it must be JSON such as [{"type":"basic_auth","data":{"prismCentral":{"username":"...","password":"..."}}}]`)
	}
	central := entries[0].Data.PrismCentral
	switch entries[0].Type {
	case "api_key":
		key := strings.TrimSpace(central.APIKey)
		if key == "" {
			return rest.Credentials{}, errors.New("data.prismCentral.apiKey is empty")
		}
		return rest.Credentials{APIKey: key}, nil
	case credentials.BasicAuthCredentialType:
		if central.Username == "" || central.Password == "" {
			return rest.Credentials{}, errors.New("data.prismCentral needs both a username and a password")
		}
		if placeholder.FromInstaller(central.Username) || placeholder.FromInstaller(central.Password) {
			return rest.Credentials{}, errors.New("it holds the installer's placeholders; set a real username and password")
		}
		return rest.Credentials{Username: central.Username, Password: central.Password}, nil
	}
	return rest.Credentials{}, errors.New("type must be basic_auth or api_key")
}
