package retirement

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/notification"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// pass is one look at one retirement. It holds what has been observed, and the means to act.
type pass struct {
	*Service
	observation
	journal *journal
	reads   *reads
	log     *slog.Logger
	// locate finds the Node, once. Its cluster is nil until then, or if there is none.
	locate  func() (locatedNode, error)
	cluster Cluster
	// until is when the pass stops watching; zero if it does not watch.
	until time.Time
	// retryUntil is when it stops trying an urgent drain again that has failed.
	retryUntil time.Time

	// decided is the decision whose step runs, and notYet is what that step found still missing.
	decided decision
	notYet  string
	// beside is the step that runs in the background, and cancel ends the steps early.
	beside *future[result]
	cancel context.CancelFunc

	// background holds the writes that outlive a step. They run under ctx.
	background *sync.WaitGroup
	ctx        context.Context
	notes      *notes
	// outbox has the notifications that the pass has claimed, and sends at its end.
	outbox []notification.Item
}

func (s *Service) newPass(ctx context.Context, j *journal, r *reads) *pass {
	rec := j.view()
	locate := r.locate
	if locate == nil || r.cluster != rec.Instance.Cluster {
		locate = s.locateOnce(ctx, rec)
	}
	return &pass{
		Service: s, journal: j, reads: r, locate: locate, ctx: ctx, background: &sync.WaitGroup{}, notes: &notes{changed: make(chan struct{}, 1)},
		observation: observation{entry: rec.Instance, stack: s.Settings, began: s.Clock.Now()},
		log:         s.Log.With("instance", rec.Instance.ID, "cluster", rec.Instance.Cluster, "group", rec.Instance.Group),
	}
}

// runPass does what can be done now, and says whether and when to look again. The answer holds
// even with an error. While Lambda is throttled watchFor is zero, so that the pass returns quickly.
func (s *Service) runPass(ctx context.Context, j *journal, r *reads, watchFor time.Duration) (nextPass, error) {
	rec := j.view()
	if !rec.Open() {
		return nextPass{done: true}, nil
	}
	p := s.newPass(ctx, j, r)
	if p.crowded = watchFor == 0 && rec.Storm; watchFor > 0 {
		p.until = p.began.Add(watchFor)
	}
	if p.retryUntil = p.until; watchFor == firstWatch {
		p.retryUntil = p.until.Add(firstRetries)
	}
	if why := notOurs(p.entry.Permit(s.Settings), p.entry.ID); why != nil {
		d := decision{waiting: "a stack that serves it: " + why.Detail}
		p.setLastStatus(d, nil)
		if err := j.flush(ctx); err != nil {
			p.log.WarnContext(ctx, "progress not recorded", "err", err)
		}
		return nextPass{done: true, waiting: d.waiting}, nil
	}

	stopSaving := p.saveProgress(ctx)
	d := p.run(ctx)
	stopSaving()
	p.setLastStatus(d, errors.Join(p.errs...)) // It goes in with any write of the last steps.
	p.follow(ctx, decideCleanup)

	err := errors.Join(p.errs...)
	p.setLastStatus(d, err)
	hasTime := d.done || d.asleep || p.progress.Drained || !imminent(p.plan.Lead, s.Clock.Now())
	p.saveAtEnd(ctx, hasTime)
	if p.moved || (p.record.BlockedAtRehearsal() && !rec.BlockedAtRehearsal()) {
		p.moveRollOn(ctx)
	}
	sending, cancel := context.WithTimeout(ctx, map[bool]time.Duration{false: notifyTimeout, true: watch}[hasTime])
	defer cancel()
	if !s.sendAndRecord(sending, j, p.outbox) {
		d.done, d.asleep = false, false
	}
	if j.view().Follows() && !p.dryRun() && (d.done || d.asleep) {
		d.done, d.asleep, d.since = false, false, p.record.Opened
	}
	return decideNextPass(p.observation, d, s.Clock.Now()), err
}

// moveRollOn tells the roll that the retirement belongs to, if there is one. After a failure the next sweep does the same.
func (p *pass) moveRollOn(ctx context.Context) {
	if _, rolled := p.record.Notices[string(event.Rollout)]; !rolled {
		return
	}
	if err := p.RollOn(ctx, p.entry.Group); err != nil {
		p.log.WarnContext(ctx, "rollout not moved on", "err", err)
	}
}

// run observes, then decides and acts until the decision is to wait. A drain that began
// from the index starts over if EC2's late answer contradicts the index.
func (p *pass) run(parent context.Context) decision {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	p.cancel = cancel
	p.observe(ctx)
	if !p.dryRun() { // The group's tags may only now say so.
		p.background.Go(func() { p.heartbeat(parent) })
	}
	d := p.follow(ctx, decide)
	if p.ec2TimedOut && p.contradictsIndex()(p.reads.instance.within(p.began.Add(standbyTimeout).Sub(p.Clock.Now()))) {
		return p.run(parent)
	}
	return d
}

// follow takes the steps that decide asks for, one by one, and returns its last decision.
func (p *pass) follow(ctx context.Context, decide func(observation, time.Time) *decision) decision {
	defer p.background.Wait()
	for {
		p.record = p.journal.view()
		d := *decide(p.observation, p.Clock.Now())
		if d.step == "" && p.running == "" {
			return d
		}
		d.step = cmp.Or(d.step, p.running)
		p.act(ctx, d)
	}
}

// sleep waits for another try within this pass, or reports that the pass's time is up.
func (p *pass) sleep(ctx context.Context, d time.Duration) bool {
	return p.Clock.Now().Before(p.until) && p.Clock.Sleep(ctx, d) == nil
}

// withPassDeadline bounds work that must not keep the next pass from its evictions.
func (p *pass) withPassDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	end := p.until
	if end.IsZero() {
		end = p.began.Add(shortestWait)
	}
	return context.WithTimeout(ctx, max(end.Sub(p.Clock.Now()), tableTimeout))
}

// claimIn applies edit to the open record if its plan still has the mode, and reports whether it did.
func (p *pass) claimIn(ctx context.Context, mode record.Mode, edit change) (bool, error) {
	return p.journal.claim(ctx, func(r *record.Record) bool { return r.Plan(p.Clock.Now(), p.Settings).Mode == mode && edit(r) })
}
