package retirement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/group/placement"
	"github.com/drover-fleet/drover/shared/message"
	"github.com/drover-fleet/drover/shared/node/drain"
	"github.com/drover-fleet/drover/shared/node/workload"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// steerTime is how long a member stays in standby for its group to launch in its zone.
const steerTime = 30 * time.Second

// launch says how to bring up the member's replacement. The ways are tried in the order of the fields.
type launch struct {
	// waiting, if set, is why nothing is launched now.
	waiting string
	// places are for LaunchInstances, in the order in which to try them.
	places []group.Place
	// bound names the pods that rule out another zone. If the places have no capacity, the retirement then waits.
	bound string
	// onlyPlaces, if set, is what to wait for instead of letting the group pick the zone, which could be an avoided one.
	onlyPlaces string
	// avoided, if set, names the zones that the group would fall back on if the places have no capacity. The retirement then waits.
	avoided string
	// steer puts the member in standby until the group has launched, which it then does in the member's zone.
	// Without it, desired capacity is raised and the group picks the zone.
	steer bool
}

// decideLaunch aims at the member's own zone, so that its pods find their volumes and AZRebalance takes no second node.
// It never aims at a zone that is shifted, or that an evacuation takes the member out of.
func (o *observation) decideLaunch(g group.Group, book ledger.Ledger) (l launch) {
	zone, work := o.entry.Zone, o.record.Work
	plan, avoided := placement.For(g, zone, o.offerings, o.capacity), o.avoidedZones(g, book)
	plan.Avoid(avoided)
	mayWait := o.plan.Mode == record.Planned && !o.tooLateToPostpone()
	if why := plan.Drought(g); why != "" && mayWait {
		return launch{waiting: "capacity: " + why}
	}
	usable := slices.Clone(plan.Places)
	for _, other := range g.Zones {
		if pods := workload.Excluded(other, o.node, o.moving); len(pods) > 0 && mayWait {
			l.bound, usable = message.List(pods, namedWorkloads), slices.DeleteFunc(usable, func(p group.Place) bool { return p.Zone == other })
		}
	}
	if len(usable) == 0 && l.bound != "" {
		return launch{waiting: awaitsZone(zone, l.bound, cmp.Or(plan.Avoided[zone], g.Name+" no longer has that zone"))}
	}
	if g.TakesLaunches() && len(usable) > 0 && (len(g.Zones) > 1 || usable[0].Subnet != "") {
		l.places = usable
	}
	l.steer = !g.Tags.ManagedNodeGroup() && o.plan.Mode == record.Planned && !g.HasTargetGroups && work.Steered.IsZero() && work.LastSurge.IsZero() && g.CannotReplace() == "" &&
		len(usable) > 0 && usable[0].Zone == zone && !placement.LaunchesIn(g, zone, 0) && placement.LaunchesIn(g, zone, 1)
	if !mayWait {
		return l
	}
	unguarded := o.unguarded(avoided, book)
	l.avoided = strings.Join(unguarded, " and ")
	if risk := placement.MayLaunchIn(g, unguarded); risk != "" {
		l.onlyPlaces = fmt.Sprintf("a way to launch outside %s: %s, and %s could launch there", risk, avoided[risk], g.Name)
		if len(l.places) == 0 && !l.steer {
			return launch{waiting: l.onlyPlaces}
		}
	}
	return l
}

func awaitsZone(zone, pods, why string) string {
	return fmt.Sprintf("capacity in %s, the only zone for %s: %s", zone, pods, why)
}

// prepareLaunch reads what decideLaunch needs. Before anything has been changed, it also waits out a known drought.
func (o *observation) prepareLaunch() *decision {
	if !o.record.Work.LastSurge.IsZero() || o.ran(surge) {
		return nil
	}
	if d := cmp.Or(o.try(readCapacity), when(o.hasNode() && (len(o.group.Zones) > 1 || o.ledger.Evacuating), o.need(readMoving))); d != nil {
		return d
	}
	waiting := o.decideLaunch(o.group, o.ledger).waiting
	return when(waiting != "" && o.record.Work.Surges == 0, &decision{waiting: waiting})
}

// steering reports whether the member may be in the standby that steers its replacement, though the group may not show it yet.
func steering(work record.Work, now time.Time) bool {
	return work.LastSurge.IsZero() && now.Before(work.Steered.Add(steerTime))
}

// finishSteering comes before all else while the member may be in the standby that steers its replacement.
func (o *observation) finishSteering() *decision {
	work := o.record.Work
	wait := o.inPhase(record.Replacing, &decision{waiting: "a launch in " + o.entry.Zone, by: o.now})
	switch state := o.member().Lifecycle; {
	case work.Standby && o.ran(leaveStandby): // The group has changed since it was read.
		return wait
	case work.Steered.IsZero() || work.Standby || o.ran(surge):
		return nil
	case o.plan.Mode == record.Urgent || o.instance.State.Off() || o.goingDown():
		return when(work.LastSurge.IsZero(), o.try(keepStandby))
	case !o.membersKnown() && !o.succeeded(readGroup):
		return o.need(readGroup)
	case state != group.Standby && state != group.EnteringStandby: // The group may not show the call yet.
		return when(state == group.InService && steering(work, o.now), wait)
	case work.LastSurge.IsZero() && o.group.Suspends(group.LaunchProcess): // No member can leave standby meanwhile.
		return o.whileSuspended()
	case work.LastSurge.IsZero() || o.ran(leaveStandby):
		return cmp.Or(o.try(leaveStandby), wait)
	default: // The group may not show the end of the standby yet. After that, it is somebody else's.
		return when(o.now.Before(work.LastSurge.Add(steerTime)), wait)
	}
}

// mayAimUrgently reports whether an urgent retirement that has asked for nothing yet minds the zone of its replacement.
func (o *observation) mayAimUrgently() bool {
	return o.record.Work.Surges == 0 && !o.record.Work.Standby && placement.Small(o.group)
}

// standbyDue is when a member of a group with target groups is put in standby at the latest, which deregisters it.
func (o *observation) standbyDue() time.Time {
	return o.plan.Lead.Deadline.Add(-o.settings.LoadBalancerDelay - watch - drain.ForceMargin)
}

// defersStandby reports whether an urgent retirement surges instead, so that the member goes on getting its target groups' traffic.
func (o *observation) defersStandby() bool {
	return (o.group.HasTargetGroups || o.record.Instance.Overrides.TargetGroups) && !o.record.Work.Standby && !o.goingDown() && o.now.Before(o.standbyDue())
}

// standbyOnceReplaced ends a deferred standby, once the Node is drained and the group is Ready without the member.
func (o *observation) standbyOnceReplaced() *decision {
	if d := o.need(rereadGroup); d != nil || !o.inService() || o.succeeded(enterStandby) || o.record.Work.InStandby {
		return d
	}
	return cmp.Or(o.yieldToScaleDown(), o.awaitSurged(), o.need(enterStandby))
}

// awaitSurged waits, no longer than until standby is due, for the group to be Ready without the members that have surged.
func (o *observation) awaitSurged() *decision {
	due := o.standbyDue()
	switch {
	case !o.record.Storm:
		return cmp.Or(o.need(readLedger), o.awaitCapacity(o.shortfallOfSurged(), due))
	case !o.succeeded(readShortfall):
		return o.need(readShortfall).with(func(d *decision) { d.by = due })
	default:
		return when(o.sharedShortfall != "", &decision{waiting: o.sharedShortfall, by: due, unhurried: true})
	}
}

func (o *observation) shortfallOfSurged() string {
	g := o.group
	g.Desired = max(g.Desired, o.ledger.Desired) // The group may not show the surge yet.
	return o.shortfall(g, o.ledger)
}
