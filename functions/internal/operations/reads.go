package operations

import (
	"context"
	"errors"
	"time"

	"github.com/drover-fleet/drover/functions/internal/wire"
	"github.com/drover-fleet/drover/shared/doctor"
	"github.com/drover-fleet/drover/shared/group/health"
	"github.com/drover-fleet/drover/shared/group/rollout"
	"github.com/drover-fleet/drover/shared/kube"
	"github.com/drover-fleet/drover/shared/node/risk"
	"github.com/drover-fleet/drover/shared/reconciler"
	"github.com/drover-fleet/drover/shared/retirement"
)

// reads returns the actions that a reader may ask for. Their clients refuse every change.
func reads(b *wire.Base) actions {
	s := requests{readOnly(b).Services()}
	zones, _ := evacuations(readOnly(b), s.Services)
	return actions{
		"evacuate-plan": action(zones.Plan),
		"check":         action(s.checker(b.Clock.Now).Check),
		"nodes":         action(health.NodeLister{Nodes: s.Clusters.Nodes, Now: b.Clock.Now}.List),
		"probe":         action(s.probe),
		"retire":        action(s.find),
		"roll-plan":     action(rollout.Planner{Rolls: s.Rollouts, Check: s.checker(b.Clock.Now).Check}.Plan),
	}
}

// find serves the one verb of retire that only reads.
func (s requests) find(ctx context.Context, r reconciler.RetireRequest) (retirement.Result, error) {
	if r.Verb != "find" {
		return retirement.Result{}, retirement.Refuse("verb: %.64q is not allowed through the read-only alias", r.Verb)
	}
	id, err := s.Retirements.Resolve(ctx, r.Target)
	return retirement.Result{InstanceID: id}, err
}

func (s requests) checker(now func() time.Time) *risk.Checker {
	connect := func(ctx context.Context, name string) (risk.Reader, error) { return s.Clusters.Connect(ctx, name) }
	return &risk.Checker{Fleet: s.Fleet, Connect: connect, Settings: s.Settings, Now: now}
}

// probe tries a cluster for drover doctor. A cluster that fails is a finding, and no error.
func (s requests) probe(ctx context.Context, r struct{ Cluster string }) (doctor.Probe, error) {
	p, err := s.tryCluster(ctx, r.Cluster)
	if errors.Is(err, kube.ErrRefused) {
		p.Refused = err.Error()
	} else if err != nil {
		p.Unreachable = err.Error()
	}
	return p, nil
}

func (s requests) tryCluster(ctx context.Context, name string) (p doctor.Probe, err error) {
	api, err := s.Clusters.Connect(ctx, name)
	if err != nil {
		return p, err
	}
	return api.Probe(ctx)
}
