package retirement

import (
	"context"
	"fmt"
	"time"

	"github.com/drover-fleet/drover/shared/event"
)

// Action is what came of an event for one instance.
type Action string

// The actions.
const (
	Retiring  Action = "retiring"  // The retirement is under way.
	Recorded  Action = "recorded"  // The notice is kept, and calls for nothing now.
	Indexed   Action = "indexed"   // The instance was added to the index.
	Previewed Action = "dry-run"   // Detail says what would have been done.
	Cancelled Action = "cancelled" // An operator has withdrawn the notices.
	Deferred  Action = "deferred"  // AWS is throttling requests, so an execution or a batch sees to the event.
	Ignored   Action = "ignored"   // Reason and Detail say why.
)

// Result is what came of an event for one instance, or for none.
type Result struct {
	InstanceID string      `json:"instanceId,omitempty"`
	Cause      event.Cause `json:"cause,omitempty"`
	Action     Action      `json:"action"`
	Reason     string      `json:"reason,omitempty"`
	Detail     string      `json:"detail,omitempty"`
	// Starts is when the work begins, with the reason AwaitsWindow. It is zero for a window that never opens.
	Starts time.Time `json:"starts,omitzero"`
}

// AwaitsWindow is the reason of a notice that is recorded until its group's window opens.
const AwaitsWindow = "window"

// Response is the output of interruption-handler.
type Response struct {
	Results []Result `json:"results"`
}

func ignored(why *event.Ignored) Result {
	return Result{Action: Ignored, Reason: why.Reason, Detail: why.Detail}
}

func ignore(reason, format string, args ...any) *event.Ignored {
	return &event.Ignored{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// count logs and counts a result, and returns it.
func (s *Service) count(ctx context.Context, r Result) Result {
	s.Log.InfoContext(ctx, "event handled", "instance", r.InstanceID, "cause", r.Cause, "action", r.Action, "reason", r.Reason, "detail", r.Detail)
	if r.Action == Ignored {
		s.Metrics.Count("EventsIgnored", 1, "Reason", r.Reason)
	} else {
		s.Metrics.Count("EventsHandled", 1, "Action", string(r.Action))
	}
	return r
}
