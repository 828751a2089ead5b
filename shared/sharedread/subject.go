package sharedread

import (
	"context"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
)

// Subject is what several reads are about, such as a group. One call to the table fetches the answers
// of them all, and they are kept, so a Subject is for one pass. It is safe for concurrent use.
type Subject struct {
	store Store
	clock clock.Clock
	name  string
	// latest holds the last look, except while the next is being made.
	latest chan look
}

// look is what one call to the table has given. Looks are numbered from one.
type look struct {
	number  int
	ended   time.Time
	answers map[string]Answer
}

// About returns the Subject of that name, of which nothing has been fetched yet.
func About(store Store, c clock.Clock, name string) *Subject {
	s := &Subject{store: store, clock: c, name: name, latest: make(chan look, 1)}
	s.latest <- look{}
	return s
}

// after returns a later look than seen. It asks the table unless another read has.
func (s *Subject) after(ctx context.Context, seen look) (look, error) {
	ctx, cancel := context.WithTimeout(ctx, tableTimeout)
	defer cancel()
	var l look
	select {
	case l = <-s.latest:
		defer func() { s.latest <- l }()
	case <-ctx.Done():
		return look{}, ctx.Err()
	}
	if l.number == seen.number {
		answers, err := s.store.Answers(ctx, s.name)
		if err != nil {
			return look{}, err
		}
		l = look{l.number + 1, s.clock.Now(), answers}
	}
	return l, nil
}
