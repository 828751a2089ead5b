package sim

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/drover-fleet/drover/sandbox/memcluster"
)

var faultyStorms = flag.Uint64("faulty-storms", 24, "how many seeds TestStormsWithFaults runs, from -first")

// The groups of TestSeeds are too small to fill a batch. Here most of a group is warned within seconds, with the same faults and rules.
func TestStormsWithFaults(t *testing.T) {
	for seed := *first; seed < *first+*faultyStorms; seed++ {
		out := bubble(t, seed, stormTrace(), func(s *Stack, o Options) Outcome {
			w := New(s, o)
			g := Group{Name: "web", Cluster: "east", Size: pick(w, 7, 10), Room: pick(w, 0, 3), Hook: w.chance(0.7), TargetGroup: seed%2 == 0}
			for n := range 2 {
				g.Workloads = append(g.Workloads, memcluster.Workload{Name: fmt.Sprint("app", n), Replicas: g.Size / 2, Exit: pick(w, 0, 6*time.Second)})
			}
			if w.Add(g); seed%5 == 0 {
				w.makeNodeGroup(w.owner("web"))
			}
			faults := w.randomFaults()
			w.step(warmUp, func() {
				w.note("faults %+v", faults)
				w.faults = faults
				w.excuseIfLockIsLost(w.owner("web"), g.Size-1)
				for _, id := range w.serving("web")[1:] {
					w.step(w.between(0, 3*time.Second), func() { w.Interrupt(id) })
				}
			})
			w.scheduleIncidents(warmUp)
			return w.finish(recoveryLimit)
		})
		if out.Err != nil {
			t.Errorf("seed %d: %v", seed, out.Err)
		}
	}
}

// excuseIfLockIsLost allows more launches once a fault has kept a group's ledger locked, or unsettled, for 15 s. A member
// that has surged may then die in service, and is replaced twice. The group must still end at its size.
func (w *World) excuseIfLockIsLost(o *owner, launches int) {
	var last string
	var since time.Time
	var look func()
	look = func() {
		item := w.table.Item("group#"+o.group, "ledger")
		held := item["lockedUntil"].Text()
		if !unexpired(held) {
			held = ""
		}
		if item["intent"].M["slow"].BOOL != nil {
			held = item["changed"].Text()
		}
		if held == "" || held != last {
			last, since = held, time.Now()
		}
		if time.Since(since) > 15*time.Second {
			o.needed += launches
		} else if time.Since(w.began) < 5*time.Minute {
			w.after(time.Second, look)
		}
	}
	look()
}
