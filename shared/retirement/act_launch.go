package retirement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/capacity"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/group/placement"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

const (
	// launchSkew is how far Auto Scaling's clock may be behind Drover's.
	launchSkew = time.Second
	// aimTimeout bounds how long a launch in the member's zone can delay an urgent standby.
	aimTimeout = 8 * time.Second
	// shiftSeenFor is how long a zonal shift that only a pass has seen holds. A sweep then takes over.
	shiftSeenFor = 10 * time.Minute
	// aimedSurges is how many urgent surges of one group are launched in a zone. Further ones raise desired capacity.
	aimedSurges = 3
)

// readCapacity reads the marks and the subnets. A launch can do without.
func (p *pass) readCapacity(ctx context.Context) error {
	state, err := p.Capacity(ctx)
	launched := p.entry.Type
	// A roll may be changing the type, so a mark on the member's own proves nothing.
	if err == nil && (p.group.Mix == nil || len(p.group.Mix.Types) == 0) && slices.ContainsFunc(state.Marks, func(m capacity.Mark) bool { return m.InstanceType != "" }) {
		launched, err = p.Fleet.OnlyType(ctx, p.group)
	}
	if err != nil {
		p.log.WarnContext(ctx, "marks not read", "err", err)
		return nil
	}
	p.capacity, p.offerings = state, placement.Offerings(p.group, launched, p.entry.Market)
	return nil
}

// addMember gets the replacement, in the first of decideLaunch's ways that works.
func (p *pass) addMember(ctx context.Context, h *ledger.Held) error {
	member, _ := h.Group.Member(p.entry.ID)
	if h.TakeSpare(member.ID, member.Weight, p.Clock.Now()) {
		p.note(record.Surged, "took over the room that an earlier try has left in %s", h.Name)
		return nil
	}
	// The Node may show a shift before a sweep has written it down.
	if at, err := start(time.Time{}, p.locate).within(tagTimeout); err == nil && at.node.Shifted() {
		h.NoteShift(p.entry.Zone, p.Clock.Now().Add(shiftSeenFor))
	}
	l := p.decideLaunch(h.Group, h.Ledger)
	if l.waiting != "" {
		return p.waitFor(l.waiting)
	}
	// Each launch holds the lock for seconds, which the last members of a storm cannot wait for.
	if p.plan.Mode == record.Urgent && p.defersStandby() && len(h.Surges) >= aimedSurges {
		l.places = nil
	}
	var err error
	for _, place := range l.places {
		if err = p.launchIn(ctx, h, member, place); !errors.Is(err, group.ErrNoCapacity) {
			break
		}
	}
	switch {
	case errors.Is(err, group.ErrNoCapacity) && l.bound != "":
		return p.waitFor(awaitsZone(p.entry.Zone, l.bound, err.Error()))
	case errors.Is(err, group.ErrNoCapacity) && l.avoided != "":
		return p.waitFor(fmt.Sprintf("capacity outside %s: %v", l.avoided, err))
	case errors.Is(err, group.ErrNoCapacity): // The group keeps trying by itself, and its fallback sees the failures.
		return p.raiseDesired(ctx, h, member)
	case errors.Is(err, group.ErrRefused):
		p.note(record.Refused, "%v", err)
	case len(l.places) > 0:
		return err
	}
	if l.steer {
		return p.steer(ctx, h, member)
	}
	if l.onlyPlaces != "" {
		return p.waitFor(l.onlyPlaces)
	}
	if units := p.urgentLevellingUnits(h.Group, h.Ledger); units > 0 && p.needsItsZone(ctx, h.Group) {
		return p.levelBy(ctx, h, units, units)
	}
	return p.raiseDesired(ctx, h, member)
}

func (p *pass) launchIn(ctx context.Context, h *ledger.Held, member group.Member, place group.Place) error {
	// An urgent standby follows at once, and evens the zones out again.
	unbalances := placement.Unbalances(h.Group, place.Zone) && (p.plan.Mode == record.Planned || p.defersStandby())
	// AZRebalance would make up for a member that leaves a shifted zone by launching there.
	if unbalances || (p.shifted(h.Ledger, p.entry.Zone) && !h.Group.Suspends(group.AZRebalance)) {
		if err := p.suspendRebalance(ctx, h); err != nil {
			return err
		}
	}
	var id string
	err := p.surgeBy(ctx, h, member, func() (err error) {
		id, err = p.Fleet.Launch(ctx, h.Name, place, member.Weight)
		return err
	})
	if err == nil {
		p.noteSurge(id, "launched %s in %s, which raised the desired capacity of %s to %d", id, place.Zone, h.Name, h.Group.Desired)
	}
	return err
}

// suspendRebalance keeps AZRebalance from terminating a member while a zone has both a member and its replacement.
func (p *pass) suspendRebalance(ctx context.Context, h *ledger.Held) error {
	before := h.SuspendedRebalance
	h.SuspendedRebalance = true
	if err := h.Renew(ctx); err != nil {
		return err
	}
	err := p.Fleet.SuspendRebalance(ctx, h.Name, true)
	if errors.Is(err, group.ErrRefused) {
		h.SuspendedRebalance = before
	}
	return err
}

// resumeRebalance undoes suspendRebalance once no member of the group is being replaced, and no zone is being left.
func (p *pass) resumeRebalance(ctx context.Context, h *ledger.Held) error {
	if !h.SuspendedRebalance || h.Replacing() || h.LeavesZones() {
		return nil
	}
	err := p.Fleet.SuspendRebalance(ctx, h.Name, false)
	if errors.Is(err, group.ErrRefused) { // IAM does not allow it, so only the group's owner can.
		p.note(record.Refused, "%v", err)
		err = nil
	}
	h.SuspendedRebalance = err != nil
	return err
}

// launchBesideVolumes launches an urgent retirement's replacement in the member's zone, if the Node has
// volumes and standby alone could bring it up in another. During a zonal shift it launches outside that zone.
// After a failure, standby brings it up somewhere.
func (p *pass) launchBesideVolumes(ctx context.Context) {
	if !p.mayAimUrgently() {
		return
	}
	at, err := start(time.Time{}, p.locate).within(tagTimeout)
	if err != nil || (at.node.Volumes == 0 && !at.node.Shifted()) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, aimTimeout)
	defer cancel()
	if err = p.readGroup(ctx); err == nil && p.needsStandby() && (at.node.Shifted() || !placement.LaunchesIn(p.group, p.entry.Zone, 1)) {
		launch := p.surge
		if !p.group.TakesLaunches() {
			launch = p.levelAtOnce
		}
		if err = p.checkPausesForStandby(ctx); err == nil {
			err = launch(ctx)
		}
	}
	if p.record, p.notYet = p.journal.view(), ""; err != nil {
		p.log.WarnContext(ctx, "replacement not launched in the member's zone", "err", err)
	}
}

// surgeBy makes a call that raises desired capacity by the member's weight, and cannot raise the maximum as well.
func (p *pass) surgeBy(ctx context.Context, h *ledger.Held, member group.Member, call func() error) error {
	desired := h.Group.Desired + member.Weight
	if err := p.raiseMax(ctx, h, desired); err != nil {
		return err
	}
	return h.Change(ctx, ledger.Intent{InstanceID: member.ID, Units: member.Weight, Desired: desired, Slow: true}, call)
}

// steer puts the member in standby, so that its group launches in its zone. leaveStandby then turns that into a surge.
func (p *pass) steer(ctx context.Context, h *ledger.Held, member group.Member) error {
	// The member cannot come back unless the maximum may rise. Writing it unchanged finds that out first.
	if h.Group.Desired+member.Weight > h.Group.Max {
		if err := p.setMax(ctx, h, h.Group.Max); err != nil {
			return err
		}
	}
	claimed, err := p.claimIn(ctx, record.Planned, func(r *record.Record) bool {
		return !r.Work.Standby && r.Work.Steered.IsZero() && set(&r.Work.Steered, p.Clock.Now())
	})
	if !claimed {
		return p.unlessOvertaken(false, err)
	}
	if err := p.Fleet.EnterStandby(ctx, p.entry.Group, []string{p.entry.ID}, false); err != nil {
		return err
	}
	return p.waitFor("a launch in " + p.entry.Zone)
}

// leaveStandby brings the member back into service once its group has launched, which raises desired capacity.
func (p *pass) leaveStandby(ctx context.Context) error {
	return p.withGroup(ctx, 0, func(ctx context.Context, h *ledger.Held) error {
		member, _ := h.Group.Member(p.entry.ID)
		launching := h.Group.Active().Weight() < h.Group.Desired && p.plan.Mode == record.Planned && p.Clock.Now().Before(p.record.Work.Steered.Add(steerTime))
		if member.Lifecycle != group.Standby || launching {
			return nil
		}
		if _, surged := h.Surges[member.ID]; !surged {
			if claimed, err := p.journal.claim(ctx, func(r *record.Record) bool { return !r.Work.Standby }); !claimed {
				return err
			}
			switch err := p.surgeBy(ctx, h, member, func() error { return p.Fleet.ExitStandby(ctx, h.Name, member.ID) }); {
			case errors.Is(err, group.ErrRefused): // The member cannot come back, so its retirement has to go on.
				p.note(record.Refused, "%v", err)
				return p.keepStandby(ctx)
			case err != nil:
				return err
			}
		}
		p.noteSurge("", "had %s launch in %s by a short standby, and raised its desired capacity to %d", h.Name, p.entry.Zone, h.Group.Desired)
		return nil
	})
}

// keepStandby takes the standby that steered the launch as the retirement's own, since the instance goes in any case.
func (p *pass) keepStandby(context.Context) error {
	now := p.Clock.Now()
	p.journal.later(func(r *record.Record) bool {
		keep := !r.Work.Standby && !r.Work.Steered.IsZero()
		if keep {
			r.ClaimStandby(now)
		}
		return keep
	})
	p.replan()
	return nil
}

// findReplacement records the member that the group launched after the standby: the first
// in the same zone, or else the first. Auto Scaling does not say which replaces which. It can do without.
func (p *pass) findReplacement(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tableTimeout)
	defer cancel()
	read := p.Fleet.Launches
	if p.record.Storm {
		read = func(ctx context.Context, _ string, since time.Time) ([]group.Launch, error) {
			return p.sharedReads().Launches(ctx, since, p.record.Work.StandbyAsked.Add(storm.BatchLife))
		}
	}
	launches, err := read(ctx, p.entry.Group, p.record.Work.Began.Add(-launchSkew))
	if err != nil {
		p.log.WarnContext(ctx, "launches not read", "err", err)
	}
	slices.Reverse(launches)
	launches = slices.DeleteFunc(launches, func(l group.Launch) bool { return l.InstanceID == "" || l.InstanceID == p.entry.ID || l.Failure != "" })
	if len(launches) > 0 {
		id := launches[max(0, slices.IndexFunc(launches, func(l group.Launch) bool { return l.Zone == p.entry.Zone }))].InstanceID
		p.journal.later(func(r *record.Record) bool { return r.Replacement == "" && set(&r.Replacement, id) })
	}
	return nil
}
