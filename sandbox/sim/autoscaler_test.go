package sim

import (
	"context"
	"flag"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/drover-fleet/drover/sandbox/autoscaler"
	"github.com/drover-fleet/drover/sandbox/memcluster"
	"github.com/drover-fleet/drover/sandbox/model"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/store"
)

var traced = flag.Bool("traced", false, "print the histories of TestBesideClusterAutoscaler")

// autoscalerCase is a history of the group web with no random faults, and how the group must be some time into it.
type autoscalerCase struct {
	group Group
	play  func(w *World, o *owner, ids []string)
	after time.Duration
	// By then the group has launched so many more instances, has size members, and has lost so many of the first. Every pod serves.
	launched, size, lost int
}

func noSpotFor(w *World, o *owner, d time.Duration) {
	w.failLaunches(o, model.Fault{Market: "spot", Message: model.NoSpotCapacity}, d)
}

func web(w *World) *memcluster.Workload { return w.cluster("east").Workloads[0] }

// blockOnceSurged keeps the drain from evicting for a while, once the rehearsal is over.
func blockOnceSurged(w *World, o *owner, d time.Duration) {
	if o.surge > 0 {
		w.blockEvictions(web(w), d)
	} else {
		w.step(100*time.Millisecond, func() { blockOnceSurged(w, o, d) })
	}
}

// removeByHand does to a member what the autoscaler does to one that it chose just before Drover's annotation.
func removeByHand(w *World, o *owner, id string, drainTime time.Duration) {
	_, n := w.nodeOf(id)
	w.carryOut(o, autoscaler.Action{Kind: autoscaler.Mark, Node: n})
	w.step(drainTime, func() {
		w.carryOut(o, autoscaler.Action{Kind: autoscaler.Terminate, Instance: id})
		w.markChanged()
	})
}

// slowVictim plays on the member that the autoscaler marks, whose pods then hold it up for 45 s.
func slowVictim(play func(*World, *owner, string)) func(*World, *owner, []string) {
	return func(w *World, o *owner, _ []string) {
		onAutoscalersVictim(func(w *World, o *owner, id string) {
			w.blockEvictions(web(w), 45*time.Second)
			play(w, o, id)
		})(w, o, "")
	}
}

var autoscalerCases = map[string]autoscalerCase{
	"the fallback starts before a scale-up is taken back": {
		group: Group{Size: 2, Room: 2, PodsPerNode: 2, Fallback: true}, after: 4 * time.Minute, launched: 1, size: 3,
		play: func(w *World, o *owner, _ []string) {
			w.runAutoscaler(o, 2, nil)
			noSpotFor(w, o, 8*time.Minute)
			// After a later scale-up, the autoscaler's caches can expire before the group tries again, whatever Drover does.
			w.step(w.between(0, 45*time.Second), func() { web(w).Scale(5); w.markChanged() })
		},
	},
	"the fallback replaces an interrupted member": {
		group: Group{Size: 2, Room: 2, Fallback: true}, after: 6 * time.Minute, launched: 1, size: 2, lost: 1,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 1, nil)
			noSpotFor(w, o, 8*time.Minute)
			w.Interrupt(ids[0])
		},
	},
	"a surge is made again each time that it is taken back": {
		group: Group{Size: 2}, after: 14 * time.Minute, launched: 1, size: 2, lost: 1,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 2, nil)
			noSpotFor(w, o, 9*time.Minute)
			maintain(w, o, ids[0])
		},
	},
	"one of two surges is taken back": {
		group: Group{Size: 3, Budget: 2}, after: 9 * time.Minute, launched: 2, size: 3, lost: 2,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 3, nil)
			maintain(w, o, ids[0])
			w.cloud.SetBootTime(5 * time.Minute)
			w.step(20*time.Second, func() {
				w.cloud.SetBootTime(0)
				noSpotFor(w, o, 4*time.Minute)
				maintain(w, o, ids[1])
			})
		},
	},
	"the group grows for a Pending pod while its first Node is tainted": {
		// The replacement takes long to join, and has room for two of the three new pods.
		group: Group{Size: 2, Room: 4, PodsPerNode: 2}, after: 4 * time.Minute, launched: 3, size: 5,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 2, nil)
			w.cloud.SetBootTime(5 * time.Minute)
			maintain(w, o, ids[0])
			w.step(90*time.Second, func() {
				w.cloud.SetBootTime(0)
				web(w).Scale(7)
				w.markChanged()
			})
		},
	},
	"the replacement is idle while a PDB holds the drain": {
		group: Group{Size: 1}, after: 16 * time.Minute, launched: 1, size: 1, lost: 1,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 1, nil)
			maintain(w, o, ids[0])
			blockOnceSurged(w, o, 13*time.Minute)
		},
	},
	"an older member is idle while a PDB holds the drain": {
		group: Group{Size: 2, Workloads: []memcluster.Workload{{Name: "web", Replicas: 2, Strategy: memcluster.NoSurge, Together: true}}},
		after: 16 * time.Minute, launched: 1, size: 2, lost: 1,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 2, nil)
			maintain(w, o, ids[0])
			blockOnceSurged(w, o, 13*time.Minute)
		},
	},
	"the replacement joins during a pause": {
		group: Group{Size: 1}, after: 18 * time.Minute, launched: 1, size: 1, lost: 1,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 1, nil)
			w.cloud.SetBootTime(time.Minute)
			maintain(w, o, ids[0])
			pause, table := group.Pause{Scope: group.Scope{Group: o.group}}, store.New(w.AWS(), w.stack.ref("Table"))
			w.step(20*time.Second, func() { w.asOperator(func(ctx context.Context) error { return table.PutPause(ctx, pause) }) })
			w.step(14*time.Minute, func() { w.asOperator(func(ctx context.Context) error { return table.DeletePause(ctx, pause.Scope) }) })
		},
	},
	"the replacement of urgent maintenance is idle": {
		group: Group{Size: 1}, after: 16 * time.Minute, launched: 1, size: 1, lost: 1,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 0, nil)
			w.blockEvictions(web(w), 13*time.Minute)
			start := time.Now().Add(defaultDrainTimeout - time.Second)
			w.facts(ids[0]).setDeadline(start)
			w.sendHealthEventFor(start, o, "scheduledChange", ids[0])
		},
	},
	"the replacement is marked before it is protected": {
		group: Group{Size: 1}, after: 6 * time.Minute, launched: 2, size: 1, lost: 1,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 0, nil)
			web(w).Delete()
			maintain(w, o, ids[0])
			var look func()
			look = func() {
				if nodes := w.cluster("east").Nodes; len(nodes) > 1 {
					removeByHand(w, o, memcluster.InstanceOf(nodes[1]), time.Minute)
				} else {
					w.step(10*time.Millisecond, look)
				}
			}
			look()
		},
	},
	"maintenance comes for the Node that it is removing": {
		group: Group{Size: 3}, after: 5 * time.Minute, size: 2, lost: 1, play: slowVictim(maintain),
	},
	"a spot warning comes for the Node that it is removing": {
		group: Group{Size: 3}, after: 5 * time.Minute, size: 2, lost: 1, play: slowVictim(interrupt),
	},
	"a spot warning comes for the Node that it is removing from a target group": {
		group: Group{Size: 3, TargetGroup: true}, after: 5 * time.Minute, size: 2, lost: 1, play: slowVictim(interrupt),
	},
	"maintenance comes for another Node than it is removing": {
		group: Group{Size: 3}, after: 5 * time.Minute, launched: 1, size: 2, lost: 2,
		play: slowVictim(func(w *World, o *owner, victim string) {
			web(w).MinAvailable, web(w).Exit = 0, 30*time.Second
			w.setTag(o, autoscaler.UnneededTag, "10m")
			maintain(w, o, slices.DeleteFunc(w.serving(o.group), func(id string) bool { return id == victim })[0])
		}),
	},
	"it gives up removing the Node": {
		group: Group{Size: 3}, after: 8 * time.Minute, launched: 1, size: 3, lost: 1,
		play: func(w *World, o *owner, _ []string) {
			onAutoscalersVictim(func(w *World, o *owner, id string) {
				w.blockEvictions(web(w), 3*time.Minute)
				w.setTag(o, autoscaler.UnneededTag, "1h")
				maintain(w, o, id)
			})(w, o, "")
		},
	},
	"it removes one of two Nodes that have their surges": {
		group: Group{Size: 3, Budget: 2}, after: 6 * time.Minute, launched: 2, size: 3, lost: 2,
		play: func(w *World, o *owner, ids []string) {
			w.runAutoscaler(o, 3, nil)
			w.cloud.SetBootTime(time.Minute)
			w.sendHealthEvent(o, "scheduledChange", ids[:2]...)
			w.step(30*time.Second, func() { removeByHand(w, o, ids[0], 2*time.Minute) })
		},
	},
}

func TestBesideClusterAutoscaler(t *testing.T) {
	var trace io.Writer
	if *traced {
		trace = os.Stdout
	}
	for name, c := range autoscalerCases {
		t.Run(name, func(t *testing.T) {
			for seed := uint64(1); seed <= 2; seed++ {
				out := bubble(t, seed, trace, func(deployed *Stack, options Options) Outcome {
					w := New(deployed, options)
					g := c.group
					g.Name, g.Cluster, g.Hook = "web", "east", true
					if g.Workloads == nil {
						g.Workloads = []memcluster.Workload{{Name: "web", Replicas: 2 * g.Size, MinAvailable: 1, Strategy: memcluster.NoSurge}}
					}
					w.Add(g)
					w.owner("web").littleRoom = false // Nobody makes room.
					w.step(warmUp+time.Minute, func() {
						first := w.serving("web")
						c.play(w, w.owner("web"), first)
						w.step(c.after, func() { c.check(t, w, first) })
						w.markChanged()
					})
					return w.finish(time.Hour)
				})
				if out.Err != nil {
					t.Errorf("seed %d: %v", seed, out.Err)
				}
			}
		})
	}
}

func (c autoscalerCase) check(t *testing.T, w *World, first []string) {
	g, _ := w.cloud.Group("web")
	members := w.serving("web")
	launched := w.owner("web").launched - len(first)
	lost := len(slices.DeleteFunc(first, func(id string) bool { return slices.Contains(members, id) }))
	if pods := w.cluster("east").Serving(web(w)); launched != c.launched || len(members) != c.size || g.Desired != c.size || lost != c.lost || pods != web(w).Replicas {
		t.Errorf("seed %d: launched %d, lost %d, %d members of a desired %d, %d of %d pods serve; want %d, %d and %d",
			w.options.Seed, launched, lost, len(members), g.Desired, pods, web(w).Replicas, c.launched, c.lost, c.size)
	}
}
