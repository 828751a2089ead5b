// Package operations builds the handlers of the functions that sweep, wait, watch capacity and change pools.
package operations

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/drover-fleet/drover/functions/internal/wire"
	"github.com/drover-fleet/drover/shared/aws/fleet"
	"github.com/drover-fleet/drover/shared/aws/planinput"
	"github.com/drover-fleet/drover/shared/aws/stack"
	"github.com/drover-fleet/drover/shared/aws/workflow"
	"github.com/drover-fleet/drover/shared/capacity/catalog"
	"github.com/drover-fleet/drover/shared/capacity/tracker"
	"github.com/drover-fleet/drover/shared/group/wait"
	"github.com/drover-fleet/drover/shared/pool/change"
)

// Functions has each by its logical ID in template.yaml.
var Functions = map[string]wire.Function{
	"Reconciler": Reconciler, "PoolUpdater": PoolUpdater, "CapacityTracker": CapacityTracker, "CatalogRefresh": CatalogRefresh, "AsgWaiter": Waiter,
}

// PoolUpdater takes the steps of the update-pools state machine.
func PoolUpdater(b *wire.Base) lambda.Handler {
	s := b.Services()
	changes := &change.Service{
		Store: b.Table, Stacks: stack.NewPools(b.AWS, b.Env.Text("POOL_SERVICE_ROLE_ARN")),
		EKS: planinput.NewEKS(b.AWS), Fleet: s.Fleet, Rollouts: s.Rollouts, Workflow: workflow.New(b.AWS, b.Env.Text("UPDATE_POOLS_ARN")),
		Connect: s.Connect, Publish: s.Publish, Settings: s.Settings,
		Clock: b.Clock, Log: b.Log, Metrics: b.Metrics,
	}
	return wire.Handler(changes.Handle, func(err error) string {
		if errors.Is(err, change.ErrInvalid) {
			return change.InvalidInput
		}
		return "Transient"
	})
}

// CapacityTracker marks capacity and runs the fallback.
func CapacityTracker(b *wire.Base) lambda.Handler {
	groups, settings := fleet.New(b.AWS), b.Env.Permits()
	onDemand := fallbacks(b, groups, b.Kube())
	t := &tracker.Tracker{
		Capacity: b.Table.Capacity(), PutMark: b.Table.PutMark, Groups: groups, Fallback: onDemand.Tick, LaunchFailed: onDemand.LaunchFailed,
		Now: b.Clock.Now, Log: b.Log, Metrics: b.Metrics, Permit: settings.Permit(),
	}
	return wire.Handler(t.Handle, wire.ErrorName)
}

// CatalogRefresh keeps the catalog fresh.
func CatalogRefresh(b *wire.Base) lambda.Handler {
	r := &catalog.Refresher{Reader: fleet.NewCatalog(b.AWS), Store: b.Table, Now: b.Clock.Now, Log: b.Log, Metrics: b.Metrics}
	return wire.Handler(r.Refresh, wire.ErrorName)
}

// Waiter takes one look at a group for the wait-for-group state machine.
func Waiter(b *wire.Base) lambda.Handler {
	w := &wait.Waiter{Fleet: fleet.New(b.AWS), Nodes: b.Kube().Nodes, Keep: b.Table.PutListing, Now: b.Clock.Now, Chance: rand.Float64, Log: b.Log}
	return wire.Handler(func(ctx context.Context, state wait.ExecutionState) (wait.ExecutionState, error) {
		if state = w.Look(ctx, state); state.Status != wait.Waiting {
			b.Metrics.Count("Waits", 1, "Outcome", cmp.Or(state.Error, "Succeeded"))
		}
		return state, nil
	}, wire.ErrorName)
}
