package ledger

import (
	"context"
	"errors"

	"github.com/drover-fleet/drover/shared/group"
)

// Sizer sets the sizes of groups.
type Sizer interface {
	// Resize changes those of the sizes that are not nil.
	Resize(ctx context.Context, group string, desired, maxSize *int) error
	// SetSizes leaves the desired capacity if that is nil.
	SetSizes(ctx context.Context, group string, least, most int, desired *int) error
}

// Owed is how far a member's surge lets Drover lower desired capacity. It is zero if
// someone else has set the desired capacity since, or has raised the minimum over it.
func (h *Held) Owed(id string) int {
	if s := h.Surges[id]; !s.Kept && h.Group.Desired-s.Units >= h.Group.Min {
		return s.Units
	}
	return 0
}

// HandBack is the intent of a call that takes a member out of service with a decrement. Any more that was added for it stays its surge.
func (h *Held) HandBack(m group.Member) Intent {
	units := h.Owed(m.ID)
	rest := max(units-m.Weight, 0)
	return Intent{InstanceID: m.ID, Units: rest, Desired: h.Group.Desired - units + rest}
}

// Change writes the intent down, then makes the call. After a failure that is no clear refusal
// the intent stays, and the next holder sees from the group whether it took effect.
func (h *Held) Change(ctx context.Context, i Intent, call func() error) error {
	h.Intent, h.Changed = &i, h.now()
	if err := h.Renew(ctx); err != nil {
		return err
	}
	err := call()
	if errors.Is(err, group.ErrNoCapacity) || errors.Is(err, group.ErrRefused) {
		h.Intent = nil
	}
	if h.Changed = h.now(); err != nil && ctx.Err() != nil { // The call may still be on its way, and would undo a later change.
		h.Changed = h.Changed.Add(settleTime)
	}
	if err != nil {
		return err
	}
	h.apply(i)
	h.Group.Desired, h.Group.Max = i.Desired, max(h.Group.Max, i.Max)
	return nil
}

// Size returns the owner's sizes.
func (h *Held) Size() (least, most, desired int) { return h.OwnerSize(h.Group) }

// OwnerSize returns a group's sizes without Drover's surges.
func (l Ledger) OwnerSize(g group.Group) (least, most, desired int) {
	most, desired = g.Max, g.Desired
	if l.RaisedMax != 0 && l.RaisedMax == g.Max {
		most = l.OwnerMax
	}
	for _, s := range l.Surges {
		if !s.Kept && g.Desired == l.Desired {
			desired -= s.Units
		}
	}
	return g.Min, most, max(desired, g.Min)
}

// Resize sets the owner's sizes, and keeps Drover's surges on top. A maximum of zero ends the surges too.
func (h *Held) Resize(ctx context.Context, fleet Sizer, least, most, desired int) error {
	return h.resize(ctx, fleet, least, most, Intent{Desired: desired, EndsSurges: most == 0})
}

func (h *Held) resize(ctx context.Context, fleet Sizer, least, most int, intent Intent) error {
	l := &h.Ledger
	for _, s := range l.Surges {
		if !s.Kept && !intent.EndsSurges {
			intent.Desired += s.Units
		}
	}
	ceiling := max(most, intent.Desired)
	if ceiling > most {
		intent.Max = ceiling
	}
	// An autoscaler may have set it since the read, so it is sent only to change it.
	var changed *int
	if intent.Desired != h.Group.Desired {
		changed = &intent.Desired
	}
	newBounds := least != h.Group.Min || ceiling != h.Group.Max
	call := func() error { return fleet.Resize(ctx, l.Name, changed, nil) }
	if newBounds {
		call = func() error { return fleet.SetSizes(ctx, l.Name, least, ceiling, changed) }
	}
	if l.OwnerMax = most; changed != nil || newBounds {
		if err := h.Change(ctx, intent, call); err != nil {
			return err
		}
	}
	l.RaisedMax = 0
	l.apply(intent)
	h.Group.Min, h.Group.Max, h.Group.Desired = least, ceiling, intent.Desired
	return nil
}

// HasChanges reports whether the group may still have a size or a suspension of Drover's.
func (l Ledger) HasChanges() bool {
	return len(l.Surges) > 0 || l.RaisedMax != 0 || l.SuspendedRebalance
}

// RestoreSizes ends every surge, and puts the owner's maximum back. Without scaleIn it leaves desired capacity, so that no member goes.
func (h *Held) RestoreSizes(ctx context.Context, fleet Sizer, scaleIn bool) error {
	least, most, desired := h.Size()
	if !scaleIn {
		desired = h.Group.Desired
	}
	return h.resize(ctx, fleet, least, max(most, desired), Intent{Desired: desired, EndsSurges: true})
}
