package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/drover-fleet/drover/shared/group"
)

func TestTheOwnersMaximumOutlastsARaiseThatMayNotHaveBeenMade(t *testing.T) {
	for _, liveMax := range []int{3, 4} {
		changed := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		l := Ledger{Surges: map[string]Surge{"i-1": {Units: 1}}, Desired: 3, Wrote: 3, RaisedMax: 3, OwnerMax: 2, Changed: changed, Intent: &Intent{Desired: 3, Max: 4}}
		if settled := l.reconcile(group.Group{Desired: 3, Max: liveMax}, changed.Add(time.Minute)); !settled || l.RaisedMax != liveMax || l.OwnerMax != 2 {
			t.Errorf("with a maximum of %d: settled %v, %+v", liveMax, settled, l)
		}
	}
}

// lossyGroup is a group and its ledger's store. Each resize fails, before or after it has taken effect.
type lossyGroup struct {
	Sizer
	ledger      Ledger
	desired     int
	takesEffect bool
}

func (g *lossyGroup) Ledger(context.Context, string) (Ledger, error) { return g.ledger, nil }
func (g *lossyGroup) SaveLedger(_ context.Context, l Ledger) error   { g.ledger = l; return nil }

func (g *lossyGroup) Group(context.Context, string) (group.Group, error) {
	return group.Group{Desired: g.desired, Max: 9}, nil
}

func (g *lossyGroup) Resize(_ context.Context, _ string, desired, _ *int) error {
	if g.takesEffect {
		g.desired = *desired
	}
	return errors.New("no answer")
}

func TestSizesAreRestoredOnceWhateverBecomesOfTheFirstCall(t *testing.T) {
	for _, first := range []bool{false, true} {
		now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		g := &lossyGroup{desired: 4, takesEffect: first, ledger: Ledger{Surges: map[string]Surge{"i-1": {Units: 1}}, Desired: 4, Wrote: 4}}
		for range 3 {
			_ = Hold(t.Context(), g, func() time.Time { return now }, "web", func(ctx context.Context, h *Held) error {
				return errors.Join(h.ReadGroup(ctx, g), h.RestoreSizes(ctx, g, true))
			})
			now, g.takesEffect = now.Add(time.Minute), true
		}
		if g.desired != 3 || g.ledger.HasChanges() {
			t.Errorf("first call made %v: desired = %d, ledger = %+v", first, g.desired, g.ledger)
		}
	}
}

// slowGroup answers after ten seconds, with the group as it was when it was asked.
type slowGroup struct {
	lossyGroup
	now time.Time
}

func (g *slowGroup) Group(ctx context.Context, name string) (group.Group, error) {
	g.now = g.now.Add(10 * time.Second)
	return g.lossyGroup.Group(ctx, name)
}

func TestASlowAnswerFromBeforeASurgeIsNotTakenForTheOwnersResize(t *testing.T) {
	surged := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	g := &slowGroup{lossyGroup{desired: 2, ledger: Ledger{Surges: map[string]Surge{"i-1": {Units: 1}}, Desired: 3, Wrote: 3, Changed: surged}}, surged}
	err := Hold(t.Context(), g, func() time.Time { return g.now }, "web", func(ctx context.Context, h *Held) error { return h.ReadGroup(ctx, g) })
	if !errors.Is(err, ErrBusy) || g.ledger.Surges["i-1"] != (Surge{Units: 1}) {
		t.Errorf("got %v and %+v", err, g.ledger)
	}
}

func TestASurgeThatShowsLateIsStillDrovers(t *testing.T) {
	changed := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	l := Ledger{Surges: map[string]Surge{"i-1": {Units: 1}}, Desired: 4, Wrote: 4, Changed: changed, Intent: &Intent{Batch: map[string]int{"i-2": 1, "i-3": 2}, Desired: 7}}
	if !l.reconcile(group.Group{Desired: 4}, changed.Add(6*time.Second)) {
		t.Error("a call that has not shown holds the others up")
	}
	l.reconcile(group.Group{Desired: 7}, changed.Add(12*time.Second))
	if _, _, desired := l.OwnerSize(group.Group{Desired: 7}); desired != 3 {
		t.Errorf("the owner's desired capacity is %d, by %+v", desired, l)
	}
}

func TestABatchChangesTheSizeOnlyByWhatItsMembersNeedOrOwe(t *testing.T) {
	members := []group.Member{{ID: "gone", Lifecycle: group.Standby, Weight: 1}}
	for _, id := range []string{"a", "b", "kept", "new"} {
		members = append(members, group.Member{ID: id, Lifecycle: group.InService, Weight: 2})
	}
	all := []string{"a", "b", "gone", "kept", "new", "unknown"}
	h := Held{
		Ledger: Ledger{Surges: map[string]Surge{"a": {Units: 2}, "b": {Units: 3}, "kept": {Units: 2, Kept: true}}},
		Group:  group.Group{Desired: 15, Members: members}, now: time.Now,
	}
	if got := h.SurgeFor(all); got.Desired != 17 || !maps.Equal(got.Batch, map[string]int{"new": 2}) {
		t.Errorf("the surge is %+v", got)
	}
	if got, others := h.HandBackFor(all); got.Desired != 11 || !maps.Equal(got.Batch, map[string]int{"a": 0, "b": 1}) || !slices.Equal(others, []string{"kept", "new"}) {
		t.Errorf("the hand-back is %+v, and leaves %v", got, others)
	}
	h.Group.Min = 12
	if got, others := h.HandBackFor(all); got.Desired != 13 || !slices.Equal(others, []string{"b", "kept", "new"}) {
		t.Errorf("above a minimum of 12 the hand-back is %+v, and leaves %v", got, others)
	}
}

func TestALateBatchDoesNotSurgeForAMemberThatHasJustLeftService(t *testing.T) {
	h := Held{Ledger: Ledger{Surges: map[string]Surge{}}, Group: group.Group{Desired: 1, Members: []group.Member{{ID: "a", Lifecycle: group.InService, Weight: 1}}}, now: time.Now}
	h.EndSurge("a")
	h.EndSurge("a") // Its first call was refused.
	if got := h.SurgeFor([]string{"a"}); len(got.Batch) > 0 || h.Surged() != 0 || h.Owed("a") != 0 {
		t.Errorf("the surge is %+v, and the ledger %+v", got, h.Ledger)
	}
}
