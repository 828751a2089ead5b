// Package sharedreadtest has a sharedread.Store in memory, for tests.
package sharedreadtest

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/drover-fleet/drover/shared/retry"
	"github.com/drover-fleet/drover/shared/sharedread"
)

// Store goes by the system's clock. The zero value is ready.
type Store struct {
	// Fault, if set, runs before each call with the method's name, and may fail it.
	Fault func(ctx context.Context, method string) error

	mu      sync.Mutex
	answers map[string]map[string]sharedread.Answer
}

func (s *Store) call(ctx context.Context, method, subject string, do func(map[string]sharedread.Answer) error) error {
	if s.Fault != nil {
		if err := s.Fault(ctx, method); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answers == nil {
		s.answers = map[string]map[string]sharedread.Answer{}
	}
	if s.answers[subject] == nil {
		s.answers[subject] = map[string]sharedread.Answer{}
	}
	return do(s.answers[subject])
}

// Answers implements sharedread.Store.
func (s *Store) Answers(ctx context.Context, subject string) (found map[string]sharedread.Answer, err error) {
	err = s.call(ctx, "Answers", subject, func(all map[string]sharedread.Answer) error { found = maps.Clone(all); return nil })
	return found, err
}

// LeaseRead implements sharedread.Store.
func (s *Store) LeaseRead(ctx context.Context, subject, read string, until time.Time) error {
	return s.call(ctx, "LeaseRead", subject, func(all map[string]sharedread.Answer) error {
		a := all[read]
		if time.Now().Before(a.LeasedUntil) {
			return retry.ErrConflict
		}
		a.LeasedUntil = until
		all[read] = a
		return nil
	})
}

// PutAnswer implements sharedread.Store.
func (s *Store) PutAnswer(ctx context.Context, subject, read string, a sharedread.Answer) error {
	return s.call(ctx, "PutAnswer", subject, func(all map[string]sharedread.Answer) error {
		a.LeasedUntil = all[read].LeasedUntil
		all[read] = a
		return nil
	})
}
