package retirement_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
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

// countCalls counts the calls by name from now on, beside the fault, which may be nil.
func (w *world) countCalls(f fault) func(name string) int {
	var mu sync.Mutex
	calls := map[string]int{}
	w.setFault(func(ctx context.Context, name string, done bool) error {
		if mu.Lock(); !done {
			calls[name]++
		}
		if mu.Unlock(); f == nil {
			return nil
		}
		return f(ctx, name, done)
	})
	return func(name string) int { mu.Lock(); defer mu.Unlock(); return calls[name] }
}

func (w *world) warnEach(ids []string) {
	for _, id := range ids {
		w.interrupt(id)
	}
}

func TestMembersWarnedTogetherShareTheirReadsAndTheirTermination(t *testing.T) {
	const members = 18
	for name, c := range map[string]struct {
		trouble             fault
		mostReads, mostEnds int
	}{
		"with no fault":                  {nil, members, 1},
		"a refused batch goes by itself": {failing("Groups.TerminateAll"), members, members},
		"the table keeps no answer":      {failing("Store.Answers"), 6 * members, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				ids := w.addGroup(members, hooked)
				for _, id := range ids {
					w.addPod(id, "on-"+id, time.Time{})
				}
				calls := w.countCalls(c.trouble)
				w.warnEach(ids)
				time.Sleep(100 * second)
				for _, id := range ids {
					w.wantOutcome(id, record.Removed)
				}
				w.settle(members, members)
				w.wantLaunched(2 * members)
				if reads, ends := calls("Groups.Group"), calls("Groups.Terminate"); reads > c.mostReads || ends > c.mostEnds {
					w.Errorf("%d reads of the group, and %d members terminated alone", reads, ends)
				}
				w.wantEachPodEvicted(ids)
			})
		})
	}
}

func TestAStormHonoursTagsThatTheIndexHasNotSeen(t *testing.T) {
	t.Run("a dry run", func(t *testing.T) {
		inWorld(t, func(w *world) {
			ids := w.addGroup(4)
			w.editGroup(tagged("drover:dry-run", "true"))
			w.warnEach(ids)
			time.Sleep(minute)
			w.wantUntouched()
		})
	})
	t.Run("a member that is no longer managed", func(t *testing.T) {
		inWorld(t, func(w *world) {
			ids := w.addGroup(4)
			w.must(w.cloud.Tag(ids[3:], map[string]string{group.ManagedTag: "false"}, nil))
			w.warnEach(ids[:3])
			time.Sleep(2 * second)
			w.interrupt(ids[3])
			time.Sleep(10 * second)
			if w.node(ids[3]).Cordoned || w.lifecycle(ids[3]) != model.InService || len(w.cloud.Instances()) != 7 {
				w.Errorf("its Node is %+v, it is %s, and there are %d instances", w.node(ids[3]), w.lifecycle(ids[3]), len(w.cloud.Instances()))
			}
		})
	})
}

// Each Node has four pods of one Deployment. With 24 of 56 warned it keeps half of them, and with 32 it does not.
func TestTheDrainsOfAWaveShareTheirListsAndKeepHalfOfALargeWorkload(t *testing.T) {
	const nodes, each = 56, 4
	for warned, atOnce := range map[int]bool{24: true, 32: false} {
		t.Run(fmt.Sprint(warned), func(t *testing.T) {
			inWorld(t, func(w *world) {
				ids := w.addGroup(nodes)
				w.deploy(shop, nil, slices.Repeat(ids, each)...)
				var serving []string
				for _, id := range ids[:warned] {
					pods, err := w.kube.Pods(w.own(), w.node(id).Name)
					w.must(err)
					for _, pod := range pods {
						serving = append(serving, pod.Name)
					}
				}
				calls := w.countCalls(nil)
				w.warnEach(ids[:warned])
				time.Sleep(5 * second)
				evicted := len(slices.DeleteFunc(w.kube.Writes("evict"), func(e nodetest.Write) bool { return !slices.Contains(serving, e.Name) }))
				if (evicted == warned*each) != atOnce || evicted > nodes*each/2 {
					w.Errorf("%d of the %d pods on the warned Nodes were evicted at once", evicted, warned*each)
				}
				if lists := calls("Kube.SomeReadyPods"); atOnce && lists > warned/2 {
					w.Errorf("%d drains made %d lists of the workload's pods", warned, lists)
				}
			})
		})
	}
}

func TestTheEventsOfDroversOwnTerminationStartNoExecution(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1, hooked)[0]
		w.addPod(id, "web", time.Time{})
		w.interrupt(id)
		w.settle(1, 1)
		if r := w.record(id); r.Outcome != record.Removed || len(w.executions) != 1 || r.Version > 9 {
			w.Errorf("%d executions, and %d writes of the record %+v", len(w.executions), r.Version, r)
		}
		w.wantPodWrites("evict web 30s")
	})
}

func TestAPauseHoldsTheHookOfDroversOwnTermination(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1, hooked)[0]
		w.setFault(func(_ context.Context, name string, done bool) error {
			if name == "Groups.Terminate" && done {
				w.pause(group.Pause{All: true})
			}
			return nil
		})
		w.interrupt(id)
		if time.Sleep(minute); w.lifecycle(id) != string(group.AtHook) {
			w.Errorf("the member is %s", w.lifecycle(id))
		}
		w.pause()
		w.settle(1, 1)
	})
}

func TestAThrottledRetirementWaitsForHoursWithoutFailing(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(2)[0]
		w.retire(id)
		w.with(func() { w.eventsLost = true })
		w.setFault(func(_ context.Context, name string, _ bool) error {
			return map[string]error{"Groups.Group": fmt.Errorf("describe: %w", retry.ErrThrottled)}[name]
		})
		time.Sleep(3 * hour)
		if r := w.record(id); r.Problem != "" || r.Stuck != "" || w.count("PassFailures") > 0 || w.count("Throttles") < 120 {
			w.Errorf("%d passes failed and %d were throttled, and the record is %+v", w.count("PassFailures"), w.count("Throttles"), r)
		}
		w.setFault(nil)
		w.settle(2, 2)
		w.wantOutcome(id, record.Removed)
	})
}

func TestMembersThatDieInStandbyAreTerminatedAlthoughTheirBatchIsLost(t *testing.T) {
	inWorld(t, func(w *world) {
		ids := w.addGroup(6, hooked)
		for _, id := range ids {
			w.kube.AddPod(nodetest.Pod{Pod: node.Pod{Name: "on-" + id, Grace: hour, Node: w.node(id).Name, Finalizers: []string{"slow"}}, Exit: hour})
		}
		w.warnEach(ids)
		time.Sleep(110 * second)
		w.setFault(func(ctx context.Context, name string, _ bool) error {
			if name == "Groups.TerminateAll" && w.state(ids[5]) == model.Terminated {
				w.setFault(nil)
				return kill(ctx)
			}
			return map[string]error{"Groups.TerminateAll": errDown, "Groups.Terminate": errDown}[name]
		})
		w.settle(6, 6)
	})
}

func TestStagesAreCountedWhileTheTableIsDown(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1)[0]
		w.addPod(id, "web", time.Time{})
		w.setFault(failing("Store.SaveRecord"))
		w.interrupt(id)
		if time.Sleep(minute); w.count("Stages Stage Drained") == 0 {
			w.Error("the drain was not counted")
		}
	})
}

func TestAmongHundredsOfWarningsAHandlerDoesNotKeepItsFunction(t *testing.T) {
	inWorld(t, func(w *world) {
		ids := w.addGroup(2)
		for _, id := range ids {
			w.kube.AddPod(nodetest.Pod{Pod: node.Pod{Name: "on-" + id, Grace: 30 * second, Node: w.node(id).Name}, Exit: 30 * second})
		}
		w.with(func() { w.table.storms.counted = storm.Crowd })
		w.send(spotWarning(ids[0]))
		time.Sleep(second)
		came := time.Now()
		if w.handle(spotWarning(ids[1])); time.Since(came) > 2*second {
			w.Errorf("the handler stayed for %s", time.Since(came))
		}
		w.settle(2, 2)
		w.wantPodWrites("evict on-"+ids[0]+" 30s", "evict on-"+ids[1]+" 30s")
	})
}
