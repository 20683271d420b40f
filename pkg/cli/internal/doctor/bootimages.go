package doctor

import (
	"context"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// checkBootImages makes only notes, so what it cannot read is no gap.
func (e *exam) checkBootImages(ctx context.Context) {
	if len(e.sets) == 0 || !e.snap.Fleet.Installed {
		return
	}
	images, err := fleet.ReadBootImages(ctx, e.reader.Client, e.snap.Fleet)
	if err != nil {
		e.add(bootImageUnknown, place{}, err.Error())
		return
	}
	for _, s := range e.sets {
		switch image := images.Report(s.Kind, s.Name); {
		case image == nil:
		case image.State == fleet.BootImageBehind:
			e.add(oldBootImage, s.place(), "new machines boot from "+image.Image+", and the release has RHCOS "+image.Release)
		case image.State == fleet.BootImageUnknown:
			e.add(bootImageUnknown, s.place(), image.Message)
		}
	}
}
