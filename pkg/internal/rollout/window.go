package rollout

import (
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // The image has no zone files.

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// NextOpening returns when a policy next allows a step. That is now if a window is open, or it has none.
func NextOpening(policy bridgev1.MachineRolloutPolicySpec, now time.Time) (next time.Time, _ error) {
	if len(policy.Windows) == 0 {
		return now, nil
	}
	zone, err := time.LoadLocation(policy.TimeZone)
	if err != nil {
		return next, fmt.Errorf("spec.timeZone: %w", err)
	}
	year, month, today := now.In(zone).Date()
	for i, w := range policy.Windows {
		start, startErr := time.Parse("15:04", w.Start)
		end, endErr := time.Parse("15:04", w.End)
		if startErr != nil || endErr != nil {
			return next, fmt.Errorf("spec.windows[%d]: start and end must be times such as 22:00", i)
		}
		overnight := 0
		if !end.After(start) {
			overnight = 1
		}
		// Yesterday's window may still be open.
		for day := today - 1; day <= today+7; day++ {
			weekday := bridgev1.Weekday(time.Date(year, month, day, 12, 0, 0, 0, zone).Weekday().String())
			opens := time.Date(year, month, day, start.Hour(), start.Minute(), 0, 0, zone)
			closes := time.Date(year, month, day+overnight, end.Hour(), end.Minute(), 0, 0, zone)
			switch {
			case len(w.Days) > 0 && !slices.Contains(w.Days, weekday), !now.Before(closes):
			case !now.Before(opens):
				return now, nil
			case next.IsZero() || opens.Before(next):
				next = opens
			}
		}
	}
	return next, nil
}
