package sim

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/drover-fleet/drover/sandbox/memcluster"
)

// costOfWarnings warns some of a group's nodes at once. Each has one pod of each of ten Deployments. It returns, for each warned
// node, the calls to Kubernetes, the pods in the answers to lists by label, and the kilobytes written to its record.
func costOfWarnings(t *testing.T, nodes, warned int) (calls map[string]int, podsListed, kilobytes int) {
	calls = map[string]int{}
	out := bubble(t, 1, nil, func(s *Stack, o Options) Outcome {
		w, g := New(s, o), Group{Name: "web", Cluster: "east", Size: nodes}
		for n := range 10 {
			g.Workloads = append(g.Workloads, memcluster.Workload{Name: fmt.Sprint("app", n), Replicas: nodes, Exit: 5 * time.Second})
		}
		w.Add(g)
		w.step(2*time.Minute+warmUp, func() {
			ids := w.serving("web")[:warned]
			w.sabotage = func(_ *World, c *call) bool {
				switch {
				case c.by.subject == "":
				case c.Action == "PutItem" && between(c.Body, `"sk":{"S":"`) == "retirement":
					kilobytes += (len(c.Body) + 1023) / 1024
				case c.Action == "GET pods" && c.kube.Query.Has("labelSelector"):
					w.must(w.serve(c))
					calls["GET pods by label"]++
					podsListed += bytes.Count(c.reply.Body.Bytes(), []byte("pod-template-hash"))
					return true
				case c.Service == kubernetes:
					calls[c.Action]++
				}
				return false
			}
			for _, id := range ids {
				w.Interrupt(id)
			}
		})
		return w.finish(time.Hour)
	})
	if out.Err != nil {
		t.Fatal(out.Err)
	}
	for action := range calls {
		calls[action] = (calls[action] + warned - 1) / warned
	}
	t.Logf("%d of %d nodes: for each, %v; %d pods listed, and %d kB of its record written", warned, nodes, calls, podsListed/warned, kilobytes/warned)
	return calls, podsListed / warned, kilobytes / warned
}

func TestANodeWhoseWorkloadsHaveReplicasElsewhereTakesFewCalls(t *testing.T) {
	// Each count is from the warning to the end of the retirement, so it has the looks that follow the workloads.
	most := map[string]int{"GET deployments": 2, "GET poddisruptionbudgets": 1, "PATCH pods": 0}
	for name, c := range map[string]struct{ nodes, warned, lists, pods int }{
		"small workloads share a list":          {2, 1, 2, 40},
		"the status of large ones is enough":    {12, 1, 0, 0},
		"a storm lists only the pods that stay": {24, 10, 1, 220}, // The workloads have 240, and more as they move.
	} {
		t.Run(name, func(t *testing.T) {
			calls, pods, kilobytes := costOfWarnings(t, c.nodes, c.warned)
			most := maps.Clone(most)
			most["GET pods by label"] = c.lists
			for action, limit := range most {
				if calls[action] > limit {
					t.Errorf("%d calls of %s for each node, want at most %d", calls[action], action, limit)
				}
			}
			if pods > c.pods {
				t.Errorf("%d pods listed for each node, want at most %d", pods, c.pods)
			}
			if kilobytes > 130 {
				t.Errorf("%d kB written to each record, want at most 130", kilobytes)
			}
		})
	}
}

// oneWarning warns one of a group's twelve nodes, which has a pod of each of ten Deployments, and returns what that uses.
func oneWarning(t *testing.T, seed uint64) *usage {
	u := newUsage(1)
	out := bubble(t, seed, stormTrace(), func(s *Stack, o Options) Outcome {
		w, g := New(s, o), Group{Name: "web", Cluster: "east", Size: 12, Hook: true}
		for n := range 10 {
			g.Workloads = append(g.Workloads, memcluster.Workload{Name: fmt.Sprint("app", n), Replicas: g.Size, Exit: 5 * time.Second})
		}
		w.Add(g)
		w.step(2*time.Minute+warmUp, func() { w.meter = u.add; w.Interrupt(w.serving("web")[0]) })
		return w.finish(time.Hour)
	})
	if out.Err != nil {
		t.Fatal(out.Err)
	}
	return u
}

// The function is warm, and the notifier is not simulated. Some seeds have a pass more, so this takes the median.
func TestOneWarningTakesFewCallsToAWS(t *testing.T) {
	var runs []*usage
	for seed := range uint64(7) {
		runs = append(runs, oneWarning(t, seed))
	}
	slices.SortFunc(runs, func(a, b *usage) int { return cmp.Compare(a.awsPerNode(), b.awsPerNode()) })
	u := runs[len(runs)/2]
	if t.Log(u); u.awsPerNode() > 35 || u.perNode("autoscaling:") > 7 || u.unitsPerNode() > 22 {
		t.Error("want at most 35 calls to AWS, 7 of them to Auto Scaling, and 22 write units")
	}
}
