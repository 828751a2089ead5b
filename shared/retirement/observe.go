package retirement

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/capacity"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/group/placement"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/node/drain"
	"github.com/drover-fleet/drover/shared/node/workload"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// observation is all that a decision depends on, as plain values. Every pass reads the record, the
// pauses, the group and the instance. The other reads cost quota, so a decision asks for them as steps.
type observation struct {
	began, now time.Time
	entry      record.Entry
	// record is the latest that the pass has seen, and basis the one that plan was derived from.
	record, basis record.Record
	plan          record.Plan
	// stack holds the stack's settings, and settings those with the group's tags applied.
	stack, settings group.Settings
	permit          group.Permit
	// crowded means that the pass is one of a storm that leaves Lambda no concurrency to spare.
	crowded bool
	// unreadable means that the group or the pauses were needed, and could not be read.
	unreadable bool

	// instance is fresh from EC2 or, in a storm, up to storm.Lately old. With ec2TimedOut it is the zero value: EC2 was too
	// slow for an urgent drain, which goes by the index entry.
	instance    group.Instance
	ec2TimedOut bool
	// group is the zero value if there is none, or if it was too slow for an urgent drain.
	group group.Group
	// node is the zero value if the instance has none. nodes lists those of its cluster.
	node       node.Node
	hasCluster bool
	nodes      []node.Node
	// moving lists the pods that the drain would move. room is where those could go that the replacement does not suit.
	moving []workload.Moving
	room   workload.Room
	// capacity is the catalog with its marks, and offerings is what the group may launch.
	capacity  capacity.State
	offerings []placement.Offering
	// ledger is as last read or written. surged is the group as the surge saw it, under its lock.
	ledger ledger.Ledger
	surged group.Group
	// sharedShortfall is shortfallOfSurged, as a member of the same storm has just seen it.
	sharedShortfall string
	// lastSurgeFailed means that the member's surge has been overwritten, after a launch that failed.
	lastSurgeFailed bool
	// cappedUntil is when the group's cap next allows a rebalance replacement, if it allows none now.
	cappedUntil   time.Time
	launchFailure string
	progress      drain.Progress

	// results has the steps that have run, and errs their failures in order. running is the step in the background.
	results map[step]result
	errs    []error
	running step
	// changedNode means that the pass has tainted or cordoned the Node, and moved that it has ended or postponed the retirement.
	changedNode, moved bool
	// obstructed means that the pass has found something that blocks the drain.
	obstructed bool
}

// result is how a step ended. It has succeeded if it has neither an error nor anything to wait for.
type result struct {
	at      time.Time
	waiting string
	err     error
}

// observe reads the group's settings and the pauses. An urgent retirement does without
// what does not answer in time, and uses the values that the record last saw.
func (p *pass) observe(ctx context.Context) {
	p.results, p.errs, p.ec2TimedOut = map[step]result{}, nil, false
	p.replan()
	needed := p.plan.Mode != record.Urgent
	if p.mayUseIndex() {
		p.background.Go(func() { _, _ = p.locate() }) // Find the Node while EC2 answers.
	}
	g, groupErr := p.startGroupRead(ctx, p.reads, p.entry.Group).await(p.Clock.Now(), needed)
	pauses, pausesErr := p.reads.pauses.await(p.Clock.Now(), needed)
	if err := errors.Join(groupErr, pausesErr); err != nil && needed {
		p.unreadable, p.errs = true, []error{err}
		return
	}
	p.group = g
	now, stack := p.Clock.Now(), p.stack
	p.journal.later(func(r *record.Record) bool {
		changed := g.Name != "" && set(&r.Instance.Overrides, group.OverridesOf(g))
		if pausesErr != nil {
			return changed
		}
		level := pauses.Level(r.Instance.Cluster, r.Instance.Group)
		// A scale-in that a pause has held gets its whole drain timeout again.
		if n, atHook := r.AtHook(); atHook && r.Pause == group.PauseAll && level != group.PauseAll {
			r.SetHookDeadline(n, now.Add(stack.With(r.Instance.Overrides).ScaleInLimit()))
		}
		return set(&r.Pause, level) || changed
	})
	p.replan()
}

// replan derives the plan, the settings and the permit from the record as it is now.
func (p *pass) replan() {
	p.basis = p.journal.view()
	p.plan, p.settings = p.basis.Plan(p.Clock.Now(), p.stack), p.stack.With(p.basis.Instance.Overrides)
	p.permit = p.basis.Instance.Permit(p.stack).At(p.basis.Pause)
}

// mayUseIndex reports whether the drain may begin without EC2's answer.
func (p *pass) mayUseIndex() bool {
	return p.plan.Mode == record.Urgent && !p.basis.LostTag && trustsIndex(p.plan.Lead, p.Clock.Now())
}

// readInstance takes EC2's answer. If an urgent drain cannot wait for it, the
// answer is still watched for, and stops the steps if it contradicts the index.
func (p *pass) readInstance(ctx context.Context) error {
	optional := p.mayUseIndex() && p.permit.Allows(group.UrgentWork)
	i, err := p.reads.instance.await(p.Clock.Now(), !optional)
	if err == nil {
		i, err = p.orTerminated(i, p.entry)
	}
	if err == nil || !optional {
		p.instance = i
		return err
	}
	p.log.WarnContext(ctx, "draining without EC2's word", "err", err)
	p.ec2TimedOut = true
	contradicts, cancel := p.contradictsIndex(), p.cancel
	p.reads.instance.whenDone(ctx, func(i group.Instance, err error) {
		if contradicts(i, err) {
			cancel()
		}
	})
	return nil
}

// contradictsIndex returns a test of EC2's answer: whether the instance should not be drained for the lead notice after all.
func (o *observation) contradictsIndex() func(group.Instance, error) bool {
	permit, lead := o.permit, o.plan.Lead
	return func(i group.Instance, err error) bool {
		return err == nil && i.ID != "" && (lostTag(permit, i) || i.State.Off() || record.EntryOf(i, group.Group{}).RestartedSince(lead))
	}
}

func (p *pass) findNode(context.Context) error { return p.useNode(p.locate()) }

func (p *pass) useNode(at locatedNode, err error) error {
	p.cluster, p.hasCluster, p.node = at.cluster, at.cluster != nil, at.node
	return err
}

func (p *pass) readGroup(ctx context.Context) error {
	read := p.Fleet.Group
	if p.journal.view().Storm {
		read = func(ctx context.Context, _ string) (group.Group, error) {
			return p.sharedReads().Group(ctx, p.Clock.Now().Add(-storm.Recent), func(g group.Group) bool {
				m, _ := g.Member(p.entry.ID)
				return m.Lifecycle == group.Standby && !p.instance.State.Off() // It stays there until it is terminated.
			})
		}
	}
	g, err := groupOrNone(ctx, p.entry.Group, read)
	if err == nil {
		p.group = g
	}
	return err
}

// sharedReads returns the storm's reads of the member's group, with what this pass has already fetched of them.
func (p *pass) sharedReads() *storm.Reads {
	if shared := p.reads.storm; shared != nil && shared.AreOf(p.entry.Group) {
		return shared
	}
	return p.stormReads(p.entry.Group)
}

func (p *pass) readLedger(ctx context.Context) (err error) {
	p.ledger, err = p.Store.Ledger(ctx, p.entry.Group)
	return err
}

func (p *pass) readNodes(ctx context.Context) (err error) {
	if p.hasCluster {
		p.nodes, err = p.cluster.Nodes(ctx)
	}
	return err
}

// readLaunches looks for a failed launch, to name it in a postponement. It can do without.
func (p *pass) readLaunches(ctx context.Context) error {
	since := p.since(record.Replacing).Add(-watch)
	launches, err := p.Fleet.Launches(ctx, p.entry.Group, since)
	if err != nil {
		p.log.WarnContext(ctx, "launches not read", "err", err)
	}
	if n := slices.IndexFunc(launches, func(l group.Launch) bool { return l.Failure != "" }); n >= 0 {
		p.launchFailure = "; a launch failed with: " + launches[n].Failure
	}
	return nil
}

// confirmDue reads the record and the pauses again before the cordon, since the retirement may have been cancelled or paused meanwhile.
func (p *pass) confirmDue(ctx context.Context) error {
	rec, err := p.journal.refresh(ctx)
	if err == nil {
		err = p.checkPauses(ctx)
	}
	return p.unlessOvertaken(rec.Due(p.Clock.Now(), p.stack), err)
}

var errPaused = errors.New("paused")

// checkPauses reads the pauses afresh, and returns errPaused if one now stops this retirement.
func (p *pass) checkPauses(ctx context.Context) error {
	pauses, err := p.Store.Pauses(ctx)
	if err != nil {
		return err
	}
	work := group.UrgentWork
	if p.plan.Mode == record.Planned && !p.instance.State.Off() {
		work = group.PlannedWork
	}
	if p.permit = p.permit.Under(pauses); !p.permit.Allows(work) {
		return errPaused
	}
	return nil
}

// reached reports whether a time is set, and has come.
func (o *observation) reached(at time.Time) bool { return !at.IsZero() && !o.now.Before(at) }

func (o *observation) hasNode() bool { return o.node.Name != "" }

// membersKnown reports whether the group was read with its members.
func (o *observation) membersKnown() bool { return o.group.Name != "" && !o.group.Unlisted }

// member is the instance's place in its group. It is the zero value if Drover may not change the
// group, so that the instance is drained but never terminated. The group's tags may have been read
// after the drain began, and may say dry run.
func (o *observation) member() group.Member { return o.memberOf(o.entry.ID) }

func (o *observation) memberOf(id string) (m group.Member) {
	if o.mayChangeGroup() {
		m, _ = o.group.Member(id)
	}
	return m
}

func (o *observation) mayChangeGroup() bool { return o.mayChange(o.group) }

func (o *observation) mayChange(g group.Group) bool {
	return o.stack.PermitGroup(g, o.entry.Cluster).Allows(group.UrgentWork)
}

func (o *observation) inService() bool { return o.member().Lifecycle == group.InService }

// inOurStandby reports whether the member is in or entering a standby that Drover asked for.
func (o *observation) inOurStandby() bool {
	state := o.member().Lifecycle
	return o.record.Work.Standby && (state == group.Standby || state == group.EnteringStandby)
}

// groupIsOurs reports whether the group carries the managed tag.
func (o *observation) groupIsOurs() bool { return o.permit.WithTags(o.group.Tags).Ours() }

func (o *observation) pausedAll() bool { return o.permit.Denies(group.UrgentWork) == group.Paused }

func (o *observation) dryRun() bool {
	return o.permit.At(group.NotPaused).Denies(group.UrgentWork) == group.DryRun
}
