// Package drain empties a Kubernetes Node in order and against a deadline.
// Every call is safe to repeat, to overlap and to abandon. It is not public API.
package drain

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/node"
)

const (
	// Without a watch, the pause between polls of the Node's pods doubles from firstPoll to slowestPoll.
	firstPoll, slowestPoll = 150 * time.Millisecond, 2 * time.Second
	// nearDeadline is how near a deadline must be for a drain to poll even while no pod is leaving.
	nearDeadline = 3 * time.Minute
	// forceWindow is how long Run stays past its time for a pod that is about to be forced,
	// since the next call could come too late for it.
	forceWindow = 5 * time.Second
	// A server that takes longer than busyList to list a Node's pods is busy, and rejects what does not fit its queues.
	busyList = 200 * time.Millisecond
)

var errReleased = errors.New("the Node has been released")

// API is the part of Kubernetes that a drain uses. Calls that change an object
// act only on the UID given, and return node.ErrConflict for another.
type API interface {
	Node(ctx context.Context, name string) (node.Node, error)
	// PatchNode also returns node.ErrConflict if from is out of date.
	PatchNode(ctx context.Context, from, to node.Node) (node.Node, error)
	DeleteNode(ctx context.Context, node node.Node) error
	Pods(ctx context.Context, node string) ([]node.Pod, error)
	// AwaitExits returns nil once the pods, which are from one list, have all gone
	// or finished, another has come to the Node, or limit has passed.
	AwaitExits(ctx context.Context, node string, pods []node.Pod, limit time.Duration) error
	// Attachments lists the Node's VolumeAttachments, which outlast the volumes in its status.
	Attachments(ctx context.Context, node string) ([]node.Attachment, error)
	DeleteAttachment(ctx context.Context, a node.Attachment) error
	Services(ctx context.Context) (node.Services, error)
	// Evict returns node.ErrBlocked while a PDB forbids the eviction.
	Evict(ctx context.Context, pod node.Pod, grace time.Duration) error
	// DeletePod also returns node.ErrConflict if pod.Version is set and out of date.
	DeletePod(ctx context.Context, pod node.Pod, grace time.Duration) error
}

// Progress is the state of a drain.
type Progress struct {
	// Drained means that every pod that has to go has gone, or the Node has.
	Drained bool
	// Gone means that the Node no longer exists. Drained is then true as well.
	Gone bool
	// Overdue means that the deadline has passed and waiting helps no pod.
	Overdue bool
	// Waiting says what an unfinished drain waits for.
	Waiting string
	// Blocked lists the pods whose eviction was last refused or ruled out, and Obstacles says why.
	Blocked   []node.Pod
	Obstacles []Obstacle
	// Exiting means that a pod has been told to go, and its grace period is not over.
	Exiting bool
	// ExitsBy is set if every workload pod has been told to go. It is when the last one's grace period ends.
	ExitsBy time.Time
	// Holding means that a pod is held, for a wait that has an end of its own.
	Holding bool
	// Undo is why the Gate would have the drain undone, or "".
	Undo string
	// Deregistered is when load balancers will have let go of a drained Node. Keep its instance until then.
	Deregistered time.Time
	// Forced lists the pods that this call removed despite their PDBs or their annotations.
	Forced []node.Pod
	// Next is the latest time for another call; zero if any time will do.
	Next time.Time
}

// Drain empties one Node for one owner. The instance may be running.
type Drain struct {
	API   API
	Clock clock.Clock
	Node  node.Node
	Owner Owner
	Terms Terms
	// Gate, if set, may keep pods running for their workloads' sake.
	Gate Gate
	// Urgent makes CordonAndRun cordon the Node even if its owner has just released it.
	Urgent bool
	// UrgentSince is when the drain became urgent, if that is later than its notice.
	UrgentSince time.Time
	// Cordoned, if set, is called by CordonAndRun once the Node is cordoned.
	Cordoned func()
	// MayEvict, if set, is asked before every round of evictions but the first. Its error ends the round.
	MayEvict func(context.Context) error
	// Paced, if set, returns those of the refused pods that only wait their turn under a PDB. Terms.Override leaves them.
	Paced func(context.Context, []node.Pod) ([]node.Pod, error)
	// Looked, if set, is called after each look at the pods, with that look's own Progress.
	Looked func(Progress)

	// retryUntil is the latest time to resend an eviction that a busy server rejected.
	retryUntil time.Time
	// awaited lists the leaving pods, if their exits are all that is left to wait for.
	awaited []node.Pod
	// services is valid once hasServices is true.
	services    node.Services
	hasServices bool
	// attached is the last count of the Node's VolumeAttachments.
	attached int
	// holds is the Gate's last answer.
	holds map[string]Hold
}

// CordonAndRun cordons the Node for the owner, and then calls Run. If the owner had tainted the
// Node and another call has released it since, the release stands unless the drain is Urgent.
func (d *Drain) CordonAndRun(ctx context.Context, until time.Time) (Progress, error) {
	cordon := Cordon
	if !d.Urgent && OwnedBy(d.Node, d.Owner) {
		cordon = CordonTainted
	}
	var err error
	if d.Node, err = cordon(ctx, d.API, d.Node, d.Owner, d.Clock.Now()); err != nil && d.Urgent && !d.Terms.Deadline.IsZero() && !errors.Is(err, node.ErrNotFound) {
		return d.runUncordoned(ctx, until, err)
	}
	if err != nil || !OwnedBy(d.Node, d.Owner) {
		return d.interrupted(nil, cmp.Or(err, errReleased))
	}
	if d.Cordoned != nil {
		d.Cordoned()
	}
	return d.Run(ctx, until)
}

// Run evicts what it can now, and watches the pods leave until about the given time. With
// the zero time it stays only for a pod that is about to be forced. The error is that of
// its last attempt, and Progress is valid with or without one.
func (d *Drain) Run(ctx context.Context, until time.Time) (Progress, error) {
	var forced []node.Pod
	stays, deadline := !until.IsZero(), d.Terms.Deadline
	if !stays {
		until = d.Clock.Now()
	}
	if !deadline.IsZero() && deadline.Sub(d.Clock.Now()) < nearDeadline {
		d.retryUntil = until
	}
	for poll, first := firstPoll, true; ; poll, first = min(2*poll, slowestPoll), false {
		progress, leaving, err := d.attempt(ctx, first)
		if d.Looked != nil {
			d.Looked(progress)
		}
		forced = append(forced, progress.Forced...)
		now, next := d.Clock.Now(), progress.Next
		if errors.Is(err, node.ErrNotFound) || errors.Is(err, errReleased) {
			return d.interrupted(forced, err)
		}
		progress.Forced = forced

		hurry := stays && !deadline.IsZero() && deadline.Sub(now).Abs() < nearDeadline
		if hurry {
			progress.Next = now
		}
		watch := (!next.IsZero() && next.Before(until.Add(forceWindow))) || (now.Before(until) && (leaving || hurry))
		if progress.Drained || progress.Overdue || !watch || d.wait(ctx, poll, clock.Earliest(next, until), next) != nil {
			return progress, err
		}
	}
}

// interrupted turns the error of a Node that has gone, or has been released, into a result.
func (d *Drain) interrupted(forced []node.Pod, err error) (Progress, error) {
	switch {
	case errors.Is(err, node.ErrNotFound):
		return Progress{Forced: forced, Drained: true, Gone: true}, nil
	case errors.Is(err, errReleased):
		return Progress{Forced: forced, Waiting: "the cordon, which has been lifted", Next: d.Clock.Now()}, nil
	default:
		return Progress{}, err
	}
}

// wait returns when another attempt is worthwhile, and no later than next. If only exits are
// left to come, it watches for them until limit. Otherwise, or if the watch fails, it sleeps for poll.
func (d *Drain) wait(ctx context.Context, poll time.Duration, limit, next time.Time) error {
	now := d.Clock.Now()
	if d.Terms.Deadline.After(now) {
		limit = clock.Earliest(limit, d.Terms.Deadline)
	}
	if len(d.awaited) > 0 && limit.After(now) && d.API.AwaitExits(ctx, d.Node.Name, d.awaited, limit.Sub(now)) == nil {
		return nil
	}
	return d.Clock.Sleep(ctx, clock.Earliest(now.Add(poll), next).Sub(d.Clock.Now()))
}

// attempt lists the Node's pods, plans, and acts once. It reports whether a pod or a volume is leaving the Node, or is about to.
func (d *Drain) attempt(ctx context.Context, first bool) (Progress, bool, error) {
	d.awaited, d.holds = nil, nil
	asked := d.Clock.Now()
	pods, err := d.API.Pods(ctx, d.Node.Name)
	if err != nil {
		return Progress{}, false, err
	}
	busy := d.Clock.Now().Sub(asked) > busyList
	p := d.decide(pods, d.Clock.Now())
	changesPods := len(p.evict) > 0 || (d.Gate != nil && len(d.Terms.Candidates(d.Node, pods, nil)) > 0)
	var listErr error
	if p.step >= stepVolumes {
		d.attached, listErr = attachments(ctx, d.API, d.Node)
	}
	if changesPods && listErr == nil {
		// With a deadline, skipping the load balancer's delay does less harm than a late eviction.
		if listErr = d.listLocalServices(ctx); listErr != nil && d.Terms.Deadline.IsZero() {
			return Progress{}, false, listErr
		}
	}
	// Pods are listed by the Node's name, which another Node may have taken. Before the first attempt the caller has checked.
	if !first && (changesPods || len(p.force) > 0 || p.step >= stepVolumes) {
		if err := d.checkOwner(ctx); err != nil {
			return Progress{}, false, err
		}
	}
	if !first && changesPods && d.MayEvict != nil {
		if err := d.MayEvict(ctx); err != nil {
			return Progress{}, false, err
		}
	}
	gateErr := d.askGate(ctx, pods)
	p, saveErr := d.savePlan(ctx, pods)
	if saveErr != nil && (d.Terms.Deadline.IsZero() || errors.Is(saveErr, node.ErrNotFound)) {
		return Progress{}, false, saveErr
	}
	progress, err := d.act(ctx, p, busy)
	leaving := p.step == stepVolumes || len(p.leaving)+len(p.force)+len(p.evict) > len(progress.Blocked)-len(p.spared) ||
		slices.ContainsFunc(p.held, func(pod node.Pod) bool { return !d.holds[pod.UID].Long })
	return progress, leaving, errors.Join(listErr, gateErr, saveErr, err)
}

// checkOwner reads the Node again. It returns node.ErrNotFound if it has gone, and errReleased if the owner has released it.
func (d *Drain) checkOwner(ctx context.Context) (err error) {
	before := stateOf(d.Node)
	if d.Node, err = reread(ctx, d.API, d.Node); err == nil && before.Assumed {
		d.assumeCordon(before.Cordoned)
	}
	if err == nil && !OwnedBy(d.Node, d.Owner) {
		return errReleased
	}
	return err
}

// savePlan plans, and writes to the Node what later calls must know of the plan. The plan is valid even with an error.
func (d *Drain) savePlan(ctx context.Context, pods []node.Pod) (plan, error) {
	now := d.Clock.Now()
	p := d.decide(pods, now)
	n, err := patch(ctx, d.API, d.Node, func(_ *node.Node, s *state) {
		if p.step == stepVolumes && s.VolumeWait.IsZero() {
			s.VolumeWait = now
		}
		if len(s.Last) == 0 {
			s.Last = p.last
		}
	})
	if err != nil {
		return p, err
	}
	d.Node = n // An overlapping pass may have written first.
	return d.decide(pods, now), nil
}

func (d *Drain) decide(pods []node.Pod, now time.Time) plan {
	n := d.Node
	n.Volumes = max(n.Volumes, d.attached)
	return decide(n, pods, d.services.Local, d.holds, d.Terms, now)
}

// attachments counts the volumes that are still attached. A failure counts as many,
// so that the caller waits for as long as it ever would.
func attachments(ctx context.Context, api API, n node.Node) (int, error) {
	if !stateOf(n).HadVolumes {
		return 0, nil
	}
	found, err := api.Attachments(ctx, n.Name)
	if err != nil {
		return math.MaxInt, err
	}
	return len(found), nil
}
