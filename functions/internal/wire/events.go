package wire

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/drover-fleet/drover/shared/aws/broadcast"
	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/event/deferral"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/launchgate"
	"github.com/drover-fleet/drover/shared/notification"
	"github.com/drover-fleet/drover/shared/retirement"
	"github.com/drover-fleet/drover/shared/telemetry"
)

// Events has the functions of which a storm starts hundreds, by their logical IDs in template.yaml.
var Events = map[string]Function{"InterruptionHandler": InterruptionHandler, "NodeRetirer": NodeRetirer, "Notifier": Notifier}

// events are the services that handle events, and that the executions of retire-node invoke.
type events struct {
	retirements *retirement.Service
	gates       *launchgate.Service
	deferrals   *deferral.Service
}

func (b *Base) events() events {
	s := b.Services()
	gates := b.Gates(s)
	return events{s.Retirements, gates, &deferral.Service{Start: gates.Start, Now: b.Clock.Now, Log: b.Log, Metrics: b.Metrics}}
}

// InterruptionHandler takes EC2's, Auto Scaling's and Health's events.
func InterruptionHandler(b *Base) lambda.Handler {
	e := b.events()
	return Handler(func(ctx context.Context, payload json.RawMessage) (retirement.Response, error) {
		response, err := e.handle(ctx, payload)
		if err == nil || !e.retirements.Settings.Permit().Allows(group.Record) {
			return response, err
		}
		// The handling may have used up its time, less returnTime.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), returnTime*3/4)
		defer cancel()
		return retirement.Response{Results: []retirement.Result{{Action: retirement.Deferred}}}, e.deferrals.Defer(ctx, payload, err)
	}, ErrorName)
}

func (e events) handle(ctx context.Context, payload json.RawMessage) (retirement.Response, error) {
	if meaning, err := event.Parse(payload); meaning.Launching != nil {
		telemetry.TraceInstances(ctx, meaning.Launching.InstanceID)
		return e.gates.Handle(ctx, *meaning.Launching)
	} else if err == nil {
		var ids []string
		for _, n := range meaning.Notices {
			ids = append(ids, n.InstanceID)
		}
		telemetry.TraceInstances(ctx, ids...)
	}
	return e.retirements.Handle(ctx, payload)
}

// NodeRetirer runs one step for the retire-node state machine.
func NodeRetirer(b *Base) lambda.Handler { return Handler(b.events().step, ErrorName) }

// step runs a look at a launch gate, a deferred event or a pass of a retirement, whichever the execution is for.
func (e events) step(ctx context.Context, payload json.RawMessage) (any, error) {
	var gate launchgate.ExecutionState
	if json.Unmarshal(payload, &gate) == nil && gate.Watch != nil && gate.Watch.Group != "" {
		return e.gates.Step(ctx, *gate.Watch), nil
	}
	var deferred deferral.ExecutionState
	if json.Unmarshal(payload, &deferred) == nil && len(deferred.Event) > 0 {
		return e.deferrals.Step(ctx, deferred, func(ctx context.Context, event json.RawMessage) error { _, err := e.handle(ctx, event); return err })
	}
	var state retirement.ExecutionState
	if err := json.Unmarshal(payload, &state); err != nil {
		return nil, fmt.Errorf("%w: %w", retirement.ErrInvalidInput, err)
	}
	telemetry.TraceInstances(ctx, state.InstanceID)
	return e.retirements.Step(ctx, state)
}

// Notifier relays Drover's own events to the topic.
func Notifier(b *Base) lambda.Handler {
	r := &notification.Relay{Store: b.Table, Send: broadcast.NewTopic(b.AWS, b.Env.Text("TOPIC_ARN")).Send, Now: b.Clock.Now}
	return Handler(r.Handle, ErrorName)
}
