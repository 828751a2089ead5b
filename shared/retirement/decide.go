package retirement

import (
	"cmp"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// An instance younger than joinTime that waits at the hook has its Node looked for during lookTime.
const joinTime, lookTime = 10 * time.Minute, 30 * time.Second

// decide returns the next step of a pass, or how the retirement waits. It is a pure function.
// In each cmp.Or below, the first decision that is not nil wins.
func decide(o observation, now time.Time) *decision {
	o.now = now
	switch {
	case o.ran(closeRecord):
		return &decision{done: !o.record.Open()}
	case o.unreadable:
		return cmp.Or(o.try(renewSlot), &decision{})
	case o.pausedAll():
		return o.whilePaused()
	case o.dryRun():
		return o.inDryRun()
	}
	// Drover's own termination of a drained member fires the hook too. One that has been started again may have new pods.
	_, atHook := o.basis.AtHook()
	ownHook := when(atHook && o.basis.Work.Terminate && o.basis.RestartedAt.IsZero(), o.need(releaseHook).because("the instance is already drained"))
	if d := cmp.Or(ownHook, o.need(readInstance), o.finishSteering()); d != nil {
		return d
	}
	switch state := o.instance.State; {
	case o.ec2TimedOut:
		return o.urgent()
	case lostTag(o.permit, o.instance):
		return o.noLongerManaged()
	case state.Off() && (state.Ending() || !o.basis.InWarmPool()):
		return o.instanceOff()
	case !o.ran(dropContradicted):
		return o.try(dropContradicted)
	case o.record.InWarmPool() && !state.Ending():
		return o.inWarmPool()
	case o.plan.Mode == record.Urgent:
		return o.urgent()
	case !o.membersKnown() && !o.succeeded(readGroup):
		return o.need(readGroup)
	case o.plan.Mode == record.Planned && !o.permit.Allows(group.PlannedWork):
		return o.whilePaused()
	case o.plan.Mode == record.Planned && o.suspension(o.group) != "":
		return o.whileSuspended()
	case o.plan.Mode == record.Planned:
		return cmp.Or(o.yieldToEKS(), o.planned())
	case o.plan.Mode != record.None:
		return o.notDue()
	case o.basis.VoidedByRestart():
		return o.undoAndClose(record.Restarted)
	default:
		return o.undoAndClose(record.Withdrawn)
	}
}

// urgent drains the Node and, beside that, has the group launch a replacement. Neither waits for the other.
func (o *observation) urgent() *decision {
	if !o.ran(drainUrgently) {
		return cmp.Or(o.try(noteUrgent), o.inPhase(record.Draining, &decision{step: drainUrgently, beside: o.replacementStep()}))
	}
	join := when(o.running != "", o.try(o.running))
	if d := cmp.Or(o.inPhase(record.Standby, when(o.progress.Drained, join)), join, o.urgentDrainLeft()); d != nil {
		return d
	}
	why := "the Node is drained"
	if !o.hasNode() {
		why = "the instance has no Node"
	} else if !o.progress.Drained {
		why = "the drain timeout has passed"
	}
	asked := o.ran(requestStandby)
	groupIsStale := asked || !o.membersKnown() || o.results[drainUrgently].at.Sub(o.began) > tableTimeout
	deadline := o.plan.Lead.Deadline
	_, atHook := o.record.AtHook()
	return cmp.Or(
		when(atHook, o.awaitDeregistration()),
		o.need(releaseHook).because(why),
		when(o.record.InWarmPool(), o.inWarmPool()),
		when(asked, o.inPhase(record.Standby, o.need(requestStandby))),
		when(o.ran(surgeUrgently) && o.inNodeGroup(), o.inPhase(record.Standby, o.terminateOnceReplaced())),
		when(o.ran(surgeUrgently) && !o.inNodeGroup(), o.inPhase(record.Standby, o.standbyOnceReplaced())),
		when(groupIsStale, o.need(rereadGroup).with(func(d *decision) { d.unhurried = o.imminent() && o.record.Work.InStandby })),
		// An instance with no Node may run work that Drover cannot see. It stays until it is replaced, or until its deadline.
		when(!o.hasNode() && o.inOurStandby() && o.now.Before(deadline), o.awaitCapacity(o.shortfall(o.group, ledger.Ledger{}), deadline)),
		o.nextInPhase(),
	)
}

// replacementStep is how an urgent retirement asks for a replacement, or "" if the group needs no request.
func (o *observation) replacementStep() step {
	switch known := o.membersKnown(); {
	case o.plan.Lead.Cause == event.ScaleIn || o.entry.Group == "",
		known && !o.needsStandby(),
		!known && o.record.Work.Standby && o.record.Work.InStandby,
		o.record.Storm && o.now.Sub(o.record.Work.StandbyAsked) < storm.BatchLife, // Its batch may be under way.
		o.goingDown() && o.record.Work.Surges == 0:
		return ""
	case o.defersStandby() || o.inNodeGroup():
		return surgeUrgently
	default:
		return requestStandby
	}
}

// needsStandby is false where the group already replaces the instance. After a
// surge it is true all the same, since standby is what takes the surge back.
func (o *observation) needsStandby() bool {
	return o.inService() && (o.record.Work.Surges > 0 || (!o.goingDown() && !rebalancesItself(o.group, o.member(), o.record)))
}

func (o *observation) goingDown() bool {
	return o.instance.State == group.Stopping || o.instance.State == group.ShuttingDown
}

// rebalancesItself reports whether Capacity Rebalancing launches the member's replacement.
func rebalancesItself(g group.Group, m group.Member, r record.Record) bool {
	return g.CapacityRebalance && !m.Protected && r.Cause() == event.SpotInterruption
}

// urgentDrainLeft is how to wait for an urgent drain, or nil if waiting helps no pod.
func (o *observation) urgentDrainLeft() *decision {
	failed, p := o.failed(drainUrgently) || o.failed(requestStandby), o.progress
	hook, atHook := o.record.AtHook()
	switch {
	case failed && !o.failed(drainUrgently) && (p.Drained || !o.hasNode()):
		return o.inPhase(record.Standby, &decision{by: p.Next})
	case failed && o.imminent() && !p.Drained && (o.failed(drainUrgently) || !o.crowded):
		return o.inPhase(record.Draining, &decision{waiting: p.Waiting, by: o.now})
	case o.crowded && !failed && o.now.Before(o.idleUntil()):
		return o.inPhase(record.Draining, &decision{waiting: p.Waiting, by: clock.Earliest(o.idleUntil().Add(wakeEarly), p.Next), unhurried: true})
	case failed || (o.hasNode() && !p.Drained && !p.Overdue):
		return o.inPhase(record.Draining, &decision{waiting: p.Waiting, by: p.Next})
	case !o.hasNode() && atHook && o.record.Node == "" && o.entry.Cluster != "" &&
		o.now.Sub(o.entry.Started) < joinTime && o.now.Sub(hook.Issued) < lookTime:
		return &decision{waiting: "its Node to register"}
	default:
		return nil
	}
}

// idleUntil is how long a pass would have nothing to do, since the replacement has been
// asked for and the pods only have to exit. It is the zero time if that is not so.
func (o *observation) idleUntil() time.Time {
	if o.progress.ExitsBy.IsZero() || o.progress.Overdue || !o.membersKnown() {
		return time.Time{}
	}
	until := clock.Earliest(o.progress.ExitsBy.Add(time.Second), o.plan.Lead.Deadline.Add(-crowdedWait))
	switch {
	case !o.needsStandby():
		return until
	case o.defersStandby() && !o.record.Work.LastSurge.IsZero():
		return clock.Earliest(until, o.standbyDue())
	default:
		return time.Time{}
	}
}

func (o *observation) imminent() bool { return imminent(o.plan.Lead, o.now) }

// whilePaused only gives released pods back to their ReplicaSets. It keeps the slot in the group budget.
func (o *observation) whilePaused() *decision {
	return cmp.Or(o.try(resetTimers), o.try(renewSlot), when(!o.record.Work.Began.IsZero() && !o.dryRun(), o.try(giveBackPods)),
		&decision{waiting: awaitsResume, since: o.record.Opened, asleep: o.pausedAll() && o.plan.Mode == record.Scheduled})
}

// suspension is what a planned retirement waits for because of a suspended process, or "". One that has claimed
// standby goes on, since suspending Terminate holds only members that are in service.
func (o *observation) suspension(g group.Group) string {
	if m, _ := g.Member(o.entry.ID); !m.Lifecycle.Active() || o.record.Work.Standby {
		return ""
	}
	return group.AwaitsProcess(o.record.Suspension(g))
}

// whileSuspended holds the retirement as a pause does. Undoing it would need the same processes.
func (o *observation) whileSuspended() *decision {
	return o.whilePaused().with(func(d *decision) { d.waiting = group.AwaitsProcess(o.record.Suspension(o.group)) })
}

// inDryRun waits for the end of a dry run that began, or was seen, after the record was opened.
// It closes the record of an instance that has been terminated and has left nothing to undo.
func (o *observation) inDryRun() *decision {
	clean := o.succeeded(releaseHook) && o.basis.Work.Surges == 0 && !o.basis.Work.Standby && !o.basis.Queued
	return cmp.Or(
		o.try(releaseHook),
		when(clean, o.try(readInstance)),
		when(clean && o.instance.State == group.Terminated, o.closeAs(record.Removed)),
		&decision{waiting: "the end of the dry run", asleep: true, by: o.now.Add(longestWait)},
	)
}

// inWarmPool leaves a drained instance in its warm pool. An event or a sweep says when it is back.
func (o *observation) inWarmPool() *decision {
	return cmp.Or(o.needEach(returnSurge, leaveQueue), &decision{done: true, waiting: "its return from the warm pool"})
}

// since is when the retirement began to wait in the phase, or now.
func (o *observation) since(p record.Phase) time.Time {
	return clock.Earliest(o.record.Work.Since(p), o.now)
}
