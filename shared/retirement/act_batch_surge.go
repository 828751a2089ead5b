package retirement

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/group/placement"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/retry"
)

// This file has the surges of a storm. Whoever takes a batch holds the group's lock, and changes its size for all of them.

const (
	// batchPoll is how long a member gives its batch, before it looks in the ledger for its surge.
	batchPoll = 2 * time.Second
	// batchPatience is how long a batch waits for the lock. It outlasts the time that a ledger gives a refused call to show.
	batchPatience = 7 * time.Second
	// aimPatience is how long a member with no volumes waits for the lock, to have its replacement launched in its zone.
	aimPatience = 2 * time.Second
	// surgeLimit is how long after its warning a member whose batches bring no surge enters standby instead.
	surgeLimit = 40 * time.Second
)

var (
	errNoSurgeYet = errors.New("the ledger has no surge for the member")
	errNoSurge    = errors.New("no batch has surged for the member")
)

// surgeInStorm is surge for a member of a storm. It returns errNoSurge once that has taken too long.
func (p *pass) surgeInStorm(ctx context.Context) error {
	err := retry.Policy{On: errNoSurgeYet, Wait: func() bool { return p.sleep(ctx, batchPoll) }}.Do(func() error {
		err := retry.Policy{On: ledger.ErrBusy, Wait: func() bool { return p.sleep(ctx, lockPoll) }}.Do(func() error { return p.surgeUnlessBatched(ctx) })
		if !errors.Is(err, errNoSurgeYet) && !errors.Is(err, ledger.ErrBusy) {
			return err
		}
		return p.surgeInBatch(ctx)
	})
	if errors.Is(err, errNoSurgeYet) {
		return p.waitFor(awaitsLock)
	}
	return err
}

// surgeUnlessBatched looks for the member's surge. If there is none, the member surges by itself where its zone is worth a turn at the lock.
func (p *pass) surgeUnlessBatched(ctx context.Context) error {
	if err := p.readLedger(ctx); err != nil {
		return err
	}
	work := p.journal.view().Work
	own, surged := p.ledger.Surges[p.entry.ID]
	// Only the holder of the lock finds out which surges a lower desired capacity has ended.
	lowered := p.group.Desired < p.ledger.Desired && p.began.Sub(p.ledger.Changed) > 2*storm.Lately
	switch {
	case surged && !lowered:
		if work.LastSurge.IsZero() && own.Units > 0 {
			p.noteSurge("", "raised the desired capacity of %s, with other members", p.entry.Group)
		}
		return nil
	case work.Surges > 0:
		return errNoSurgeYet
	}
	first := len(p.ledger.Surges) < aimedSurges
	at, _ := start(time.Time{}, p.locate).within(tagTimeout) // A Node that is not found has no volumes.
	if bound := at.node.Volumes > 0 || at.node.Shifted(); (bound && (first || placement.Small(p.group))) || (first && p.Clock.Now().Sub(p.began) < aimPatience) {
		return p.withGroup(ctx, 1, p.surgeHeld)
	}
	return errNoSurgeYet
}

// surgeInBatch claims a surge and joins its group's batch. It returns errNoSurgeYet unless there is nothing more to wait for.
func (p *pass) surgeInBatch(ctx context.Context) error {
	if work := p.journal.view().Work; work.Surges == 0 {
		if claimed, err := p.claimSurge(ctx); !claimed {
			return err
		}
	} else if work.Standby {
		return nil
	} else if since := clock.Latest(p.plan.Lead.Issued, work.Began); work.LastSurge.IsZero() && p.Clock.Now().Sub(since) > surgeLimit {
		return errNoSurge
	}
	ids := p.joinBatch(ctx, storm.Surge)
	if len(ids) == 0 {
		return errNoSurgeYet
	}
	err := p.withGroupForBatch(ctx, func(ctx context.Context, h *ledger.Held) error {
		intent := h.SurgeFor(ids)
		if len(intent.Batch) == 0 {
			return nil
		}
		if err := p.raiseMax(ctx, h, intent.Desired); err != nil {
			return err
		}
		return h.Change(ctx, intent, func() error { return p.Fleet.Resize(ctx, h.Name, &intent.Desired, nil) })
	})
	if err != nil && !errors.Is(err, ledger.ErrBusy) && !retry.OnlyThrottled(err) {
		return err
	}
	return errNoSurgeYet
}

// handBackInBatch is standbyAndDecrement in a storm. A later pass checks how the batch went.
func (p *pass) handBackInBatch(ctx context.Context) error {
	ids := p.joinBatch(ctx, storm.HandBack)
	if len(ids) == 0 {
		return p.waitFor(awaitsStandby)
	}
	err := p.withGroupForBatch(ctx, func(ctx context.Context, h *ledger.Held) error {
		for some := range slices.Chunk(ids, storm.MaxStandby) {
			if err := p.handBackTogether(ctx, h, some); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, group.ErrWrongState) { // The members join another batch.
		err = nil
	}
	return errors.Join(err, p.waitFor(awaitsStandby))
}

func (p *pass) handBackTogether(ctx context.Context, h *ledger.Held, ids []string) error {
	intent, others := h.HandBackFor(ids)
	if owed := slices.Sorted(maps.Keys(intent.Batch)); len(owed) > 0 {
		if err := h.Change(ctx, intent, func() error { return p.Fleet.EnterStandby(ctx, h.Name, owed, true) }); err != nil {
			return err
		}
	}
	if len(others) == 0 {
		return nil
	}
	for _, id := range others {
		h.EndSurge(id)
	}
	return p.Fleet.EnterStandby(ctx, h.Name, others, false)
}

// withGroupForBatch is withGroup for a change that other members count on. Even in a pass that does not watch, it waits for the lock,
// and tries again if it is throttled or if a member has left service since the read, which fails the call for all.
func (p *pass) withGroupForBatch(ctx context.Context, do func(context.Context, *ledger.Held) error) error {
	for giveUp, pause := p.Clock.Now().Add(batchPatience), lockPoll; ; {
		err := p.withGroup(ctx, 1, func(ctx context.Context, h *ledger.Held) error {
			// The members went by a shared read of the group's tags, and by the pauses as they were then.
			if err := p.checkPausesForStandby(ctx); err != nil || !p.mayChange(h.Group) {
				return err
			}
			return do(ctx, h)
		})
		if errors.Is(err, group.ErrWrongState) || retry.OnlyThrottled(err) {
			pause = retryPause // Each further try reads the group, until the ledger has settled.
		} else if !errors.Is(err, ledger.ErrBusy) {
			return err
		}
		if !p.Clock.Now().Before(giveUp) || p.Clock.Sleep(ctx, pause) != nil {
			return err
		}
	}
}

// readShortfall has one member of a storm list the Nodes, and tell the others whether their group is Ready without them.
func (p *pass) readShortfall(ctx context.Context) (err error) {
	p.sharedShortfall, err = p.sharedReads().Shortfall(ctx, func() (string, error) {
		if err := errors.Join(p.readLedger(ctx), p.readNodes(ctx)); err != nil {
			return "", err
		}
		return p.shortfallOfSurged(), nil
	})
	return err
}
