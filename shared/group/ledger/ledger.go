// Package ledger keeps, for each Auto Scaling group, a lock, the queue for its group
// budget, and what Drover has added to its size. It is not public API.
package ledger

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover-fleet/drover/shared/group"
)

const (
	// settleTime is how long Auto Scaling may go on showing a size that Drover changed.
	settleTime = 5 * time.Second
	// slowCall is how long a launch may take to show, after its call has failed or its caller has died.
	slowCall = 30 * time.Second
	// keepEmpty is how long a ledger that holds nothing stays.
	keepEmpty = 7 * 24 * time.Hour
	// leftBy begins the key of a surge that belongs to no member.
	leftBy = "left by "
)

// Ledger is a group's lock, the queue for its group budget, and what Drover has added to its size.
type Ledger struct {
	Version     int       `json:"version"`
	Name        string    `json:"group"`
	LockedUntil time.Time `json:"lockedUntil"`
	// Surges holds what was added to desired capacity for each retiring member.
	Surges map[string]Surge `json:"surges"`
	// Desired is the desired capacity as last seen, and Wrote the one that we
	// last set, at Changed.
	Desired int       `json:"desired"`
	Wrote   int       `json:"wrote"`
	Changed time.Time `json:"changed"`
	// RaisedMax, if not zero, is the maximum that we set in place of OwnerMax.
	RaisedMax int `json:"raisedMax"`
	OwnerMax  int `json:"ownerMax"`
	// SuspendedRebalance means that Drover has suspended the process AZRebalance, or is about to.
	SuspendedRebalance bool `json:"suspendedRebalance,omitempty"`
	// Evacuating means that an evacuation is under way or being undone. AZRebalance then stays suspended.
	Evacuating bool `json:"evacuating,omitempty"`
	// LeftSubnets lists the subnets that the evacuation keeps off the group, for whoever else writes its subnets.
	LeftSubnets []string `json:"leftSubnets,omitempty"`
	// Shifted has the zones that AWS has shifted away from, each with the time at which to stop believing that.
	Shifted map[string]time.Time `json:"shifted,omitempty"`
	// KeptOut lists those of them in which Auto Scaling launches nothing either.
	KeptOut []string `json:"keptOut,omitempty"`
	// Intent is a change whose call may or may not have been made.
	Intent *Intent `json:"intent"`
	// Slots holds the lease of each planned retirement under way, and Queue those that wait.
	Slots map[string]time.Time `json:"slots"`
	Queue map[string]Ticket    `json:"queue"`
	// Rebalanced holds when each rebalance replacement of the last hour began.
	Rebalanced map[string]time.Time `json:"rebalanced"`
}

// Surge is what was added to desired capacity for one member's replacement.
type Surge struct {
	Units int `json:"units"`
	// Kept means that someone else has since set the desired capacity, so the
	// surge counts as theirs and is not subtracted again.
	Kept bool `json:"kept"`
	// Spare means that it is left over from a retirement that did not use it.
	Spare bool `json:"spare"`
	// Began and Left are when the retirement that left it began and ended. A member from between may be the one that it launched.
	Began time.Time `json:"began,omitzero"`
	Left  time.Time `json:"left,omitzero"`
}

// Intent is a change of desired capacity, written down before it is made.
type Intent struct {
	InstanceID string `json:"instanceId"`
	// Units is what the instance's surge becomes; zero hands it back.
	Units int `json:"units"`
	// Batch is Units for each member of a change that several share.
	Batch   map[string]int `json:"batch,omitempty"`
	Desired int            `json:"desired"`
	// Max is the maximum that goes with it; zero leaves it.
	Max int `json:"max"`
	// Slow means that the call takes effect only once EC2 has launched an instance.
	Slow bool `json:"slow,omitempty"`
	// EndsSurges means that the new size has no surge in it.
	EndsSurges bool `json:"endsSurges,omitempty"`
}

// Expires is when the ledger may be forgotten; zero while it holds anything.
func (l Ledger) Expires() time.Time {
	if !l.LockedUntil.IsZero() || len(l.Surges)+len(l.Slots)+len(l.Queue)+len(l.Rebalanced) > 0 || l.RaisedMax != 0 || l.SuspendedRebalance || l.LeavesZones() || l.Intent != nil || l.Changed.IsZero() {
		return time.Time{}
	}
	return l.Changed.Add(keepEmpty)
}

// Surged is the sum of the surges, in capacity units. An evacuation's room is in use, replaces no member, and does not count.
func (l Ledger) Surged() int {
	total := 0
	for holder, s := range l.Surges {
		if !strings.HasPrefix(holder, roomFor) {
			total += s.Units
		}
	}
	return total
}

// Replacing reports whether a member has a surge, as opposed to one that was only left for a later retirement, or is an evacuation's room.
func (l Ledger) Replacing() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(l.Surges)), func(holder string) bool {
		return !strings.HasPrefix(holder, leftBy) && !strings.HasPrefix(holder, roomFor)
	})
}

// LeavesZones reports whether AZRebalance would work against an evacuation or a zonal shift.
func (l Ledger) LeavesZones() bool { return l.Evacuating || len(l.Shifted) > 0 }

func (l *Ledger) apply(i Intent) {
	l.setSurge(i.InstanceID, i.Units)
	for id, units := range i.Batch {
		l.setSurge(id, units)
	}
	if i.EndsSurges {
		clear(l.Surges)
	}
	if i.Max != 0 {
		l.RaisedMax = i.Max
	}
	l.Desired, l.Wrote, l.Intent = i.Desired, i.Desired, nil
}

func (l *Ledger) setSurge(id string, units int) {
	if units == 0 {
		delete(l.Surges, id)
	} else {
		l.Surges[id] = Surge{Units: units}
	}
}

// tookEffect reports whether the group shows an intended change. One that leaves desired capacity as it is shows only in the maximum.
func (l Ledger) tookEffect(i Intent, g group.Group) bool {
	return g.Desired == i.Desired && (i.Desired != l.Desired || i.Max == 0 || g.Max == i.Max)
}

// reconcile brings the ledger in line with the live group. It reports false if
// the group may only be showing a size from before our last change.
//
// A desired capacity that Drover did not write is the owner's, and wins. Drover cannot know
// whether it includes the surges, so they are never subtracted from it. If it is below
// Drover's, the replacements may be gone, so the surges are dropped and made again.
func (l *Ledger) reconcile(g group.Group, now time.Time) bool {
	if l.Intent != nil && l.tookEffect(*l.Intent, g) {
		l.apply(*l.Intent)
	}
	if (l.Intent != nil || g.Desired != l.Desired) && now.Sub(l.Changed) < settleTime {
		return false
	}
	if l.Intent != nil && l.Intent.Slow && now.Sub(l.Changed) < slowCall {
		return false
	}
	// Any call may yet take effect after its caller has given up. Taken for the owner's, it would keep every surge for good.
	if g.Desired != l.Desired || now.Sub(l.Changed) >= slowCall {
		l.Intent = nil
	}
	if g.Desired < l.Desired && g.Autoscaled() {
		l.dropTakenBack(g)
	}
	if g.Desired != l.Desired {
		for id, s := range l.Surges {
			s.Kept = true
			l.Surges[id] = s
		}
		maps.DeleteFunc(l.Surges, func(holder string, _ Surge) bool { return strings.HasPrefix(holder, leftBy) })
		if l.Desired = g.Desired; g.Desired < l.Wrote {
			clear(l.Surges)
		}
	}
	if g.Max != l.RaisedMax {
		l.RaisedMax, l.OwnerMax = 0, g.Max
	}
	return true
}

// dropTakenBack drops as many surges as desired capacity has fallen by, if they add up to that. cluster-autoscaler
// lowers it only by the launches that failed and the members that it removed, so the other replacements are still there.
func (l *Ledger) dropTakenBack(g group.Group) {
	var leaving, staying []string
	for _, holder := range slices.Sorted(maps.Keys(l.Surges)) {
		if m, _ := g.Member(holder); m.Lifecycle.Active() {
			staying = append(staying, holder)
		} else {
			leaving = append(leaving, holder)
		}
	}
	left, fall := maps.Clone(l.Surges), l.Desired-g.Desired
	for _, holder := range append(leaving, staying...) {
		if s := left[holder]; !s.Kept && s.Units <= fall {
			fall -= s.Units
			delete(left, holder)
		}
	}
	if fall == 0 {
		l.Surges, l.Desired, l.Wrote = left, g.Desired, min(l.Wrote, g.Desired)
	}
}

// TakeSpare gives a member a surge that an earlier try has left and that nothing is
// removing, so that surges do not add up. It reports whether there was one.
func (l *Ledger) TakeSpare(id string, units int, now time.Time) bool {
	for _, holder := range slices.Sorted(maps.Keys(l.Surges)) {
		if s := l.Surges[holder]; s.Spare && !s.Kept && s.Units == units && !l.HasSlot(holder, now) {
			delete(l.Surges, holder)
			l.Surges[id] = Surge{Units: units}
			return true
		}
	}
	return false
}

// LeaveSpare keeps what is left of a member's surge for a later TakeSpare, or for a sweep to hand back.
func (l *Ledger) LeaveSpare(id string, units int, began, left time.Time) {
	l.Surges[leftBy+id] = Surge{Units: units + l.Surges[leftBy+id].Units, Spare: true, Began: began, Left: left}
}
