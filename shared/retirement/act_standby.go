package retirement

import (
	"context"
	"errors"
	"time"

	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/notification"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

const (
	// standbyPoll is how often a pass looks for a member to reach Standby.
	standbyPoll = time.Second
	// standbyTimeout is how long the standby request for an indexed instance waits for EC2.
	standbyTimeout = 3 * time.Second
)

// requestStandby puts the member of an urgent retirement in standby, which makes its group launch now
// and not minutes after the instance has died. It keeps trying for as long as the pass watches.
func (p *pass) requestStandby(ctx context.Context) error {
	if p.ruledOutByEC2() {
		return nil
	}
	if p.leftToScaleDown() {
		return p.waitFor(awaitsScaleDown)
	}
	ctx, cancel := p.withPassDeadline(ctx)
	defer cancel()
	p.launchBesideVolumes(ctx)
	p.joinsStorm()
	groupIsFresh := p.membersKnown()
	again := func() bool { groupIsFresh = false; return p.sleep(ctx, retryPause) }
	return retry.Policy{Wait: again}.Do(func() (err error) {
		if !groupIsFresh {
			err = p.readGroup(ctx)
		}
		switch p.record = p.journal.view(); {
		case err == nil && (p.defersStandby() || p.inNodeGroup()): // The index did not know that of the group. The next pass surges.
			return p.waitFor(awaitsStandby)
		case err == nil && p.needsStandby():
			return p.enterStandby(ctx)
		default:
			return err
		}
	})
}

// joinsStorm reports whether the member is part of a storm. That answer may have come after the record was opened.
func (p *pass) joinsStorm() bool {
	if p.reads.warning.inStorm(tagTimeout) {
		p.journal.later(func(r *record.Record) bool { return set(&r.Storm, true) })
	}
	return p.journal.view().Storm
}

// ruledOutByEC2 reports whether EC2's late answer says that the instance needs no replacement. That can wait longer for it than the drain could.
func (p *pass) ruledOutByEC2() bool {
	if !p.ec2TimedOut {
		return false
	}
	i, err := p.reads.instance.within(standbyTimeout)
	return err == nil && (lostTag(p.permit, i) || !i.State.Up())
}

// enterStandby takes a member out of service. If Drover surged for it, the same
// call lowers desired capacity again. Otherwise the group launches a replacement.
func (p *pass) enterStandby(ctx context.Context) error {
	if p.inNodeGroup() {
		return p.terminateInService(ctx)
	}
	// An urgent pass has only just read the pauses, as a rule.
	if p.plan.Mode != record.Urgent || p.Clock.Now().Sub(p.began) > tagTimeout {
		if err := p.checkPausesForStandby(ctx); err != nil {
			return err
		}
	}
	claimed, err := p.journal.claim(ctx, func(r *record.Record) bool {
		due := r.Due(p.Clock.Now(), p.stack)
		if due {
			r.ClaimStandby(p.Clock.Now())
		}
		return due
	})
	if err != nil || !claimed {
		return err
	}
	switch rec := p.journal.view(); {
	case rec.Work.Surges > 0 && rec.Storm:
		return p.handBackInBatch(ctx)
	case rec.Work.Surges > 0:
		err = p.withGroup(ctx, 0, p.standbyAndDecrement)
	case rec.Storm:
		return p.standbyInBatch(ctx)
	default:
		err = p.Fleet.EnterStandby(ctx, p.entry.Group, []string{p.entry.ID}, false)
	}
	if errors.Is(err, group.ErrWrongState) {
		return nil // An overlapping pass or the group itself was quicker.
	}
	if err == nil {
		p.noteStandby(p.Clock.Now())
	}
	return err
}

// checkPausesForStandby is checkPauses, but an urgent replacement goes ahead if the pauses cannot be read in time.
func (p *pass) checkPausesForStandby(ctx context.Context) error {
	if p.plan.Mode != record.Urgent {
		return p.checkPauses(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, tagTimeout)
	defer cancel()
	if err := p.checkPauses(ctx); errors.Is(err, errPaused) {
		return err
	}
	return nil
}

// standbyAndDecrement cannot lower desired capacity twice, since Auto Scaling refuses the call for a member that is not in service.
func (p *pass) standbyAndDecrement(ctx context.Context, h *ledger.Held) error {
	id := p.entry.ID
	member, _ := h.Group.Member(id)
	if member.Lifecycle != group.InService {
		return group.ErrWrongState
	}
	units := h.Owed(id)
	call := func() error { return p.Fleet.EnterStandby(ctx, h.Name, []string{id}, units > 0) }
	if units == 0 {
		delete(h.Surges, id)
		return call()
	}
	return h.Change(ctx, h.HandBack(member), call)
}

// awaitStandby polls the group while the member is in EnteringStandby.
func (p *pass) awaitStandby(ctx context.Context) error {
	for p.member().Lifecycle == group.EnteringStandby {
		if !p.sleep(ctx, standbyPoll) {
			return p.waitFor(awaitsStandby)
		}
		if err := p.readGroup(ctx); err != nil {
			return err
		}
	}
	return nil
}

// confirmTermination confirms with EC2 that the instance is still managed, and with the table that Drover is not paused.
func (p *pass) confirmTermination(ctx context.Context) (bool, error) {
	if p.ec2TimedOut {
		if i, err := p.describe(ctx, p.entry); err != nil || lostTag(p.permit, i) {
			return false, err
		}
	}
	if p.hasCluster && !p.hasNode() { // A Node that has joined during this pass may already have pods.
		if at, err := p.Service.locate(ctx, p.entry, ""); err != nil || at.node.Name != "" {
			return false, errors.Join(err, p.waitFor("the drain of its Node, which has just joined"))
		}
	}
	err := p.checkPauses(ctx)
	return err == nil, err
}

// terminate ends the member through its group. That cannot be undone, so it is confirmed first.
func (p *pass) terminate(ctx context.Context) error {
	p.noteStandby(p.record.Work.StandbyAsked) // Another member's pass may have called EnterStandby.
	if confirmed, err := p.confirmTermination(ctx); !confirmed {
		return err
	}
	var items []notification.Item
	claimed, err := p.journal.claim(ctx, func(r *record.Record) bool {
		if r.Work.Terminate, items = r.Work.Standby, nil; r.Work.Terminate {
			items = p.claimUnsent(r) // That saves a write of its own.
		}
		return r.Work.Terminate
	})
	if err != nil || !claimed {
		return err
	}
	p.background.Go(func() { p.sendBriefly(items) })
	if p.journal.view().Storm {
		return p.terminateInBatch(ctx)
	}
	return p.terminateMember(ctx, p.entry.ID)
}

func (p *pass) terminateMember(ctx context.Context, id string) error {
	err := p.Fleet.Terminate(ctx, id)
	if errors.Is(err, group.ErrNotFound) || errors.Is(err, group.ErrWrongState) {
		return nil
	}
	if err == nil && id == p.entry.ID {
		p.noteTerminating()
	}
	return err
}

func (p *pass) noteTerminating() { p.note(record.Terminating, "terminating through %s", p.entry.Group) }
