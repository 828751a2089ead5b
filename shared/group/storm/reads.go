package storm

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/sharedread"
)

const (
	// Recent is the greatest age of an answer by which a drain begins. AWS's own answers can lag by as much.
	Recent = 4 * time.Second
	// Lately is that for a drain that is under way.
	Lately = 12 * time.Second
	// lease is the least time between two calls for one read, whether or not the first is answered.
	lease = 2 * time.Second
	// keepTerminated is how long a terminated instance that has lost its tags stays in the answer.
	keepTerminated = 5 * time.Minute
	// patience is how long a member waits for the others' calls.
	patience = 8 * time.Second
)

// The reads, by the names under which the table keeps their answers.
const groupRead, instancesRead, launchesRead, shortfallRead, hookRead = "members", "instances", "launches", "shortfall", "hook"

// Fleet is EC2 and Auto Scaling.
type Fleet interface {
	Group(ctx context.Context, name string) (group.Group, error)
	// Instances leaves out the IDs that EC2 does not know.
	Instances(ctx context.Context, ids []string) ([]group.Instance, error)
	// InstancesOf lists the instances that have the group's tag.
	InstancesOf(ctx context.Context, group string) ([]group.Instance, error)
	Launches(ctx context.Context, group string, since time.Time) ([]group.Launch, error)
	HookLimit(ctx context.Context, group string) (time.Duration, error)
}

// Reads has one member call AWS for all of its group, and hands the answer to the others through the table. It is for one pass.
// A member asks AWS itself if the table fails. If the calls keep failing, those who wait get retry.ErrThrottled.
type Reads struct {
	group   string
	answers *sharedread.Subject
	fleet   Fleet
	clock   clock.Clock
}

// ReadsOf returns the Reads of a group.
func ReadsOf(group string, store sharedread.Store, fleet Fleet, c clock.Clock) *Reads {
	return &Reads{group, sharedread.About(store, c, "group#"+group), fleet, c}
}

// AreOf reports whether the Reads are that group's.
func (r *Reads) AreOf(group string) bool { return r.group == group }

// Group is Fleet.Group, from a call that began at or after since. One from up to Lately ago is good if settled accepts it.
func (r *Reads) Group(ctx context.Context, since time.Time, settled func(group.Group) bool) (group.Group, error) {
	good := func(g group.Group, at time.Time) bool {
		return !at.Before(since) || (r.clock.Now().Sub(at) <= Lately && settled(g))
	}
	return share(ctx, r, groupRead, good, func(group.Group) (group.Group, error) { return r.fleet.Group(ctx, r.group) })
}

// LastGroup returns the group as a storm last read it, and when; the zero time if none has.
func (r *Reads) LastGroup(ctx context.Context) (group.Group, time.Time) {
	g, at, err := sharedread.Read[group.Group]{Of: r.answers, Name: groupRead}.Latest(ctx)
	if err != nil {
		return group.Group{}, time.Time{}
	}
	return g, at
}

// Launches is Fleet.Launches, from a call that began at or after asked.
func (r *Reads) Launches(ctx context.Context, since, asked time.Time) ([]group.Launch, error) {
	asked = clock.Earliest(asked, r.clock.Now().Add(-Recent))
	all, err := share(ctx, r, launchesRead, func(_ []group.Launch, at time.Time) bool { return !at.Before(asked) },
		func([]group.Launch) ([]group.Launch, error) { return r.fleet.Launches(ctx, r.group, time.Time{}) })
	return slices.DeleteFunc(all, func(l group.Launch) bool { return l.Began.Before(since) }), err
}

// HookLimit is Fleet.HookLimit, from a call within the last minute.
func (r *Reads) HookLimit(ctx context.Context) (time.Duration, error) {
	good := func(_ time.Duration, at time.Time) bool { return r.clock.Now().Sub(at) <= time.Minute }
	return share(ctx, r, hookRead, good, func(time.Duration) (time.Duration, error) { return r.fleet.HookLimit(ctx, r.group) })
}

// Shortfall returns what ask has returned for any member within Recent. It spares each a list of the cluster's Nodes.
func (r *Reads) Shortfall(ctx context.Context, ask func() (string, error)) (string, error) {
	since := r.clock.Now().Add(-Recent)
	return share(ctx, r, shortfallRead, func(_ string, at time.Time) bool { return !at.Before(since) }, func(string) (string, error) { return ask() })
}

// listed is an instance in the shared answer. Ended is when it was first seen terminated.
type listed struct {
	group.Instance
	Ended time.Time `json:",omitzero"`
}

// Instance returns what EC2 says of a member, and reports whether there is a shared answer that has it.
// The call began at or after since, unless it shows the instance terminated.
func (r *Reads) Instance(ctx context.Context, id string, since time.Time) (group.Instance, bool) {
	all, err := sharedread.Read[map[string]listed]{
		Of: r.answers, Name: instancesRead, Lease: lease, Patience: patience,
		Good: func(all map[string]listed, at time.Time) bool {
			return !at.Before(since) || all[id].State == group.Terminated
		},
		Ask: func(last map[string]listed) (map[string]listed, error) { return r.instances(ctx, last) },
	}.Get(ctx)
	i, found := all[id]
	return i.Instance, found && err == nil
}

// instances describes the group's instances, and those of the last answer that have lost its tag, as terminated ones do.
func (r *Reads) instances(ctx context.Context, last map[string]listed) (map[string]listed, error) {
	found, err := r.fleet.InstancesOf(ctx, r.group)
	if err != nil {
		return nil, err
	}
	all, now := map[string]listed{}, r.clock.Now()
	add := func(found []group.Instance) {
		for _, i := range found {
			l := listed{Instance: i}
			if i.State == group.Terminated {
				l.Ended = cmp.Or(last[i.ID].Ended, now)
			}
			all[i.ID] = l
		}
	}
	add(found)
	var lost []string
	for _, id := range slices.Sorted(maps.Keys(last)) {
		switch _, tagged := all[id]; {
		case tagged:
		case last[id].State != group.Terminated:
			lost = append(lost, id)
		case now.Sub(last[id].Ended) < keepTerminated:
			all[id] = last[id]
		}
	}
	if len(lost) > 0 {
		found, err = r.fleet.Instances(ctx, lost)
		add(found)
	}
	return all, err
}

// share is sharedread's Get for one of the group's reads.
func share[T any](ctx context.Context, r *Reads, read string, good func(T, time.Time) bool, ask func(last T) (T, error)) (T, error) {
	value, err := sharedread.Read[T]{Of: r.answers, Name: read, Lease: lease, Patience: patience, Good: good, Ask: ask}.Get(ctx)
	if errors.Is(err, sharedread.ErrUnshared) {
		return ask(value)
	}
	return value, err
}
