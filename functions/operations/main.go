// Command operations is the program of reconciler, pool-updater, capacity-tracker, catalog-refresh and asg-waiter.
package main

import (
	"github.com/drover-fleet/drover/functions/internal/operations"
	"github.com/drover-fleet/drover/functions/internal/wire"
)

func main() { wire.Main(operations.Functions) }
