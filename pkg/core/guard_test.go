package core

import (
	"context"
	"errors"
	"net/http"
	"os"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

type accepting struct{}

func (accepting) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func sends(ctx context.Context, g *guard, method string) bool {
	request, _ := http.NewRequestWithContext(ctx, method, "https://api.invalid", nil)
	response, err := g.transport(accepting{}).RoundTrip(request)
	return err == nil && response.Body.Close() == nil
}

func failing(c client.WithWatch, err error) client.Client {
	return interceptor.NewClient(c, interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return err },
		Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
			return err
		},
		Apply: func(context.Context, client.WithWatch, runtime.ApplyConfiguration, ...client.ApplyOption) error {
			return err
		},
	})
}

var (
	errTimeout   = apierrors.NewTimeoutError("slow", 0)
	errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	errNotFound  = apierrors.NewNotFound(schema.GroupResource{}, "")
)

func TestAFailureStopsTheWritesOfItsReconcileAlone(t *testing.T) {
	list := func(ctx context.Context, c *setClient) error { return c.List(ctx, &clusterv1.ClusterList{}) }
	members := func(ctx context.Context, c *setClient) error { _, err := listFor(ctx, NewWithT(t), c); return err }
	adopt := func(ctx context.Context, c *setClient) error { return c.Patch(ctx, &clusterv1.Machine{}, client.Merge) }
	create := func(ctx context.Context, c *setClient) error { return c.Apply(ctx, nil) }
	for name, test := range map[string]struct {
		call  func(context.Context, *setClient) error
		err   error
		stops bool
	}{
		"a read times out":               {list, errTimeout, true},
		"a read is forbidden":            {list, errForbidden, true},
		"something is not there":         {list, errNotFound, false},
		"a set's Machines are not there": {members, errNotFound, true},
		"an adoption fails":              {adopt, errForbidden, true},
		"a creation's reply is lost":     {create, errTimeout, true},
		"a creation is refused":          {create, errForbidden, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, broken := NewWithT(t), failing(fakeClient(setOf(1)), test.err)
			c := &setClient{readers: readersOf(broken, broken)}
			ctx, end := context.WithCancel(inReconcile(t))
			g.Expect(test.call(ctx, c)).NotTo(Succeed())
			for _, method := range []string{http.MethodPost, http.MethodPatch, http.MethodPut, http.MethodDelete} {
				g.Expect(sends(ctx, c.guard, method)).To(Equal(!test.stops), method)
				g.Expect(sends(inReconcile(t), c.guard, method)).To(BeTrue(), "another reconcile")
				g.Expect(sends(t.Context(), c.guard, method)).To(BeTrue(), "no reconcile")
			}
			g.Expect(sends(ctx, c.guard, http.MethodGet)).To(BeTrue())
			end()
			g.Eventually(func() bool { _, kept := c.guard.reconciles.Load(c.guard.idOf(ctx)); return kept }).Should(BeFalse())
		})
	}
}

func TestTheClientsWereCheckedAgainstThisClusterAPI(t *testing.T) {
	g := NewWithT(t)
	modules, err := os.ReadFile("../../go.mod")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(modules)).To(MatchRegexp(`(?m)^\s*sigs.k8s.io/cluster-api v1\.14\.2$`),
		`go through "Raising Cluster API's version" in docs/architecture.md, and then change this version`)
}
