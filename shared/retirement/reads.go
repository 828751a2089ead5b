package retirement

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

const (
	// indexHeadStart is how long the other reads wait for the table, which may show that they can be shared or spared.
	indexHeadStart = 500 * time.Millisecond
	// pausesHeadStart is that for the pauses, which can only be spared.
	pausesHeadStart = 200 * time.Millisecond
	// sharedTagTimeout is tagTimeout for a shared read, which covers a whole group.
	sharedTagTimeout = 1500 * time.Millisecond
)

// stored is what the table has of an instance.
type stored struct {
	entry  record.Entry
	record record.Record
}

// reads are the calls that a handler or a pass starts first. Each is nil until it is started.
type reads struct {
	id     string
	began  time.Time
	stored *future[stored]
	// pauses starts no later than instance.
	instance  *future[group.Instance]
	pauses    *future[group.Pauses]
	group     *future[group.Group]
	groupName string
	// warning is set once a warning is being stored as its group's latest.
	warning *warning
	// storm is set if the instance and its group are read through the table, with the other members of a storm.
	storm *storm.Reads
	// maxAge is the greatest age of a shared answer. It is zero once an event has reported the instance's end.
	maxAge time.Duration
	// work is what the record had claimed when the reads began.
	work record.Work
	// skipMembers reads a group that may be large without its members, which a warning's cordon does not need.
	skipMembers bool
	// locate, if set, finds the Node in the cluster of that name.
	locate  func() (locatedNode, error)
	cluster string
}

// startLoad begins with the table alone.
func (s *Service) startLoad(ctx context.Context, id string, urgent bool) *reads {
	return &reads{id: id, began: s.Clock.Now(), maxAge: storm.Lately, stored: start(time.Time{}, func() (stored, error) { return s.load(ctx, id, urgent) })}
}

// startReads begins the reads of a pass on a record that is at hand.
func (s *Service) startReads(ctx context.Context, id string, rec record.Record) *reads {
	r := &reads{id: id, began: s.Clock.Now(), maxAge: storm.Lately}
	s.startInstanceRead(ctx, r, rec)
	return r
}

// startInstanceRead reads the instance and the pauses, unless that has begun already. The record may be the zero value.
func (s *Service) startInstanceRead(ctx context.Context, r *reads, rec record.Record) {
	if r.instance != nil {
		return
	}
	r.work = rec.Work
	if r.storm == nil && rec.Open() && rec.Storm && !s.readOnly() {
		r.storm = s.stormReads(rec.Instance.Group)
	}
	shared, since := r.storm, r.began.Add(-r.maxAge)
	read := func() (group.Instance, error) {
		if shared != nil {
			if i, found := shared.Instance(ctx, r.id, since); found {
				return i, nil
			}
		}
		return s.lookUp(ctx, r.id)
	}
	r.instance = start(r.giveUp(s.Clock.Now()), read)
	s.startPauses(ctx, r)
}

// startPauses reads the pauses, unless that has begun already.
func (s *Service) startPauses(ctx context.Context, r *reads) {
	if r.pauses == nil {
		r.pauses = start(s.Clock.Now().Add(tableTimeout), func() (group.Pauses, error) { return s.Store.Pauses(ctx) })
	}
}

// awaitStored returns what the table has of the instance, if that comes within d of the reads' beginning.
// A slow table is asked for the pauses meanwhile, so that an urgent drain does not wait for one after the other.
func (s *Service) awaitStored(ctx context.Context, r *reads, d time.Duration) (stored, error) {
	if !r.stored.endsWithin(r.began.Add(pausesHeadStart).Sub(s.Clock.Now())) {
		s.startPauses(ctx, r)
	}
	return r.stored.within(r.began.Add(d).Sub(s.Clock.Now()))
}

// startGroupRead reads the group, unless that has begun already. It gives the zero value where there is no group.
func (s *Service) startGroupRead(ctx context.Context, r *reads, name string) *future[group.Group] {
	if r.group == nil || r.groupName != name {
		read := s.Fleet.Group
		if shared := r.storm; shared != nil && shared.AreOf(name) {
			since, work := r.began.Add(-r.maxAge), r.work
			if work.Standby { // An answer from before its batch would have the member ask again.
				since = clock.Latest(since, clock.Earliest(work.StandbyAsked.Add(storm.Recent), r.began))
			}
			read = func(ctx context.Context, _ string) (group.Group, error) {
				return shared.Group(ctx, since, func(g group.Group) bool { return work.Terminate && g.HasLost(r.id) })
			}
		} else if r.skipMembers && !s.seen.small(name) {
			read = s.Fleet.GroupSettings
		}
		r.groupName, r.group = name, start(r.giveUp(s.Clock.Now()), func() (group.Group, error) {
			began := s.Clock.Now()
			g, err := groupOrNone(ctx, name, read)
			s.seen.note(g, began)
			return g, err
		})
	}
	return r.group
}

// giveUp is when an urgent drain stops waiting for a read that begins now.
func (r *reads) giveUp(now time.Time) time.Time {
	if r.storm != nil {
		return clock.Latest(r.began.Add(sharedTagTimeout), now.Add(tagTimeout))
	}
	return now.Add(tagTimeout)
}

func (s *Service) stormReads(group string) *storm.Reads {
	return storm.ReadsOf(group, s.Store, s.Fleet, s.Clock)
}

func groupOrNone(ctx context.Context, name string, read func(context.Context, string) (group.Group, error)) (group.Group, error) {
	if name == "" {
		return group.Group{}, nil
	}
	g, err := read(ctx, name)
	if errors.Is(err, group.ErrNotFound) {
		return group.Group{}, nil
	}
	return g, err
}

// load reads the index entry and the record, with a short timeout if an urgent drain waits.
func (s *Service) load(ctx context.Context, id string, urgent bool) (stored, error) {
	if urgent {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, tableTimeout)
		defer cancel()
	}
	e, r, err := s.Store.Load(ctx, id)
	return stored{e, r}, err
}

// lookUp returns what EC2 says of an instance: the zero value if it knows none.
func (s *Service) lookUp(ctx context.Context, id string) (group.Instance, error) {
	found, err := s.Fleet.Instances(ctx, []string{id})
	if err != nil || len(found) == 0 {
		return group.Instance{}, err
	}
	return found[0], nil
}

// describe is lookUp for an instance that EC2 has known before.
func (s *Service) describe(ctx context.Context, e record.Entry) (group.Instance, error) {
	i, err := s.lookUp(ctx, e.ID)
	if err != nil {
		return i, err
	}
	return s.orTerminated(i, e)
}

// orTerminated reads an instance that EC2 has forgotten as terminated.
func (s *Service) orTerminated(i group.Instance, e record.Entry) (group.Instance, error) {
	switch {
	case i.ID != "":
		return i, nil
	case s.Clock.Now().Sub(e.Started) < group.ListingLag:
		return i, fmt.Errorf("EC2 does not list %s yet", e.ID)
	default:
		return group.Instance{ID: e.ID, State: group.Terminated}, nil
	}
}
