package ledger

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/retry"
)

const (
	// lease is how long a killed holder keeps a group locked.
	lease = 30 * time.Second
	// holdLimit is how long a holder may work, so that none of its calls outlasts its lease.
	holdLimit = 15 * time.Second
	// unlockTime bounds the last write, which is made even if the holder's context has ended. It leaves time to try again while the table throttles.
	unlockTime = 3 * time.Second
)

// ErrBusy means that another writer holds the group's lock.
var ErrBusy = errors.New("the group is being changed by another writer")

// Store keeps the groups' ledgers. An absent one reads as the zero value.
type Store interface {
	Ledger(ctx context.Context, group string) (Ledger, error)
	// SaveLedger writes one whose Version is one above the stored one, or returns retry.ErrConflict.
	SaveLedger(ctx context.Context, l Ledger) error
}

// Groups reads Auto Scaling groups.
type Groups interface {
	// Group returns group.ErrNotFound for a group that does not exist.
	Group(ctx context.Context, name string) (group.Group, error)
}

// Held is a ledger under its lock. Changes to it are written when the lock is given up.
type Held struct {
	Ledger
	// Group is the zero value until ReadGroup.
	Group group.Group

	store Store
	now   func() time.Time
}

// Hold runs do as the only writer of a group, or returns ErrBusy. The context that do gets ends
// well within the lease. A holder that needs longer uses its own, and calls Renew between its calls.
func Hold(parent context.Context, store Store, now func() time.Time, name string, do func(context.Context, *Held) error) error {
	ctx, cancel := context.WithTimeout(parent, holdLimit)
	defer cancel()
	l, err := store.Ledger(ctx, name)
	if err != nil {
		return err
	}
	if now().Before(l.LockedUntil) {
		return ErrBusy
	}
	l.Name, l.Surges, l.Queue, l.Slots, l.Rebalanced = name, writable(l.Surges), writable(l.Queue), writable(l.Slots), writable(l.Rebalanced)
	h := &Held{Ledger: l, store: store, now: now}
	if err := h.Renew(ctx); errors.Is(err, retry.ErrConflict) {
		return ErrBusy
	} else if err != nil {
		return err
	}
	err = do(ctx, h)
	h.LockedUntil = time.Time{}
	unlockCtx, cancelUnlock := context.WithTimeout(context.WithoutCancel(parent), unlockTime)
	defer cancelUnlock()
	return errors.Join(err, h.save(unlockCtx))
}

// Renew writes the ledger and extends the lease. It returns retry.ErrConflict if another writer has taken the lock.
func (h *Held) Renew(ctx context.Context) error {
	h.LockedUntil = h.now().Add(lease)
	return h.save(ctx)
}

// ReadGroup reads the group and brings the ledger in line with it. It returns
// ErrBusy if the group may still show a size from before Drover's last change.
func (h *Held) ReadGroup(ctx context.Context, fleet Groups) (err error) {
	asked := h.now() // A slow answer may show the group as it was then.
	if h.Group, err = fleet.Group(ctx, h.Name); err == nil && !h.reconcile(h.Group, asked) {
		return ErrBusy
	}
	return err
}

func (h *Held) save(ctx context.Context) error {
	next := h.Ledger
	next.Version++
	if err := h.store.SaveLedger(ctx, next); err != nil {
		return err
	}
	h.Ledger = next
	return nil
}

// writable returns a copy that is never nil.
func writable[V any](m map[string]V) map[string]V {
	out := make(map[string]V, len(m))
	maps.Copy(out, m)
	return out
}
