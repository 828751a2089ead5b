package operations

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/drover-fleet/drover/functions/internal/wire"
	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/node"
	"github.com/drover-fleet/drover/shared/reconciler"
	"github.com/drover-fleet/drover/shared/retirement"
	"github.com/drover-fleet/drover/shared/telemetry"
)

// Reconciler runs the sweep, and the actions that the CLI asks for. Through its read-only alias it runs only those in reads.
func Reconciler(b *wire.Base) lambda.Handler {
	s := b.Services()
	if s.Settings.Permit().Allows(group.Record) { // This function stores the clusters' endpoints for the others.
		s.Clusters.Remember = func(ctx context.Context, name string, e node.Endpoint) {
			if err := b.Table.PutEndpoint(ctx, name, e); err != nil { // The next DescribeCluster brings another try.
				b.Log.WarnContext(ctx, "endpoint not kept", "cluster", name, "err", err)
			}
		}
	}
	evacuate, zones := evacuations(b, s)
	r := &reconciler.Service{
		Fleet: s.Fleet, Store: b.Table, Retirements: s.Retirements, AdvanceRoll: s.Rollouts.Advance, Connect: s.Connect,
		Publish: s.Publish, Settings: s.Settings, Now: b.Clock.Now, Log: b.Log, Metrics: b.Metrics,
		Collect: collector(b, s.Retirements.Capacity).Collect, RecoverLaunches: b.Gates(s).Recover, Zones: zones,
	}
	reading := reads(b)
	all := maps.Clone(reading)
	maps.Copy(all, actions{
		"sweep":    action(func(ctx context.Context, _ struct{}) (reconciler.Report, error) { return r.Sweep(ctx), nil }),
		"retire":   action(r.Retire),
		"fallback": action(fallbacks(b, s.Fleet, s.Clusters).Handle),
		"roll":     action(s.Rollouts.Handle),
		"evacuate": action(evacuate.Handle),
		"drill":    action(requests{s}.drill),
	})
	return wire.Handler(func(ctx context.Context, payload json.RawMessage) (any, error) {
		if invokedReadOnly(ctx) {
			return reading.serve(ctx, payload)
		}
		return all.serve(ctx, payload)
	}, wire.ErrorName)
}

// actions are what the reconciler does, by the field action of its payload.
type actions map[string]func(context.Context, json.RawMessage) (any, error)

// action decodes the payload into run's request.
func action[In, Out any](run func(context.Context, In) (Out, error)) func(context.Context, json.RawMessage) (any, error) {
	return func(ctx context.Context, payload json.RawMessage) (any, error) {
		var in In
		if err := json.Unmarshal(payload, &in); err != nil {
			return nil, retirement.Refuse("read the request: %v", err)
		}
		return run(ctx, in)
	}
}

// serve runs the payload's action, which by default is a sweep.
func (a actions) serve(ctx context.Context, payload json.RawMessage) (any, error) {
	return action(func(ctx context.Context, r struct{ Action string }) (any, error) {
		name := cmp.Or(r.Action, "sweep")
		if run, known := a[name]; known {
			return run(ctx, payload)
		}
		return nil, retirement.Refuse("action: %.64q is none of %s", name, strings.Join(slices.Sorted(maps.Keys(a)), ", "))
	})(ctx, payload)
}

// requests has the actions that are more than one call of a service.
type requests struct{ *wire.Services }

type drillRequest struct {
	InstanceID    string
	NoticeSeconds int
	By            event.Requester
}

func (s requests) drill(ctx context.Context, r drillRequest) (retirement.Result, error) {
	telemetry.TraceInstances(ctx, r.InstanceID)
	return s.Retirements.Drill(ctx, r.InstanceID, time.Duration(r.NoticeSeconds)*time.Second, r.By)
}
