package retirement_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover-fleet/drover/sandbox/model"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/node/nodetest"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

func (w *world) standbyCalls() int {
	return len(slices.DeleteFunc(w.groupChanges(), func(name string) bool { return name != "Groups.EnterStandby" }))
}

func (w *world) lifecycle(id string) string {
	members := w.group().Members
	return members[slices.IndexFunc(members, func(m model.Member) bool { return m.ID == id })].Lifecycle
}

// once runs do before the first call of that name, which then fails with its error.
func once(call string, do func(context.Context) error) fault {
	var begun atomic.Bool
	return func(ctx context.Context, name string, done bool) error {
		if name == call && !done && !begun.Swap(true) {
			return do(ctx)
		}
		return nil
	}
}

// after holds a fault back until a call of that name has been made.
func after(call string, then fault) fault {
	var made atomic.Bool
	return func(ctx context.Context, name string, done bool) error {
		if made.Load() {
			return then(ctx, name, done)
		}
		made.CompareAndSwap(false, name == call && done)
		return nil
	}
}

func TestMembersWarnedTogetherEnterStandbyTogether(t *testing.T) {
	inWorld(t, func(w *world) {
		ids := w.addGroup(25)
		// The warnings come a little apart. At one instant, Go's scheduler would decide how the batches split.
		w.with(func() { w.eventsLost = true })
		for _, id := range ids {
			w.interrupt(id)
		}
		time.Sleep(second)
		w.with(func() { w.eventsLost = false })
		for _, id := range ids {
			w.send(spotWarning(id))
			time.Sleep(2*latency + time.Millisecond)
		}
		time.Sleep(3 * second)
		if got := w.standbyCalls(); got != 3 {
			w.Errorf("%d calls of EnterStandby for 25 members: the first alone, and then at most 20 to a call", got)
		}
		w.wantLaunched(50)
		w.settle(25, 25)
		for _, id := range ids {
			if r := w.record(id); !slices.ContainsFunc(r.Timeline, func(m record.Moment) bool { return m.Stage == record.EnteredStandby }) || !r.Work.Terminate {
				w.Errorf("%s was not seen into standby and terminated: %+v", id, r)
			}
		}
	})
}

func TestEveryMemberReachesStandbyDespiteFaultsInItsBatch(t *testing.T) {
	for name, c := range map[string]struct {
		trouble func(w *world, ids []string) fault
		within  time.Duration
	}{
		"its lead is killed before it takes it": {func(*world, []string) fault { return once("Store.TakeBatch", kill) }, 25 * second},
		"its lead is killed after it took it":   {func(*world, []string) fault { return after("Store.TakeBatch", once("Groups.EnterStandby", kill)) }, 25 * second},
		"the table keeps none":                  {func(*world, []string) fault { return failing("Store.JoinBatch") }, 3 * second},
		"a member leaves service under it": {func(w *world, ids []string) fault {
			return once("Groups.EnterStandby", func(context.Context) error { return w.cloud.TerminateMember(ids[0], false) })
		}, 3 * second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				ids := w.addGroup(4)
				w.setFault(c.trouble(w, ids))
				for _, id := range ids {
					w.interrupt(id)
				}
				time.Sleep(c.within)
				w.wantLaunched(8)
				w.settle(4, 4)
				w.wantLaunched(8)
			})
		})
	}
}

func TestABatchTakesOnlyMembersThatHaveClaimedStandby(t *testing.T) {
	inWorld(t, func(w *world) {
		ids := w.addGroup(4)
		bystander, theirs := ids[0], ids[1]
		_, err := w.table.SwapWarning(w.own(), "web", storm.Warning{InstanceID: "i-earlier", At: time.Now()})
		w.must(err)
		w.with(func() {
			w.table.storms.batches[[2]string{"web", string(storm.EnterStandby)}] = storm.Batch{Lead: ids[2], Opened: time.Now(), Unclaimed: []string{bystander}}
		})
		w.must(w.cloud.EnterStandby("web", []string{theirs}, false))
		for _, id := range ids[1:] {
			w.send(spotWarning(id))
		}
		time.Sleep(minute)
		if got := w.lifecycle(bystander); got != model.InService {
			w.Errorf("a member with no notice is %s", got)
		}
		if got := w.lifecycle(theirs); got != model.Standby || w.record(theirs).Work.Standby {
			w.Errorf("a member in somebody else's standby is %s, with the record %+v", got, w.record(theirs))
		}
		if got := w.standbyCalls(); got != 1 {
			w.Errorf("%d calls of EnterStandby, want one for the other two", got)
		}
	})
}

func TestALateWarningIsDrainedWithoutHoldingItsFunction(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1)[0]
		n := w.node(id).Name
		w.kube.AddPod(nodetest.Pod{Pod: node.Pod{Name: "web", Grace: 30 * second, Node: n}, Exit: 15 * second})
		w.kube.AddPod(nodetest.Pod{Pod: node.Pod{Name: "dns", Grace: 30 * second, Critical: true, Node: n}})
		w.kube.AddPod(nodetest.Pod{Pod: node.Pod{Name: "held", Grace: 30 * second, Critical: true, Node: n}, HeldUntil: never})
		warning, issued := spotWarning(id), time.Now()
		time.Sleep(15 * second)
		came := time.Now()
		if w.handle(warning); time.Since(came) > second {
			w.Errorf("the handler stayed for %s", time.Since(came))
		}
		w.settle(1, 1)
		got := w.kube.Writes("evict", "delete")
		if len(got) != 3 || got[0].At.Sub(came) > second || got[1].At.Sub(came) > 20*second || got[2].At.Sub(issued) > 86*second || got[2].Grace != 30*second {
			w.Errorf("removals = %v, after a warning of %v that came at %v", got, issued, came)
		}
	})
}

func TestAPassThatDoesNotWatchIsNotHeldUpByAutoScaling(t *testing.T) {
	for age := 70 * second; age < 82*second; age += second {
		inWorld(t, func(w *world) {
			id := w.addGroup(1)[0]
			w.addPod(id, "held", never)
			warning, issued := spotWarning(id), time.Now()
			time.Sleep(age)
			w.setFault(hanging("Groups"))
			w.send(warning)
			time.Sleep(30 * second)
			if got := w.kube.Writes("delete"); len(got) != 1 || got[0].Grace != 30*second {
				w.Errorf("a warning of %v came %s late, and its held pod got %v", issued, age, got)
			}
		})
	}
}

func TestASecondNoticeLeavesNoGapInTheWatch(t *testing.T) {
	for at := 62 * second; at < 75*second; at += second {
		inWorld(t, func(w *world) {
			id := w.addGroup(1, hooked, func(g *model.Group) { g.CapacityRebalance = true })[0]
			w.addPod(id, "held", never)
			issued := time.Now()
			w.send(spotWarning(id))
			time.Sleep(at)
			w.must(w.cloud.TerminateMember(id, false))
			time.Sleep(40 * second)
			if got := w.kube.Writes("delete"); len(got) != 1 || got[0].At.Sub(issued) > 86*second {
				w.Errorf("with the hook's event %s after a warning of %v, the held pod got %v", at, issued, got)
			}
		})
	}
}

func TestTheIndexIsAskedAgainWhileEC2Hangs(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1)[0]
		flaky := once("Store.Load", func(context.Context) error { return errDown })
		w.setFault(func(ctx context.Context, name string, done bool) error {
			if strings.HasPrefix(name, "EC2") {
				return hanging("EC2")(ctx, name, done)
			}
			return flaky(ctx, name, done)
		})
		w.send(spotWarning(id))
		if time.Sleep(2 * second); !w.node(id).Cordoned {
			w.Error("the Node is not cordoned")
		}
	})
}

func TestTheHandlerFinishesADrainThatABusyClusterHasHeldUpPastItsWatch(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1)[0]
		w.addPod(id, "web", time.Time{})
		w.setFault(failing("Kube.Evict"))
		w.interrupt(id)
		time.Sleep(10 * second)
		w.with(func() { w.executions[0].abort() })
		time.Sleep(15 * second)
		w.setFault(nil)
		time.Sleep(3 * second)
		w.wantPodWrites("evict web 30s")
	})
}
