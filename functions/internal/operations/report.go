package operations

import (
	"context"
	"time"

	"github.com/drover-fleet/drover/functions/internal/wire"
	"github.com/drover-fleet/drover/shared/capacity"
	"github.com/drover-fleet/drover/shared/report"
	"github.com/drover-fleet/drover/shared/store"
)

// collector keeps what drover report adds up.
func collector(b *wire.Base, catalog func(context.Context) (capacity.State, error)) *report.Collector {
	return &report.Collector{
		Archive: store.NewArchive(b.AWS, b.Env.Text("REPORT_TABLE_NAME")), Store: b.Table, Catalog: catalog,
		Keep: b.Env.Duration("REPORT_RETENTION_DAYS", 24*time.Hour),
	}
}
