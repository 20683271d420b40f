package actuator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	prismgoclient "github.com/nutanix-cloud-native/prism-go-client"
	"github.com/nutanix-cloud-native/prism-go-client/environment/credentials"
	v3 "github.com/nutanix-cloud-native/prism-go-client/v3"
	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"
	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/openshift/machine-api-operator/pkg/controller/machine"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// scope is what one call on one Machine needs.
type scope struct {
	client  client.Client
	prism   v3.Service
	machine *machinev1beta1.Machine
	// spec has its failure domain applied.
	spec   machinev1.NutanixMachineProviderConfig
	status machinev1.NutanixMachineProviderStatus
}

func decode[T any](raw *runtime.RawExtension, into *T) error {
	if raw == nil {
		return nil
	}
	return json.Unmarshal(raw.Raw, into)
}

func (a *Actuator) open(ctx context.Context, m *machinev1beta1.Machine) (*scope, error) {
	s := &scope{client: a.client, machine: m}
	if err := errors.Join(decode(m.Spec.ProviderSpec.Value, &s.spec), decode(m.Status.ProviderStatus, &s.status)); err != nil {
		return nil, machine.InvalidMachineConfiguration("%s: %v", m.Name, err)
	}
	var infra configv1.Infrastructure
	if err := a.client.Get(ctx, client.ObjectKey{Name: "cluster"}, &infra); err != nil {
		return nil, err
	}
	platform := infra.Spec.PlatformSpec.Nutanix
	if platform == nil {
		return nil, errors.New("the Infrastructure has no spec.platformSpec.nutanix")
	}
	if err := s.applyFailureDomain(platform.FailureDomains); err != nil {
		return nil, err
	}
	if s.spec.CredentialsSecret == nil {
		return nil, errors.New("the providerSpec has no credentialsSecret")
	}
	data, err := s.secret(ctx, s.spec.CredentialsSecret.Name, credentials.KeyName)
	if err != nil {
		return nil, err
	}
	login, err := credentials.ParseCredentials(data)
	if err != nil {
		return nil, err
	}
	host, port := platform.PrismCentral.Address, strconv.Itoa(int(platform.PrismCentral.Port))
	prism, err := v3.NewV3Client(
		prismgoclient.Credentials{URL: net.JoinHostPort(host, port), Endpoint: host, Port: port, Username: login.Username, Password: login.Password},
		v3.WithRoundTripper(a.transport), v3.WithLogger(new(logr.Discard())),
	)
	if err != nil {
		return nil, err
	}
	s.prism = prism.V3
	return s, nil
}

// applyFailureDomain fails once the domain is removed, which blocks even deletion.
func (s *scope) applyFailureDomain(domains []configv1.NutanixFailureDomain) error {
	if s.spec.FailureDomain == nil || s.spec.FailureDomain.Name == "" {
		return nil
	}
	i := slices.IndexFunc(domains, func(d configv1.NutanixFailureDomain) bool { return d.Name == s.spec.FailureDomain.Name })
	if i < 0 {
		return fmt.Errorf("the Infrastructure has no failure domain %q", s.spec.FailureDomain.Name)
	}
	convert := func(id configv1.NutanixResourceIdentifier) machinev1.NutanixResourceIdentifier {
		if id.Type == configv1.NutanixIdentifierUUID {
			return machinev1.NutanixResourceIdentifier{Type: machinev1.NutanixIdentifierUUID, UUID: id.UUID}
		}
		return machinev1.NutanixResourceIdentifier{Type: machinev1.NutanixIdentifierName, Name: id.Name}
	}
	s.spec.Cluster, s.spec.Subnets = convert(domains[i].Cluster), nil
	for _, subnet := range domains[i].Subnets {
		s.spec.Subnets = append(s.spec.Subnets, convert(subnet))
	}
	return nil
}

func (s *scope) secret(ctx context.Context, name, key string) ([]byte, error) {
	var secret corev1.Secret
	if err := s.client.Get(ctx, client.ObjectKey{Namespace: s.machine.Namespace, Name: name}, &secret); err != nil {
		return nil, err
	}
	data, found := secret.Data[key]
	if !found {
		return nil, fmt.Errorf("the Secret %s has no key %s", name, key)
	}
	return data, nil
}
