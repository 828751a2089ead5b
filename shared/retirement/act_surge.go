package retirement

import (
	"context"
	"errors"

	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// surge makes sure that desired capacity includes the member's replacement.
func (p *pass) surge(ctx context.Context) error { return p.withGroup(ctx, 0, p.surgeHeld) }

func (p *pass) surgeHeld(ctx context.Context, h *ledger.Held) error {
	defer func() { p.surged, p.ledger = h.Group, h.Ledger }()
	p.record, p.notYet = p.journal.view(), ""
	// If the owner has resized the group since, it no longer has a member too many.
	if p.plan.Mode == record.Planned && p.record.HasCause(event.Surplus) && h.Owed(p.entry.ID) == 0 && !p.record.Work.Standby {
		_, err := p.journal.claim(ctx, func(r *record.Record) bool {
			return r.Withdraw(func(c event.Cause) bool { return c == event.Surplus })
		})
		return errors.Join(err, p.waitFor("its release"))
	}
	p.lastSurgeFailed = p.surgeFailed(ctx, h)
	if raise, waiting := p.decideSurge(h); !raise {
		return p.waitFor(waiting)
	}
	if claimed, err := p.claimSurge(ctx); !claimed {
		return err
	}
	return p.addMember(ctx, h)
}

// claimSurge reports whether the member may surge. Once standby is claimed there is nothing to wait for: standby brings the replacement.
func (p *pass) claimSurge(ctx context.Context) (bool, error) {
	claimed, err := p.claimIn(ctx, p.plan.Mode, func(r *record.Record) bool {
		if r.Work.Standby || steering(r.Work, p.Clock.Now()) { // An overlapping pass may have begun that.
			return false
		}
		r.Work.Surges = max(r.Work.Surges, 1)
		return true
	})
	if !claimed {
		return false, p.unlessOvertaken(p.journal.view().Work.Standby, err)
	}
	return true, nil
}

// surgeUrgently surges for an urgent retirement whose standby is deferred.
func (p *pass) surgeUrgently(ctx context.Context) error {
	if p.ruledOutByEC2() {
		return nil
	}
	if p.leftToScaleDown() {
		return p.waitFor(awaitsScaleDown)
	}
	ctx, cancel := p.withPassDeadline(ctx)
	defer cancel()
	if err := p.checkPausesForStandby(ctx); err != nil {
		return err
	}
	if !p.membersKnown() {
		if err := p.readGroup(ctx); err != nil {
			return err
		}
	}
	if !p.needsStandby() {
		return nil
	}
	surge := p.surge
	if p.joinsStorm() {
		surge = p.surgeInStorm
	}
	if err := surge(ctx); !errors.Is(err, group.ErrRefused) && !errors.Is(err, errNoSurge) {
		return err
	}
	if p.inNodeGroup() {
		return nil // The termination after the drain brings the replacement.
	}
	return p.enterStandby(ctx) // Only standby can bring the replacement.
}

func (p *pass) raiseDesired(ctx context.Context, h *ledger.Held, member group.Member) error {
	err := p.raiseDesiredBy(ctx, h, member.Weight, member.Weight)
	if err == nil {
		p.noteSurge("", "raised the desired capacity of %s to %d", h.Name, h.Group.Desired)
	}
	return err
}

// raiseDesiredBy raises desired capacity by units, after which the member's surge is total.
func (p *pass) raiseDesiredBy(ctx context.Context, h *ledger.Held, units, total int) error {
	intent := ledger.Intent{InstanceID: p.entry.ID, Units: total, Desired: h.Group.Desired + units}
	if err := p.raiseMax(ctx, h, intent.Desired); err != nil {
		return err
	}
	return h.Change(ctx, intent, func() error { return p.Fleet.Resize(ctx, h.Name, &intent.Desired, nil) })
}

// raiseMax makes room for a desired capacity. It is a change of its own, so that the ledger knows of it whatever becomes of the surge.
func (p *pass) raiseMax(ctx context.Context, h *ledger.Held, desired int) error {
	if desired <= h.Group.Max {
		return nil
	}
	return h.Change(ctx, ledger.Intent{Desired: h.Group.Desired, Max: desired}, func() error { return p.setMax(ctx, h, desired) })
}

// setMax puts a refusal on the timeline, where doctor finds it.
func (p *pass) setMax(ctx context.Context, h *ledger.Held, size int) error {
	err := p.Fleet.Resize(ctx, h.Name, nil, &size)
	if errors.Is(err, group.ErrRefused) {
		p.note(record.Refused, "%v", err)
	}
	return err
}

// noteSurge counts a surge, unless it repeats one that launched nothing. The replacement is "" if the group has yet to launch it.
func (p *pass) noteSurge(replacement, format string, args ...any) {
	now, repeats := p.Clock.Now(), p.lastSurgeFailed
	p.journal.laterEvenIfClosed(func(r *record.Record) bool {
		if !r.Work.LastSurge.IsZero() && !repeats {
			r.Work.Surges++
		}
		r.Work.LastSurge, r.Replacement = now, replacement
		return true
	})
	p.note(record.Surged, format, args...)
}

// restoreMax puts the owner's maximum back once no surge needs a higher one.
func (p *pass) restoreMax(ctx context.Context, h *ledger.Held) error {
	if h.RaisedMax == 0 || len(h.Surges) > 0 {
		return nil
	}
	// A lower maximum would lower a desired capacity that the owner has raised.
	if size := max(h.OwnerMax, h.Group.Desired); size != h.Group.Max {
		if err := p.setMax(ctx, h, size); errors.Is(err, group.ErrRefused) {
			return nil // It must not hold up the retirement. The next one in the group tries again.
		} else if err != nil {
			return err
		}
	}
	h.RaisedMax = 0
	return nil
}
