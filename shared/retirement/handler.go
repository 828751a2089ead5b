package retirement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover-fleet/drover/shared/capacity"
	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/parallel"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

// parallelNotices bounds the instances of one event that are handled at once.
// The instances of a larger event leave their first pass to their executions.
const parallelNotices = 20

// claimHeadStart is how long a warning's record waits for the claim of standby, so that one write does for both.
const claimHeadStart = 200 * time.Millisecond

// Handle takes in one EventBridge event. After an error the event must be
// delivered again, except that a *event.MalformedError will never go away.
func (s *Service) Handle(ctx context.Context, e []byte) (Response, error) {
	meaning, err := event.Parse(e)
	if err != nil {
		s.Metrics.Count("MalformedEvents", 1)
		return Response{}, err
	}
	if !meaning.Issued.IsZero() {
		meaning.Ignored = ignore("other-event", "a failed launch is capacity-tracker's")
	}
	if meaning.Ignored != nil {
		return Response{Results: []Result{s.count(ctx, ignored(meaning.Ignored))}}, nil
	}
	if id := meaning.Running; id != "" {
		result, err := s.indexStarted(ctx, id)
		if err != nil {
			return Response{}, fmt.Errorf("index %s: %w", id, err)
		}
		result.InstanceID = id
		return Response{Results: []Result{s.count(ctx, result)}}, nil
	}
	results := make([]Result, len(meaning.Notices))
	errs := parallel.Each(meaning.Notices, parallelNotices, func(i int, n event.Notice) (err error) {
		if results[i], err = s.handleNotice(ctx, n, len(results) <= parallelNotices); err == nil {
			s.count(ctx, results[i])
		}
		return err
	})
	return Response{Results: results}, errors.Join(errs...)
}

// handleNotice is receive, with the notice named in the result or the error.
func (s *Service) handleNotice(ctx context.Context, n event.Notice, firstPass bool) (Result, error) {
	result, err := s.receive(ctx, n, firstPass)
	if err != nil {
		return Result{}, fmt.Errorf("%s of %s: %w", n.Cause, n.InstanceID, err)
	}
	result.InstanceID, result.Cause = n.InstanceID, n.Cause
	return result, nil
}

// receive records a notice, starts its execution and, if asked, runs the first pass.
func (s *Service) receive(ctx context.Context, n event.Notice, firstPass bool) (result Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchFor := firstWatchOf(n, s.Clock.Now())
	first := s.startLoad(ctx, n.InstanceID, n.Cause.Urgent())
	if firstPass {
		if result, handled, err := s.followTermination(ctx, n, first); handled {
			return result, err
		}
	}
	in, err := s.identifyInTime(ctx, n, first)
	if err != nil {
		return Result{}, err
	}
	releaseHook := func() error { return s.releaseUnusedHook(ctx, n, in) }
	if in.ignored != nil {
		return ignored(in.ignored), releaseHook()
	}
	if !in.entry.Permit(s.Settings).Allows(group.UrgentWork) {
		err := parallel.All(releaseHook, func() (err error) { result, err = s.preview(ctx, in, n); return err })
		return result, err
	}

	if in.crowded = watchFor == firstWatch && in.reads.warning.crowded(s.Clock.Now()); in.crowded {
		watchFor = 0
	}
	j := s.admit(in, n, firstPass, watchFor)
	rec := j.view()
	if !rec.Open() && !n.Withdrawn {
		return ignored(ignore(alreadyEnded, "the retirement of %s has ended as %s", n.InstanceID, rec.Outcome)), releaseHook()
	}
	plan := record.Plan{Mode: record.None}
	if rec.Open() {
		plan = rec.Plan(s.Clock.Now(), s.Settings)
	}
	mode := plan.Mode
	result = Result{Action: Recorded, Detail: string(mode)}
	if plan.AwaitsWindow {
		result.Reason, result.Starts = AwaitsWindow, plan.Changes
	}
	if mode == record.Urgent || mode == record.Planned {
		result.Action = Retiring
	}
	if mode == record.Urgent && firstPass && !n.Cause.Traits().SentOnce {
		err := s.drainWhileSaving(ctx, j, in, n, watchFor)
		if rec = j.view(); err == nil && rec.Outcome == record.Removed && !rec.Hook.Released.Equal(n.Issued) {
			err = releaseHook() // The record was closed before the notice could be added.
		}
		return result, err
	}
	if err = s.save(ctx, j, in, n); err == nil && firstPass {
		s.firstPass(ctx, j, in.reads, watchFor)
	}
	return result, err
}

// firstWatchOf is how long the handler's pass on a notice watches. Lambda does not tell
// a handler that it was throttled, so a warning that arrives late is taken as the sign.
func firstWatchOf(n event.Notice, now time.Time) time.Duration {
	switch {
	case !n.Cause.Traits().Warning:
		return watch
	case now.Sub(n.Issued) > watch:
		return 0
	default:
		return firstWatch
	}
}

// admit returns a journal in which the notice has been added to the record, and is not written yet.
func (s *Service) admit(in intake, n event.Notice, firstPass bool, watchFor time.Duration) *journal {
	now := s.Clock.Now()
	if n.Cause == event.ScaleIn {
		n.Deadline = n.Issued.Add(s.Settings.With(in.entry.Overrides).ScaleInLimit())
	}
	if !n.Cause.Urgent() && n.Deadline.Before(now) {
		n.Deadline = time.Time{} // Maintenance that has started is no reason to override a PDB.
	}
	j := s.newJournal(n.InstanceID, in.record)
	j.fresh = in.loaded
	inStorm := in.reads.warning.inStorm(0)
	j.laterEvenIfClosed(func(r *record.Record) bool {
		restarted, before := r.Generation > 0 && r.NoteRestart(in.instance), r.Generation
		admitted := r.Admit(in.entry, n, now)
		if admitted {
			r.Instance.Overrides, r.Storm = in.entry.Overrides, r.Storm || inStorm
		}
		switch { // The execution's first wait is as long as the handler's watch.
		case r.Generation == before:
		case !firstPass:
			r.Prompt = r.Generation
		case in.crowded:
			r.Crowded = r.Generation
		case watchFor == 0:
			r.Late = r.Generation
		case watchFor == firstWatch:
			r.Watched = r.Generation
		}
		return admitted || restarted
	})
	return j
}

// drainWhileSaving runs the first pass beside the writes instead of after them. For as
// long as the writes keep failing no execution will take over, so it runs more passes itself.
func (s *Service) drainWhileSaving(ctx context.Context, j *journal, in intake, n event.Notice, watchFor time.Duration) error {
	headStart, endHeadStart := context.WithTimeout(ctx, claimHeadStart)
	defer endHeadStart()
	if n.Cause.Traits().Warning && !in.record.Open() {
		j.afterNextWrite(endHeadStart)
	} else {
		endHeadStart()
	}
	saved := start(time.Time{}, func() (struct{}, error) {
		<-headStart.Done()
		var last error
		return struct{}{}, retry.Policy{Wait: s.pauseIn(ctx)}.Do(func() error {
			err := s.save(ctx, j, in, n)
			if err != nil && ctx.Err() != nil { // The try before says why the time ran out.
				return cmp.Or(last, err)
			}
			last = err
			if err != nil {
				s.Log.WarnContext(ctx, "retrying the writes of an urgent notice", "instance", n.InstanceID, "err", err)
			}
			return err
		})
	})
	handover := s.Clock.Now().Add(max(watchFor, shortestWait))
	for r := in.reads; ; r = s.startReads(ctx, n.InstanceID, j.view()) {
		passed := s.firstPass(ctx, j, r, watchFor)
		if endHeadStart(); !passed && s.Clock.Now().Before(handover) && s.Clock.Sleep(ctx, retryPause) == nil {
			continue // The execution is still in its first wait.
		}
		if saved.endsWithin(retryPause) {
			return saved.err
		}
	}
}

// firstPass runs a pass and reports whether it succeeded. If not, the execution tries again.
func (s *Service) firstPass(ctx context.Context, j *journal, r *reads, watchFor time.Duration) bool {
	_, err := s.runPass(ctx, j, r, watchFor)
	s.countFailure(ctx, j.id, err)
	return err == nil
}

// save makes every write that a notice calls for. It is safe to repeat.
func (s *Service) save(ctx context.Context, j *journal, in intake, n event.Notice) error {
	startExecution := s.startExecution
	if !in.record.Open() && j.openedAsViewed() { // A claim has written the notice, and the pass's progress can wait.
		startExecution = s.startWritten
	}
	return parallel.All(
		func() error { _, err := startExecution(ctx, j); return err },
		func() (err error) {
			if in.unindexed {
				err = s.Store.PutEntry(ctx, in.entry)
			}
			if in.reads.warning.marked() {
				return err
			}
			return errors.Join(err, s.markSpot(ctx, in.entry, n))
		},
	)
}

// markSpot marks the capacity that a spot interruption has shown to be short.
func (s *Service) markSpot(ctx context.Context, e record.Entry, n event.Notice) error {
	now := s.Clock.Now()
	mark := capacity.Mark{
		Scope:   capacity.Scope{InstanceType: e.Type, Market: capacity.Spot, Zone: e.Zone},
		Reason:  capacity.ReasonSpotInterruption,
		Expires: clock.Earliest(n.Issued, now).Add(capacity.DefaultLifetime),
	}
	if n.Cause != event.SpotInterruption || !mark.Live(now) || e.Type == "" || e.Zone == "" {
		return nil
	}
	return s.Store.PutMark(ctx, mark)
}

// releaseUnusedHook completes the hook of a scale-in that no pass will look after, so that it does not hold its group up.
func (s *Service) releaseUnusedHook(ctx context.Context, n event.Notice, in intake) error {
	if n.Cause != event.ScaleIn || in.keepHook || s.readOnly() {
		return nil
	}
	pauses, err := s.Store.Pauses(ctx)
	if err != nil {
		s.Log.WarnContext(ctx, "pauses not read", "err", err)
	}
	read := s.Fleet.GroupSettings
	if in.ignored != nil && in.ignored.Reason == alreadyEnded { // As for the members that a storm has killed in standby.
		read = s.settingsOf
	}
	g, err := groupOrNone(ctx, n.Group, read)
	if err != nil || !s.Settings.PermitGroup(g, cmp.Or(in.entry.Cluster, in.cluster)).Under(pauses).Allows(group.ReleaseHook) {
		return err
	}
	return s.releaseHookOf(ctx, n)
}

// releaseHookOf completes the hook that a scale-in waits at, unless that has been done.
func (s *Service) releaseHookOf(ctx context.Context, n event.Notice) error {
	if err := s.Fleet.ReleaseHook(ctx, n.Group, n.InstanceID); !errors.Is(err, group.ErrNotFound) {
		return err
	}
	return nil
}

// pauseIn is the wait of a retry.Policy between tries within one invocation.
func (s *Service) pauseIn(ctx context.Context) func() bool {
	return func() bool { return s.Clock.Sleep(ctx, retryPause) == nil }
}
