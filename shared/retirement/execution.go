package retirement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

const (
	// maxPasses hands over to a new execution far below the limit of 25,000
	// history events. A pass writes 14 at most, and three more for each of 60 retries.
	maxPasses = 120
	// crowdedPasses is how many passes do not watch, after a sign that Lambda is throttled.
	crowdedPasses = 10
	// maxFailures fails the execution after about an hour of nothing but errors.
	maxFailures = 120
	// longestSleep keeps an execution that waits for maintenance within its year.
	longestSleep = 12 * time.Hour
)

var (
	// ErrInvalidInput means that the input names no retirement.
	ErrInvalidInput = errors.New("invalid input")
	// ErrStuck means that passes have failed for so long that the execution gives up.
	ErrStuck = errors.New("retirement is stuck")
)

// ExecutionState is the state of a retire-node execution, and both the input and the
// output of node-retirer. The state machine reads Done and WaitSeconds.
type ExecutionState struct {
	InstanceID  string `json:"instanceId"`
	Generation  int    `json:"generation"`
	Done        bool   `json:"done"`
	WaitSeconds int    `json:"waitSeconds"`
	Passes      int    `json:"passes"`
	// Failures counts the passes that have failed in a row.
	Failures int       `json:"failures"`
	Waiting  string    `json:"waiting"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Urgent lets the drain go on while the table cannot be read.
	Urgent *UrgentNotice `json:"urgent,omitempty"`
	// Throttled is where the state machine puts Lambda's refusal to run this pass,
	// and Crowded counts down the passes that do not watch because of one.
	Throttled *struct{} `json:"throttled,omitempty"`
	Crowded   int       `json:"crowded,omitempty"`
}

func (t ExecutionState) watch() time.Duration {
	if t.Crowded > 0 {
		return 0
	}
	return watch
}

// UrgentNotice is the least that an urgent drain must know.
type UrgentNotice struct {
	Instance record.Entry `json:"instance"`
	Notice   event.Notice `json:"notice"`
}

// urgentNotice is nil unless the record is open and urgent.
func (s *Service) urgentNotice(r record.Record) *UrgentNotice {
	if plan := r.Plan(s.Clock.Now(), s.Settings); r.Open() && !r.LostTag && plan.Mode == record.Urgent {
		return &UrgentNotice{Instance: r.Instance, Notice: plan.Lead}
	}
	return nil
}

// carryUrgent puts the urgent notice in the state, unless everything is paused. A table that fails must not lift a pause.
func (s *Service) carryUrgent(t *ExecutionState, r record.Record) {
	if t.Urgent = s.urgentNotice(r); r.Instance.Permit(s.Settings).At(r.Pause).Denies(group.UrgentWork) == group.Paused {
		t.Urgent = nil
	}
}

// startExecution writes the record and makes sure that its current generation has a running
// execution. If that one has ended, it starts the next generation's, and reports so.
func (s *Service) startExecution(ctx context.Context, j *journal) (restarted bool, _ error) {
	if err := j.flush(ctx); err != nil {
		return false, err
	}
	return s.startWritten(ctx, j)
}

// startWritten is startExecution for a record whose generation has been written.
func (s *Service) startWritten(ctx context.Context, j *journal) (restarted bool, _ error) {
	err := retry.Policy{On: ErrNameTaken, Tries: retry.Conflicts.Tries}.Do(func() error {
		rec := j.view()
		if !rec.NeedsExecution(s.Clock.Now(), s.Settings) {
			return nil
		}
		err := s.Workflow.Start(ctx, rec.ExecutionName(), s.firstState(rec))
		if errors.Is(err, ErrNameTaken) {
			err = cmp.Or(leaveGeneration(ctx, j, rec.Generation), err)
			restarted = j.view().Open()
		}
		return err
	})
	return restarted && err == nil, err
}

// firstState is an execution's input. It must be the same each time, or Step Functions would refuse a repeat.
func (s *Service) firstState(rec record.Record) ExecutionState {
	input := ExecutionState{InstanceID: rec.Instance.ID, Generation: rec.Generation, WaitSeconds: int(watch / time.Second)}
	switch rec.Generation {
	case rec.Prompt:
		input.WaitSeconds = 0
	case rec.Watched:
		input.WaitSeconds = int(firstWatch / time.Second)
	case rec.Crowded:
		input.Crowded = crowdedPasses
	case rec.Late:
		input.WaitSeconds, input.Crowded = int(shortestWait/time.Second), crowdedPasses
	}
	if rec.Lead().Cause.Urgent() {
		input.Urgent = s.urgentNotice(rec)
	}
	return input
}

// leaveGeneration moves the record past a generation, unless another writer has.
func leaveGeneration(ctx context.Context, j *journal, from int) error {
	_, err := j.claim(ctx, func(r *record.Record) bool {
		if r.Generation <= from {
			r.Generation = from
			r.StartNextGeneration()
		}
		return true
	})
	return err
}

// Step runs one pass for an execution. A pass that fails is logged, counted and
// tried again by the returned ExecutionState. The only errors are ErrInvalidInput and ErrStuck.
func (s *Service) Step(ctx context.Context, t ExecutionState) (ExecutionState, error) {
	if !event.ValidInstanceID(t.InstanceID) {
		return t, fmt.Errorf("%w: instanceId: %.64q is not an instance ID", ErrInvalidInput, t.InstanceID)
	}
	if t.Generation < 1 {
		return t, fmt.Errorf("%w: generation: %d is below 1", ErrInvalidInput, t.Generation)
	}
	if t.Throttled != nil {
		t.Throttled, t.Crowded = nil, crowdedPasses
		s.Log.WarnContext(ctx, "Lambda throttled this pass, so it does not watch", "instance", t.InstanceID)
	}
	next, err := s.resume(ctx, &t)
	t.Passes, t.Crowded = t.Passes+1, max(t.Crowded-1, 0)
	t.Done, t.Waiting = next.done, next.waiting
	if err == nil {
		t.Failures = 0
	} else if s.countFailure(ctx, t.InstanceID, err) {
		t.Failures++
	}
	now := s.Clock.Now()
	// A deadline that lies ahead, or a hook that waits, is worth trying for, however long it has failed.
	if t.Failures >= maxFailures && now.After(t.Deadline.Add(indexMargin)) && next.heartbeat.IsZero() {
		err = fmt.Errorf("%w: %d passes in a row failed for %s, the last with: %w", ErrStuck, t.Failures, t.InstanceID, err)
		s.noteStuck(ctx, t.InstanceID, err)
		return t, err
	}
	wait := min(next.at.Sub(now), longestSleep)
	if err != nil && (t.Urgent == nil || !imminent(t.Urgent.Notice, now)) {
		wait = max(wait, min(time.Duration(t.Failures)*time.Second, time.Minute))
	}
	if retry.OnlyThrottled(err) && (t.Urgent == nil || !imminent(t.Urgent.Notice, now)) {
		wait = max(wait, retry.Spread(t.InstanceID, t.Passes))
	}
	if !next.heartbeat.IsZero() {
		wait = min(wait, next.heartbeat.Sub(now))
	}
	t.WaitSeconds = max(1, int(math.Ceil(wait.Seconds())))
	if t.Done {
		t.WaitSeconds, t.Urgent = 0, nil
	}
	return t, nil
}

// countFailure logs and counts a pass's error, and reports whether the pass has failed. One that was only throttled has not.
func (s *Service) countFailure(ctx context.Context, id string, err error) bool {
	switch {
	case err == nil:
		return false
	case retry.OnlyThrottled(err):
		s.Log.WarnContext(ctx, "pass throttled", "instance", id, "err", err)
		s.Metrics.Count("Throttles", 1)
		return false
	default:
		s.Log.ErrorContext(ctx, "pass failed", "instance", id, "err", err)
		s.Metrics.Count("PassFailures", 1)
		return true
	}
}

// noteStuck records why an execution gives up, and sends the notification.
func (s *Service) noteStuck(ctx context.Context, id string, cause error) {
	j := s.unreadJournal(id)
	if _, err := j.claim(ctx, func(r *record.Record) bool { r.Stuck = clip(cause.Error(), maxProblem); return true }); err != nil {
		s.Log.WarnContext(ctx, "failure not recorded", "instance", id, "err", err)
	}
	s.notify(ctx, j)
}

// resume loads the record and runs a pass, unless a later generation's execution has taken over.
func (s *Service) resume(ctx context.Context, t *ExecutionState) (nextPass, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	canDoWithout := t.Urgent != nil && trustsIndex(t.Urgent.Notice, s.Clock.Now()) && !s.readOnly()
	r := s.startLoad(ctx, t.InstanceID, canDoWithout)
	if _, err := s.awaitStored(ctx, r, tableTimeout); err != nil {
		s.startInstanceRead(ctx, r, record.Record{})
	}
	had, err := r.stored.wait()
	rec := had.record
	if err != nil && !canDoWithout {
		return nextPass{at: s.Clock.Now().Add(shortestWait)}, err
	}
	if err != nil { // The drain goes on from the notice in the state.
		j, urgent, now := s.unreadJournal(t.InstanceID), *t.Urgent, s.Clock.Now()
		j.laterEvenIfClosed(func(r *record.Record) bool { return r.Version == 0 && r.Admit(urgent.Instance, urgent.Notice, now) })
		s.startInstanceRead(ctx, r, record.Record{})
		next, passErr := s.runPass(ctx, j, r, t.watch())
		next.done = false
		return next, errors.Join(err, passErr)
	}

	j := s.newJournal(t.InstanceID, rec)
	if !rec.Open() {
		return s.afterClose(ctx, j)
	}
	s.carryUrgent(t, rec)
	if t.Deadline = rec.Lead().Deadline; s.readOnly() {
		return nextPass{waiting: "the end of the dry run", at: s.Clock.Now().Add(longestWait)}, nil
	}
	var handoverErr error
	if t.Passes >= maxPasses {
		handoverErr = leaveGeneration(ctx, j, t.Generation)
	}
	// This execution ends only once the next is known to run, since whoever was to start that may have died.
	if j.view().Generation != t.Generation {
		handoverCtx, cancel := context.WithTimeout(ctx, tableTimeout)
		defer cancel()
		if _, handoverErr = s.startExecution(handoverCtx, j); handoverErr == nil {
			return nextPass{done: true}, nil
		}
	}
	s.startInstanceRead(ctx, r, rec)
	next, err := s.runPass(ctx, j, r, t.watch())
	s.carryUrgent(t, j.view())
	return next, errors.Join(handoverErr, err)
}

// afterClose follows a closed record's workloads that are down, and sends its last notifications. It also
// releases the Node of an instance that stays, in case a pass cordoned it late and was then killed.
func (s *Service) afterClose(ctx context.Context, j *journal) (_ nextPass, err error) {
	rec := j.view()
	if !rec.Work.Began.IsZero() && !rec.Outcome.NodeGone() {
		var allowed bool
		if allowed, err = s.mayChangeNode(ctx, rec.Instance); allowed {
			_, err = s.release(ctx, j, s.locateOnce(ctx, rec))
		}
	}
	if rec.Follows() && !s.readOnly() {
		s.measure(ctx, j, true)
	}
	age, wait := s.Clock.Now().Sub(rec.Closed), notifyLease
	sent, follows := age > notifyFor || s.readOnly() || s.notify(ctx, j), j.view().Follows() && !s.readOnly() && age < 2*notifyFor
	if follows {
		wait = min(max(age/10, shortestWait), longestWait)
	}
	return nextPass{done: err == nil && sent && !follows, at: s.Clock.Now().Add(wait)}, err
}
