package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"github.com/drover-fleet/drover/sandbox/lambdas"
	"github.com/drover-fleet/drover/sandbox/proc"
)

const (
	month = 730 * time.Hour
	// starts is how often the handler's start is timed.
	starts = 21
)

// schedule is one of the stack's, and what a month of it costs.
type schedule struct {
	function         string
	every            time.Duration
	seconds, dollars float64
}

// idle invokes each schedule's function as its rule would. Its first invocation is
// cold, and is counted once an hour beside the median of the others.
func (b *testbed) idle(ctx context.Context, runs int) ([]schedule, error) {
	if err := errors.Join(b.resize(ctx, scenario{nodes: idleNodes}), b.enableRules(ctx, false)); err != nil {
		return nil, err
	}
	b.StopIdleFunctions()
	b.warm = false
	say("%s: measuring", idleName)
	defer say("%s: settling", idleName)
	var all []schedule
	for _, r := range b.rules {
		var minutes time.Duration
		if r.ScheduleExpression == nil {
			continue
		} else if _, err := fmt.Sscanf(*r.ScheduleExpression, "rate(%d minute", &minutes); err != nil {
			return nil, fmt.Errorf("read the schedule %s: %w", *r.ScheduleExpression, err)
		}
		targets, err := eventbridge.NewFromConfig(b.AWS()).ListTargetsByRule(ctx, &eventbridge.ListTargetsByRuleInput{Rule: r.Name})
		if err = errors.Join(err, awaitQuiet(ctx)); err != nil {
			return nil, err
		}
		s, err := b.timeSchedule(ctx, targets.Targets[0], minutes*time.Minute, runs)
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

func (b *testbed) timeSchedule(ctx context.Context, target eventtypes.Target, every time.Duration, runs int) (schedule, error) {
	s := schedule{every: every}
	for id, function := range b.functions {
		if strings.HasSuffix(*target.Arn, ":"+*function.FunctionName) {
			s.function = id
		}
	}
	var seconds, dollars []float64
	for range 1 + runs {
		from, err := b.position()
		if err != nil {
			return s, err
		}
		out, err := lambda.NewFromConfig(b.AWS()).Invoke(ctx, &lambda.InvokeInput{FunctionName: target.Arn, Payload: []byte(aws.ToString(target.Input))})
		if err == nil && out.FunctionError != nil {
			err = fmt.Errorf("%s failed: %s", s.function, out.Payload)
		}
		took := time.Since(from.at).Seconds()
		u, _, usedErr := b.used(ctx, from, []string{s.function}, func(lambdas.Invocation) bool { return true })
		if err := errors.Join(err, usedErr); err != nil {
			return s, err
		}
		seconds, dollars = append(seconds, took), append(dollars, u.dollars())
	}
	s.seconds, s.dollars = median(seconds[1:]), median(dollars[1:])*float64(month/every)+dollars[0]*month.Hours()
	return s, nil
}

// timeStart returns the median seconds from starting the handler's binary to its
// asking Lambda's runtime API for the first event.
func (b *testbed) timeStart(ctx context.Context) (float64, error) {
	say("start: measuring")
	defer say("start: settling")
	if err := awaitQuiet(ctx); err != nil {
		return math.NaN(), err
	}
	seconds := make([]float64, starts)
	for n := range seconds {
		took, err := b.startHandler()
		if err != nil {
			return math.NaN(), err
		}
		seconds[n] = took.Seconds()
	}
	return median(seconds), nil
}

func (b *testbed) startHandler() (time.Duration, error) {
	const id = "InterruptionHandler"
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	cmd := exec.Command(filepath.Join(b.Project, "bin", "functions", lambdas.HostArchitecture(), "events", "bootstrap"))
	cmd.Env = append(b.Variables(), "AWS_LAMBDA_RUNTIME_API="+listener.Addr().String(), "_HANDLER="+*b.functions[id].Handler)
	for name, value := range b.functions[id].Environment.Variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	began := time.Now()
	p, err := proc.Start(cmd, filepath.Join(b.LogDir(), "start.log"))
	if err != nil {
		return 0, err
	}
	defer p.Stop()
	_ = listener.SetDeadline(began.Add(time.Minute)) // It is open.
	conn, err := listener.Accept()
	if err != nil {
		return 0, fmt.Errorf("the handler did not start; see start.log: %w", err)
	}
	return time.Since(began), conn.Close()
}
