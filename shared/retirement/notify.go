package retirement

import (
	"context"
	"time"

	"github.com/drover-fleet/drover/shared/notification"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

const (
	// notifyTimeout bounds what notifications can cost a pass whose deadline is near.
	notifyTimeout = 2 * time.Second
	// notifyLease keeps overlapping passes from sending the same notification, and
	// is how soon one that could not be sent is tried again. It outlasts a handler's pass.
	notifyLease = firstWatch + firstRetries + 5*time.Second
	// notifyFor is how long after a retirement's end its notifications are still tried.
	notifyFor = time.Hour
)

// notify sends the record's notifications, and reports whether none is left to send.
func (s *Service) notify(ctx context.Context, j *journal) bool {
	if len(j.view().Unsent()) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, watch)
	defer cancel()
	items, err := s.flushAndClaim(ctx, j)
	if err != nil {
		s.notSent(ctx, j, err)
	}
	return s.sendAndRecord(ctx, j, items)
}

// claimUnsent takes the lease on the record's unsent notifications, and returns them. It returns none while another pass has the lease.
func (s *Service) claimUnsent(r *record.Record) []notification.Item {
	now, items := s.Clock.Now(), r.Unsent()
	if len(items) == 0 || now.Before(r.SendingUntil) {
		return nil
	}
	r.SendingUntil = now.Add(notifyLease)
	return items
}

// flushAndClaim writes the pending changes, with claimUnsent in the same write.
func (s *Service) flushAndClaim(ctx context.Context, j *journal) (items []notification.Item, _ error) {
	claimed, err := j.update(ctx, func(r *record.Record) bool { items = s.claimUnsent(r); return len(items) > 0 })
	if !claimed {
		return nil, err
	}
	return items, nil
}

// send publishes claimed notifications. The record's next write notes that, and without one they are sent again.
func (s *Service) send(ctx context.Context, j *journal, items []notification.Item) bool {
	if len(items) == 0 {
		return false
	}
	if err := s.Publish(ctx, items); err != nil {
		s.notSent(ctx, j, err)
		return false
	}
	j.laterEvenIfClosed(func(r *record.Record) bool {
		for _, item := range items {
			r.Sent[item.ID] = true
		}
		r.SendingUntil = time.Time{}
		return r.Generation > 0
	})
	return true
}

// sendBriefly is send for a pass that has more to do.
func (p *pass) sendBriefly(items []notification.Item) {
	ctx, cancel := context.WithTimeout(p.ctx, notifyTimeout)
	defer cancel()
	p.send(ctx, p.journal, items)
}

// sendAndRecord is send and the write that notes it. It reports whether the record has no notification left to send.
func (s *Service) sendAndRecord(ctx context.Context, j *journal, items []notification.Item) bool {
	if s.send(ctx, j, items) {
		if err := j.flush(ctx); err != nil {
			s.notSent(ctx, j, err)
			return false
		}
	}
	return len(j.view().Unsent()) == 0
}

func (s *Service) notSent(ctx context.Context, j *journal, err error) {
	s.Log.WarnContext(ctx, "notification not sent", "instance", j.id, "err", err)
	s.Metrics.Count("NotificationFailures", 1)
}
