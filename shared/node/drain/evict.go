package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/message"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/parallel"
	"github.com/drover-fleet/drover/shared/retry"
)

const (
	// parallelPods bounds the requests in flight for one Node.
	parallelPods = 32
	// On a busy server, evictions are spread over busyRounds rounds. busyPause is the Retry-After that it usually sends.
	busyRounds, busyPause = 5, time.Second
	// lastEviction bounds the eviction that is tried before a pod is deleted. It comes out of ForceMargin.
	lastEviction = 2 * time.Second
	// orderLimit is how long after the cordon pods whose evictions are refused may hold up those of later steps.
	orderLimit = 20 * time.Second
	// namedPods is how many pods a message names.
	namedPods = 5
)

// act forces and evicts the pods of the plan, and reports what came of it.
func (d *Drain) act(ctx context.Context, p plan, busy bool) (Progress, error) {
	pods := slices.Concat(p.force, p.evict)
	results, deleted := d.remove(ctx, p, pods, busy)
	overrideAt := d.override(ctx, pods, results, deleted)
	var nodeErr error
	if p.exclude { // After the evictions, so that it does not delay them.
		nodeErr = d.exclude(ctx)
	}
	if errors.Join(results...) == nil && len(p.held) == 0 {
		d.awaited = slices.DeleteFunc(slices.Clone(p.left), func(pod node.Pod) bool { return !pod.Terminating() && !listed(pods, pod) })
	}

	progress := Progress{Drained: p.step == stepNone, Overdue: p.overdue && p.step != stepNone, Next: clock.Earliest(p.next, overrideAt)}
	progress.Exiting = slices.Contains(results, nil) || slices.ContainsFunc(p.leaving, func(pod node.Pod) bool { return exiting(pod, d.Clock.Now()) })
	if len(d.awaited) == len(p.left) && p.later == 0 {
		progress.ExitsBy = d.exitsBy(d.awaited)
	}
	for _, pod := range p.spared {
		_ = progress.record(pod, errDoNotDisrupt) // An obstacle is no error.
	}
	var removed, refused []node.Pod
	for i, pod := range pods {
		if results[i] == nil {
			if removed = append(removed, pod); deleted[i] || (spared(pod) && !d.Terms.ShortNotice()) {
				progress.Forced = append(progress.Forced, pod)
			}
		} else if errors.Is(results[i], node.ErrBlocked) {
			refused = append(refused, pod)
		}
		if pod.DaemonSet && errors.Is(results[i], node.ErrBlocked) { // It stays, as with kubectl drain. Most PDBs never let such a pod go.
			results[i] = nil
		}
		results[i] = progress.record(pod, results[i])
	}
	if p.step == stepDaemonSets && len(refused) == len(p.left) {
		progress.Drained, progress.Overdue = true, false
	}
	if d.Gate != nil && len(removed) > 0 {
		d.Gate.Removed(ctx, removed)
	}
	for _, pod := range p.held {
		progress.recordHold(d.holds[pod.UID])
	}
	if nodeErr == nil && d.blockedByOrder(p, refused) {
		if d.Node, nodeErr = patch(ctx, d.API, d.Node, func(_ *node.Node, s *state) { s.Unordered = !s.Cordoned.IsZero() }); stateOf(d.Node).Unordered {
			progress.Next = d.Clock.Now()
		}
	}
	switch {
	case progress.Drained:
		progress.Deregistered = d.deregistered(ctx)
	case progress.Waiting != "":
	case p.step == stepVolumes:
		progress.Waiting = "volumes to detach"
	default:
		progress.Waiting = "pods to leave: " + withFinalizers(p.left)
	}
	return progress, errors.Join(append(results, nodeErr)...)
}

// exitsBy is when the last grace period ends, of pods that are terminating or have just been removed.
func (d *Drain) exitsBy(pods []node.Pod) (last time.Time) {
	now := d.Clock.Now()
	for _, pod := range pods {
		last = clock.Latest(last, cmp.Or(pod.KillAt, now.Add(d.Terms.grace(pod, now))))
	}
	return last
}

// blockedByOrder reports whether only refused pods keep the later steps from beginning. Their
// operator may be waiting for a pod of a later step, as a storage operator waits for its volumes' users.
func (d *Drain) blockedByOrder(p plan, refused []node.Pod) bool {
	return p.later > 0 && len(refused) > 0 && len(refused) == len(p.left) && !d.Clock.Now().Before(CordonedAt(d.Node).Add(orderLimit))
}

// remove forces the pods of p.force and evicts the others. It returns each pod's result, and whether it was deleted.
// It resends the evictions that a busy server rejected, since listing the pods again would load the server far more.
func (d *Drain) remove(ctx context.Context, p plan, pods []node.Pod, busy bool) (results []error, deleted []bool) {
	// Each round may take a call's whole timeout, so there is only one if a pod must soon be forced.
	timeFor := func(needed time.Duration) bool {
		return len(p.force) == 0 && (p.next.IsZero() || p.next.Sub(d.Clock.Now()) > needed)
	}
	width := parallelPods
	if busy && timeFor(busyRounds*forceWindow) {
		width = min(width, (len(pods)+busyRounds-1)/busyRounds)
	}
	resend := retry.Policy{On: node.ErrBusy, Wait: func() bool {
		for timeFor(busyPause+(busyRounds+1)*forceWindow) && d.Clock.Now().Add(busyPause).Before(d.retryUntil) && d.Clock.Sleep(ctx, busyPause) == nil {
			if err := d.checkOwner(ctx); !errors.Is(err, node.ErrBusy) {
				return err == nil // The next attempt reports the error.
			}
		}
		return false
	}}
	// One limit covers the last evictions of all pods, so that a server which hangs on them delays no deletion by more.
	brief, cancel := context.WithTimeout(ctx, lastEviction)
	defer cancel()
	deleted = make([]bool, len(pods))
	_ = resend.Do(func() error { // The errors are in results.
		results = parallel.Each(pods, width, func(i int, pod node.Pod) error {
			grace := func() time.Duration { return d.Terms.grace(pod, d.Clock.Now()) }
			switch {
			case results != nil && !errors.Is(results[i], node.ErrBusy):
				return results[i]
			case i >= len(p.force):
				return d.API.Evict(ctx, pod, grace())
			}
			if err := d.API.Evict(brief, pod, grace()); err == nil || errors.Is(err, node.ErrNotFound) {
				return err
			}
			deleted[i] = true
			return d.API.DeletePod(ctx, pod, grace())
		})
		return errors.Join(results...)
	})
	return results, deleted
}

func listed(pods []node.Pod, pod node.Pod) bool {
	return slices.ContainsFunc(pods, func(p node.Pod) bool { return p.UID == pod.UID })
}

// Names lists pods for a message, and counts those past the first few.
func Names(pods []node.Pod) string { return message.List(pods, namedPods) }

// withFinalizers is Names, with the finalizers that each terminating pod waits for.
func withFinalizers(pods []node.Pod) string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		if names[i] = pod.String(); pod.Terminating() && len(pod.Finalizers) > 0 {
			names[i] = fmt.Sprintf("%s (finalizer %s)", pod, strings.Join(pod.Finalizers, ", "))
		}
	}
	return message.List(names, namedPods)
}
