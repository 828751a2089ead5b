package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/notification"
)

// Unsent lists the notifications that the record calls for and that have not been sent.
func (r Record) Unsent() []notification.Item {
	var items []notification.Item
	add := func(stage notification.Stage, reason string, at time.Time, detail string) {
		item := notification.Item{
			ID:    fmt.Sprintf("%s-%d-%s", r.Instance.ID, r.Opened.UnixMilli(), stage),
			Stage: stage, Reason: reason, Time: at, Detail: detail, InstanceID: r.Instance.ID, Node: r.Node,
			Cluster: r.Instance.Cluster, Group: r.Instance.Group, Cause: string(r.Cause()), Deadline: r.Lead().Deadline,
			InstanceType: r.Instance.Type, Zone: r.Instance.Zone, Market: string(r.Instance.Market), Replacement: r.Replacement,
		}
		if stage == notification.Failed || (stage == notification.Blocked && reason != "") {
			item.ID += "-" + reason
		}
		if stage == notification.Blocked {
			item.Obstacles = r.Obstacles
		}
		if stage == notification.Finished {
			item.Forced, item.Workloads = r.Forced, r.notableCosts()
		}
		if !r.Sent[item.ID] {
			items = append(items, item)
		}
	}
	first := func(s Stage) (Moment, bool) {
		n := slices.IndexFunc(r.Timeline, func(m Moment) bool { return m.Stage == s && !m.At.Before(r.Opened) })
		if n < 0 {
			return Moment{}, false
		}
		return r.Timeline[n], true
	}
	if r.Stuck != "" {
		add(notification.Failed, "stuck", r.Opened, r.Stuck)
	}
	if r.Started.IsZero() && r.Advised {
		add(notification.Advised, "", r.Opened, "EC2 recommends replacing it, which its group's settings leave to others")
	}
	if m, ok := first(WaitingForEKS); ok {
		add(notification.Blocked, "eks-update", m.At, m.Detail)
	}
	if r.Started.IsZero() {
		return items
	}
	add(notification.Started, "", r.Started, r.Fault())
	if m, ok := first(Blocked); ok {
		add(notification.Blocked, "", m.At, m.Detail)
	}
	if m, ok := first(DeadlineMissed); ok {
		add(notification.Failed, "deadline-missed", m.At, m.Detail)
	}
	if s := r.Setback; s.Count > 0 && s.Kind != Capped {
		add(notification.Failed, string(s.Kind), s.At, s.Reason)
	}
	if m, ok := first(PodsNotReady); ok {
		add(notification.Failed, "pods-not-ready", m.At, m.Detail)
	}
	if !r.Open() && (!r.Follows() || r.Followed.Sub(r.Closed) >= holdFinished) {
		add(notification.Finished, string(r.Outcome), r.Closed, r.Fault())
	}
	return items
}

// OnlyStartUnsent reports whether the one notification that is left to send says that the retirement has started.
func (r Record) OnlyStartUnsent() bool {
	items := r.Unsent()
	return len(items) == 1 && items[0].Stage == notification.Started
}
