package retirement

import (
	"context"
	"errors"

	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/parallel"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

// batchTries is how often the call for a batch of instances is tried, before they are left to a sweep.
const batchTries = 15

// Reindex does what an instance's start leads to. See index.
func (s *Service) Reindex(ctx context.Context, instanceID string) error {
	i, err := s.awaitListing(ctx, instanceID)
	_, err = s.index(ctx, instanceID, i, err)
	return err
}

// indexStarted is index for an instance's start. While EC2 throttles, the instances that start together share one call.
func (s *Service) indexStarted(ctx context.Context, id string) (Result, error) {
	i, throttled := s.awaitListing(ctx, id)
	if !retry.OnlyThrottled(throttled) || s.readOnly() {
		return s.index(ctx, id, i, throttled)
	}
	ids, err := storm.Join(ctx, s.Store, s.Clock, "", storm.Index, id)
	if err != nil {
		return Result{}, throttled
	} else if len(ids) == 0 {
		return Result{Action: Deferred}, nil
	}
	var found []group.Instance
	err = retry.Policy{On: retry.ErrThrottled, Tries: batchTries, Wait: s.pauseIn(ctx)}.Do(func() (err error) {
		found, err = s.Fleet.Instances(ctx, ids)
		return err
	})
	if len(found) < len(ids) {
		s.Log.WarnContext(ctx, "instances left for a sweep to index", "instances", len(ids)-len(found), "err", err)
	}
	errs := parallel.Each(found, parallelNotices, func(_ int, i group.Instance) error { _, err := s.index(ctx, i.ID, i, nil); return err })
	return Result{Action: Deferred}, errors.Join(append(errs, err)...)
}

// awaitListing is lookUp for an instance that has just started. It returns errLagging if EC2 does not come to know it.
func (s *Service) awaitListing(ctx context.Context, id string) (i group.Instance, err error) {
	err = retry.Policy{On: errLagging, Tries: lagTries, Wait: s.pauseIn(ctx)}.Do(func() (err error) {
		if i, err = s.lookUp(ctx, id); err == nil && i.ID == "" {
			return errLagging
		}
		return err
	})
	return i, err
}

// index adds an instance that has started to the index, given what awaitListing has returned. If it
// is back from a stop or from a warm pool, its retirement ends now and not at the next pass.
func (s *Service) index(ctx context.Context, id string, i group.Instance, err error) (Result, error) {
	switch why := notOurs(s.Settings.PermitInstance(i, group.Overrides{}), id); {
	case errors.Is(err, errLagging) && ctx.Err() == nil:
		return ignored(ignore("unknown-instance", "EC2 does not know %s", id)), nil
	case err != nil:
		return Result{}, err
	case i.State.Ending():
		return ignored(ignore(alreadyEnded, "%s is %s by now", id, i.State)), nil
	case why != nil:
		return ignored(why), nil
	}
	g, groupErr := groupOrNone(ctx, i.Tags.Group(), s.settingsOf)
	if groupErr != nil { // A sweep adds the settings.
		s.Log.WarnContext(ctx, "indexing without the group's settings", "instance", id, "err", groupErr)
	}
	entry := record.EntryOf(i, g)
	if groupErr == nil && !i.Restarted && !g.HasWarmPool { // It is new, so it has no record.
		return Result{Action: Indexed}, s.Store.PutEntry(ctx, entry)
	}
	old, rec, loadErr := s.Store.Load(ctx, id)
	if groupErr != nil && old.Group == entry.Group {
		entry.Overrides = old.Overrides
	}
	if groupErr == nil || loadErr == nil { // With neither, the write could erase settings that the index has.
		err = s.Store.PutEntry(ctx, entry)
	}
	if err = errors.Join(loadErr, err); err == nil && (i.Restarted || rec.InWarmPool()) && !s.readOnly() {
		j := s.newJournal(id, rec)
		s.firstPass(ctx, j, s.startReads(ctx, id, rec), watch)
		_, err = s.startExecution(ctx, j)
	}
	return Result{Action: Indexed}, err
}
