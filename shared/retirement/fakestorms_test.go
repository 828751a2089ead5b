package retirement_test

import (
	"context"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/group/storm"
)

// storms is the part of the table that a storm's members share, by group and call.
type storms struct {
	warnings map[string]storm.Warning
	// offerings has the time of the latest warning, by group and offering.
	offerings map[string]time.Time
	batches   map[[2]string]storm.Batch
	counted   int
}

func newStorms() *storms {
	return &storms{warnings: map[string]storm.Warning{}, offerings: map[string]time.Time{}, batches: map[[2]string]storm.Batch{}}
}

func (t table) SwapWarning(ctx context.Context, group string, w storm.Warning) (before storm.Earlier, err error) {
	err = t.call(ctx, "Store.SwapWarning", func() error {
		last := t.storms.warnings[group]
		before = storm.Earlier{InstanceID: last.InstanceID, At: last.At, OfferingAt: t.storms.offerings[group+w.Offering]}
		t.storms.warnings[group], t.storms.offerings[group+w.Offering] = w, w.At
		return nil
	})
	return before, err
}

func (t table) CountWarning(ctx context.Context) (n int, err error) {
	err = t.call(ctx, "Store.CountWarning", func() error { t.storms.counted++; n = t.storms.counted; return nil })
	return n, err
}

func (t table) JoinBatch(ctx context.Context, group string, call storm.Call, id string) (b storm.Batch, err error) {
	k := [2]string{group, string(call)}
	err = t.call(ctx, "Store.JoinBatch", func() error {
		if b = copied(t.storms.batches[k]); b.Lead == "" {
			b.Lead, b.Opened = id, time.Now()
		}
		if !slices.Contains(b.Members, id) {
			b.Members = append(b.Members, id)
		}
		t.storms.batches[k] = b
		return nil
	})
	return b, err
}

func (t table) TakeBatch(ctx context.Context, group string, call storm.Call, joined storm.Batch) (b storm.Batch, err error) {
	k := [2]string{group, string(call)}
	err = t.call(ctx, "Store.TakeBatch", func() error {
		if now := t.storms.batches[k]; now.Lead == joined.Lead && now.Opened.Equal(joined.Opened) {
			b = t.storms.batches[k]
			delete(t.storms.batches, k)
		}
		return nil
	})
	return b, err
}
