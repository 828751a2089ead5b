// Package record is the stored state of a retirement: its notices, its claims, its
// timeline, and the plan and the phase that follow from them. It does no I/O, and is not public API.
package record

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/node/workload"
	"github.com/drover-fleet/drover/shared/notification"
)

// KeepClosed is how long a closed record stays, for late events and for status.
const KeepClosed = 7 * 24 * time.Hour

// Outcome is how a retirement ended.
type Outcome string

// The outcomes.
const (
	Removed   Outcome = "removed"   // The instance is terminated and its Node is gone.
	Stopped   Outcome = "stopped"   // The instance is stopped and its Node is gone.
	Restarted Outcome = "restarted" // The instance runs again, and its Node is uncordoned.
	Withdrawn Outcome = "withdrawn" // No notice holds any more.
	Unmanaged Outcome = "unmanaged" // The instance lost its tag.
	DryRun    Outcome = "dry-run"   // Nothing was done, since the notice came in a dry run.
)

// NodeGone reports whether the retirement ended with the Node deleted.
func (o Outcome) NodeGone() bool { return o == Removed || o == Stopped }

// Record is the retirement of one instance.
type Record struct {
	// Version counts the writes. Zero means that there is no record.
	Version  int   `json:"version"`
	Instance Entry `json:"instance"`
	// Node is the Node's name, once it has been found.
	Node    string    `json:"node"`
	Created time.Time `json:"created"`
	// Opened is when the latest retirement was noticed, and Started when work on it first began.
	Opened  time.Time `json:"opened,omitzero"`
	Started time.Time `json:"started,omitzero"`
	// StartedBefore means that an earlier retirement of the same instance had started work.
	StartedBefore bool `json:"startedBefore,omitempty"`
	// Generation names the current execution. It rises whenever a sleeping execution would wake too late.
	Generation int `json:"generation"`
	// These four name generations, to set the execution's first wait. Prompt has none. Watched waits
	// while the handler watches a warning's pods. Late is for a warning that Lambda may have held back,
	// and Crowded for one among hundreds.
	Prompt  int `json:"prompt"`
	Watched int `json:"watched,omitempty"`
	Late    int `json:"late,omitempty"`
	Crowded int `json:"crowded,omitempty"`
	// Notices holds the latest notice of each source.
	Notices map[string]event.Notice `json:"notices"`
	// OtherSources lists the sources whose notices are no part of this retirement.
	OtherSources []string `json:"otherSources,omitempty"`
	// Requests lists what operators have asked of this retirement.
	Requests []Request `json:"requests,omitempty"`
	// RestartedAt voids every notice issued up to then.
	RestartedAt time.Time `json:"restartedAt,omitzero"`
	// LostTag means that EC2 last showed the instance without the managed tag.
	LostTag bool `json:"disowned"`
	Work    Work `json:"work"`
	Hook    Hook `json:"hook"`
	// Storm means that other members of its group were warned just before it, so it shares its calls with them.
	Storm bool `json:"storm,omitempty"`
	// Queued means that the group's ledger may hold a ticket or a slot for the instance.
	Queued bool `json:"queued"`
	// Advanced is the deadline of maintenance that the queue has made due early.
	Advanced time.Time `json:"advanced,omitzero"`
	Setback  Setback   `json:"setback"`
	// Timeline is for display and for notifications. No change to a Node or a group depends on it.
	Timeline []Moment `json:"timeline"`
	// Forced lists the pods that were deleted without regard to PDBs and order.
	Forced []string `json:"forced"`
	// Replacement is the instance that was launched in its place, where that is known.
	Replacement string `json:"replacement,omitempty"`
	// Workloads holds what the retirement has cost each workload on the Node, and Followed is when they were last looked for.
	Workloads workload.Impacts `json:"workloads,omitempty"`
	Followed  time.Time        `json:"followed,omitzero"`
	// Unrecovered names the pods that a planned retirement moved, and that were not Ready again in time.
	Unrecovered string `json:"unrecovered,omitempty"`
	// Obstacles are what last blocked the drain, and Stuck the error with which an execution gave up.
	Obstacles []notification.Obstacle `json:"obstacles"`
	Stuck     string                  `json:"stuck"`
	// Blocked means that the last pass ended at those obstacles.
	Blocked bool `json:"blocked,omitempty"`
	// Advised means that a rebalance recommendation is only passed on.
	Advised bool `json:"advised"`
	// Pause is the level of the pauses as last read.
	Pause group.PauseLevel `json:"braked"`
	// Sent holds the IDs of the notifications that have been sent. Until SendingUntil, a pass is sending more.
	Sent         map[string]bool `json:"told"`
	SendingUntil time.Time       `json:"telling,omitzero"`
	// LastPhase and Waiting are from the latest decision, and Problem is what the last pass failed on.
	LastPhase Phase     `json:"phase,omitempty"`
	Waiting   string    `json:"waiting"`
	Problem   string    `json:"problem"`
	Outcome   Outcome   `json:"outcome"`
	Closed    time.Time `json:"closed,omitzero"`
}

// Work holds the claims of a retirement that has begun. Each is written before
// the call that it allows, so a later pass knows that the effect is ours.
type Work struct {
	Began time.Time `json:"began,omitzero"`
	// Surges counts the times that desired capacity was raised for the instance.
	Surges    int       `json:"surges"`
	LastSurge time.Time `json:"lastSurge,omitzero"`
	// Protected means that a replacement may be protected from scale-down.
	Protected bool `json:"protected,omitempty"`
	// Steered is when a short standby was claimed, to have the group launch in the member's zone.
	Steered time.Time `json:"steered,omitzero"`
	// Standby is the claim after which nothing is undone. In a managed node group it is made with Terminate, and no standby follows.
	Standby bool `json:"standby"`
	// StandbyAsked is when standby was last claimed. InStandby means that the call is known to have worked.
	StandbyAsked time.Time `json:"standbyAsked,omitzero"`
	InStandby    bool      `json:"inStandby,omitempty"`
	Terminate    bool      `json:"terminate"`
	// These are the timers of the phases Rehearsing, Replacing and Draining. Read them with Since.
	Refused  time.Time `json:"refused,omitzero"`
	Short    time.Time `json:"short,omitzero"`
	Draining time.Time `json:"draining,omitzero"`
}

// SetbackKind is why a planned retirement was postponed.
type SetbackKind string

// The kinds.
const (
	NoReplacement SetbackKind = "no-replacement"
	DrainBlocked  SetbackKind = "drain-blocked"
	Capped        SetbackKind = "rebalance-cap" // Nothing was tried, so nothing failed.
)

// Setback is the latest time that a planned retirement was postponed.
type Setback struct {
	Kind   SetbackKind `json:"kind"`
	Reason string      `json:"reason"`
	At     time.Time   `json:"at"`
	Retry  time.Time   `json:"retry"`
	// Count is how many tries have failed.
	Count int `json:"count"`
	// Refused is from the last try that gave up on real evictions. It is cleared when an operator asks again.
	Refused Refusal `json:"refused,omitzero"`
}

// Refusal is when a drain gave up, and the UIDs of the pods that it could not evict.
type Refusal struct {
	At   time.Time `json:"at"`
	Pods []string  `json:"pods"`
}

// Open reports whether the record exists and has not ended.
func (r Record) Open() bool { return r.Generation > 0 && r.Outcome == "" }

// Expires is when the record may be forgotten; zero while it is open.
func (r Record) Expires() time.Time {
	if r.Closed.IsZero() {
		return time.Time{}
	}
	last := r.Closed
	for _, n := range r.Notices {
		// Forgotten any earlier, maintenance that was cancelled by hand would be found again.
		if r.Outcome == Withdrawn && n.Deadline.After(last) {
			last = n.Deadline
		}
	}
	return last.Add(KeepClosed)
}

// ExecutionName names the current generation's execution. Names stay taken for
// 90 days, longer than a record is kept, hence the creation time.
func (r Record) ExecutionName() string {
	return fmt.Sprintf("%s-%d-g%d", r.Instance.ID, r.Created.Unix(), r.Generation)
}

// Clone returns a copy that can be changed freely. Its maps are never nil.
func (r Record) Clone() Record {
	notices, sent := map[string]event.Notice{}, map[string]bool{}
	maps.Copy(notices, r.Notices)
	maps.Copy(sent, r.Sent)
	r.Notices, r.Sent, r.Timeline, r.Forced = notices, sent, slices.Clone(r.Timeline), slices.Clone(r.Forced)
	return r
}

// Begin records that Drover may change the Node from now on.
func (r *Record) Begin(now time.Time) {
	if r.Work.Began.IsZero() {
		r.Work.Began = now
	}
	if r.Started.IsZero() {
		r.Started = now
	}
}

// ClaimStandby records that Drover is about to put the member in standby.
func (r *Record) ClaimStandby(now time.Time) { r.Work.Standby, r.Work.StandbyAsked = true, now }

// StartNextGeneration calls for a new execution, which runs its first pass at once.
func (r *Record) StartNextGeneration() {
	r.Generation++
	r.Prompt = r.Generation
}

// Close ends the retirement.
func (r *Record) Close(o Outcome, now time.Time) {
	r.Outcome, r.Closed, r.LastPhase, r.Waiting, r.Problem, r.Blocked = o, now, "", "", "", false
}

// BeingTerminated reports whether Drover has drained the member and claimed its termination. One that has been started again may have new pods.
func (r Record) BeingTerminated() bool { return r.Open() && r.Work.Terminate && r.RestartedAt.IsZero() }

// Stranded reports whether Drover put the member in standby and the retirement has ended without terminating it.
func (r Record) Stranded(m group.Member) bool {
	return m.Lifecycle == group.Standby && r.Work.Standby && r.Outcome.NodeGone()
}
