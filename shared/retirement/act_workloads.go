package retirement

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/node/drain"
	"github.com/drover-fleet/drover/shared/node/hold"
	"github.com/drover-fleet/drover/shared/node/successor"
	"github.com/drover-fleet/drover/shared/node/wave"
	"github.com/drover-fleet/drover/shared/node/workload"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

const (
	// followTimeout bounds one look at the workloads, and deadNodeLook one that holds up the clearing of a dead Node.
	followTimeout, deadNodeLook = 5 * time.Second, time.Second
	// A workload that the drain has seen on the Node within justSeen is not read again for the record.
	justSeen = 3 * time.Second
)

// gate keeps the Node's pods running for as long as their workloads need them, and records what it sees.
func (p *pass) gate() *hold.Gate {
	return &hold.Gate{
		API: p.lists(), Clock: p.Clock, Owner: drain.Retirement, Terms: p.workloadTerms(), Sampled: p.noteSamples,
		Fresh: drain.CordonedAt(p.node).IsZero(),
		Released: func(pods []node.Pod) {
			p.note(record.SuccessorsStarted, "started the successors of %s, which serve until those are Ready", drain.Names(pods))
		},
	}
}

// lists is the cluster, with the large lists shared if many urgent drains make them at once.
func (p *pass) lists() hold.API {
	if p.plan.Mode != record.Urgent {
		return p.cluster
	}
	cordoned := drain.CordonedAt(p.node)
	if !cordoned.IsZero() {
		cordoned = cordoned.Add(watch) // That is the time of the request, which may have been slow.
	}
	return wave.ListsOf(p.cluster, p.entry.Cluster, p.Store, p.Clock, cordoned)
}

func (p *pass) noteSamples(samples []workload.Sample) {
	if rec := p.journal.view(); rec.Sample(samples) {
		p.notes.unsaved.Store(true)
	}
	name, opened := p.node.Name, p.basis.Opened
	// Another pass may close the record before the write, if the instance dies.
	p.journal.laterEvenIfClosed(func(r *record.Record) bool {
		if !r.Open() && (!r.Outcome.NodeGone() || !r.Opened.Equal(opened)) {
			return false
		}
		r.Node = name
		return r.Sample(samples)
	})
}

// sampleDeadNode records the workloads that lose pods with an instance that is off. It can do without.
func (p *pass) sampleDeadNode(ctx context.Context, dead node.Node) {
	if dead.HasTaint(drain.OutOfServiceTaint) || p.record.Work.Terminate {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, deadNodeLook)
	defer cancel()
	samples, err := hold.SampleDead(ctx, p.cluster, dead, p.wentOff(), p.Clock.Now)
	if err != nil {
		p.log.WarnContext(ctx, "workloads not read", "err", err)
	}
	p.journal.later(func(r *record.Record) bool { return r.Sample(samples) })
}

// wentOff is when an instance that is off was first reported to be, or else now.
func (p *pass) wentOff() time.Time {
	off := p.Clock.Now()
	for _, n := range p.record.Live() {
		if n.Cause.StateChange() {
			off = clock.Earliest(off, n.Issued)
		}
	}
	return off
}

func (p *pass) readMoving(ctx context.Context) (err error) {
	p.moving, err = hold.Moving(ctx, p.cluster, p.node)
	return err
}

func (p *pass) readRoom(ctx context.Context) (err error) {
	p.room, err = hold.RoomFor(ctx, p.cluster, p.node, workload.Stranded(p.node, p.moving, p.replacements()), p.nodes)
	return err
}

// giveBackPods undoes the releases of a drain that a pause has stopped. A later pass tries again after a failure.
func (p *pass) giveBackPods(ctx context.Context) error {
	at, err := p.locate()
	if err == nil && drain.OwnedBy(at.node, drain.Retirement) {
		err = successor.GiveBack(ctx, at.cluster, p.Clock, at.node.Name)
	}
	if err != nil {
		p.log.WarnContext(ctx, "pods not given back", "err", err)
	}
	return nil
}

func (p *pass) followWorkloads(ctx context.Context) error {
	p.measure(ctx, p.journal, p.drainIsOver())
	return nil
}

// measure looks again at the workloads that are being followed, and reports those that are done with.
// Its failures hold nothing up: a later look makes up for them, from the times in the pods' status.
func (s *Service) measure(ctx context.Context, j *journal, drainIsOver bool) {
	rec, now := j.view(), s.Clock.Now()
	var refs []workload.Ref
	var samples []workload.Sample
	for _, i := range rec.Workloads.Following() {
		switch {
		case i.ComesBack() && (drainIsOver || i.SeenHere.Before(i.Seen) || now.Sub(i.Seen) > justSeen):
			refs = append(refs, i.Ref())
		case drainIsOver: // There is nothing more to read.
			samples = append(samples, workload.Sample{Ref: i.Ref(), At: now})
		}
	}
	if !drainIsOver && len(refs) == 0 {
		return
	}
	nodeName := rec.Node
	if !rec.Due(now, s.Settings) { // The Node stays, so its pods count like any others.
		nodeName = ""
	}
	reading, cancel := context.WithTimeout(ctx, followTimeout)
	defer cancel()
	cluster, readErr := s.Connect(reading, rec.Instance.Cluster)
	if readErr == nil {
		// Only the end of an outage, and a wait for the pods, need the pods themselves.
		byStatus := func(ref workload.Ref) bool {
			return drainIsOver && !rec.TookSlot() && !slices.ContainsFunc(rec.Workloads, func(i workload.Impact) bool { return i.Down && i.Ref() == ref })
		}
		read, err := hold.Sample(reading, cluster, refs, nodeName, byStatus, s.Clock.Now())
		samples, readErr = append(samples, read...), err
	} else {
		cluster = nil
	}

	ctx, cancel = context.WithTimeout(ctx, followTimeout)
	defer cancel()
	var ended workload.Impacts
	_, err := j.update(ctx, func(r *record.Record) bool {
		if ended = nil; r.Opened.Equal(rec.Opened) {
			ended = r.Follow(samples, r.Due(s.Clock.Now(), s.Settings), s.Clock.Now())
		}
		return r.Opened.Equal(rec.Opened)
	})
	if err == nil {
		err = s.reportCosts(ctx, cluster, rec, ended)
	}
	if err = errors.Join(readErr, err); err != nil {
		s.Log.WarnContext(ctx, "workloads not followed", "instance", rec.Instance.ID, "err", err)
	}
}

// reportCosts counts what the workloads have suffered, and tells each in an Event. The cluster may be nil.
func (s *Service) reportCosts(ctx context.Context, cluster Cluster, rec record.Record, ended workload.Impacts) error {
	report := hold.Report{
		Log: s.Log.With("instance", rec.Instance.ID), Metrics: s.Metrics, Now: s.Clock.Now(),
		Key: rec.Instance.ID, Drained: "the Node " + rec.Node, Cause: string(rec.Cause()),
	}
	if cluster != nil && rec.Instance.Permit(s.Settings).At(rec.Pause).Allows(group.UrgentWork) {
		report.Events = cluster
	}
	return report.Send(ctx, ended)
}

// noteUnrecovered gives up waiting for the moved pods.
func (p *pass) noteUnrecovered(context.Context) error {
	reason := clip(p.decided.reason, maxProblem)
	p.journal.later(func(r *record.Record) bool { return set(&r.Unrecovered, reason) })
	p.note(record.PodsNotReady, "%s", reason)
	return nil
}
