package retirement

import (
	"context"
	"sync"
	"time"

	"github.com/drover-fleet/drover/shared/group"
)

const (
	// settingsAge is the greatest age of a group's settings for the index, which only a sweep brings up to date.
	settingsAge = time.Minute
	// smallGroup is the most members with which a group is read about as quickly as without them.
	smallGroup = 100
)

// seenGroups has the groups that this copy of the function has read, without their members. The zero value is ready.
type seenGroups struct{ byName sync.Map }

type seenGroup struct {
	group.Group
	at time.Time
}

// note keeps a group, unless it is the zero value.
func (s *seenGroups) note(g group.Group, at time.Time) {
	if g.Members, g.Unlisted = nil, true; g.Name != "" {
		s.byName.Store(g.Name, seenGroup{g, at.Round(0)}) // Only the wall clock is sure to run while Lambda is frozen.
	}
}

func (s *seenGroups) get(name string) seenGroup {
	value, _ := s.byName.Load(name)
	g, _ := value.(seenGroup)
	return g
}

// small reports whether the group is known to have had few members.
func (s *seenGroups) small(name string) bool {
	g := s.get(name)
	return g.Name != "" && g.Desired <= smallGroup
}

// settingsOf reads a group's settings, unless this function or a storm has just done so. A scale-out thus costs few calls to Auto Scaling.
func (s *Service) settingsOf(ctx context.Context, name string) (group.Group, error) {
	now := s.Clock.Now()
	if seen := s.seen.get(name); now.Sub(seen.at) <= settingsAge {
		return seen.Group, nil
	}
	g, at := s.stormReads(name).LastGroup(ctx)
	var err error
	if now.Sub(at) > settingsAge {
		g, err = s.Fleet.GroupSettings(ctx, name)
		at = now
	}
	s.seen.note(g, at)
	return g, err
}
