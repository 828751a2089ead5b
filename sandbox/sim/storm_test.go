package sim

import (
	"flag"
	"io"
	"os"
	"strings"
	"testing"
)

var (
	stormSize        = flag.Int("storm", 150, "how many nodes TestInAStorm interrupts")
	stormClusters    = flag.Int("storm-clusters", 1, "in how many clusters those are")
	stormConcurrency = flag.Int("storm-concurrency", DefaultQuotas().Concurrency, "the account's Lambda concurrency in that storm")
	stormShare       = flag.Int("storm-share", 100, "the percentage of each quota that the storm has")
	stormKind        = flag.String("storm-groups", "plain", "the kind of the storm's groups: plain, target-groups, rebalancing or node-groups")
	stormAutoscaled  = flag.Bool("storm-autoscaler", true, "hand those groups to cluster-autoscaler")
	stormGroups      = flag.Int("storm-group-size", stormGroupSize, "how many members each of those groups has")
	stormTraced      = flag.Bool("storm-trace", false, "print each step of a storm")
)

func stormTrace() io.Writer {
	if *stormTraced {
		return os.Stdout
	}
	return nil
}

func TestInAStormEveryNodeIsDrainedAndReplacedOnce(t *testing.T) {
	s := storm{nodes: *stormSize, clusters: *stormClusters, groupSize: *stormGroups, quotas: DefaultQuotas(), autoscaled: *stormAutoscaled, kind: *stormKind}
	s.quotas.Concurrency = *stormConcurrency
	s.quotas = s.quotas.share(*stormShare)
	l := s.play(t)
	if *stormConcurrency < DefaultQuotas().Concurrency {
		return // Nothing has been lost, which is all that so few functions can promise.
	}
	if len(l.evicted) != s.nodes || l.cutShort > 0 {
		t.Errorf("%d of %d nodes had all their pods evicted, and %d pods were cut short", len(l.evicted), s.nodes, l.cutShort)
	}
	if s.nodes <= s.quotas.Concurrency && last(l.evicted) > cordonTime {
		t.Errorf("the last eviction came %s of virtual time after the warnings", last(l.evicted))
	}
	if s.nodes > s.quotas.Concurrency {
		return // Replacements and clean-up may lag.
	}
	if l.launched != s.nodes {
		t.Errorf("%d instances were launched for %d members", l.launched, s.nodes)
	}
	if s.kind == "plain" && (len(l.standby) != s.nodes || l.standbyCalls > s.nodes/5) {
		t.Errorf("standby was requested for %d of %d members, in %d calls", len(l.standby), s.nodes, l.standbyCalls)
	}
}

func TestMembersThatSurgeDoSoTogether(t *testing.T) {
	const nodes = 50
	for _, s := range []storm{{kind: "target-groups"}, {kind: "target-groups", autoscaled: true}, {kind: "node-groups"}} {
		s.nodes, s.quotas = nodes, DefaultQuotas()
		l := s.play(t)
		if len(l.evicted) != nodes || l.cutShort > 0 || l.launched != nodes {
			t.Errorf("%+v: %d nodes were drained, %d were launched, and %d pods cut short", s, len(l.evicted), l.launched, l.cutShort)
		}
		if resizes := l.usage.perNode("autoscaling:SetDesiredCapacity"); resizes > 0.2 || l.standbyCalls > nodes/5 {
			t.Errorf("%+v: %.2f resizes for each node, and %d calls of EnterStandby", s, resizes, l.standbyCalls)
		}
	}
}

func TestIndexedNodesAreDrainedWithNoAnswerFromEC2OrAutoScaling(t *testing.T) {
	const nodes = 20
	l := storm{nodes: nodes, quotas: DefaultQuotas(), down: []string{"ec2", "autoscaling", "eks"}}.play(t)
	if l.withoutAWS != nodes || len(l.evicted) != nodes || last(l.evicted) > cordonTime {
		t.Errorf("%d of %d nodes were cordoned with no answer from AWS, and %d evicted, the last after %s of virtual time", l.withoutAWS, nodes, len(l.evicted), last(l.evicted))
	}
}

func TestPassesStopWatchingWhenLambdaIsThrottled(t *testing.T) {
	const nodes, newAccount = 60, 10
	quotas := DefaultQuotas()
	quotas.Concurrency = newAccount
	l := storm{nodes: nodes, quotas: quotas}.play(t)
	if len(l.evicted) != nodes {
		t.Errorf("%d of %d nodes had all their pods evicted", len(l.evicted), nodes)
	}
	watchers := map[string]int{}
	for inv := range l.watched {
		if watchers[inv.function]++; strings.Contains(inv.payload, `"throttled"`) || strings.Contains(inv.payload, `"crowded"`) {
			t.Errorf("%s watched, with the input %s", inv, inv.payload)
		}
	}
	// The first handlers cannot know that Lambda is full. The others start late, and so do not watch.
	if got := watchers["InterruptionHandler"]; got != newAccount {
		t.Errorf("%d handlers watched, want the first %d", got, newAccount)
	}
	if l.counts["throttled pass"] == 0 {
		t.Error("no pass was told that Lambda had throttled it")
	}
}

// The functions start cold, and each pod waits for its successor and takes 30 s to exit.
func TestANodeInAStormTakesFewerCallsThanAlone(t *testing.T) {
	s := storm{nodes: stormGroupSize, quotas: DefaultQuotas(), autoscaled: true}
	together := s.play(t).usage
	s.alone = true
	alone := s.play(t).usage
	shared := together.perNode("autoscaling:") - together.perNode("autoscaling:CompleteLifecycleAction")
	if together.awsPerNode() >= alone.awsPerNode() || shared > 0.25 || together.unitsPerNode() > 30 {
		t.Error("want fewer calls in the storm, at most 0.25 to Auto Scaling besides the hook's, and at most 30 write units")
	}
}
