package retirement

import (
	"context"
	"errors"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// heartbeat keeps a member at the hook. It runs beside the whole pass, whatever that fails on.
func (p *pass) heartbeat(ctx context.Context) {
	rec, now := p.journal.view(), p.Clock.Now()
	n, atHook := rec.AtHook()
	due := func(h record.Hook) bool { return now.Sub(clock.Latest(h.Beat, n.Issued)) >= h.Interval()/2 }
	if !atHook || !due(rec.Hook) {
		return
	}
	ctx, cancel := p.withPassDeadline(ctx)
	defer cancel()
	if rec.Storm && rec.Hook.Limit() == 0 { // Most hooks outlast a warning with no heartbeat, and one member finds that out for all.
		if rec.Hook.LimitSeconds = p.sharedHookLimit(ctx); !due(rec.Hook) {
			p.noteHook(n, rec.Hook.Beat, rec.Hook.Limit())
			return
		}
	}
	err := p.Fleet.Heartbeat(ctx, n.Group, p.entry.ID)
	limit := rec.Hook.Limit()
	if err == nil && limit == 0 {
		limit, err = p.Fleet.HookLimit(ctx, n.Group)
	}
	switch {
	case errors.Is(err, group.ErrNotFound):
		p.hookEnded(n) // The hook has timed out, or somebody has completed it.
	case err != nil:
		p.log.WarnContext(ctx, "heartbeat failed", "err", err)
	default:
		p.noteHook(n, now, limit)
	}
}

// sharedHookLimit is in seconds. It is zero if the read fails, or takes so long that the heartbeat could come late.
func (p *pass) sharedHookLimit(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, sharedTagTimeout)
	defer cancel()
	limit, _ := p.sharedReads().HookLimit(ctx)
	return int(limit / time.Second)
}

func (p *pass) noteHook(n event.Notice, beat time.Time, limit time.Duration) {
	p.journal.later(func(r *record.Record) bool {
		r.Hook.Beat, r.Hook.LimitSeconds = beat, int(limit/time.Second)
		if held, ok := r.Notices[n.Source]; ok {
			r.SetHookDeadline(held, held.Deadline)
		}
		return true
	})
}

// releaseHook completes the lifecycle hook, if the group waits for it.
func (p *pass) releaseHook(ctx context.Context) error {
	n, atHook := p.journal.view().AtHook()
	if !atHook {
		return nil
	}
	err := p.Fleet.ReleaseHook(ctx, n.Group, p.entry.ID)
	if err != nil && !errors.Is(err, group.ErrNotFound) {
		return err
	}
	if p.hookEnded(n); err == nil && !p.dryRun() {
		p.note(record.HookReleased, "%s", p.decided.reason)
	}
	return nil
}

// forgetHook stops the heartbeats of a hook that Drover may no longer complete.
func (p *pass) forgetHook(context.Context) error {
	if n, atHook := p.record.AtHook(); atHook {
		p.hookEnded(n)
	}
	return nil
}

func (p *pass) hookEnded(n event.Notice) {
	p.journal.later(func(r *record.Record) bool { return n.Issued.After(r.Hook.Released) && set(&r.Hook.Released, n.Issued) })
}
