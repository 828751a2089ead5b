package retirement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// returnSurge takes back a surge that standby did not. If the extra member has already launched, lowering
// desired capacity would let the group terminate any member undrained, so the newest is retired instead.
func (p *pass) returnSurge(ctx context.Context) error {
	if p.record.Work.Surges == 0 {
		return nil
	}
	if p.record.Storm && p.readLedger(ctx) == nil && p.ledger.NeedsNothingOf(p.entry.ID) { // That spares it a turn at the lock.
		return nil
	}
	return p.withGroup(ctx, 0, func(ctx context.Context, h *ledger.Held) error {
		work := p.journal.view().Work // Maintenance that is urgent from the start surges before it has a Began.
		return p.handBack(ctx, h, p.entry.ID, clock.Earliest(work.Began, work.LastSurge))
	})
}

// handBack takes back the surge that has the key holder in the ledger, and whose retirement began at that time.
func (p *pass) handBack(ctx context.Context, h *ledger.Held, holder string, began time.Time) error {
	switch units := h.Owed(holder); {
	case units == 0:
		delete(h.Surges, holder)
		return nil
	case !p.mayResize(h):
		p.leaveSurge(h, holder, units, began, "%s is not tagged "+group.ManagedTag+"=true, so its desired capacity stays %d higher until it is")
		return nil
	case h.Group.Capacity(func(m group.Member) bool { return m.Lifecycle.Active() }) >= h.Group.Desired:
		return p.retireNewest(ctx, h, holder, units, began)
	default:
		intent := ledger.Intent{InstanceID: holder, Desired: h.Group.Desired - units}
		if launched := h.Group.Active().Weight() - intent.Desired; launched > 0 { // Only part of the surge is still to launch.
			intent.Units, intent.Desired = launched, intent.Desired+launched
		}
		if err := h.Change(ctx, intent, func() error { return p.Fleet.Resize(ctx, h.Name, &intent.Desired, nil) }); err != nil || intent.Units == 0 {
			return err
		}
		return p.retireNewest(ctx, h, holder, intent.Units, began)
	}
}

// mayResize is false for a group that has lost its tag, which IAM lets no function change.
func (p *pass) mayResize(h *ledger.Held) bool { return p.permit.WithTags(h.Group.Tags).Ours() }

// leaveSurge keeps a surge in the ledger that cannot be handed back now. The reason takes the group's name and the units.
func (p *pass) leaveSurge(h *ledger.Held, holder string, units int, began time.Time, reason string) {
	left := cmp.Or(h.Surges[holder].Left, p.Clock.Now())
	delete(h.Surges, holder)
	if h.LeaveSpare(p.entry.ID, units, began, left); holder == p.entry.ID {
		p.note(record.SurgeLeft, reason, h.Name, units)
	}
}

// retireNewest moves the surge to the newest members whose weights fit it, and retires them as surplus.
func (p *pass) retireNewest(ctx context.Context, h *ledger.Held, holder string, units int, began time.Time) error {
	var ids []string
	for _, m := range h.Group.Members {
		if _, retiring := h.Surges[m.ID]; m.Lifecycle.Active() && !retiring {
			ids = append(ids, m.ID)
		}
	}
	candidates, err := p.Fleet.Instances(ctx, ids)
	if err != nil {
		return err
	}
	slices.SortStableFunc(candidates, func(a, b group.Instance) int { return b.Started.Compare(a.Started) })
	for _, i := range p.inOrderOfRemoval(ctx, h, holder, candidates, began) {
		// A member that the surge launched may go even if the group protects all new members.
		m, _ := h.Group.Member(i.ID)
		left := h.Surges[holder].Left
		launched := !i.Started.Before(began.Truncate(time.Second)) && (left.IsZero() || i.Started.Before(left.Add(launchLag)))
		fits := ((m.Weight == units || (units > 0 && !h.Group.Weighted)) && !m.Protected) || (m.Weight <= units && launched)
		if !fits || !i.State.Up() || !p.permit.WithTags(i.Tags).Ours() {
			continue
		}
		if err := p.retireAsSurplus(ctx, h, record.EntryOf(i, h.Group), m.Weight); err != nil {
			return err
		}
		units -= m.Weight
		rest := h.Surges[holder]
		rest.Units = units
		h.Surges[holder] = rest
	}
	up := slices.DeleteFunc(candidates, func(i group.Instance) bool { return !i.State.Up() })
	if units > 0 && len(up) < len(ids) && h.Group.ReplacesUnhealthy() {
		return fmt.Errorf("%s has yet to replace a member that is off, whose successor can take the surge away", h.Name)
	}
	if units == 0 {
		delete(h.Surges, holder)
	} else {
		p.leaveSurge(h, holder, units, began, "the desired capacity of %s stays %d higher, since no member can be removed now; each sweep tries again")
	}
	return nil
}

// retireAsSurplus gives another member this retirement's surge, and its slot unless it waits for its pods. Its record is written
// first: if the pass dies before the ledger follows, that member's pass finds no surge and ends.
func (p *pass) retireAsSurplus(ctx context.Context, h *ledger.Held, extra record.Entry, units int) error {
	now := p.Clock.Now()
	n := event.Notice{InstanceID: extra.ID, Cause: event.Surplus, Source: "surplus of " + p.entry.ID, Issued: now}
	j := p.unreadJournal(extra.ID)
	admitted, err := j.update(ctx, func(r *record.Record) bool {
		if r.Work.Standby || !r.Admit(extra, n, now) {
			return false
		}
		r.Work.Surges, r.Queued, r.Setback.Retry = max(r.Work.Surges, 1), true, time.Time{}
		r.Begin(now)
		r.StartNextGeneration()
		return true
	})
	if err != nil {
		return err
	}
	if !admitted {
		return errors.Join(ledger.ErrBusy, fmt.Errorf("%s is already leaving", extra.ID))
	}
	if _, err := p.startExecution(ctx, j); err != nil {
		return err
	}
	h.Surges[extra.ID] = ledger.Surge{Units: units, Spare: true}
	if _, held := h.Slots[p.entry.ID]; held && !p.journal.view().AwaitsWorkloads() {
		delete(h.Slots, p.entry.ID)
		delete(h.Queue, extra.ID)
		h.Slots[extra.ID] = now.Add(ledger.SlotLease)
	}
	return nil
}
