package prismcheck

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

type gpuModel struct {
	element  string
	deviceID int64
}

// tryReads makes each read that the provider does, to learn which the account may.
func (c *check) tryReads(ctx context.Context) {
	for _, d := range c.dialects {
		clusters, err := ask(ctx, c, func() ([]prism.Cluster, error) { return d.Clusters(ctx) })
		if c.tried(viewCluster, d, err) {
			c.clusters = clusters
			c.checkReleases(d, clusters)
		}
		_, err = ask(ctx, c, func() ([]prism.Subnet, error) { return d.Subnets(ctx) })
		c.tried(viewSubnet, d, err)
		d.images, err = ask(ctx, c, func() ([]prism.Image, error) { return d.Images(ctx) })
		c.tried(viewImage, d, err)
		_, err = ask(ctx, c, func() ([]prism.Project, error) { return d.Projects(ctx) })
		c.permit(viewProject, d.Version(), err)
		c.tryCategory(ctx, d)
		c.tryContainers(ctx, d)
		c.tryGPUs(ctx, d)
	}
}

// tried notes what a read says of its permission and of its endpoint, and whether it worked.
func (c *check) tried(p *permission, d *dialect, err error) bool {
	c.permit(p, d.Version(), err)
	if d.Version() == v4 && errors.Is(err, prism.ErrNotServed) {
		c.settle(v4Versions, v4, Broken, "%v", err)
	}
	return err == nil
}

func (c *check) tryCategory(ctx context.Context, d *dialect) {
	_, err := ask(ctx, c, func() (prism.Category, error) { return d.Category(ctx, newName(), "absent", "") })
	if d.Version() == v3 && isAny(err, prism.ErrNotServed, prism.ErrInvalid) {
		c.settle(notFound, v3, Broken, "for a category that does not exist: %v", err)
	}
	if errors.Is(err, prism.ErrNotFound) {
		err = nil
	}
	c.tried(forAPI(d.Version(), viewCategoryV3, viewCategoryV4), d, err)
}

func (c *check) tryContainers(ctx context.Context, d *dialect) {
	found, err := ask(ctx, c, func() ([]prism.StorageContainer, error) { return d.StorageContainers(ctx) })
	c.tried(viewContainer, d, err)
	switch {
	case d.Version() != v3:
	case err != nil:
		c.settleByError(containerGroups, v3, err)
	case len(found) > 0:
		lacking := count(found, func(s prism.StorageContainer) bool { return s.Name == "" || s.Element == "" })
		c.settle(containerGroups, v3, holdsIf(lacking == 0), "%d of %d have a name and an Element", len(found)-lacking, len(found))
	}
}

func (c *check) tryGPUs(ctx context.Context, d *dialect) {
	free := map[gpuModel]int{}
	for _, element := range c.elements() {
		stock, err := ask(ctx, c, func() ([]prism.GPUStock, error) { return d.GPUs(ctx, element.UUID) })
		if !c.tried(forAPI(d.Version(), viewHost, viewGPUs), d, err) {
			return
		}
		for _, s := range stock {
			// v3 does not say how many shares of a virtual GPU are left.
			if s.Mode != "VIRTUAL" {
				free[gpuModel{element.UUID, s.DeviceID}] += s.Free
			}
		}
	}
	d.freeGPUs = free
}

// checkByReading settles what needs no VM of our own.
func (c *check) checkByReading(ctx context.Context) {
	for _, d := range c.dialects {
		c.checkNotFound(ctx, d)
		c.checkFilters(ctx, d)
	}
	if d := c.dialect(v4); d != nil {
		c.checkUnfinishedTasks(ctx, d)
	}
	c.checkV4Versions()
	c.compareImages()
	c.compareGPUs()
	c.checkTraffic()
}

func (c *check) checkNotFound(ctx context.Context, d *dialect) {
	mayRead := false
	if d.sample != nil {
		_, err := ask(ctx, c, func() (prism.VM, error) { return d.VM(ctx, d.sample.UUID) })
		c.permit(forAPI(d.Version(), viewVMV3, viewVMV4), d.Version(), err)
		mayRead = err == nil
	}
	_, err := ask(ctx, c, func() (prism.VM, error) { return d.VM(ctx, uuid.NewString()) })
	switch {
	case errors.Is(err, prism.ErrNotFound):
		c.settle(notFound, d.Version(), Holds, "")
	case isRefusal(err), mayRead && errors.Is(err, prism.ErrForbidden):
		c.settle(notFound, d.Version(), Broken, "for a VM that does not exist: %v", err)
	default:
		c.settle(notFound, d.Version(), NotChecked, "%v", err)
	}
}

func (c *check) checkUnfinishedTasks(ctx context.Context, d *dialect) {
	tasks, err := ask(ctx, c, func() ([]prism.Task, error) { return d.UnfinishedTasks(ctx) })
	if !c.tried(viewTask, d, err) {
		c.settleByError(taskFilter, v4, err)
		return
	}
	finished := count(tasks, func(t prism.Task) bool { return t.State != prism.TaskRunning })
	c.settle(taskFilter, v4, holdsIf(finished == 0), "it gave %d tasks, %d of them finished", len(tasks), finished)
}

var releaseNumber = regexp.MustCompile(`(\d+)\.(\d+)`)

func (c *check) checkReleases(d *dialect, clusters []prism.Cluster) {
	elements := slices.DeleteFunc(slices.Clone(clusters), func(e prism.Cluster) bool { return e.Central || e.Disconnected })
	if len(elements) > 0 {
		known := count(elements, func(e prism.Cluster) bool { return releaseNumber.MatchString(e.Version) })
		c.settle(elementRelease, d.Version(), holdsIf(known == len(elements)), "%d of %d Elements say it", known, len(elements))
	}
}

func (c *check) checkV4Versions() {
	if c.dialect(v4) != nil {
		// A read that was denied, or had no answer, has shown nothing.
		if !slices.ContainsFunc([]*permission{viewVMV4, viewCluster, viewSubnet, viewImage, viewCategoryV4, viewTask}, func(p *permission) bool {
			return c.found[subject{p.name, v4}].Verdict != Granted
		}) {
			c.settle(v4Versions, v4, Holds, "volumes was not asked")
		}
		return
	}
	if c.Account.API == "" && slices.ContainsFunc(c.clusters, shouldServeV4) {
		c.settle(v4Versions, v4, Broken, "this release does not serve vmm v4.1")
	}
}

// shouldServeV4 says whether a cluster is a Prism Central from 7.3 on. Releases before 7 were named for their year.
func shouldServeV4(c prism.Cluster) bool {
	match := releaseNumber.FindStringSubmatch(c.Version)
	if match == nil || !c.Central {
		return false
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2])
	return major < 2000 && 100*major+minor >= 703
}

// compareImages holds what v4 implies of each image against v3, which gives a state, and lists no image before it is made.
func (c *check) compareImages() {
	stated, implied := c.dialect(v3), c.dialect(v4)
	if stated == nil || implied == nil || len(stated.images) == 0 || len(implied.images) == 0 {
		return
	}
	var unfinished, differing, unexplained int
	for _, image := range implied.images {
		ready := image.State == prism.StateComplete
		switch i := slices.IndexFunc(stated.images, func(other prism.Image) bool { return other.UUID == image.UUID }); {
		case i < 0 && ready:
			unexplained++
		case i >= 0 && ready != (stated.images[i].State == prism.StateComplete):
			differing++
		case !ready:
			unfinished++
		}
	}
	switch all := len(implied.images); {
	case differing > 0:
		c.settle(imageSize, v4, Broken, "v3 disagrees on %d of %d images", differing, all)
	case unexplained > 0:
		c.settle(imageSize, v4, NotChecked, "%d images have a size, and v3 does not list them", unexplained)
	case unfinished > 0:
		c.settle(imageSize, v4, Holds, "v3 agrees on all %d images, %d of them unfinished", all, unfinished)
	default:
		c.settle(imageSize, v4, NotChecked, "every ready image has a size, but no image is unfinished")
	}
}

func (c *check) compareGPUs() {
	byHost, byProfile := c.dialect(v3), c.dialect(v4)
	if byHost == nil || byProfile == nil || len(byHost.freeGPUs) == 0 || byProfile.freeGPUs == nil {
		return
	}
	differing := count(slices.Collect(maps.Keys(byHost.freeGPUs)), func(m gpuModel) bool { return byHost.freeGPUs[m] != byProfile.freeGPUs[m] })
	c.settle(gpuCount, v4, holdsIf(differing == 0), "v3's hosts agree on %d of %d models", len(byHost.freeGPUs)-differing, len(byHost.freeGPUs))
}

func count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
