package retirement

import (
	"context"
	"time"

	"github.com/drover-fleet/drover/shared/notification"
)

// saveDelay is how long progress waits for its write. The record is written whole, so
// the changes of that time share one write, and often that of a claim. A storm leaves the table less to spare.
const saveDelay, stormSaveDelay = time.Second, watch

// saveProgress writes the record, in the background, a moment after each signal on p.notes.changed.
// The function that it returns ends that, and leaves what is still pending to the pass's last write.
func (p *pass) saveProgress(ctx context.Context) (stop func()) {
	waiting, cancel := context.WithCancel(ctx)
	saver := start(time.Time{}, func() (struct{}, error) {
		for {
			select {
			case <-p.notes.changed:
			case <-waiting.Done():
			}
			delay := map[bool]time.Duration{false: saveDelay, true: stormSaveDelay}[p.journal.view().Storm]
			if waiting.Err() != nil || p.Clock.Sleep(waiting, delay) != nil {
				return struct{}{}, waiting.Err()
			}
			p.saveAndNotify(ctx)
		}
	})
	return func() { cancel(); _, _ = saver.wait() }
}

func (p *pass) saveAndNotify(ctx context.Context) {
	ctx, cancel := p.withPassDeadline(ctx)
	defer cancel()
	items, err := p.flushAndClaim(ctx, p.journal)
	if err != nil {
		p.log.WarnContext(ctx, "progress not recorded", "err", err)
	}
	p.send(ctx, p.journal, items)
}

// saveAtEnd writes all that is still pending, and claims the notifications for the outbox. Without time, it does not keep the next pass from its evictions.
func (p *pass) saveAtEnd(ctx context.Context, hasTime bool) {
	ctx, cancel := context.WithTimeout(ctx, map[bool]time.Duration{false: tableTimeout, true: watch}[hasTime])
	defer cancel()
	var items []notification.Item
	var err error
	if p.crowded && !hasTime && p.journal.view().OnlyStartUnsent() { // It would start a notifier, and the drains need the account's concurrency first.
		err = p.journal.flush(ctx)
	} else {
		items, err = p.flushAndClaim(ctx, p.journal)
	}
	if err != nil {
		p.log.WarnContext(ctx, "progress not recorded", "err", err)
		p.journal.giveUpPending() // The log and the metrics still get the stages.
	}
	p.outbox, p.record = append(p.outbox, items...), p.journal.view()
}
