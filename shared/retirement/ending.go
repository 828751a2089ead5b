package retirement

import (
	"context"
	"errors"

	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

// followTermination handles the three events that follow Drover's own termination of a drained member: its hook, shutting-down and
// terminated. They tell the record nothing, and its execution is awake. It reports false for any other notice, which takes the usual way.
func (s *Service) followTermination(ctx context.Context, n event.Notice, r *reads) (_ Result, handled bool, _ error) {
	if n.Cause != event.ScaleIn && n.Cause != event.InstanceTerminated {
		return Result{}, false, nil
	}
	stored, err := s.awaitStored(ctx, r, tableTimeout)
	rec := stored.record
	if err != nil || !rec.BeingTerminated() || n.ToWarmPool || !rec.Instance.Permit(s.Settings).Allows(group.UrgentWork) {
		return Result{}, false, nil //nolint:nilerr // The usual way copes with a table that fails.
	}
	result := Result{Action: Retiring, Detail: string(record.Urgent)}
	switch {
	case n.Cause == event.ScaleIn:
		err = s.releaseOwnHook(ctx, n, rec)
		// The usual way would only add calls to a throttled account. After any other failure it has the execution try again.
		return result, err == nil || errors.Is(err, retry.ErrThrottled), err
	case !n.ShuttingDown:
		j := s.newJournal(n.InstanceID, rec)
		r.maxAge = 0
		s.startInstanceRead(ctx, r, rec)
		s.startGroupRead(ctx, r, rec.Instance.Group)
		r.instance.endsWithin(watch) // A storm's shared answer can take longer than a pass waits for it, and nothing is left to drain.
		s.firstPass(ctx, j, r, watch)
		if j.view().Open() { // A new execution takes it from here, sooner than the current one would.
			return Result{}, false, nil
		}
	}
	return result, true, nil
}

// releaseOwnHook completes the hook of a member that Drover has drained and terminated.
func (s *Service) releaseOwnHook(ctx context.Context, n event.Notice, rec record.Record) error {
	brief, cancel := context.WithTimeout(ctx, tableTimeout)
	defer cancel()
	pauses, err := s.Store.Pauses(brief)
	if err != nil {
		return err
	}
	if !rec.Instance.Permit(s.Settings).Under(pauses).Allows(group.UrgentWork) {
		return errPaused
	}
	return s.releaseHookOf(ctx, n)
}
