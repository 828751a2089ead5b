// Package retirement takes instances out of service: it turns notices into
// records, and runs the passes that drain, replace and remove them.
//
// A pass observes (observe.go), decides (decide*.go) and acts (act*.go) until the decision
// is to wait. Passes are safe to repeat, to overlap and to kill. The package is not public API.
package retirement

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/drover-fleet/drover/shared/capacity"
	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/ledger"
	"github.com/drover-fleet/drover/shared/group/storm"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/node/drain"
	"github.com/drover-fleet/drover/shared/node/wave"
	"github.com/drover-fleet/drover/shared/node/workload"
	"github.com/drover-fleet/drover/shared/notification"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/sharedread"
)

// ErrNameTaken means that the execution for a generation has already ended.
var ErrNameTaken = errors.New("execution name is taken")

// Store keeps the index, the records, the groups' ledgers and capacity marks.
// An absent or expired item reads as the zero value. The Save methods write a
// value whose Version is one above the stored one, or return retry.ErrConflict.
type Store interface {
	Load(ctx context.Context, instanceID string) (record.Entry, record.Record, error)
	PutEntry(ctx context.Context, e record.Entry) error
	DeleteEntry(ctx context.Context, instanceID string) error
	SaveRecord(ctx context.Context, r record.Record) error
	// KeepRecord keeps a closed record for history.
	KeepRecord(ctx context.Context, r record.Record) error
	// Entries lists the whole index, perhaps as of a moment ago.
	Entries(ctx context.Context) ([]record.Entry, error)
	ledger.Store
	storm.Store
	sharedread.Store
	Pauses(ctx context.Context) (group.Pauses, error)
	// PutMark leaves a live mark of the same scope as it is.
	PutMark(ctx context.Context, m capacity.Mark) error
}

// Fleet is EC2 and Auto Scaling.
type Fleet interface {
	// Instances leaves out the IDs that EC2 does not know.
	Instances(ctx context.Context, ids []string) ([]group.Instance, error)
	// InstancesOf lists the instances that have the group's tag.
	InstancesOf(ctx context.Context, group string) ([]group.Instance, error)
	// Group returns group.ErrNotFound for a group that does not exist.
	Group(ctx context.Context, name string) (group.Group, error)
	// GroupSettings is Group without the members.
	GroupSettings(ctx context.Context, name string) (group.Group, error)
	// Resize changes those of the sizes that are not nil. It returns group.ErrRefused if IAM does not allow that.
	Resize(ctx context.Context, group string, desired, maxSize *int) error
	// EnterStandby takes up to 20 members. It returns group.ErrWrongState unless all are in service.
	EnterStandby(ctx context.Context, group string, instanceIDs []string, decrement bool) error
	// ExitStandby raises desired capacity. It returns group.ErrWrongState unless the member is in standby.
	ExitStandby(ctx context.Context, group, instanceID string) error
	// Launch adds a member in the place, which raises desired capacity, and returns its instance ID.
	// With group.ErrNoCapacity or group.ErrRefused, it has changed nothing.
	Launch(ctx context.Context, group string, place group.Place, weight int) (string, error)
	// SuspendRebalance suspends or resumes AZRebalance. It returns group.ErrRefused if IAM does not allow that.
	SuspendRebalance(ctx context.Context, group string, suspend bool) error
	// OnlyType returns the one instance type that a group launches, or "".
	OnlyType(ctx context.Context, g group.Group) (string, error)
	// Terminate ends a member through its group, without a decrement. It returns
	// group.ErrNotFound if the instance is no longer a member.
	Terminate(ctx context.Context, instanceID string) error
	// TerminateAll is Terminate for up to 100 members. If one is refused, it terminates none.
	TerminateAll(ctx context.Context, group string, instanceIDs []string) error
	// TerminateAndDecrement also lowers desired capacity. It makes one attempt, since a second could lower it again.
	TerminateAndDecrement(ctx context.Context, instanceID string) error
	// NodeGroupStatus returns group.ErrNotFound if EKS has no such managed node group.
	NodeGroupStatus(ctx context.Context, cluster, name string) (group.NodeGroupStatus, error)
	// Launches lists the latest launches that began at or after since, newest first.
	Launches(ctx context.Context, group string, since time.Time) ([]group.Launch, error)
	// These three concern Drover's lifecycle hook. They return group.ErrNotFound where the
	// member does not wait at it, or the group does not have it.
	Heartbeat(ctx context.Context, group, instanceID string) error
	ReleaseHook(ctx context.Context, group, instanceID string) error
	HookLimit(ctx context.Context, group string) (time.Duration, error)
}

// Cluster is one Kubernetes cluster.
type Cluster interface {
	drain.API
	drain.Rehearser
	wave.API
	Announce(ctx context.Context, node node.Node, e node.Event) error
	AnnounceOn(ctx context.Context, w workload.Ref, uid string, e node.Event) error
}

// Workflow starts retire-node executions.
type Workflow interface {
	// Start succeeds if the same execution is already running, and returns
	// ErrNameTaken if it has ended or has another input.
	Start(ctx context.Context, name string, input ExecutionState) error
}

// Metrics counts what happens. Dimensions come as name, value, name, value.
type Metrics interface {
	Count(name string, n int, dimensions ...string)
	Duration(name string, d time.Duration, dimensions ...string)
}

// Service runs retirements. Every exported field is required.
type Service struct {
	Store Store
	Fleet Fleet
	// Capacity returns the catalog with its live marks.
	Capacity func(ctx context.Context) (capacity.State, error)
	// Connect returns node.ErrNoCluster if EKS has no cluster of that name.
	Connect  func(ctx context.Context, name string) (Cluster, error)
	Workflow Workflow
	// Publish sends all of the notifications, or returns an error.
	Publish func(ctx context.Context, items []notification.Item) error
	// RollOn moves a group's rollout on, after one of its retirements has ended, been postponed or been blocked before any change.
	RollOn   func(ctx context.Context, group string) error
	Clock    clock.Clock
	Log      *slog.Logger
	Metrics  Metrics
	Settings group.Settings

	seen seenGroups
}

const (
	// tableTimeout is the longest that an urgent drain waits for the table.
	tableTimeout = time.Second
	// tagTimeout is the longest that an urgent drain of an indexed instance
	// waits for the instance's tags, and for its group's.
	tagTimeout = 500 * time.Millisecond
	// watch is about how long a pass follows leaving pods. That is cheaper and
	// quicker than state transitions; longer waits belong to the state machine.
	watch = 10 * time.Second
	// firstWatch is how long the handler's pass on a warning watches. A second pass that came
	// while a busy cluster still works through a storm would only add to its load.
	firstWatch = 20 * time.Second
	// firstRetries is how much longer that pass tries again after a failure. In a storm the
	// execution's first pass starts cold beside all the others, and may take as long to reach the Node.
	firstRetries = 20 * time.Second
	// retryPause is the pause between tries within one invocation.
	retryPause = time.Second
)
