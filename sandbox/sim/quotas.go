package sim

import (
	"bytes"
	"time"

	"golang.org/x/time/rate"
)

// Rate is a token bucket: its size, and its refill each second.
type Rate struct{ Burst, Refill int }

// Quotas are an account's. The zero value has none.
type Quotas struct {
	// Concurrency is Lambda's, for all functions together.
	Concurrency int
	// Rates are by service and action, or by service where its actions share one.
	// A write to DynamoDB takes a token for each KB, of the table's and of its partition's. A read takes one for each 4 KB, or 8 KB if it is eventually consistent.
	Rates map[string]Rate
}

// DefaultQuotas are those of an account that has asked for no increase, in a
// small Region. AWS publishes none for Auto Scaling and EKS, which get EC2's.
func DefaultQuotas() Quotas {
	return Quotas{Concurrency: 1000, Rates: map[string]Rate{
		"ec2:DescribeInstances": {100, 20}, "autoscaling": {100, 20}, "eks": {100, 20}, "states:StartExecution": {800, 150},
		tableWrites: {4000, 4000}, partitionWrites: {1000, 1000}, tableReads: {12000, 12000}, partitionReads: {3000, 3000},
	}}
}

const (
	tableWrites, partitionWrites = "dynamodb writes", "dynamodb partition writes"
	tableReads, partitionReads   = "dynamodb reads", "dynamodb partition reads"
)

// These begin the counts of calls that a quota refused, and of dead letters by the service that failed.
const refusedBy, deadLetterFrom = "refused by ", "dead letter from "

// take reports whether a bucket has the tokens. One that is not in Rates always has.
func (w *World) take(quota, of string, tokens int) bool {
	r, limited := w.quotas.Rates[quota]
	if !limited {
		return true
	}
	if w.buckets[quota+of] == nil {
		w.buckets[quota+of] = rate.NewLimiter(rate.Limit(r.Refill), r.Burst)
	}
	allowed := w.buckets[quota+of].AllowN(time.Now(), tokens)
	if !allowed {
		w.exhausted = time.Now()
		w.count(refusedBy + quota)
	}
	return allowed
}

func (w *World) overQuota(c *call) bool {
	if len(w.quotas.Rates) == 0 || c.by.function == "" {
		return false
	}
	if c.Service == "dynamodb" && !c.Reads() {
		units := c.WriteUnits()
		return w.indexIsBehind(c) || !w.take(partitionWrites, between(c.Body, `"pk":{"S":"`), units) || !w.take(tableWrites, "", units)
	}
	if pk := between(c.Body, `pk":{"S":"`); c.Service == "dynamodb" && pk != "" {
		units := 1 + w.table.PartitionSize(pk)/4096
		if !bytes.Contains(c.Body, []byte(`"ConsistentRead":true`)) {
			units = (units + 1) / 2
		}
		return !w.take(partitionReads, pk, units) || !w.take(tableReads, "", units)
	}
	return !w.take(c.Service, "", 1) || !w.take(c.Service+":"+c.Action, "", 1)
}

// lambdaFull reports whether Lambda would refuse another invocation.
func (w *World) lambdaFull() bool {
	limit := w.quotas.Concurrency
	return limit > 0 && len(w.running) >= limit
}
