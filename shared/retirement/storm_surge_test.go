package retirement_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover-fleet/drover/sandbox/model"
	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/node/nodetest"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

func balanced(g *model.Group) { g.TargetGroups = []string{"arn:web"} }

// warnApart warns each member, and gives it a pod. At one instant, Go's scheduler would decide how the batches split.
func (w *world) warnApart(ids []string) {
	for _, id := range ids {
		w.addPod(id, "on-"+id, time.Time{})
	}
	w.with(func() { w.eventsLost = true })
	w.warnEach(ids)
	time.Sleep(second)
	w.with(func() { w.eventsLost = false })
	for _, id := range ids {
		w.send(spotWarning(id))
		time.Sleep(2*latency + time.Millisecond)
	}
}

func (w *world) wantEachPodEvicted(ids []string) {
	w.Helper()
	if got := w.kube.Writes("evict"); len(got) != len(ids) || len(w.kube.Writes("delete")) > 0 {
		w.Errorf("the evictions are %v, want one for each member's pod", got)
	}
}

func TestMembersWithTargetGroupsSurgeTogetherAndServeUntilTheyAreReplaced(t *testing.T) {
	const members = 24
	for name, c := range map[string]struct {
		trouble     fault
		mostResizes int
	}{
		"with no fault":                 {nil, 12},
		"a surge's lead is killed":      {once("Store.TakeBatch", kill), 14},
		"the table keeps no batch":      {failing("Store.JoinBatch"), 2*members + 1},
		"the first hand-back is failed": {once("Groups.EnterStandby", func(context.Context) error { return errDown }), 12},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				ids := w.addGroup(members, balanced)
				w.cloud.SetBootTime(40 * second)
				calls := w.countCalls(c.trouble)
				w.warnApart(ids)
				time.Sleep(25 * second)
				if g := w.group(); g.Desired != 2*members || slices.ContainsFunc(ids, func(id string) bool { return w.lifecycle(id) != model.InService }) {
					w.Errorf("while the replacements boot, the group is %+v", g)
				}
				w.settle(members, members)
				w.wantLaunched(2 * members)
				w.wantEachPodEvicted(ids)
				if got := calls("Groups.Resize"); got > c.mostResizes {
					w.Errorf("%d resizes, want at most %d", got, c.mostResizes)
				}
				for _, id := range ids {
					if r := w.record(id); !r.Shows(record.Surged) || !r.Shows(record.EnteredStandby) {
						w.Errorf("the timeline of %s is %v", id, r.Timeline)
					}
				}
			})
		})
	}
}

func TestAStormWhoseSurgesAreRefusedIsReplacedThroughStandby(t *testing.T) {
	const members = 12
	inWorld(t, func(w *world) {
		ids := w.addGroup(members, balanced)
		w.setFault(func(_ context.Context, name string, _ bool) error {
			return map[string]error{"Groups.Resize": fmt.Errorf("resize: %w", group.ErrRefused)}[name]
		})
		w.warnApart(ids)
		time.Sleep(minute)
		w.wantLaunched(2 * members)
		w.settle(members, members)
		w.wantLaunched(2 * members)
		w.wantEachPodEvicted(ids)
	})
}

func TestAStormSurgesAgainAfterItsOwnerResetsTheSize(t *testing.T) {
	const members = 10
	inWorld(t, func(w *world) {
		ids := w.addGroup(members, balanced)
		w.cloud.SetFaults("web", []model.Fault{{Message: "no capacity"}})
		w.warnApart(ids)
		time.Sleep(10 * second)
		w.editGroup(func(g *model.Group) { g.Desired = members })
		w.cloud.SetFaults("web", nil)
		time.Sleep(75 * second)
		w.wantLaunched(2 * members)
		w.settle(members, members)
		w.wantLaunched(2 * members)
		w.wantEachPodEvicted(ids)
	})
}

func TestInACrowdAMemberWithSlowPodsEntersStandbyWhenThatIsDue(t *testing.T) {
	const members = 6
	inWorld(t, func(w *world) {
		ids := w.addGroup(members, balanced)
		for _, id := range ids {
			w.kube.AddPod(nodetest.Pod{Pod: node.Pod{Name: "slow-" + id, Grace: hour, Node: w.node(id).Name}, Exit: hour})
		}
		w.with(func() { w.table.storms.counted = storm.Crowd })
		warned := time.Now()
		w.warnApart(ids)
		time.Sleep(time.Until(warned.Add(event.WarningPeriod - w.service.Settings.LoadBalancerDelay - 8*second)))
		for _, id := range ids[1:] { // The first was warned alone.
			if got := w.lifecycle(id); got == model.InService {
				w.Errorf("%s is still in service", id)
			}
		}
		w.settle(members, members)
		w.wantLaunched(2 * members)
	})
}

func TestAHandBackThatIsRefusedIsTriedAgainForAllOfItsMembers(t *testing.T) {
	const members = 8
	inWorld(t, func(w *world) {
		ids := w.addGroup(members, balanced)
		w.cloud.SetBootTime(40 * second)
		w.warnApart(ids)
		time.Sleep(10 * second)
		refused := make(chan time.Time, 1)
		w.setFault(after("Store.TakeBatch", once("Groups.EnterStandby", func(context.Context) error { refused <- time.Now(); return group.ErrWrongState })))
		time.Sleep(time.Until((<-refused).Add(8 * second)))
		if g := w.group(); g.Desired != members {
			w.Errorf("eight seconds after the refusal, the group is %+v", g)
		}
		w.settle(members, members)
		w.wantLaunched(2 * members)
		w.wantEachPodEvicted(ids)
	})
}
