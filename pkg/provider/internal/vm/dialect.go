package vm

import (
	"bytes"
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// failuresBeforeV3 is how many attempts may fail before v3 gets every other one.
const failuresBeforeV3 = 2

// chooseAPI settles which dialect creates the VM: the account's, unless that is v4 and may not do the job.
func (r *resolver) chooseAPI(ctx context.Context, spec prism.VMSpec, element prism.Cluster) {
	if r.err != nil {
		return
	}
	var api prism.API
	if api, r.err = r.acct.API(ctx); r.err != nil {
		return
	}
	if r.api = api.Version(); r.api == prism.V3 {
		return
	}
	obstacle := v4Obstacle(spec, element)
	wrongUserData := element.WantsCloudConfig() && len(spec.UserData) > 0 && !bytes.HasPrefix(spec.UserData, []byte("#cloud-config"))
	if obstacle == "" && !wrongUserData && !r.v4HasFailed && !r.acct.PrefersV3(element.UUID) {
		return
	}
	var hasV3 bool
	if hasV3, r.err = r.acct.Speaks(ctx, prism.V3); hasV3 {
		r.api = prism.V3
	} else if obstacle != "" {
		r.add("API v4", "%s, and API v3 is not allowed or not served", obstacle)
	}
}

// v4Obstacle says why v4 is certain to refuse a VM, if it is.
func v4Obstacle(spec prism.VMSpec, element prism.Cluster) string {
	switch {
	case element.PredatesV4():
		return tooOld(element)
	case utf8.RuneCountInString(spec.Name) > prism.MaxV4Name:
		return fmt.Sprintf("the Machine's name is longer than %d characters", prism.MaxV4Name)
	}
	return ""
}

func tooOld(element prism.Cluster) string {
	return fmt.Sprintf("Prism Element %s runs AOS %s, which is older than 6.8", element.Name, element.Version)
}
