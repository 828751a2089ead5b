package storm

import (
	"context"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
)

// batching says when a batch is taken: by its lead after window, or at once by the member that fills it.
type batching struct {
	size   int
	window time.Duration
}

// How many instances one call takes.
const (
	MaxStandby   = 20
	MaxTerminate = 100
)

// A replacement waits for its standby or its surge, and nothing waits for a termination or the index. Forty IDs keep a batch within one write unit.
// A batch for standby is taken before it is full, since more members join it meanwhile.
var batchings = map[Call]batching{
	EnterStandby: {MaxStandby - 4, 500 * time.Millisecond},
	Surge:        {40, 500 * time.Millisecond},
	HandBack:     {2*MaxStandby - 4, time.Second},
	Terminate:    {40, 3 * time.Second},
	Index:        {40, 3 * time.Second},
}

const (
	// takeover is how long past its window any member takes a batch, since its lead may have died.
	takeover = 2500 * time.Millisecond
	// BatchLife is the age from which a batch is dropped, since its members' checks of their instances are out of date.
	BatchLife = 10 * time.Second
)

// Join adds a member to its group's batch for a call. It returns the members
// for which the caller must now make that call, which are none if another member will.
func Join(ctx context.Context, store Store, c clock.Clock, group string, call Call, id string) ([]string, error) {
	joined, err := store.JoinBatch(ctx, group, call, id)
	if err == nil && c.Now().Sub(joined.Opened) > BatchLife { // Each member that finds a batch too old starts afresh, whoever removes it.
		if _, err = store.TakeBatch(ctx, group, call, joined); err == nil {
			joined, err = store.JoinBatch(ctx, group, call, id)
		}
	}
	if err != nil {
		return nil, err
	}
	b := batchings[call]
	switch age := c.Now().Sub(joined.Opened); {
	case len(joined.Members) >= b.size || age > b.window+takeover:
	case joined.Lead != id:
		return nil, nil
	default:
		if err := c.Sleep(ctx, min(b.window-age, b.window)); err != nil {
			return nil, err
		}
	}
	switch taken, err := store.TakeBatch(ctx, group, call, joined); {
	case err != nil || len(taken.Members) == 0:
		return nil, err
	case c.Now().Sub(taken.Opened) > BatchLife:
		return []string{id}, nil
	default:
		return slices.Sorted(slices.Values(taken.Members)), nil
	}
}
