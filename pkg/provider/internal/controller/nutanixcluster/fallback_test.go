package nutanixcluster

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

func (f *fixture) endpoint() string { return fmt.Sprintf("%s:%d", f.server.Host, f.server.Port) }

// startWithDefault gives the provider a Secret of its own, in another namespace.
func (f *fixture) startWithDefault(data map[string]string, more ...client.Object) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "provider", Name: "default"}, Data: map[string][]byte{"ca.crt": f.server.CAPEM}}
	for key, value := range data {
		secret.Data[key] = []byte(value)
	}
	f.start(append(more, secret)...)
	f.r.Config.DefaultSecret = client.ObjectKeyFromObject(secret)
}

func TestAClusterThatGivesNoPrismCentralUsesTheProviders(t *testing.T) {
	f := newFixture(t)
	f.cluster.Spec.PrismCentral = nil
	f.startWithDefault(map[string]string{"credentials": login, "endpoint": f.endpoint() + "\r\n"})
	f.Expect(f.available().Reason).To(Equal(infrav1.AvailableReason))
}

func TestTheOperatorsRecordGivesTheDefaultCredentialsTheirAddress(t *testing.T) {
	f := newFixture(t)
	f.cluster.Spec.PrismCentral = nil
	f.startWithDefault(map[string]string{"credentials": login},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "provider", Name: "record"}, Data: map[string][]byte{"endpoint": []byte(f.endpoint())}})
	f.Expect(f.available()).To(And(HaveField("Reason", infrav1.NotConfiguredReason), HaveField("Message", ContainSubstring("Secret provider/default"))))
	f.r.Config.EndpointSecret = "record"
	f.Expect(f.available().Reason).To(Equal(infrav1.AvailableReason))
}

func TestTheDefaultCredentialsGoToNoAddressThatAClusterNames(t *testing.T) {
	for name, ref := range map[string]*infrav1.NutanixCredentialReference{
		"by leaving the credentials out": nil,
		"by naming their Secret":         {Kind: "Secret", Namespace: "provider", Name: "default"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.central().CredentialRef = ref
			f.startWithDefault(map[string]string{"credentials": login, "endpoint": "prism.invalid:9440"})
			f.Expect(f.available().Reason).To(Equal(infrav1.NotConfiguredReason))
			f.Expect(f.prism.Requests()).To(BeEmpty())
		})
	}
}

func TestAMachinesOwnCredentialsGoToTheDefaultAddressOnlyIfTheyMay(t *testing.T) {
	f := newFixture(t)
	f.cluster.Spec.PrismCentral = nil
	elsewhere := &corev1.Secret{ObjectMeta: named("elsewhere"), Data: map[string][]byte{"credentials": []byte(login), "endpoint": []byte("prism.invalid:9440")}}
	f.startWithDefault(map[string]string{"credentials": strings.Replace(login, prismsim.Password, "stale", 1), "endpoint": f.endpoint()}, elsewhere)
	f.Expect(f.r.Config.Account(t.Context(), f.cluster, &infrav1.LocalReference{Name: "elsewhere"})).Error().To(MatchError(ContainSubstring("are not for")))

	own, err := f.r.Config.Account(t.Context(), f.cluster, &infrav1.LocalReference{Name: "credentials"})
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(own.RecentClusters(t.Context(), 0)).NotTo(BeEmpty())
}

func TestADefaultAddressThatIsWrongIsNamedAndNotQuoted(t *testing.T) {
	for _, endpoint := range []string{"https://admin:hunter2@prism.invalid", "prism.invalid:hunter2", "prism.invalid:0", "prism.invalid/hunter2", "prism.central.placeholder.address"} {
		f := newFixture(t)
		f.cluster.Spec.PrismCentral = nil
		f.startWithDefault(map[string]string{"credentials": login, "endpoint": endpoint})
		f.Expect(f.available()).To(And(HaveField("Reason", infrav1.NotConfiguredReason),
			HaveField("Message", And(HavePrefix("Secret provider/default: key endpoint"), Not(ContainSubstring("hunter2"))))), endpoint)
	}
}
