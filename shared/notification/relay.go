package notification

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/drover-fleet/drover/shared/retry"
)

const (
	// In each window, notifications about a group's first few instances are sent
	// at once. The others are held for a summary.
	window, perWindow = 5 * time.Minute, 3
	// keepHeld is how long a notification waits for a summary that cannot be sent.
	keepHeld = 24 * time.Hour
)

// Window lists the instances of one group whose notifications are being sent one by one.
type Window struct {
	Version   int       `json:"version"`
	Group     string    `json:"group"`
	Ends      time.Time `json:"ends"`
	Instances []string  `json:"instances"`
}

// settles reports whether the window has the item's instance, or no place for it.
func (w Window) settles(item Item) bool {
	return slices.Contains(w.Instances, item.InstanceID) || len(w.Instances) >= perWindow
}

// Store keeps the windows and the held notifications. An absent window reads as the zero value.
type Store interface {
	Window(ctx context.Context, group string) (Window, error)
	// SaveWindow returns retry.ErrConflict if another writer was first.
	SaveWindow(ctx context.Context, w Window) error
	// Passed reports whether MarkPassed has been called for the ID.
	Passed(ctx context.Context, id string) (bool, error)
	MarkPassed(ctx context.Context, id string, expires time.Time) error
	Hold(ctx context.Context, item Item, expires time.Time) error
	Held(ctx context.Context) ([]Item, error)
	Unhold(ctx context.Context, item Item) error
}

// Relay passes notifications on to a topic. Every exported field is required.
type Relay struct {
	Store Store
	Send  func(ctx context.Context, m Message) error
	Now   func() time.Time

	// windows has the last Window read of each group. Until its end, one only gains instances.
	windows sync.Map
}

// Delivery is the notifier's input: one of Drover's events, or with no detail the tick that sends summaries.
type Delivery struct {
	Detail *Item `json:"detail"`
}

// Relayed is the notifier's output.
type Relayed struct {
	// Sent counts the messages that went to the topic.
	Sent int `json:"sent"`
}

// Handle passes on the delivery's item or, if it has none, sends the summaries.
func (r *Relay) Handle(ctx context.Context, d Delivery) (out Relayed, err error) {
	if d.Detail == nil {
		out.Sent, err = r.Flush(ctx)
		return out, err
	}
	sent, err := r.Pass(ctx, *d.Detail)
	if sent {
		out.Sent = 1
	}
	return out, err
}

// Pass sends an item, or holds it for a summary, unless it has come before. It reports whether it was sent.
func (r *Relay) Pass(ctx context.Context, item Item) (bool, error) {
	if item.ID == "" || item.Stage == "" {
		return false, errors.New("the event's detail needs an id and a stage")
	}
	if passed, err := r.Store.Passed(ctx, item.ID); err != nil || passed {
		return false, err
	}
	sent, err := r.pass(ctx, item)
	if err != nil {
		return false, err
	}
	return sent, r.Store.MarkPassed(ctx, item.ID, r.Now().Add(keepHeld))
}

func (r *Relay) pass(ctx context.Context, item Item) (bool, error) {
	if item.ofRetirement() {
		room, err := r.admit(ctx, item)
		if err != nil {
			return false, err
		}
		if !room {
			return false, r.Store.Hold(ctx, item, r.Now().Add(keepHeld))
		}
	}
	return true, r.Send(ctx, item.message())
}

// admit reports whether the item's instance has a place in its group's window, and takes one if
// there is room. The retries need no bound, since each lost write has filled one of the places.
func (r *Relay) admit(ctx context.Context, item Item) (admitted bool, err error) {
	last, _ := r.windows.Load(item.Group)
	if w, _ := last.(Window); r.Now().Before(w.Ends) && w.settles(item) {
		return slices.Contains(w.Instances, item.InstanceID), nil
	}
	var w Window
	err = retry.Policy{On: retry.ErrConflict}.Do(func() (err error) {
		w, err = r.Store.Window(ctx, item.Group)
		if now := r.Now().Round(0); !now.Before(w.Ends) {
			w = Window{Version: w.Version, Group: item.Group, Ends: now.Add(window)}
		}
		if err != nil || w.settles(item) {
			return err
		}
		w.Version, w.Instances = w.Version+1, append(w.Instances, item.InstanceID)
		return r.Store.SaveWindow(ctx, w)
	})
	if err != nil {
		return false, err
	}
	r.windows.Store(item.Group, w)
	return slices.Contains(w.Instances, item.InstanceID), nil
}

// Flush sends one summary for each group that has notifications held, and counts them.
func (r *Relay) Flush(ctx context.Context) (int, error) {
	held, err := r.Store.Held(ctx)
	if err != nil {
		return 0, err
	}
	groups := map[string][]Item{}
	for _, item := range held {
		groups[item.Group] = append(groups[item.Group], item)
	}
	var errs []error
	sent := 0
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		if err := r.Send(ctx, summary(groups[group])); err != nil {
			errs = append(errs, fmt.Errorf("summary of group %s: %w", group, err))
			continue
		}
		sent++
		for _, item := range groups[group] {
			if err := r.Store.Unhold(ctx, item); err != nil {
				errs = append(errs, err)
				break
			}
		}
	}
	return sent, errors.Join(errs...)
}
