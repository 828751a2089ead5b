package retirement

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

// This file has what differs in an EKS managed node group, which Drover only resizes and terminates members of.
// Every replacement is a surge. Once the Node is drained, a termination takes the place of standby, under the same claim.

const awaitsTermination = "its group to terminate it"

// eksAtWork means that EKS is changing the node group. Its text is what the retirement waits for.
type eksAtWork string

func (e eksAtWork) Error() string { return "waiting for " + string(e) }

func (o *observation) inNodeGroup() bool {
	return o.entry.NodeGroup != "" || o.group.Tags.ManagedNodeGroup()
}

// readNodeGroup returns eksAtWork while EKS is changing the member's node group.
func (p *pass) readNodeGroup(ctx context.Context) error {
	err := p.checkEKS(ctx, p.group)
	if work, ok := errors.AsType[eksAtWork](err); ok {
		p.note(record.WaitingForEKS, "%v", work)
	}
	return err
}

func (p *pass) checkEKS(ctx context.Context, g group.Group) error {
	name := cmp.Or(g.Tags.NodeGroup(), p.entry.NodeGroup)
	if name == "" {
		return nil
	}
	switch status, err := p.Fleet.NodeGroupStatus(ctx, cmp.Or(g.Tags.Cluster(), p.entry.Cluster), name); {
	case errors.Is(err, group.ErrNotFound):
		return nil
	case err == nil && status.Work() != "":
		return eksAtWork(fmt.Sprintf("EKS to finish %s the managed node group %s", status.Work(), name))
	default:
		return err
	}
}

// settledGroups reads groups for the ledger, but not one that EKS is changing. An update raises the sizes and
// then puts them back, so the ledger would take Drover's surge for the owner's and never hand it back.
type settledGroups struct{ *pass }

func (s settledGroups) Group(ctx context.Context, name string) (group.Group, error) {
	g, err := s.Fleet.Group(ctx, name)
	if err != nil {
		return g, err
	}
	return g, s.checkEKS(ctx, g)
}

// yieldToEKS holds planned work, as a pause does, while EKS is changing the node group or cannot say whether it is.
func (o *observation) yieldToEKS() *decision {
	switch {
	case !o.inNodeGroup() || o.succeeded(readNodeGroup) || (o.record.Work.Terminate && !o.inService()):
		return nil
	case !o.ran(readNodeGroup):
		return o.try(readNodeGroup)
	case o.failed(readNodeGroup):
		return cmp.Or(o.try(renewSlot), &decision{waiting: "EKS to say whether it is updating the managed node group"})
	default:
		return o.whilePaused().with(func(d *decision) { d.waiting = o.results[readNodeGroup].waiting })
	}
}

// terminateOnceReplaced ends the drained member of an urgent retirement, unless Capacity Rebalancing replaces it.
// One that may serve without its pods stays until the group is Ready without it, or its deadline is near.
func (o *observation) terminateOnceReplaced() *decision {
	if d := o.need(rereadGroup); d != nil || !o.needsStandby() || o.succeeded(enterStandby) {
		return d
	}
	mayServe := (!o.hasNode() || o.group.HasTargetGroups) && o.record.Work.Surges > 0 && o.now.Before(o.standbyDue())
	return cmp.Or(
		o.yieldToScaleDown(),
		when(mayServe, o.awaitSurged()),
		o.awaitDeregistration(),
		o.need(enterStandby),
	)
}

// terminateInService terminates a member that is drained or off, and hands its surge back in the same call.
//
// Auto Scaling may accept that call twice. So it is made only under the lock, for a member that is in service, and after
// the intent is in the ledger. If its outcome is not known, nobody gets the group until a slow call would have shown.
func (p *pass) terminateInService(ctx context.Context) error {
	if confirmed, err := p.confirmTermination(ctx); !confirmed {
		return err
	}
	return p.withGroup(ctx, 0, func(ctx context.Context, h *ledger.Held) error {
		id := p.entry.ID
		member, _ := h.Group.Member(id)
		if member.Lifecycle != group.InService || !p.mayChange(h.Group) {
			return nil // An overlapping pass or the group itself was quicker, or its tags have just changed.
		}
		claimed, err := p.journal.claim(ctx, func(r *record.Record) bool {
			due := r.Due(p.Clock.Now(), p.stack)
			if due {
				r.ClaimStandby(p.Clock.Now())
				r.Work.Terminate = r.Work.Terminate || !p.instance.State.Off()
			}
			return due
		})
		if !claimed {
			return p.unlessOvertaken(false, err)
		}
		if h.Owed(id) > 0 {
			intent := h.HandBack(member)
			intent.Slow = true
			err = h.Change(ctx, intent, func() error { return p.Fleet.TerminateAndDecrement(ctx, id) })
			if errors.Is(err, retry.ErrThrottled) { // The one attempt was refused, so the others need not wait for it to show.
				h.Intent = nil
			}
		} else if rec := p.journal.view(); rec.Storm && rec.Work.Surges > 0 {
			h.EndSurge(id)
			err = p.Fleet.Terminate(ctx, id)
		} else if err = p.Fleet.Terminate(ctx, id); err == nil {
			delete(h.Surges, id)
		}
		if errors.Is(err, group.ErrNotFound) {
			return nil
		}
		if err == nil {
			p.note(record.Terminating, "terminating through %s, which keeps its desired capacity of %d without it", h.Name, h.Group.Desired)
		}
		return err
	})
}
