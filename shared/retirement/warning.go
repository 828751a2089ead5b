package retirement

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

// warning is what the table says of the other warnings around one. Its methods report false for nil.
type warning struct {
	storm.Warning
	earlier *future[storm.Earlier]
	// counted is set for a warning in a storm, and gives how many the whole stack has had lately.
	counted *future[int]
}

// startWarning stores a warning as its group's latest, unless that has begun already.
func (s *Service) startWarning(ctx context.Context, r *reads, n event.Notice, e record.Entry) {
	if r.warning != nil || e.Group == "" || !e.Permit(s.Settings).Allows(group.Record) {
		return
	}
	w := storm.Warning{InstanceID: r.id, Offering: fmt.Sprintln(n.Cause, e.Type, e.Zone), At: s.Clock.Now()}
	r.warning = &warning{Warning: w, earlier: start(time.Time{}, func() (storm.Earlier, error) { return s.Store.SwapWarning(ctx, e.Group, w) })}
}

// inStorm reports whether the warning is known, within d, to be part of a storm.
func (w *warning) inStorm(d time.Duration) bool {
	if w == nil {
		return false
	}
	earlier, err := w.earlier.within(d)
	return err == nil && w.Follows(earlier)
}

// marked reports whether an earlier warning of the storm is known to have marked the same offering.
func (w *warning) marked() bool { return w.inStorm(0) && w.Repeats(w.earlier.value) }

// crowded reports whether so many warnings are known to have come that no pass should keep its function.
func (w *warning) crowded(now time.Time) bool {
	if w == nil || w.counted == nil {
		return false
	}
	n, err := w.counted.await(now, false)
	return n > storm.Crowd || errors.Is(err, retry.ErrThrottled)
}
