package main

import (
	"fmt"
	"math"
	"slices"
)

// target is a figure that must not be above a limit. It is NaN if it was not measured.
type target struct {
	what       string
	got, limit float64
	// unit formats a value, such as "%s × NTH".
	unit string
}

func (t target) bound() string { return "at most " + fmt.Sprintf(t.unit, figure(t.limit)) }

func (t target) measured() string {
	if math.IsNaN(t.got) || math.IsInf(t.got, 0) {
		return figure(t.got)
	}
	return fmt.Sprintf(t.unit, figure(t.got))
}

func (t target) verdict() string {
	switch {
	case math.IsNaN(t.got):
		return "-"
	case t.got <= t.limit:
		return "yes"
	default:
		return "**no**"
	}
}

// most returns the largest value. It returns NaN if there is none or any is NaN,
// since a limit on all values is only shown if all were measured.
func most(values ...float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Max(values)
}

func (r results) targets() []target {
	ratio := func(scenario, otherScenario, other string, of func(sample) float64) float64 {
		theirs := r.median(otherScenario, other, of)
		if math.IsInf(theirs, 0) {
			return math.NaN() // A reference that never finished proves nothing.
		}
		return r.median(scenario, drover, of) / theirs
	}
	var extraCalls, peaks, costs []float64
	for _, s := range scenarios {
		if s.exit == 0 {
			extraCalls = append(extraCalls, r.median(s.name, drover, func(got sample) float64 { return got.kubeCalls - float64(s.pods) }))
		}
		peaks = append(peaks, most(r.all(entry{s.name, drover}, func(got sample) float64 { return got.peakMiB })...))
		costs = append(costs, r.median(s.name, drover, sample.dollars))
	}
	idle := math.NaN()
	for n, s := range r.idle {
		if n == 0 {
			idle = 0
		}
		idle += s.dollars
	}
	late := []float64{most(r.all(entry{"storm", drover}, pastNotice)...), most(r.all(entry{"slow-storm", drover}, pastNotice)...)}
	return []target{
		{"One node, warm: cordoned", ratio("warm", "warm", peerDefault, cordoned), 0.25, "%s × NTH"},
		{"One node, warm: empty", ratio("warm", "warm", peerDefault, empty), 0.5, "%s × NTH"},
		{"One node, cold: empty", ratio("cold", "warm", peerDefault, empty), 1, "%s × NTH"},
		{"100 nodes: past the notice, in the worst run of either kind", most(late...), 0, "%s"},
		{"100 nodes: last one empty", ratio("storm", "storm", peerDefault, empty), 0.15, "%s × NTH"},
		{"100 nodes: last one empty", ratio("storm", "storm", peerTuned, empty), 1, "%s × tuned NTH"},
		{"100 nodes: last one empty", ratio("storm", "storm", floor, empty), 1.5, "%s × the floor"},
		{"Kubernetes calls up to empty for the mean node, in the worst scenario", most(extraCalls...), 10, "pods + %s"},
		{"Handler start to first invoke", r.start * 1000, 60, "%s ms"},
		{"Peak memory of a handler or retirer", most(peaks...), 80, "%s MiB"},
		{"A spot retirement, in the most expensive scenario", most(costs...), 0.002, "$%s"},
		{"A month idle, with 100 nodes", idle, 1, "$%s"},
	}
}
