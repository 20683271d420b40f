package sandbox_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/sandbox"
)

// Under this name, the test binary stands in for OpenShift's Nutanix machine controller, which is not a Go module.
const standIn = "machine-controller-manager"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == standIn {
		log.Fatal(runStandIn(context.Background()))
	}
	m.Run()
}

func linkStandIn(t *testing.T) string {
	self, err := os.Executable()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	path := filepath.Join(t.TempDir(), standIn)
	NewWithT(t).Expect(os.Symlink(self, path)).To(Succeed())
	return path
}

// runStandIn takes the real one's flags, finds the cluster and Prism as it does, and prints what it found.
func runStandIn(ctx context.Context) error {
	flags := flag.NewFlagSet(standIn, flag.ExitOnError)
	namespace, gates, health := flags.String("namespace", "", ""), flags.String("feature-gates", "", ""), flags.String("health-addr", "", "")
	flags.String("metrics-bind-address", "", "")
	_ = flags.Parse(os.Args[1:])

	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	c, err := client.New(config, client.Options{Scheme: sandbox.Scheme})
	if err != nil {
		return err
	}
	self, infra := &authenticationv1.SelfSubjectReview{}, &configv1.Infrastructure{}
	if err := c.Create(ctx, self); err != nil {
		return err
	}
	if err := c.Get(ctx, client.ObjectKey{Name: "cluster"}, infra); err != nil {
		return err
	}
	prism := infra.Spec.PlatformSpec.Nutanix.PrismCentral
	response, err := http.Get(fmt.Sprintf("https://%s:%d/api/nutanix/v3/users/me", prism.Address, prism.Port))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	fmt.Println(*namespace, *gates, self.Status.UserInfo.Username, response.StatusCode)
	return http.ListenAndServe(*health, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}
