// Package storm lets the members of a group that are warned together share their calls to EC2
// and Auto Scaling, whose request rates are the whole account's. It is not public API.
package storm

import (
	"context"
	"time"
)

// Gap is the longest time between two warnings of one storm.
const Gap = 10 * time.Second

// Crowd is the number of warnings in a minute from which passes stop watching pods. It is a third of Lambda's default
// concurrency. A warning that finds no function free is offered again after ever longer pauses, and may come too late.
const Crowd = 300

// Warning is one member's warning. Offering names its cause, instance type and zone.
type Warning struct {
	InstanceID, Offering string
	At                   time.Time
}

// Earlier is a group's latest warning before another, and when it last had one for the same offering.
type Earlier struct {
	InstanceID     string
	At, OfferingAt time.Time
}

// Follows reports whether the warning is part of a storm.
func (w Warning) Follows(e Earlier) bool {
	return e.InstanceID != "" && e.InstanceID != w.InstanceID && w.At.Sub(e.At) < Gap
}

// Repeats reports whether the storm has had a warning for the same offering in this minute, which has marked it.
func (w Warning) Repeats(e Earlier) bool {
	return w.Follows(e) && w.At.Truncate(time.Minute).Equal(e.OfferingAt.Truncate(time.Minute))
}

// Call is a call to AWS that takes several instances.
type Call string

// The calls.
const (
	EnterStandby Call = "enter-standby"
	Terminate    Call = "terminate"
	// Surge raises desired capacity, and HandBack is EnterStandby with a decrement. Both are made under the group's lock.
	Surge    Call = "surge"
	HandBack Call = "hand-back"
	// Index describes instances that have just started. Only that shows their groups, so its batch is for the group "".
	Index Call = "index"
)

// Batch holds the members that wait for one call. Each has claimed the call in its own record. A
// batch may be lost: its members then join another in their next passes, or are indexed by a sweep.
type Batch struct {
	// Lead is the member that opened it, and that will take it.
	Lead    string
	Opened  time.Time
	Members []string
	// Unclaimed lists those that an older Drover has added. No call is made for them.
	Unclaimed []string
}

// Store keeps what the members of a group share. Whatever is absent reads as the zero value.
type Store interface {
	// SwapWarning stores a group's latest warning, and returns what came before.
	SwapWarning(ctx context.Context, group string, w Warning) (Earlier, error)
	// CountWarning adds one to the warnings that storms have brought to the whole stack in this minute, and returns their number.
	CountWarning(ctx context.Context) (int, error)
	// JoinBatch opens a batch if there is none, and returns it with the instance in it.
	JoinBatch(ctx context.Context, group string, call Call, instanceID string) (Batch, error)
	// TakeBatch removes the batch and returns it, unless another has been opened since joined.
	TakeBatch(ctx context.Context, group string, call Call, joined Batch) (Batch, error)
}
