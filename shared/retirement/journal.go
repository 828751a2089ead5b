package retirement

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

// change edits a record and reports whether it changed anything. It may run
// several times, on newer and newer copies.
type change func(*record.Record) bool

// set assigns a field of a record, and reports whether that changed it.
func set[T comparable](field *T, value T) bool {
	changed := *field != value
	*field = value
	return changed
}

// journal is one invocation's copy of a record, with the changes that are not written yet.
// While the table is failing it still shows the record as it should be, so that a drain can go ahead.
type journal struct {
	store Store
	id    string

	writing chan struct{} // A lock that a context can give up on.
	fresh   bool          // stored was read from the table. Guarded by writing.

	mu      sync.Mutex
	stored  record.Record
	pending []pendingChange // They go in with the next write.
}

// pendingChange is a change that waits for a write. saved, if set, is called with the record once a write has had an effect of it.
type pendingChange struct {
	edit  change
	saved func(record.Record)
}

// newJournal starts from a record that has just been read.
func (s *Service) newJournal(id string, stored record.Record) *journal {
	return &journal{store: s.Store, id: id, writing: make(chan struct{}, 1), stored: stored, fresh: true}
}

// unreadJournal reads the record before its first write.
func (s *Service) unreadJournal(id string) *journal {
	j := s.newJournal(id, record.Record{})
	j.fresh = false
	return j
}

// view returns the record with the pending changes. It never waits for the table.
func (j *journal) view() record.Record {
	r, _, _ := j.withPending()
	return r
}

// openedAsViewed reports whether the table has the record open, with the notices and the generation that view shows.
func (j *journal) openedAsViewed() bool {
	viewed := j.view()
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.stored.Open() && j.stored.Generation == viewed.Generation && reflect.DeepEqual(j.stored.Notices, viewed.Notices)
}

// later changes an open record. The change shows at once, and is written with the next write.
func (j *journal) later(edit change) {
	j.laterEvenIfClosed(func(r *record.Record) bool { return r.Open() && edit(r) })
}

func (j *journal) laterEvenIfClosed(edit change) { j.add(pendingChange{edit: edit}) }

// afterNextWrite calls then once the record has been written. It counts as a change that is pending.
func (j *journal) afterNextWrite(then func()) {
	j.add(pendingChange{edit: func(r *record.Record) bool { return r.Open() }, saved: func(record.Record) { then() }})
}

func (j *journal) add(c pendingChange) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.pending = append(j.pending, c)
}

// withPending applies the pending changes to a copy of the record. It returns how many there are, and those that had an effect.
func (j *journal) withPending() (r record.Record, applied int, effective []pendingChange) {
	j.mu.Lock()
	defer j.mu.Unlock()
	r = j.stored.Clone()
	for _, c := range j.pending {
		if c.edit(&r) {
			effective = append(effective, c)
		}
	}
	return r, len(j.pending), effective
}

// setStored takes a record as read or written, and drops the pending changes that it includes.
func (j *journal) setStored(r record.Record, included int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stored, j.pending = r, j.pending[included:]
}

// update applies edit to the newest record with a conditional write, and reports whether edit changed it.
func (j *journal) update(ctx context.Context, edit change) (bool, error) {
	return j.write(ctx, false, edit)
}

// claim applies edit to an open record, and reports whether edit allowed the step. An edit that
// returns true is written even if it changes nothing, which proves that it saw the newest record.
func (j *journal) claim(ctx context.Context, edit change) (bool, error) {
	return j.update(ctx, func(r *record.Record) bool { return r.Open() && edit(r) })
}

// flush writes the pending changes.
func (j *journal) flush(ctx context.Context) error {
	_, err := j.update(ctx, unchanged)
	return err
}

// refresh reads the record again, for what other passes have done since.
func (j *journal) refresh(ctx context.Context) (record.Record, error) {
	_, err := j.write(ctx, true, unchanged)
	return j.view(), err
}

func unchanged(*record.Record) bool { return false }

func (j *journal) write(ctx context.Context, reread bool, edit change) (edited bool, _ error) {
	select {
	case j.writing <- struct{}{}:
		defer func() { <-j.writing }()
	case <-ctx.Done():
		return false, fmt.Errorf("write the record of %s: %w", j.id, ctx.Err())
	}
	j.fresh = j.fresh && !reread
	err := retry.Conflicts.Do(func() error {
		if !j.fresh {
			_, r, err := j.store.Load(ctx, j.id)
			if err != nil {
				return err
			}
			j.setStored(r, 0)
			j.fresh = true
		}
		r, applied, effective := j.withPending()
		if edited = edit(&r); len(effective) > 0 || edited {
			r.Version++
			if err := j.save(ctx, r); err != nil {
				j.fresh = false
				return err
			}
		}
		j.setStored(r, applied)
		for _, c := range effective {
			if c.saved != nil {
				c.saved(r)
			}
		}
		return nil
	})
	return edited && err == nil, err
}

// save writes the record. If it begins another retirement of the instance, the last one is kept first.
func (j *journal) save(ctx context.Context, r record.Record) error {
	if r.Replaces(j.stored) { // Only the holder of j.writing changes j.stored.
		if err := j.store.KeepRecord(ctx, j.stored); err != nil {
			return err
		}
	}
	return j.store.SaveRecord(ctx, r)
}

// giveUpPending calls saved for the changes that could not be written, and does not call it again.
func (j *journal) giveUpPending() {
	r, _, effective := j.withPending()
	j.mu.Lock()
	for n := range j.pending {
		j.pending[n].saved = nil
	}
	j.mu.Unlock()
	for _, c := range effective {
		if c.saved != nil {
			c.saved(r)
		}
	}
}
