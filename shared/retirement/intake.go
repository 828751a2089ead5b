package retirement

import (
	"cmp"
	"context"
	"errors"

	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

// lagTries is how often EC2 is asked before it is believed over an event,
// since its answers can lag behind its events.
const lagTries = 3

// notConfirmed is the reason for ignoring a notice that EC2 or the group contradicts.
const notConfirmed = "not-confirmed"

// alreadyEnded is the reason for ignoring an event that has come too late.
const alreadyEnded = "already-ended"

var errLagging = errors.New("EC2 does not show what the event says")

// intake is what is known of the instance that a notice names.
type intake struct {
	// ignored is set if the notice is not acted on. Only cluster and keepHook then count.
	ignored *event.Ignored
	cluster string
	// keepHook means that the hook of an ignored scale-in is another stack's, or belongs to a later event.
	keepHook bool

	entry record.Entry
	// unindexed means that the index lacks entry, or has an older one.
	unindexed bool
	record    record.Record
	// loaded is false if the table could not be read.
	loaded bool
	// instance is the zero value if EC2 has not answered.
	instance group.Instance
	reads    *reads
	// crowded means that the notice is a warning among so many that its pass does not watch.
	crowded bool
}

// identifyInTime repeats identify where that can help. Lambda's own retry comes
// a minute later, which is too late for an urgent notice.
func (s *Service) identifyInTime(ctx context.Context, n event.Notice, first *reads) (in intake, err error) {
	tries, last := 0, first
	again := func(urgent bool) *reads {
		r := s.startLoad(ctx, n.InstanceID, urgent)
		r.warning, last = last.warning, r
		return r
	}
	_ = retry.Policy{Wait: s.pauseIn(ctx)}.Do(func() error {
		if tries++; tries > 1 || first.instance != nil {
			again(n.Cause.Urgent())
		}
		if in, err = s.identify(ctx, n, last, n.Cause.Urgent()); err != nil && n.Cause.StateChange() && !retry.OnlyThrottled(err) {
			in, err = s.identify(ctx, n, again(false), false) // Only the index, however slow, may know an instance that has ended.
		}
		switch {
		case err == nil && in.ignored != nil && in.ignored.Reason == notConfirmed && tries < lagTries:
			return errLagging
		case n.Cause.Urgent() && trustsIndex(n, s.Clock.Now()) && !s.readOnly():
			return err
		default:
			return nil
		}
	})
	return in, err
}

// beginReads starts the reads of an instance. It gives the table a moment first, to learn whether they can be shared.
func (s *Service) beginReads(ctx context.Context, n event.Notice, r *reads) {
	if r.skipMembers, r.maxAge = n.Cause.Traits().Warning, 0; r.skipMembers {
		r.maxAge = storm.Recent
	}
	had, _ := s.awaitStored(ctx, r, indexHeadStart)
	if had.record.Outcome == record.Removed {
		return
	}
	s.startPauses(ctx, r)
	rec := had.record
	if !rec.Open() {
		rec = record.Record{Instance: had.entry}
	}
	if n.Cause.Traits().Warning && !rec.Storm {
		s.startWarning(ctx, r, n, rec.Instance)
		// The Node is looked for meanwhile, so that a warning which comes alone loses no time.
		if rec.Instance.ID != "" && rec.Instance.Permit(s.Settings).Allows(group.UrgentWork) {
			locate := s.locateOnce(ctx, rec)
			r.locate, r.cluster = locate, rec.Instance.Cluster
			go func() { _, _ = locate() }()
		}
		if rec.Instance.Group != "" && r.warning.inStorm(indexHeadStart) {
			r.storm = s.stormReads(rec.Instance.Group)
			if r.warning.counted == nil {
				r.warning.counted = start(s.Clock.Now().Add(indexHeadStart), func() (int, error) { return s.Store.CountWarning(ctx) })
			}
		}
	}
	s.startInstanceRead(ctx, r, rec)
}

// identify decides whether a notice is Drover's to act on. It asks the table and EC2,
// and for an urgent notice can do without either.
func (s *Service) identify(ctx context.Context, n event.Notice, r *reads, urgent bool) (intake, error) {
	s.beginReads(ctx, n, r)
	had, tableErr := r.stored.wait()
	// With neither answer nothing can be done, so the table is asked until one comes.
	for urgent && tableErr != nil && ctx.Err() == nil && !r.instance.endsWithin(retryPause/4) {
		again, stop := context.WithCancel(ctx)
		r.instance.whenDone(again, func(_ group.Instance, err error) {
			if err == nil {
				stop()
			}
		})
		had, tableErr = s.load(again, n.InstanceID, urgent)
		stop()
	}
	indexed, rec := had.entry, had.record
	if tableErr != nil && !n.Cause.Urgent() && !s.readOnly() {
		return intake{}, tableErr
	}
	if rec.Outcome == record.Removed {
		return intake{ignored: ignore(alreadyEnded, "%s has been terminated and its Node removed", n.InstanceID), cluster: rec.Instance.Cluster}, nil
	}
	in := intake{entry: indexed, record: rec, loaded: tableErr == nil, reads: r}
	if rec.Open() {
		in.entry = rec.Instance
	}
	known := in.entry.ID != ""
	if why := notOurs(in.entry.Permit(s.Settings), n.InstanceID); known && why != nil {
		return intake{ignored: why, keepHook: true}, nil
	}
	if known {
		s.startGroupRead(ctx, r, in.entry.Group)
	}
	mayUseIndex := known && rec.Outcome != record.Stopped && !rec.LostTag && !in.entry.RestartedSince(n) && n.Cause.Urgent() && trustsIndex(n, s.Clock.Now())
	i, err := r.instance.await(s.Clock.Now(), !mayUseIndex)
	if err == nil && known {
		i, err = s.orTerminated(i, in.entry)
	}
	if err != nil && !mayUseIndex {
		return intake{}, err
	}
	if err == nil {
		if in, err = s.addInstance(ctx, in, n, i, indexed, tableErr); err != nil || in.ignored != nil {
			return in, err
		}
	}
	return s.addGroup(ctx, in, n, indexed)
}

// addInstance holds the notice against what EC2 says of the instance.
func (s *Service) addInstance(ctx context.Context, in intake, n event.Notice, i group.Instance, indexed record.Entry, tableErr error) (intake, error) {
	in.instance = i
	fresh, known, ending := record.EntryOf(i, group.Group{}), in.entry.ID != "", i.State.Ending()
	out := intake{cluster: cmp.Or(fresh.Cluster, in.entry.Cluster)}
	// EC2 drops the tags of an instance that is terminating, and only the index then shows that it was managed.
	permit := s.Settings.PermitIn(out.cluster, fresh.Group, group.Overrides{}).WithTags(i.Tags)
	out.ignored = notOurs(permit, n.InstanceID)
	switch foreign := out.ignored != nil; {
	case (i.ID == "" || ending) && foreign && permit.NotOurs() != group.OtherCluster && tableErr != nil && !s.readOnly():
		return intake{}, tableErr
	case i.ID == "":
		return intake{ignored: ignore("unknown-instance", "EC2 does not know %s", n.InstanceID)}, nil
	case permit.NotOurs() == group.OtherCluster:
		return intake{ignored: out.ignored, keepHook: true}, nil
	case foreign && !ending && indexed.ID != "" && !s.readOnly():
		return out, s.Store.DeleteEntry(ctx, n.InstanceID)
	case foreign && (!known || !ending):
		return out, nil
	case !foreign && (!known || !ending):
		fresh.PrivateDNS = cmp.Or(fresh.PrivateDNS, in.entry.PrivateDNS)
		if known && fresh.Group != "" {
			fresh.Overrides = cmp.Or(indexed, in.entry).Overrides
		}
		in.entry = fresh
	}
	switch {
	case fresh.RestartedSince(n) && !ending && !n.Withdrawn:
		return intake{ignored: ignore("restarted", "%s has been started again since the event", i.ID), keepHook: true}, nil
	case n.Cause.StateChange() && i.State.Up():
		return intake{ignored: ignore(notConfirmed, "EC2 says that %s is %s", i.ID, i.State), keepHook: true}, nil
	case in.record.Outcome == record.Stopped && !i.State.Up() && !i.Started.After(in.record.Instance.Started):
		out.ignored = ignore(alreadyEnded, "%s has stopped and its Node has been removed", i.ID)
		if ending && !s.readOnly() {
			return out, s.Store.DeleteEntry(ctx, i.ID)
		}
		return out, nil
	default:
		return in, nil
	}
}

// addGroup adds what the instance's group says. If that does not answer in time,
// an urgent notice goes by the settings as last seen.
func (s *Service) addGroup(ctx context.Context, in intake, n event.Notice, indexed record.Entry) (intake, error) {
	if n.Cause.Traits().Warning && !in.record.Storm { // The index may not have had the instance.
		s.startWarning(ctx, in.reads, n, in.entry)
	}
	read := s.startGroupRead(ctx, in.reads, in.entry.Group)
	g, err := read.await(s.Clock.Now(), false)
	if err != nil && in.loaded && indexed.ID == "" { // Nothing else can say whether the group is in dry run.
		g, err = read.within(tableTimeout)
	}
	if err != nil && (!n.Cause.Urgent() || n.Cause.Traits().SentOnce) {
		if g, err = read.wait(); err != nil {
			return intake{}, err
		}
	}
	if m, _ := g.Member(n.InstanceID); n.Cause == event.ScaleIn && m.Lifecycle == group.InService {
		return intake{ignored: ignore(notConfirmed, "%s says that %s is in service", g.Name, m.ID), keepHook: true}, nil
	}
	if why := g.CannotReplace(); why != "" && n.Cause.Traits().Refusable && !n.Withdrawn {
		return intake{ignored: ignore("process-suspended", "%s: resume it first", why), keepHook: true}, nil
	}
	if g.Name != "" {
		in.entry.Overrides = group.OverridesOf(g)
	}
	// With no answer from the table or the group, a write could erase settings that the index has.
	in.unindexed = in.entry != indexed && (in.loaded || err == nil) && in.instance.ID != "" && !in.instance.State.Ending()
	return in, nil
}
