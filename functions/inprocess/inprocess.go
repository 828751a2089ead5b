// Package inprocess starts the functions inside another program, with the
// clients and the clock that it gives them. It is not public API.
package inprocess

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/drover-fleet/drover/functions/internal/operations"
	"github.com/drover-fleet/drover/functions/internal/wire"
	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/telemetry"
)

// Host is what a function would otherwise get from Lambda and the network.
type Host struct {
	AWS        aws.Config
	Kubernetes http.RoundTripper
	Clock      clock.Clock
	Log        *slog.Logger
	Metrics    io.Writer
}

// untraced tells the X-Ray SDK that a call without Lambda's segment is no error.
var untraced = sync.OnceValue(func() error { return telemetry.Trace(&aws.Config{}, slog.New(slog.DiscardHandler)) })

// Start is a cold start of the function with that logical ID. As on Lambda, its
// settings come from the environment.
func Start(function string, h Host) (lambda.Handler, error) {
	if err := untraced(); err != nil {
		return nil, err
	}
	f, known := wire.Events[function]
	if !known {
		f, known = operations.Functions[function]
	}
	if !known {
		return nil, fmt.Errorf("the template has no function %s", function)
	}
	return f.Start(wire.Base{
		AWS: h.AWS, Log: h.Log, Clock: h.Clock,
		Metrics:   &telemetry.Metrics{Out: h.Metrics, Stack: os.Getenv("STACK_NAME"), Now: time.Now},
		Transport: func(http.RoundTripper) http.RoundTripper { return h.Kubernetes },
	})
}

// NewRetryer returns the functions' policy for calls to AWS that fail.
func NewRetryer() aws.Retryer { return wire.NewRetryer() }
