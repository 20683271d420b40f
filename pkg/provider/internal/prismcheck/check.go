// Package prismcheck settles, on a real Prism Central, what the provider takes on trust,
// and finds the permissions that an account lacks. It asks through the provider's own client.
package prismcheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

const (
	// requestsPerSecond leaves most of the account's limit to a provider that is running.
	requestsPerSecond = 5
	pollInterval      = time.Second
	// tries is how often a call is made before its lack of an answer is the result.
	tries = 4
	// longestPause is the longest that Prism Central is waited for when it is busy.
	longestPause = 30 * time.Second
)

// Options say what to check.
type Options struct {
	Account account.Config
	// CreateVM allows the one VM. Without it nothing is written.
	CreateVM bool
	// Element and Project place that VM, by name or UUID. Element can be empty if there is only one.
	Element, Project string

	Clock     clock.Clock
	Transport http.RoundTripper
	UserAgent string
	// Progress is told of the VM before it exists, so that its name outlives a kill.
	Progress io.Writer
}

// reader is the part of a dialect that cannot change anything.
type reader interface {
	Version() prism.Version
	Clusters(ctx context.Context) ([]prism.Cluster, error)
	Subnets(ctx context.Context) ([]prism.Subnet, error)
	Images(ctx context.Context) ([]prism.Image, error)
	Projects(ctx context.Context) ([]prism.Project, error)
	StorageContainers(ctx context.Context) ([]prism.StorageContainer, error)
	GPUs(ctx context.Context, element string) ([]prism.GPUStock, error)
	Category(ctx context.Context, key, value, project string) (prism.Category, error)
	VM(ctx context.Context, uuid string) (prism.VM, error)
	VMs(ctx context.Context, refs []prism.VMRef) ([]prism.VM, error)
	VMsByPrefix(ctx context.Context, prefix string) ([]prism.VM, error)
	UnfinishedTasks(ctx context.Context) ([]prism.Task, error)
}

// dialect is an API that Prism Central serves, and what has been read through it.
type dialect struct {
	reader
	// sample is a VM for filters to find, if there is one.
	sample *prism.VM
	images []prism.Image
	// freeGPUs counts whole devices, and is nil if they could not be read.
	freeGPUs map[gpuModel]int
}

type check struct {
	Options
	*findings
	traffic  *traffic
	dialects []*dialect
	clusters []prism.Cluster
}

// Run checks until it is done or the context ends. Either way it first deletes any VM that
// it made. It returns an error, and no report, only if it could not start.
func Run(ctx context.Context, o Options) (*Report, error) {
	c := &check{Options: o, findings: newFindings(o.Account), traffic: &traffic{next: o.Transport}}
	apis, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	c.tryReads(ctx)
	var vm *trial
	switch {
	case !o.CreateVM || ctx.Err() != nil:
	case len(c.elements()) == 0:
		c.unfinished = append(c.unfinished, "No VM was made: the account sees no connected Prism Element.")
	default:
		if vm, err = c.newTrial(ctx, apis); err != nil {
			return nil, err
		}
	}
	c.checkByReading(ctx)
	if c.unanswered != nil {
		c.unfinished = append(c.unfinished, "Some reads had no answer, starting with: "+c.clean(c.unanswered.Error())+".")
	}
	if vm != nil && ctx.Err() == nil {
		vm.run(ctx)
	}
	if ctx.Err() != nil {
		c.unfinished = append(c.unfinished, "It was interrupted.")
	}
	return c.report(), nil
}

// connect returns the dialects that are served. They share one session, as the provider's do.
func (c *check) connect(ctx context.Context) (served []prism.API, _ error) {
	pool := account.NewPool(account.Options{Clock: c.Clock, UserAgent: c.UserAgent, RequestsPerSecond: requestsPerSecond, Transport: c.traffic})
	var refusals []error
	for _, version := range []prism.Version{prism.V3, prism.V4} {
		config := c.Account
		if config.API != "" && config.API != version {
			c.skipped[version] = "only " + string(config.API) + " was asked for"
			continue
		}
		config.API = version
		acct, err := pool.Get(config)
		if err != nil {
			return nil, err
		}
		api, err := acct.API(ctx)
		if err != nil {
			return nil, err
		}
		page, err := ask(ctx, c, func() (prism.VMPage, error) { return api.VMPage(ctx, 0, 0) })
		switch {
		case errors.Is(err, prism.ErrUnauthorized):
			return nil, errors.New("the credentials were rejected; they were tried once, since failures can lock the account")
		case err != nil && (statusOf(err) == 0 || errors.Is(err, prism.ErrThrottled)):
			return nil, err
		case err != nil && !errors.Is(err, prism.ErrForbidden):
			c.skipped[version], refusals = string(version)+" is not served", append(refusals, fmt.Errorf("%s: %w", version, err))
			continue
		}
		c.permit(forAPI(version, viewVMV3, viewVMV4), version, err)
		c.dialects, served = append(c.dialects, &dialect{reader: api, sample: sampleOf(page.VMs)}), append(served, api)
	}
	if len(served) == 0 {
		return nil, fmt.Errorf("no API is served: %w", errors.Join(refusals...))
	}
	return served, nil
}

func (c *check) dialect(version prism.Version) *dialect {
	if i := slices.IndexFunc(c.dialects, func(d *dialect) bool { return d.Version() == version }); i >= 0 {
		return c.dialects[i]
	}
	return nil
}

func (c *check) elements() []prism.Cluster {
	return slices.DeleteFunc(slices.Clone(c.clusters), func(e prism.Cluster) bool { return e.Central || e.Disconnected })
}

// ask makes a call that is safe to repeat, again while Prism Central is busy or gives no answer.
func ask[T any](ctx context.Context, c *check, call func() (T, error)) (T, error) {
	result, err := retry(ctx, c, call, prism.ErrThrottled, prism.ErrUnavailable)
	if c.unanswered == nil && ctx.Err() == nil && err != nil && !isRefusal(err) && !errors.Is(err, prism.ErrForbidden) {
		c.unanswered = err
	}
	return result, err
}

func retry[T any](ctx context.Context, c *check, call func() (T, error), after ...error) (T, error) {
	for try := 1; ; try++ {
		result, err := call()
		failure, failed := errors.AsType[*prism.Error](err)
		if !failed || try == tries || !isAny(err, after...) || failure.RetryAfter > longestPause || !c.sleep(ctx, max(failure.RetryAfter, pollInterval)) {
			return result, err
		}
	}
}

// poll calls done until it is true, and says whether that came before the deadline and the context's end.
func (c *check) poll(ctx context.Context, deadline time.Time, done func() bool) bool {
	for !done() {
		if !c.Clock.Now().Before(deadline) || !c.sleep(ctx, pollInterval) {
			return false
		}
	}
	return true
}

// sleep returns false if the context has ended.
func (c *check) sleep(ctx context.Context, d time.Duration) bool {
	for ; d > 0 && ctx.Err() == nil; d -= pollInterval {
		c.Clock.Sleep(min(d, pollInterval))
	}
	return ctx.Err() == nil
}

func isAny(err error, classes ...error) bool {
	return slices.ContainsFunc(classes, func(class error) bool { return errors.Is(err, class) })
}

// isRefusal says whether Prism Central understood a call and will not do it, whoever asks and whenever.
func isRefusal(err error) bool {
	return isAny(err, prism.ErrInvalid, prism.ErrNotServed, prism.ErrNotFound)
}

// statusOf returns 0 if no reply came.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*prism.Error](err); ok {
		return failure.Status
	}
	return 0
}
