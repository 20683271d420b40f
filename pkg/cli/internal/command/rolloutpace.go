package command

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/intstr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// paceFlags is the pace that a command line asks for. What it leaves out is nil.
type paceFlags struct{ bridgev1.RolloutPace }

func (p *paceFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Func("max-surge", "How many machines the set may have beyond its replicas, as `N|N%`; by default the policy's or the pool's, or 1", func(text string) (err error) {
		p.MaxSurge, err = parseRolloutBudget(text)
		return err
	})
	flags.Func("max-unavailable", "How many of the replicas may be out of service, as `N|N%`; by default the policy's or the pool's, or 0", func(text string) (err error) {
		p.MaxUnavailable, err = parseRolloutBudget(text)
		return err
	})
	flags.Func("min-ready-seconds", "How many `seconds` a new Node must be Ready before an old one is drained; by default the policy's or the set's", func(text string) error {
		seconds, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return errors.New("use a whole number of seconds, such as 60")
		}
		p.MinReadySeconds = new(int32(seconds))
		return nil
	})
	flags.Func("progress-deadline", "The `duration` that one step may take before the rollout stalls; by default the policy's, or 30m", func(text string) error {
		deadline, err := time.ParseDuration(text)
		if err != nil || deadline < time.Second || deadline.Seconds() > math.MaxInt32 {
			return errors.New("use a duration of at least 1s, such as 45m")
		}
		p.ProgressDeadlineSeconds = new(int32(deadline.Seconds()))
		return nil
	})
}

func parseRolloutBudget(text string) (*intstr.IntOrString, error) {
	digits, percent := strings.CutSuffix(text, "%")
	switch n, err := strconv.ParseUint(digits, 10, 31); {
	case err != nil || percent && n > 100:
		return nil, errors.New("use a number of machines, such as 1, or a percentage from 0% to 100%")
	case percent:
		return new(intstr.FromString(strconv.FormatUint(n, 10) + "%")), nil
	default:
		return new(intstr.FromInt32(int32(n))), nil
	}
}

func allowsNone(budget *intstr.IntOrString) bool {
	return budget != nil && strings.TrimSuffix(budget.String(), "%") == "0"
}

var errNoBudget = usagef("with a surge of 0 and no machine unavailable, none could be replaced: give --max-surge 1, or --max-unavailable 1")

// over returns a rollout's own pace with the flags laid over it. What neither has will come from declared.
func (p paceFlags) over(own, declared bridgev1.RolloutPace) (bridgev1.RolloutPace, error) {
	pace := bridgev1.RolloutPace{
		MaxSurge: cmp.Or(p.MaxSurge, own.MaxSurge), MaxUnavailable: cmp.Or(p.MaxUnavailable, own.MaxUnavailable),
		MinReadySeconds: cmp.Or(p.MinReadySeconds, own.MinReadySeconds), ProgressDeadlineSeconds: cmp.Or(p.ProgressDeadlineSeconds, own.ProgressDeadlineSeconds),
	}
	unavailable := cmp.Or(pace.MaxUnavailable, declared.MaxUnavailable, new(intstr.FromInt32(0)))
	if allowsNone(cmp.Or(pace.MaxSurge, declared.MaxSurge)) && allowsNone(unavailable) {
		return pace, errNoBudget
	}
	if allowsNone(pace.MaxSurge) {
		// The schema judges a rollout without its policy.
		pace.MaxUnavailable = unavailable
	}
	return pace, nil
}
