package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/capibridge/capibridge/test/prismsim"
)

// bareClient does the least that Prism allows: it knows every UUID, sends one
// v3 request for each VM, all at once, and polls one list.
type bareClient struct {
	http    *http.Client
	url     string
	limiter *rate.Limiter
}

const vmRequest = `{"metadata":{"kind":"vm"},"spec":{"name":"floor-%d","cluster_reference":{"kind":"cluster","uuid":%q},"resources":{
"power_state":"ON","num_sockets":4,"memory_size_mib":16384,"nic_list":[{"subnet_reference":{"kind":"subnet","uuid":%q}}],
"disk_list":[{"disk_size_mib":122880,"data_source_reference":{"kind":"image","uuid":%q}}]}}}`

// stockedPrism returns a simulator, and the UUIDs of what a VM needs.
func stockedPrism(o prismsim.Options) (prism *prismsim.Sim, element, subnet, image string) {
	prism = prismsim.New(o)
	element = prism.AddCluster(prismsim.Cluster{Name: "element"}).UUID
	return prism, element, prism.AddSubnet(prismsim.Subnet{Name: "subnet"}).UUID, prism.AddImage(prismsim.Image{Name: "image"}).UUID
}

// measureFloor times the creation of n VMs, until all have addresses, and then
// their deletion. A limit of zero is none.
func measureFloor(ctx context.Context, profile prismsim.Profile, n, limit int) (create, remove time.Duration, err error) {
	prism, element, subnet, image := stockedPrism(prismsim.Options{Profile: profile, RateLimit: limit})
	server, err := prism.Listen("127.0.0.1:0")
	if err != nil {
		return 0, 0, err
	}
	defer server.Close()
	c := bareClient{server.Client(), server.URL + "/api/nutanix/v3/vms", rate.NewLimiter(rate.Inf, 0)}
	if limit > 0 {
		c.limiter = rate.NewLimiter(rate.Limit(limit), limit)
	}

	create, err = c.race(ctx, n, func(_, addressed int) bool { return addressed == n }, func(i int) (method, path, body string) {
		return http.MethodPost, "", fmt.Sprintf(vmRequest, i, element, subnet, image)
	})
	if err != nil {
		return 0, 0, err
	}
	vms := prism.VMs()
	remove, err = c.race(ctx, n, func(listed, _ int) bool { return listed == 0 }, func(i int) (method, path, body string) {
		return http.MethodDelete, "/" + vms[i].UUID, ""
	})
	return create, remove, err
}

func (c bareClient) race(ctx context.Context, n int, done func(listed, addressed int) bool, request func(int) (method, path, body string)) (time.Duration, error) {
	start := time.Now()
	var group errgroup.Group
	for i := range n {
		group.Go(func() error {
			method, path, body := request(i)
			_, err := c.send(ctx, method, path, body)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	for {
		data, err := c.send(ctx, http.MethodPost, "/list", `{"length":500}`)
		if err != nil {
			return 0, err
		}
		listed, addressed, err := countVMs(data)
		if err != nil || done(listed, addressed) {
			return time.Since(start), err
		}
	}
}

func countVMs(data []byte) (listed, addressed int, err error) {
	var list struct {
		Entities []struct {
			Status struct {
				Resources struct {
					NICs []struct {
						Addresses []json.RawMessage `json:"ip_endpoint_list"`
					} `json:"nic_list"`
				}
			}
		}
	}
	err = json.Unmarshal(data, &list)
	for _, vm := range list.Entities {
		if nics := vm.Status.Resources.NICs; len(nics) > 0 && len(nics[0].Addresses) > 0 {
			addressed++
		}
	}
	return len(list.Entities), addressed, err
}

func (c bareClient) send(ctx context.Context, method, path, body string) ([]byte, error) {
	for {
		if err := c.limiter.Wait(ctx); err != nil {
			return nil, err
		}
		req, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewBufferString(body))
		if err != nil {
			return nil, err
		}
		req.SetBasicAuth(prismsim.Username, prismsim.Password)
		req.Header.Set("Content-Type", "application/json")
		resp, err := c.http.Do(req)
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		switch {
		case resp.StatusCode == http.StatusTooManyRequests:
		case resp.StatusCode >= http.StatusMultipleChoices:
			return nil, fmt.Errorf("%s %s: %s: %s", method, req.URL.Path, resp.Status, data)
		default:
			return data, err
		}
	}
}
