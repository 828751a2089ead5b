// Package wave lets the drains of a cluster share their two large lists while many Nodes are being retired. Each would
// otherwise list all the others' Nodes, and half of the pods of its large workloads. It is not public API.
package wave

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/node/drain"
	"github.com/drover-fleet/drover/shared/node/hold"
	"github.com/drover-fleet/drover/shared/node/workload"
	"github.com/drover-fleet/drover/shared/sharedread"
)

const (
	// A wave has more than fromNodes Nodes that are being retired. A drain then shares a list of fromPods or more.
	fromNodes, fromPods = 20, 100
	// mostPods bounds the shared list of a namespace.
	mostPods = 5000
	// recent is the greatest age of a shared list.
	recent                = 4 * time.Second
	nodesLease, podsLease = 500 * time.Millisecond, 2 * time.Second
	// patience is how long one look waits for the table and for other drains, for both lists together. It then makes them itself.
	patience = 2 * time.Second
	// A slow API server would only get slower with a list from each drain. So a look
	// also waits slowFactor times as long as its own short list took, up to mostPatience.
	slowFactor, mostPatience = 6, 10 * time.Second
)

// API is the part of Kubernetes in use.
type API interface {
	hold.API
	// SomeNodesLabelled is NodesLabelled for up to limit Nodes, and reports whether those are all.
	SomeNodesLabelled(ctx context.Context, key string, limit int) (_ []node.Node, all bool, _ error)
}

// Lists is the hold.API of one urgent drain. Each look lists the Nodes, and then the pods.
type Lists struct {
	API
	clock clock.Clock
	// since is a time by which the drain's Node was cordoned. Zero stands for that of the first list.
	since time.Time
	// about returns the cluster's shared read of that name.
	about func(name string) *sharedread.Subject
	nodes *sharedread.Subject

	// patience is zero until there are too many Nodes for one drain to list, and waited is how long this look has waited for them.
	patience, waited time.Duration
	// unshared means that sharing has failed, so no later look waits for it.
	unshared atomic.Bool
}

// ListsOf returns the Lists for a Node of the cluster. It was cordoned by the time given or, if that is zero, is before the first list.
func ListsOf(api API, cluster string, store sharedread.Store, c clock.Clock, cordoned time.Time) *Lists {
	about := func(name string) *sharedread.Subject { return sharedread.About(store, c, "cluster#"+cluster+"#"+name) }
	return &Lists{API: api, clock: c, since: cordoned, about: about, nodes: about("retiring")}
}

// retiring names the Nodes that are being retired, by whether they are cordoned yet.
type retiring struct{ Cordoned, Tainted []string }

// NodesLabelled lists Nodes. In a wave, those that are being retired have only their names, Drover's taint and its cordon.
// The list begins after the drain's own cordon, so of several drains that begin together the last still sees all the others.
func (l *Lists) NodesLabelled(ctx context.Context, key string) ([]node.Node, error) {
	if key != drain.RetiringTaint || l.unshared.Load() {
		return l.API.NodesLabelled(ctx, key)
	}
	now := l.clock.Now()
	if l.since = clock.Earliest(l.since, now); l.patience == 0 {
		nodes, all, err := l.SomeNodesLabelled(ctx, key, fromNodes)
		if all || err != nil {
			return nodes, err
		}
		l.patience = min(patience+slowFactor*l.clock.Now().Sub(now), mostPatience)
	}
	since, asked := clock.Latest(l.since, now.Add(-recent)), l.clock.Now()
	found, err := sharedread.Read[retiring]{
		Of: l.nodes, Name: "nodes", Lease: nodesLease, Patience: l.patience,
		Good: func(_ retiring, at time.Time) bool { return !at.Before(since) },
		Ask:  func(retiring) (retiring, error) { return l.listRetiring(ctx) },
	}.Get(ctx)
	if l.waited = l.clock.Now().Sub(asked); err != nil {
		l.unshared.Store(true)
		return l.API.NodesLabelled(ctx, key)
	}
	return slices.Concat(drain.StandIns(found.Tainted, time.Time{}), drain.StandIns(found.Cordoned, now)), nil
}

func (l *Lists) listRetiring(ctx context.Context) (found retiring, _ error) {
	nodes, err := l.API.NodesLabelled(ctx, drain.RetiringTaint)
	for _, n := range nodes {
		switch {
		case !drain.Tainted(n):
		case drain.CordonedAt(n).IsZero():
			found.Tainted = append(found.Tainted, n.Name)
		default:
			found.Cordoned = append(found.Cordoned, n.Name)
		}
	}
	return found, err
}

// readyPods is where a workload's Ready pods are: a Node's name for each. Since is when the first of them became Ready.
type readyPods struct {
	Ref   workload.Ref
	Since time.Time
	Nodes []string
}

// SomeReadyPods lists Ready pods. In a wave it may return all of the workloads' pods on other Nodes, with only their controllers, Nodes and readiness.
func (l *Lists) SomeReadyPods(ctx context.Context, ws []workload.Workload, notOn []string, limit int) ([]node.Pod, error) {
	if l.patience == 0 || l.unshared.Load() || limit < fromPods {
		return l.API.SomeReadyPods(ctx, ws, notOn, limit)
	}
	namespace, since := ws[0].Namespace, l.clock.Now().Add(-recent)
	found, err := sharedread.Read[[]readyPods]{
		Of: l.about("pods#" + namespace), Name: "ready", Lease: podsLease, Patience: l.patience - l.waited,
		Good: func(_ []readyPods, at time.Time) bool { return !at.Before(since) },
		Ask:  func([]readyPods) ([]readyPods, error) { return l.listReady(ctx, namespace, notOn) },
	}.Get(ctx)
	if err != nil {
		l.unshared.Store(true)
	}
	pods := make([]node.Pod, 0, limit/2+len(ws))
	for _, w := range ws {
		before := len(pods)
		if pods = appendPods(pods, w.Ref, found, notOn); err != nil || 2*(len(pods)-before) < w.Replicas { // The shared list may have been cut off.
			return l.API.SomeReadyPods(ctx, ws, notOn, limit)
		}
	}
	return pods, nil
}

func (l *Lists) listReady(ctx context.Context, namespace string, notOn []string) (found []readyPods, _ error) {
	pods, err := l.API.SomeReadyPods(ctx, []workload.Workload{{Ref: workload.Ref{Namespace: namespace}}}, notOn, mostPods)
	at := map[workload.Ref]int{}
	for _, pod := range pods {
		ref := workload.RefOf(pod)
		if _, seen := at[ref]; !seen {
			at[ref], found = len(found), append(found, readyPods{Ref: ref})
		}
		w := &found[at[ref]]
		w.Since, w.Nodes = clock.Earliest(w.Since, pod.ReadyChanged), append(w.Nodes, pod.Node)
	}
	// A drain lists all the pods of a small workload.
	return slices.DeleteFunc(found, func(w readyPods) bool { return 2*len(w.Nodes) < hold.LargeFrom }), err
}

// appendPods adds the workload's pods that are not on those Nodes, whose names are in order.
func appendPods(pods []node.Pod, ref workload.Ref, found []readyPods, notOn []string) []node.Pod {
	n := slices.IndexFunc(found, func(w readyPods) bool { return w.Ref == ref })
	if n < 0 {
		return pods
	}
	owner := node.Controller{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name}
	for _, name := range found[n].Nodes {
		if _, leaves := slices.BinarySearch(notOn, name); !leaves {
			pods = append(pods, node.Pod{Namespace: ref.Namespace, Node: name, Controller: owner, Ready: true, ReadyChanged: found[n].Since})
		}
	}
	return pods
}
