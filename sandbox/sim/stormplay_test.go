package sim

import (
	"cmp"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover-fleet/drover/sandbox/memcluster"
)

// storm warns every node of an indexed fleet at once, with every function cold.
type storm struct {
	// groupSize is stormGroupSize if it is zero.
	nodes, clusters, groupSize int
	quotas                     Quotas
	// The services that are down answer nothing for a minute.
	down []string
	// autoscaled hands each group to cluster-autoscaler.
	autoscaled bool
	// kind is "target-groups" or "node-groups" for members that surge, and "rebalancing" for groups that replace them by themselves.
	kind string
	// alone warns only one of the nodes, for comparison.
	alone bool
}

const (
	stormGroupSize = 100
	// Each node has stormPods pods, of Deployments with stormReplicas. A pod takes stormExit to exit.
	stormPods, stormReplicas, stormExit = 3, 6, 30 * time.Second
)

// share leaves a percentage of each quota, so that a small storm meets what a large one would.
func (q Quotas) share(percent int) Quotas {
	left := Quotas{Concurrency: q.Concurrency * percent / 100, Rates: map[string]Rate{}}
	for name, r := range q.Rates {
		left.Rates[name] = Rate{r.Burst * percent / 100, r.Refill * percent / 100}
	}
	return left
}

// stormLog records the calls of a storm. Times are by instance, and count from the warnings.
// A pod whose successor is started first counts as evicted from then.
type stormLog struct {
	cordoned, evicted, standby map[string]time.Duration
	// withoutAWS counts the nodes that were cordoned with no answer from EC2 or Auto Scaling.
	withoutAWS, standbyCalls int
	// watched holds the invocations that watched pods.
	watched map[*invocation]bool
	counts  map[string]int
	// lastChange is when the world last changed.
	lastChange time.Duration
	// launched counts the instances that came after the warnings, and cutShort the pods that did not get their time to exit.
	launched, cutShort int
	usage              *usage
}

func (l stormLog) see(c *call, since time.Duration, answered map[*invocation]bool) {
	switch id := c.by.subject; {
	case c.Action == "PATCH nodes" && id != "" && l.cordoned[id] == 0:
		if l.cordoned[id] = since; !answered[c.by] {
			l.counts["without AWS"]++
		}
	case (c.Action == "POST pods/eviction" || c.Action == "PATCH pods") && l.counts[c.kube.Name] == 0:
		if l.counts[c.kube.Name], l.counts[id] = 1, l.counts[id]+1; l.counts[id] == stormPods {
			l.evicted[id] = since
		}
	case c.Action == "WATCH pods":
		l.watched[c.by] = true
	case c.Action == "EnterStandby":
		l.counts["standby"]++
		for _, id := range c.List("InstanceIds.member", "") {
			if _, asked := l.standby[id]; !asked {
				l.standby[id] = since
			}
		}
	}
	answered[c.by] = answered[c.by] || c.Service == "ec2" || c.Service == "autoscaling"
}

func (s storm) addGroups(w *World) {
	groupSize := cmp.Or(s.groupSize, stormGroupSize)
	for n := 0; n < s.nodes; n += groupSize {
		name, size := fmt.Sprint("web", n), min(groupSize, s.nodes-n)
		g := Group{Name: name, Cluster: fmt.Sprint("east", n/groupSize%cmp.Or(s.clusters, 1)), Size: size, Hook: true, TargetGroup: s.kind == "target-groups", CapacityRebalance: s.kind == "rebalancing"}
		for left := stormPods * size; left > 0; left -= stormReplicas {
			g.Workloads = append(g.Workloads, memcluster.Workload{Name: fmt.Sprint(name, "-", left), Replicas: min(stormReplicas, left), Exit: stormExit})
		}
		if w.Add(g); s.kind == "node-groups" {
			w.makeNodeGroup(w.owner(name))
		}
		if s.autoscaled {
			w.runAutoscaler(w.owner(name), size, nil)
		}
	}
}

// podsCutShort counts the pods on the instances that will not have exited by the deadline, as of then.
func (w *World) podsCutShort(warned map[string]bool) (n int) {
	for _, c := range w.clusters {
		for _, p := range c.Pods {
			if node := c.Node(p.Spec.NodeName); node != nil && warned[memcluster.InstanceOf(node)] {
				n++
			}
		}
	}
	return n
}

// play runs the storm to its end. All rules must hold, and no event may end as a dead letter.
func (s storm) play(t *testing.T) stormLog {
	// A large storm outgrows TestMain's limit, at which the collector would run without pause.
	const memoryPerNode = 4 << 20
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(max(debug.SetMemoryLimit(-1), int64(s.nodes)*memoryPerNode)))
	times := func() map[string]time.Duration { return map[string]time.Duration{} }
	l := stormLog{cordoned: times(), evicted: times(), standby: times(), watched: map[*invocation]bool{}, counts: map[string]int{}}
	l.usage = newUsage(map[bool]int{false: s.nodes, true: 1}[s.alone])
	out := bubble(t, 1, stormTrace(), func(stack *Stack, o Options) Outcome {
		w := New(stack, o)
		s.addGroups(w)
		var began time.Time
		warned := map[string]bool{}
		w.step(2*time.Minute+warmUp, func() { // The first sweep has run by then.
			began = time.Now()
			answered := map[*invocation]bool{}
			w.quotas, w.sabotage = s.quotas, func(_ *World, c *call) bool { l.see(c, time.Since(began), answered); return false }
			w.meter = l.usage.add
			clear(w.warm)
			for _, service := range s.down {
				w.down[service] = silence
			}
			w.step(time.Minute, func() { clear(w.down) })
			w.step(2*time.Minute-2*time.Second, func() { l.cutShort = w.podsCutShort(warned) })
			for _, o := range w.owners {
				for _, id := range w.serving(o.group) {
					if len(warned) < l.usage.nodes {
						warned[id] = true
						w.Interrupt(id)
					}
				}
			}
		})
		defer func() {
			l.lastChange, l.launched = w.lastChange.Sub(began).Round(time.Second), -s.nodes
			for _, o := range w.owners {
				l.launched += o.launched
			}
		}()
		return w.finish(time.Hour)
	})
	l.withoutAWS, l.standbyCalls, l.counts = l.counts["without AWS"], l.counts["standby"], out.Counts
	t.Logf("%d nodes: the last cordoned at %s and evicted at %s; standby requested for %d by %s, in %d calls within the quota; %d launched; "+
		"%d pods cut short; %d calls and %d invocations throttled; the last change at %s", s.nodes, last(l.cordoned), last(l.evicted), len(l.standby),
		last(l.standby), l.standbyCalls, l.launched, l.cutShort, out.Counts["throttled"], out.Counts["invocation throttled"], l.lastChange)
	t.Logf("for each node: %s", l.usage)
	for _, what := range slices.Sorted(maps.Keys(out.Counts)) {
		if strings.HasPrefix(what, refusedBy) || strings.HasPrefix(what, deadLetterFrom) || strings.HasPrefix(what, "cluster-autoscaler") {
			t.Logf("%s: %d", what, out.Counts[what])
		}
	}
	if out.Err != nil {
		t.Fatal(out.Err)
	}
	if n := out.Counts["dead letter"]; n > 0 {
		t.Errorf("%d events ended as dead letters", n)
	}
	return l
}

func last(times map[string]time.Duration) time.Duration {
	return slices.Max(append(slices.Collect(maps.Values(times)), 0)).Round(100 * time.Millisecond)
}
