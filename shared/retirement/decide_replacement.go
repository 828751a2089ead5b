package retirement

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/node/drain"
	"github.com/drover-fleet/drover/shared/node/workload"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// After quickSurges a retirement surges only once every surgePause, so that it
// does not keep launching instances against a tool that resets desired capacity.
const quickSurges, surgePause = 3, time.Hour

// replacing taints the Node, surges, and waits until the group is Ready without the member.
func (o *observation) replacing() *decision {
	if o.refused(surge) { // Waiting would not change IAM's answer.
		return o.giveUp(record.NoReplacement, "its group could not be surged: "+o.results[surge].err.Error())
	}
	if d := cmp.Or(o.idleNeighbour(), o.prepareLaunch(), when(o.hasNode(), o.need(taintNode)), o.need(surge)); d != nil {
		return d.countsAsBlocked()
	}
	_, surged := o.ledger.Surges[o.entry.ID]
	// It may not surge again, so only standby can bring the replacement that a PDB may be waiting for.
	if !surged && o.record.Work.Standby {
		return cmp.Or(when(!o.inNodeGroup(), o.need(enterStandby)), o.need(noteReplacement)) // There the step terminates, so the drain comes first.
	}
	if d := cmp.Or(o.need(rereadNodes), when(surged && o.hasCluster, o.need(protectReplacement))); d != nil {
		return d.countsAsBlocked()
	}
	if d := o.withoutReplacement(); d != nil {
		return d
	}
	short := o.shortfall(o.surged, o.ledger)
	// A Node that is only cordoned still runs its pods, which need a usable replacement too.
	if o.hasNode() && (short == "" || (o.node.Ready && o.servesNothing())) {
		if d := o.usableReplacement(); d != nil {
			return d.countsAsBlocked()
		}
	}
	switch {
	case short == "":
		return o.need(noteReplacement).because(o.surged.Name + " has its desired capacity ready without this instance")
	case o.servesNothing():
		return o.need(noteReplacement)
	default:
		return &decision{waiting: short, blocked: true}
	}
}

// decideSurge says, under the group's lock, whether to raise desired capacity. If not, it may give a reason to wait.
func (o *observation) decideSurge(h *ledger.Held) (raise bool, waiting string) {
	work := o.record.Work
	member, _ := h.Group.Member(o.entry.ID)
	tooOften := work.Surges >= quickSurges && o.now.Sub(work.LastSurge) < surgePause && !o.lastSurgeFailed
	draining := !drain.CordonedAt(o.node).IsZero() || (!o.hasNode() && !work.Draining.IsZero())
	switch own, surged := h.Surges[o.entry.ID]; {
	// If someone else changed desired capacity, our surge now counts as theirs, so surge again unless the drain has begun.
	case surged && (!own.Kept || tooOften || draining):
		return false, ""
	case member.Lifecycle != group.InService || h.Group.Desired == 0:
		return false, "the group to settle"
	case o.plan.Mode == record.Planned && o.suspension(h.Group) != "":
		return false, o.suspension(h.Group)
	case tooOften:
		return false, "another try: something keeps lowering the desired capacity of " + h.Group.Name
	default:
		return true, ""
	}
}

// awaitCapacity waits, no longer than the deadline, until the Nodes show no shortfall.
func (o *observation) awaitCapacity(short string, deadline time.Time) *decision {
	wait := cmp.Or(o.need(readNodes), when(short != "", &decision{waiting: short}))
	return wait.with(func(d *decision) { d.by = deadline })
}

// shortfall says how far the group is from having its owner's desired capacity
// Ready without the retiring members; "" if it has.
func (o *observation) shortfall(g group.Group, l ledger.Ledger) string {
	usable, why, declared := map[string]bool{}, "", node.TaintsDeclaredIn(g.Tags)
	for _, n := range o.nodes {
		// Removing a surplus member only restores the group, so older Nodes count even if they are idle.
		excused := (o.plan.Lead.Cause == event.Surplus && drain.Idle(n) && !o.joinedSince(g, n)) || o.leftBehind(g, l, n)
		usable[n.InstanceID] = (excused || (n.Ready && !n.Cordoned)) && !drain.Tainted(n) && !n.ScalingDown(o.now)
		if key := declared.StartupTaint(n); key != "" && n.Ready && o.joinedSince(g, n) {
			usable[n.InstanceID], why = false, fmt.Sprintf("; %s still has the start-up taint %s", n.Name, key)
		}
	}
	have := g.Capacity(func(m group.Member) bool {
		_, retiring := l.Surges[m.ID]
		return m.Lifecycle == group.InService && m.Healthy && !retiring && m.ID != o.entry.ID && (usable[m.ID] || !o.hasCluster)
	})
	if want := g.Desired - l.Surged(); have < want {
		return fmt.Sprintf("a replacement: %d of %d ready in %s%s", have, want, g.Name, why)
	}
	return ""
}

// usableReplacement waits while the Node's pods could not run on its replacement.
func (o *observation) usableReplacement() *decision {
	if d := cmp.Or(o.need(readMoving), when(len(workload.Stranded(o.node, o.moving, o.replacements())) > 0, o.need(readRoom))); d != nil {
		return d
	}
	why := workload.Unusable(o.node, o.moving, o.replacements(), o.room)
	if why == "" {
		return nil
	}
	return cmp.Or(o.levelling(), &decision{waiting: "a usable replacement: " + why})
}

// replacements lists the group's Nodes that have joined since the work began and take pods. If
// there is none, as when a spare surge was taken over, any other member may stand for it.
func (o *observation) replacements() []node.Node {
	members := slices.DeleteFunc(slices.Clone(o.nodes), func(n node.Node) bool {
		_, member := o.surged.Member(n.InstanceID)
		return !member || !workload.Open(n) || n.Name == o.node.Name
	})
	if joined := slices.DeleteFunc(slices.Clone(members), func(n node.Node) bool { return !o.joinedSince(o.surged, n) }); len(joined) > 0 {
		return joined
	}
	return members
}

// idleNeighbour waits, before the first surge, while another Node of the group is cordoned, not Ready or
// being scaled down. The group could not become Ready, so the new instance would be launched for nothing.
func (o *observation) idleNeighbour() *decision {
	if drain.Idle(o.node) || drain.OwnedBy(o.node, drain.Retirement) || o.record.Work.Surges > 0 || o.tooLateToPostpone() || o.ran(taintNode) {
		return nil
	}
	if d := o.need(readNodes); d != nil {
		return d
	}
	spare := o.group.Capacity(func(m group.Member) bool { return m.Lifecycle.Active() }) - o.group.Desired
	for _, n := range o.nodes {
		m, _ := o.group.Member(n.InstanceID)
		if m.Lifecycle == group.InService && n.ScalingDown(o.now) { // Its decrement would take the surge back.
			return &decision{waiting: awaitsScaleDown + " " + n.Name}
		}
		if m.Lifecycle == group.InService && drain.Idle(n) && !drain.Tainted(n) && !o.leftBehind(o.group, o.ledger, n) {
			if spare -= m.Weight; spare < 0 {
				return &decision{waiting: fmt.Sprintf("the Node %s of %s, which is cordoned or not Ready: mend or retire it first", n.Name, o.group.Name)}
			}
		}
	}
	return nil
}

// servesNothing reports whether a member whose Node is idle or missing may go although its group is
// short, as when others are broken too. It is enough that a launch since the work began has given a Ready Node.
func (o *observation) servesNothing() bool {
	declared := node.TaintsDeclaredIn(o.surged.Tags)
	return o.hasCluster && drain.Idle(o.node) && (o.plan.Lead.Cause == event.Surplus ||
		slices.ContainsFunc(o.nodes, func(n node.Node) bool {
			return n.Ready && !n.ScalingDown(o.now) && declared.StartupTaint(n) == "" && o.joinedSince(o.surged, n)
		}))
}

// joinedSince reports whether the Node joined the group after the work began, and is not being drained itself.
func (o *observation) joinedSince(g group.Group, n node.Node) bool {
	_, member := g.Member(n.InstanceID)
	work := o.record.Work // Maintenance that is urgent from the start has no Began.
	return member && !n.Created.Before(cmp.Or(work.Began, work.LastSurge, work.StandbyAsked).Truncate(time.Second)) && !drain.Tainted(n)
}
