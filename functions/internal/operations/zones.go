package operations

import (
	"github.com/drover-fleet/drover/functions/internal/wire"
	"github.com/drover-fleet/drover/shared/aws/zones"
	"github.com/drover-fleet/drover/shared/group/evacuation"
	"github.com/drover-fleet/drover/shared/reconciler"
)

// evacuations returns the service behind drover evacuate, and what sweeps need to move it on and to follow zonal shifts.
func evacuations(b *wire.Base, s *wire.Services) (*evacuation.Service, reconciler.Zones) {
	z := zones.New(b.AWS)
	e := &evacuation.Service{
		Store: b.Table, Fleet: s.Fleet, ReadSubnets: z.Subnets, Receive: s.Retirements.Receive, Connect: s.Connect,
		Publish: s.Publish, Settings: s.Settings, Clock: b.Clock, ReturnLeftovers: s.Retirements.ReturnLeftovers,
	}
	return e, reconciler.Zones{Evacuations: b.Table.Evacuations, Advance: e.Advance, Shifts: z.Shifts, Subnets: z.Subnets, Ledgers: b.Table}
}
