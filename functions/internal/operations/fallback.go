package operations

import (
	"time"

	"github.com/drover-fleet/drover/functions/internal/wire"
	"github.com/drover-fleet/drover/shared/aws/broadcast"
	"github.com/drover-fleet/drover/shared/aws/fleet"
	"github.com/drover-fleet/drover/shared/group/fallback"
	"github.com/drover-fleet/drover/shared/kube"
)

// fallbacks returns the service that capacity-tracker ticks, and to which the reconciler hands an operator's requests.
func fallbacks(b *wire.Base, groups *fleet.Fleet, clusters *kube.Clusters) *fallback.Service {
	return &fallback.Service{
		Store: b.Table, Fleet: groups, Clusters: clusters, Publish: broadcast.NewBus(b.AWS, b.Metrics.Stack).Publish,
		Now: b.Clock.Now, Log: b.Log, Metrics: b.Metrics,
		Settings: fallback.Settings{
			Stack: b.Env.Permits(), Cap: int(b.Env.Number("FALLBACK_CAP")),
			Delay: b.Env.Duration("FALLBACK_DELAY_SECONDS", time.Second), Hold: b.Env.Duration("FALLBACK_HOLD_SECONDS", time.Second),
		},
	}
}
