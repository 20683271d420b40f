package workerpool

import (
	"encoding/json"
	"fmt"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

const maxDeployments, maxBytes = 1024, 2 << 20

// Size adds up what pools become. A pool's settings are repeated for each of its
// failure domains, so a small file could otherwise ask for minutes of work.
type Size struct{ deployments, bytes int }

// Add fails once the pools are too many or too large.
func (s *Size) Add(pool bridgev1.WorkerPool, prism bridgev1.Prism) error {
	copies := max(1, len(pool.FailureDomains))
	if len(pool.FailureDomains)+len(pool.Subnets) == 0 {
		pool.Subnets = prism.Subnets
	}
	settings, err := json.Marshal(pool)
	if err != nil {
		return err
	}
	if s.deployments, s.bytes = s.deployments+copies, s.bytes+copies*len(settings); s.deployments > maxDeployments || s.bytes > maxBytes {
		return fmt.Errorf("the pools come to over %d MachineDeployments, or %d MiB of settings; give fewer", maxDeployments, maxBytes>>20)
	}
	return nil
}
