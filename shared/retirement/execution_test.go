package retirement_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover-fleet/drover/shared/retirement"
	"github.com/drover-fleet/drover/shared/retirement/record"
)

// Each call of a retirement in turn is the last of its invocation, before it is
// made or with its reply lost.
func TestAPassCanBeKilledAtAnyCall(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(*world, string){
		"urgent":  (*world).interrupt,
		"planned": func(w *world, id string) { w.send(maintenance("upcoming", noStart, id)) },
	} {
		for at, reached := int32(1), true; reached; at++ {
			reached = false
			t.Run(fmt.Sprint(name, " ", at), func(t *testing.T) {
				inWorld(t, func(w *world) {
					id := w.addGroup(1)[0]
					w.addPod(id, "web", time.Time{})
					var calls atomic.Int32
					w.setFault(func(ctx context.Context, _ string, _ bool) error {
						if calls.Add(1) == at {
							return kill(ctx)
						}
						return nil
					})
					begin(w, id)
					w.settle(1, 1)
					w.wantLaunched(2)
					w.wantOutcome(id, record.Removed)
					if name == "planned" {
						w.wantNoDip(1)
					}
					reached = calls.Load() >= at
				})
			})
		}
	}
}

func TestALongRetirementHandsOverBeforeTheHistoryLimit(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1, tagged("drover:drain-timeout", "9h"))[0]
		w.addPod(id, "held", time.Now().Add(8*hour))
		w.handle(maintenance("upcoming", noStart, id))
		time.Sleep(8 * hour)
		w.settle(1, 1)
		const eventsPerPass, historyLimit = 9 + 3*30, 25_000
		w.with(func() {
			if first := w.executions[0]; len(w.executions) < 3 || first.passes*eventsPerPass > historyLimit {
				w.Errorf("%d executions, the first of %d passes", len(w.executions), first.passes)
			}
		})
	})
}

func TestARepeatedEventRestartsAnExecutionThatHasEnded(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1)[0]
		e := maintenance("upcoming", noStart, id)
		w.handle(e)
		w.with(func() { w.executions[0].abort() })
		time.Sleep(10 * minute)
		w.wantOutcome(id, "")
		w.handle(e)
		w.settle(1, 1)
	})
}

func TestAnExecutionThatOnlyFailsEndsWithTheCause(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1)[0]
		w.setFault(failing("Kube."))
		w.handle(maintenance("upcoming", noStart, id))
		time.Sleep(3 * hour)
		w.with(func() {
			if err := w.executions[0].err; !errors.Is(err, retirement.ErrStuck) || !errors.Is(err, errDown) {
				w.Errorf("the execution ended with %v", err)
			}
		})
	})
}

func TestDryRunPausesARetirementThatIsUnderWay(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.addGroup(1)[0]
		w.handle(maintenance("upcoming", 72*hour+10*minute, id))
		w.with(func() { w.executions[0].abort() })
		time.Sleep(20 * minute)
		w.service.Settings.DryRun = true
		if turn, err := w.service.Step(w.ctx, retirement.ExecutionState{InstanceID: id, Generation: 1}); err != nil || turn.Done {
			w.Errorf("Step = %+v, %v", turn, err)
		}
		w.wantUntouched()
	})
}

func TestStepNamesTheFieldOfABadInput(t *testing.T) {
	inWorld(t, func(w *world) {
		for field, turn := range map[string]retirement.ExecutionState{"instanceId": {InstanceID: "i-*", Generation: 1}, "generation": {InstanceID: "i-0123456789abcdef0"}} {
			if _, err := w.service.Step(w.ctx, turn); !errors.Is(err, retirement.ErrInvalidInput) || !strings.Contains(err.Error(), field) {
				w.Errorf("error = %v, want one that names %s", err, field)
			}
		}
	})
}
