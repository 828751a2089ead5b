// Package sharedread has one of many functions make a read that they all need, and hands its
// answer to the others through the table. It is not public API.
package sharedread

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/drover-fleet/drover/shared/retry"
)

const (
	// firstPoll is the first pause of a function that waits for another's read. Each further one is twice as long, up to the lease.
	firstPoll = 100 * time.Millisecond
	// spread is the time over which those who wait for a lease to end come back. Most then find the answer of the first.
	spread = 400 * time.Millisecond
	// tableTimeout is how long one call to the table may take.
	tableTimeout = time.Second
)

// ErrUnshared means that the table has failed, so the caller must make the read itself.
var ErrUnshared = errors.New("the table does not answer")

// Answer is the result, as JSON, of a read that began at At. The read's latest lease ends at LeasedUntil.
type Answer struct {
	At, LeasedUntil time.Time
	Value           []byte
}

// Store keeps the latest answer and lease of each read, by subject and by the read's name. Whatever is absent reads as the zero value.
type Store interface {
	Answers(ctx context.Context, subject string) (map[string]Answer, error)
	// LeaseRead returns retry.ErrConflict while another lease holds.
	LeaseRead(ctx context.Context, subject, read string, until time.Time) error
	PutAnswer(ctx context.Context, subject, read string, a Answer) error
}

// Read is one read, as one function needs it.
type Read[T any] struct {
	Of   *Subject
	Name string
	// Lease is the least time between two makings of the read, whether or not the first is answered.
	Lease time.Duration
	// Patience is how long to wait for the table and for other functions.
	Patience time.Duration
	// Good reports whether an answer will do, given when its read began.
	Good func(value T, at time.Time) bool
	// Ask makes the read. It is given the last answer.
	Ask func(last T) (T, error)
}

// Latest returns the last answer that is known, and when its read began. It needs only Of and Name.
func (r Read[T]) Latest(ctx context.Context) (value T, at time.Time, _ error) {
	l, err := r.Of.after(ctx, look{})
	if err == nil {
		value, err = r.decode(l)
	}
	return value, l.answers[r.Name].At, err
}

func (r Read[T]) decode(l look) (value T, err error) {
	if encoded := l.answers[r.Name].Value; len(encoded) > 0 {
		err = json.Unmarshal(encoded, &value)
	}
	return value, err
}

// Get returns the table's answer once that is good. Whoever gets the lease meanwhile makes the read, and stores its answer.
// It returns ErrUnshared, Ask's error, or retry.ErrThrottled if the others have had no answer within Patience.
func (r Read[T]) Get(ctx context.Context) (none T, _ error) {
	c := r.Of.clock
	began := c.Now()
	giveUp := began.Add(r.Patience)
	waiting, cancel := context.WithTimeout(ctx, r.Patience+firstPoll) // That leaves time for a last look.
	defer cancel()
	var l look
	for poll := firstPoll; ; {
		pause := poll
		var last T
		var err error
		if l, err = r.Of.after(waiting, l); err == nil {
			last, err = r.decode(l)
		}
		switch a, now := l.answers[r.Name], c.Now(); {
		case err != nil:
			return none, fmt.Errorf("%w: %w", ErrUnshared, err)
		case !a.At.IsZero() && r.Good(last, a.At):
			return last, nil
		case began.Sub(l.ended) > firstPoll: // An earlier read made this look, so the table may know better.
			continue
		case !now.Before(giveUp):
			return none, fmt.Errorf("read %s of %s: %w: no function has had an answer for %s", r.Name, r.Of.name, retry.ErrThrottled, r.Patience)
		case !now.Before(a.LeasedUntil):
			if value, asked, err := r.askForAll(ctx, waiting, last); asked {
				return value, err
			}
		case !a.At.Before(a.LeasedUntil.Add(-r.Lease)): // This lease's answer is in, so a better one can only come after it.
			pause = a.LeasedUntil.Sub(now) + retry.Within(spread, fmt.Sprint(now))
		}
		poll = min(2*poll, r.Lease)
		if err := c.Sleep(ctx, min(pause, giveUp.Sub(c.Now()))); err != nil {
			return none, err
		}
	}
}

// askForAll takes the lease, makes the read and stores its answer. It reports false if another function has the lease.
func (r Read[T]) askForAll(ctx, waiting context.Context, last T) (value T, asked bool, _ error) {
	brief, cancel := context.WithTimeout(waiting, tableTimeout)
	defer cancel()
	began := r.Of.clock.Now()
	switch err := r.Of.store.LeaseRead(brief, r.Of.name, r.Name, began.Add(r.Lease)); {
	case errors.Is(err, retry.ErrConflict):
		return value, false, nil
	case err != nil:
		return value, true, fmt.Errorf("%w: %w", ErrUnshared, err)
	}
	value, err := r.Ask(last)
	if err != nil {
		return value, true, err
	}
	brief, cancel = context.WithTimeout(ctx, tableTimeout)
	defer cancel()
	if encoded, err := json.Marshal(value); err == nil {
		_ = r.Of.store.PutAnswer(brief, r.Of.name, r.Name, Answer{At: began, Value: encoded}) // Without it, the next function makes the read.
	}
	return value, true, nil
}
