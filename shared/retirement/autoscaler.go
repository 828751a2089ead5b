package retirement

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/node/drain"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// This file has what a retirement does about cluster-autoscaler.

const (
	awaitsScaleDown = "cluster-autoscaler, which is removing the Node"
	// otherJoiners is how many Nodes more than it needs a retirement protects, since
	// Auto Scaling does not say which of those that have joined is the replacement.
	otherJoiners = 2
	// longSurge is half the time for which cluster-autoscaler, by default, leaves a Node that it does not need.
	longSurge = 5 * time.Minute
	// protectedPerPass bounds a pass's patches.
	protectedPerPass = 25
)

// yieldToScaleDown waits while cluster-autoscaler removes the member. That lowers desired
// capacity, so the group would terminate a second member to make up for any replacement.
func (o *observation) yieldToScaleDown() *decision {
	return when(o.node.ScalingDown(o.now) && o.inService() && !o.record.Work.Standby,
		cmp.Or(o.try(resetTimers), o.try(renewSlot), &decision{waiting: awaitsScaleDown, since: o.record.Opened}))
}

// leftToScaleDown is yieldToScaleDown for an urgent retirement's request for a replacement, which does not wait long for the Node.
func (p *pass) leftToScaleDown() bool {
	if !p.group.Autoscaled() || p.record.Work.Standby {
		return false
	}
	at, err := start(time.Time{}, p.locate).within(tagTimeout)
	return err == nil && at.node.ScalingDown(p.Clock.Now())
}

// surgeFailed reports whether the member's surge has been overwritten, and the group's latest launch since that surge has failed.
// cluster-autoscaler takes such a surge back, and to make it again costs no instance. It can do without an answer.
func (p *pass) surgeFailed(ctx context.Context, h *ledger.Held) bool {
	own, surged := h.Surges[p.entry.ID]
	if overwritten := !surged || (own.Kept && h.Group.Autoscaled()); !overwritten || p.record.Work.LastSurge.IsZero() {
		return false
	}
	launches, err := p.Fleet.Launches(ctx, p.entry.Group, p.record.Work.LastSurge.Add(-launchSkew))
	if err != nil {
		p.log.WarnContext(ctx, "launches not read", "err", err)
	}
	return len(launches) > 0 && launches[0].Failure != ""
}

// guardReplacement protects the replacement where the phase Replacing does not: while planned work
// is paused, and in an urgent drain that may outlast cluster-autoscaler's patience with an empty Node.
func (o *observation) guardReplacement() *decision {
	work := o.record.Work
	asked := !work.LastSurge.IsZero() || work.Standby
	waits := !o.permit.Allows(group.PlannedWork) || o.plan.Mode == record.Urgent
	if !asked || !waits || !o.group.Autoscaled() || !o.permit.Allows(group.UrgentWork) ||
		!o.instance.State.Up() || o.drainIsOver() || o.imminent() || o.plan.Lead.Cause == event.ScaleIn {
		return nil
	}
	reads := []step{findNode, readNodes, readLedger}
	if !o.membersKnown() {
		reads = append(reads, readGroup)
	}
	if d := o.need(append(reads, protectReplacement)...); d != nil && d.step != "" {
		return d
	}
	return nil
}

// toProtect lists the Nodes that cluster-autoscaler must not remove, and that nothing protects yet. Those are the ones that may be the
// replacement. In a group that only a long surge keeps above its minimum they are all of them, since it would take any instead.
func (o *observation) toProtect() []node.Node {
	g := o.surged
	if g.Name == "" {
		g = o.group
	}
	own, _ := g.Member(o.entry.ID)
	wanted, surged := max(own.Weight, 1), o.ledger.Surged()
	if g.Autoscaled() {
		wanted += otherJoiners
	}
	all := g.Autoscaled() && surged > 0 && g.Desired-surged <= g.Min && o.now.Sub(o.record.Work.LastSurge) > longSurge
	var members, chosen []node.Node
	for _, n := range o.nodes {
		switch m, member := g.Member(n.InstanceID); {
		case !member || n.ScalingDown(o.now):
		case drain.ProtectedFor(n) == o.entry.ID && o.joinedSince(g, n):
			wanted -= m.Weight
		case n.Annotations[drain.NoScaleDown] == "":
			members = append(members, n)
		}
	}
	for _, n := range members {
		if m, _ := g.Member(n.InstanceID); all || n.InstanceID == o.record.Replacement || (wanted > 0 && o.joinedSince(g, n)) {
			chosen, wanted = append(chosen, n), wanted-m.Weight
		}
	}
	return chosen[:min(len(chosen), protectedPerPass)]
}

// protectReplacement keeps cluster-autoscaler from removing the capacity that the retirement has added.
func (p *pass) protectReplacement(ctx context.Context) error {
	for _, n := range p.toProtect() {
		p.journal.later(func(r *record.Record) bool { return set(&r.Work.Protected, true) })
		if _, err := drain.Protect(ctx, p.cluster, n, p.entry.ID); err != nil {
			return err
		}
	}
	return nil
}

// unprotectNodes undoes protectReplacement. A pass that was killed may not have recorded that, so any member that has surged
// looks. In a storm that would be a list of all Nodes for each, and a sweep finds what is missed.
func (p *pass) unprotectNodes(ctx context.Context) error {
	if rec := p.journal.view(); !rec.Work.Protected && (rec.Work.Surges == 0 || rec.Storm) {
		return nil
	}
	errs := []error{p.readNodes(ctx)}
	for _, n := range p.nodes {
		if drain.ProtectedFor(n) == p.entry.ID {
			errs = append(errs, drain.Unprotect(ctx, p.cluster, n, p.entry.ID))
		}
	}
	return errors.Join(errs...)
}
