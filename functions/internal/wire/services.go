package wire

import (
	"context"

	"github.com/drover-fleet/drover/shared/aws/broadcast"
	"github.com/drover-fleet/drover/shared/aws/fleet"
	"github.com/drover-fleet/drover/shared/aws/workflow"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/launchgate"
	"github.com/drover-fleet/drover/shared/group/rollout"
	"github.com/drover-fleet/drover/shared/kube"
	"github.com/drover-fleet/drover/shared/notification"
	"github.com/drover-fleet/drover/shared/retirement"
)

// Kube returns the client for the clusters that the stack serves.
func (b *Base) Kube() *kube.Clusters {
	c := kube.NewClusters(b.AWS, b.Transport)
	c.Allowed = clusters()
	return c
}

// Services are those of the functions that retire instances. They share one client of each kind.
type Services struct {
	Fleet       *fleet.Fleet
	Clusters    *kube.Clusters
	Publish     func(context.Context, []notification.Item) error
	Settings    group.Settings
	Retirements *retirement.Service
	Rollouts    *rollout.Service
}

// Services builds them.
func (b *Base) Services() *Services {
	s := &Services{Fleet: fleet.New(b.AWS), Clusters: b.Kube(), Publish: broadcast.NewBus(b.AWS, b.Metrics.Stack).Publish, Settings: b.Env.Settings()}
	s.Clusters.Recall = b.Table.Endpoint
	s.Retirements = &retirement.Service{
		Store: b.Table, Fleet: s.Fleet, Capacity: b.Table.Capacity().Dump,
		Workflow: workflow.New(b.AWS, b.Env.Text("RETIRE_NODE_ARN")), Connect: s.Connect, Publish: s.Publish,
		RollOn: func(ctx context.Context, group string) error {
			_, err := s.Rollouts.Advance(ctx, group)
			return err
		},
		Clock: b.Clock, Log: b.Log, Metrics: b.Metrics, Settings: s.Settings,
	}
	s.Rollouts = &rollout.Service{Store: b.Table, Fleet: s.Fleet, Retirements: s.Retirements, Nodes: s.Clusters.Nodes, Pods: s.Clusters.Pods, Publish: s.Publish, Settings: s.Settings, Clock: b.Clock, Log: b.Log}
	return s
}

// Connect returns a cluster as retirements use it.
func (s *Services) Connect(ctx context.Context, name string) (retirement.Cluster, error) {
	return s.Clusters.Connect(ctx, name)
}

// Gates returns the launch gates, whose executions are retire-node's too.
func (b *Base) Gates(s *Services) *launchgate.Service {
	return &launchgate.Service{
		Fleet: s.Fleet, Store: b.Table, Nodes: s.Clusters.Nodes, Start: workflow.New(b.AWS, b.Env.Text("RETIRE_NODE_ARN")).StartOnce,
		Publish: s.Publish, Settings: s.Settings, Now: b.Clock.Now, Log: b.Log, Metrics: b.Metrics,
	}
}
