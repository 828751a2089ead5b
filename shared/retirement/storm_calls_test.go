package retirement_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover-fleet/drover/sandbox/model"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/node/nodetest"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/retry"
)

func TestAStormMarksItsOfferingOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		ids := w.addGroup(6)
		calls := w.countCalls(nil)
		w.warnApart(ids)
		time.Sleep(5 * second)
		if state, _ := w.capacity(w.own()); len(state.Marks) != 1 || calls("Store.PutMark") != 1 {
			w.Errorf("%d writes have left the marks %v", calls("Store.PutMark"), state.Marks)
		}
		w.settle(6, 6)
	})
}

func TestInACrowdEachMemberAsksForStandbyOnceAndSleepsUntilItsPodsHaveGone(t *testing.T) {
	const members = 8
	inWorld(t, func(w *world) {
		ids := w.addGroup(members)
		for _, id := range ids {
			w.kube.AddPod(nodetest.Pod{Pod: node.Pod{Name: "slow-" + id, Grace: 50 * second, Node: w.node(id).Name}, Exit: 49 * second})
		}
		w.with(func() { w.table.storms.counted = storm.Crowd })
		calls := w.countCalls(nil)
		w.warnApart(ids)
		time.Sleep(45 * second)
		if asked, loads := calls("Groups.EnterStandby"), calls("Store.Load"); asked != 2 || loads > 4*members {
			w.Errorf("%d calls of EnterStandby, and %d reads of records", asked, loads)
		}
		time.Sleep(15 * second)
		for _, id := range ids {
			if r := w.record(id); !r.Shows(record.Drained) {
				w.Errorf("ten seconds after its last pod, the timeline of %s is %v", id, r.Timeline)
			}
		}
		w.settle(members, members)
		if got := w.kube.Writes("evict"); len(got) != 2*members || len(w.kube.Writes("delete")) > 0 {
			w.Errorf("the evictions are %v", got)
		}
	})
}

func TestStartsThatEC2ThrottlesAreDescribedTogether(t *testing.T) {
	const started = 12
	inWorld(t, func(w *world) {
		w.addGroup(1)
		var throttled atomic.Int32
		calls := w.countCalls(func(_ context.Context, name string, done bool) error {
			if name == "EC2.Instances" && !done && throttled.Add(1) <= started+1 { // The batch's own first try too.
				return fmt.Errorf("describe: %w", retry.ErrThrottled)
			}
			return nil
		})
		w.editGroup(func(g *model.Group) { g.Desired, g.Max = 1+started, 1+started })
		time.Sleep(20 * second)
		if entries, err := w.table.Entries(w.own()); len(entries) != 1+started || err != nil || calls("EC2.Instances") != started+2 {
			w.Errorf("%d calls have indexed %d instances: %v", calls("EC2.Instances"), len(entries), err)
		}
	})
}

func TestTheIndexGetsAGroupsSettingsOfTheLastMinute(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addGroup(1)
		w.editGroup(tagged("drover:dry-run", "true"))
		time.Sleep(minute + second)
		w.editGroup(func(g *model.Group) { g.Desired, g.Max = 2, 2 })
		time.Sleep(20 * second)
		if e, _, err := w.table.Load(w.own(), w.group().Members[1].ID); !e.Overrides.AsksForDryRun() || err != nil {
			w.Errorf("the entry is %+v: %v", e, err)
		}
	})
}

func TestMembersOfAStormAtTheHookShareItsLimitAndNeedNoHeartbeat(t *testing.T) {
	const members = 6
	inWorld(t, func(w *world) {
		ids := w.addGroup(members, hooked, func(g *model.Group) { g.CapacityRebalance = true })
		for _, id := range ids {
			w.kube.AddPod(nodetest.Pod{Pod: node.Pod{Name: "slow-" + id, Grace: 40 * second, Node: w.node(id).Name}, Exit: 35 * second})
		}
		calls := w.countCalls(nil)
		w.warnApart(ids)
		for _, id := range ids {
			w.must(w.cloud.TerminateMember(id, false))
		}
		w.settle(members, members)
		if limits, beats := calls("Groups.HookLimit"), calls("Groups.Heartbeat"); limits > 2 || beats > 1 {
			w.Errorf("%d reads of the hook and %d heartbeats, want only the first member's and one shared read", limits, beats)
		}
		if got := w.kube.Writes("evict"); len(got) != 2*members || len(w.kube.Writes("delete")) > 0 {
			w.Errorf("the evictions are %v", got)
		}
	})
}

func TestAPauseHoldsAWarningWhileTheTableIsSlow(t *testing.T) {
	for _, takes := range []time.Duration{150 * time.Millisecond, 450 * time.Millisecond, 750 * time.Millisecond} {
		inWorld(t, func(w *world) {
			id := w.addGroup(1)[0]
			w.addPod(id, "web", time.Time{})
			w.pause(group.Pause{All: true})
			w.setFault(func(_ context.Context, name string, done bool) error {
				if strings.HasPrefix(name, "Store.") && !done {
					time.Sleep(takes)
				}
				return nil
			})
			w.interrupt(id)
			time.Sleep(minute)
			if w.node(id).Cordoned || len(w.kube.Writes("evict", "delete"))+len(w.groupChanges()) > 0 {
				w.Errorf("with calls of %s, the Node is %+v and the group has had %v", takes, w.node(id), w.groupChanges())
			}
		})
	}
}
