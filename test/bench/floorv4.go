package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/capibridge/capibridge/test/prismsim"
)

// smallestRate is how many VMs a second the smallest Prism Central creates through v4, and how many it powers on.
const smallestRate = 5

const v4VMRequest = `{"name":"floor-%d","cluster":{"extId":%q},"numSockets":4,"memorySizeBytes":17179869184,
"nics":[{"networkInfo":{"subnet":{"extId":%q}}}],"disks":[{"backingInfo":{"$objectType":"vmm.v4.ahv.config.VmDisk",
"dataSource":{"reference":{"$objectType":"vmm.v4.ahv.config.ImageReference","imageExtId":%q}}}}]}`

// measureV4Floor times the creation of n VMs on the smallest Prism Central, until all have addresses. Each costs
// the three requests that v4 needs. The simulator says when a VM is made or has its address, so nothing is polled.
func measureV4Floor(ctx context.Context, profile prismsim.Profile, n int) (time.Duration, error) {
	prism, element, subnet, image := stockedPrism(prismsim.Options{Profile: profile, Size: prismsim.XSmall})
	server, err := prism.Listen("127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer server.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	endpoint := func() v4Endpoint {
		return v4Endpoint{server.Client(), server.URL + "/api/vmm/v4.1/ahv/config/vms", make(chan struct{}, smallestRate)}
	}
	create, read, powerOn := endpoint(), endpoint(), endpoint()

	events, start, addressed := prism.Watch(ctx), time.Now(), 0
	for i := range n {
		group.Go(func() error {
			_, err := create.send(ctx, http.MethodPost, "", "", fmt.Sprintf(v4VMRequest, i, element, subnet, image))
			return err
		})
	}
	for event := range events {
		if event.Type == prismsim.VMCreated {
			group.Go(func() error {
				etag, err := read.send(ctx, http.MethodGet, "/"+event.VM.UUID, "", "")
				if err == nil {
					_, err = powerOn.send(ctx, http.MethodPost, "/"+event.VM.UUID+"/$actions/power-on", etag, "")
				}
				return err
			})
		}
		if event.Type == prismsim.VMAddressed {
			if addressed++; addressed == n {
				return time.Since(start), group.Wait()
			}
		}
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return 0, context.Cause(ctx)
}

// v4Endpoint sends requests as fast as one endpoint's limit allows.
type v4Endpoint struct {
	http *http.Client
	url  string
	// turns holds one token for each request of the last second.
	turns chan struct{}
}

// send returns the reply's ETag.
func (e v4Endpoint) send(ctx context.Context, method, path, etag, body string) (string, error) {
	select {
	case e.turns <- struct{}{}:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	for {
		req, err := http.NewRequestWithContext(ctx, method, e.url+path, strings.NewReader(body))
		if err != nil {
			return "", err
		}
		req.SetBasicAuth(prismsim.Username, prismsim.Password)
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Ntnx-Request-Id", string(uuid.NewUUID()))
		req.Header.Set("If-Match", etag)
		sent := time.Now()
		resp, err := e.http.Do(req)
		if err != nil {
			return "", err
		}
		resp.Body.Close()
		if resp.StatusCode == http.StatusTooManyRequests {
			continue
		}
		time.AfterFunc(time.Second-time.Since(sent), func() { <-e.turns })
		if resp.StatusCode >= http.StatusMultipleChoices {
			return "", fmt.Errorf("%s %s: %s", method, req.URL.Path, resp.Status)
		}
		return resp.Header.Get("ETag"), nil
	}
}
