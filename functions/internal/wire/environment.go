package wire

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/node/workload"
)

// environment reads the variables that template.yaml sets, and collects every
// problem. None has a default: a misread DRY_RUN must not mean "go ahead".
type environment struct{ err error }

func (e *environment) fail(name, want string) {
	e.err = errors.Join(e.err, fmt.Errorf("%s: expected %s, got %q", name, want, os.Getenv(name)))
}

func (e *environment) Text(name string) string {
	value := os.Getenv(name)
	if value == "" {
		e.fail(name, "a value")
	}
	return value
}

func (e *environment) Number(name string) float64 {
	n, err := strconv.ParseFloat(os.Getenv(name), 64) // A Number parameter may have a fraction.
	if err != nil || !(n >= 0 && n < 1e6) {
		e.fail(name, "a number from 0")
	}
	return n
}

func (e *environment) Duration(name string, unit time.Duration) time.Duration {
	return time.Duration(e.Number(name) * float64(unit))
}

// Permits reads the settings that a group.Permit goes by. For `sam local`, DRY_RUN is "always": no tag then turns it off.
func (e *environment) Permits() group.Settings {
	always := os.Getenv("DRY_RUN") == "always"
	dryRun, err := strconv.ParseBool(os.Getenv("DRY_RUN"))
	if err != nil && !always {
		e.fail("DRY_RUN", "true or false")
	}
	return group.Settings{Clusters: clusters(), DryRun: always || dryRun, ReadOnly: always}
}

func clusters() group.AllowList { return group.ParseAllowList(os.Getenv("CLUSTERS")) }

func (e *environment) Settings() group.Settings {
	s := e.Permits()
	s.DrainTimeout = e.Duration("DRAIN_TIMEOUT_SECONDS", time.Second)
	if os.Getenv("SCALE_IN_TIMEOUT_SECONDS") != "" { // Empty means the drain timeout.
		s.ScaleInTimeout = e.Duration("SCALE_IN_TIMEOUT_SECONDS", time.Second)
	}
	s.ReplacementTimeout = e.Duration("REPLACEMENT_TIMEOUT_SECONDS", time.Second)
	s.LeadTime = e.Duration("MAINTENANCE_LEAD_HOURS", time.Hour)
	s.LoadBalancerDelay = e.Duration("LOAD_BALANCER_DELAY_SECONDS", time.Second)
	s.Rebalance = e.Text("REBALANCE") == "replace"
	s.RebalanceCap = int(e.Number("REBALANCE_CAP"))
	var err error
	if s.Budget, err = group.ParseBudget(os.Getenv("BUDGET")); err != nil {
		e.fail("BUDGET", err.Error())
	}
	if s.StartFirst, err = workload.ParseStartFirst(os.Getenv("START_FIRST")); err != nil {
		e.fail("START_FIRST", err.Error())
	}
	return s
}
