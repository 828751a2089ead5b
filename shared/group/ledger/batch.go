package ledger

import "github.com/drover-fleet/drover/shared/group"

// SurgeFor is the intent of one call that surges for each of the members that is in service and has no surge yet.
// Its Batch is empty if none needs that. A member takes a spare surge where there is one.
func (h *Held) SurgeFor(ids []string) Intent {
	intent := Intent{Batch: map[string]int{}, Desired: h.Group.Desired}
	for _, m := range h.inService(ids) {
		if _, surged := h.Surges[m.ID]; !surged && h.Group.Desired > 0 && !h.TakeSpare(m.ID, m.Weight, h.now()) {
			intent.Batch[m.ID], intent.Desired = m.Weight, intent.Desired+m.Weight
		}
	}
	return intent
}

// HandBackFor is HandBack for one call that takes several members out of service with a decrement. Its Batch has those of
// them that Drover may lower desired capacity for. The others that are in service are returned, and must go without one.
func (h *Held) HandBackFor(ids []string) (intent Intent, others []string) {
	intent = Intent{Batch: map[string]int{}, Desired: h.Group.Desired}
	for _, m := range h.inService(ids) {
		if owed := h.Owed(m.ID); owed > 0 && intent.Desired-owed >= h.Group.Min {
			own := h.HandBack(m)
			intent.Batch[m.ID], intent.Desired = own.Units, intent.Desired-(h.Group.Desired-own.Desired)
		} else {
			others = append(others, m.ID)
		}
	}
	return intent, others
}

func (h *Held) inService(ids []string) (members []group.Member) {
	for _, id := range ids {
		if m, _ := h.Group.Member(id); m.Lifecycle == group.InService {
			members = append(members, m)
		}
	}
	return members
}

// NeedsNothingOf reports whether the end of a member's retirement has nothing to hand back, and is not the one to restore the group.
func (l Ledger) NeedsNothingOf(id string) bool {
	_, surged := l.Surges[id]
	return !surged && l.Intent == nil && (l.Replacing() || !l.HasChanges())
}

// EndSurge is for a member that leaves service with no decrement, and that may have joined a batch of surges. If that has yet to come, it keeps
// an empty surge until its retirement ends. The group may still show it in service, and the batch would have it replaced a second time.
func (h *Held) EndSurge(id string) {
	if h.Surges[id].Units > 0 {
		delete(h.Surges, id)
	} else {
		h.Surges[id] = Surge{Kept: true}
	}
}
