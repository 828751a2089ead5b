// Package wire builds each function's clients and handler, once per cold start.
package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"k8s.io/klog/v2"

	"github.com/drover-fleet/drover/shared/capacity"
	"github.com/drover-fleet/drover/shared/capacity/catalog"
	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/event"
	"github.com/drover-fleet/drover/shared/event/deferral"
	"github.com/drover-fleet/drover/shared/retirement"
	"github.com/drover-fleet/drover/shared/store"
	"github.com/drover-fleet/drover/shared/telemetry"
)

const (
	// attemptTimeout bounds one try of an AWS call, and maxBackoff the pause
	// before the next. The SDK's defaults are no bound and 20 seconds.
	attemptTimeout, maxBackoff = 10 * time.Second, time.Second
	// returnTime is kept back from Lambda's deadline, to end with our own error.
	returnTime = 2 * time.Second
)

// Base is what every function has.
type Base struct {
	AWS     aws.Config
	Log     *slog.Logger
	Metrics *telemetry.Metrics
	Clock   clock.Clock
	// Transport wraps the connections to clusters.
	Transport func(http.RoundTripper) http.RoundTripper

	Env   environment
	Table *store.Store
}

// Function builds one function's handler, and notes any bad variable in the Base.
type Function func(*Base) lambda.Handler

// Start builds the function's clients and its handler.
func (f Function) Start(b Base) (lambda.Handler, error) {
	b.Table = store.New(b.AWS, b.Env.Text("TABLE_NAME"))
	h := f(&b)
	return h, b.Env.err
}

// Main starts the one of the functions that Lambda's Handler names, as PROGRAM.FUNCTION, and serves its invocations. It does not return.
func Main(functions map[string]Function) {
	log := telemetry.NewLogger(os.Stdout)
	slog.SetDefault(log)
	klog.SetSlogLogger(log) // client-go would write plain text.
	h, err := start(functions, os.Getenv("_HANDLER"), log)
	if err != nil {
		log.Error("start failed", "err", err)
		os.Exit(1)
	}
	lambda.Start(keepActive{h})
}

func start(functions map[string]Function, handler string, log *slog.Logger) (lambda.Handler, error) {
	_, name, _ := strings.Cut(handler, ".")
	f, known := functions[name]
	if !known {
		return nil, fmt.Errorf("the Handler %q names none of %s", handler, strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
	}
	base, err := newBase(log)
	if err != nil {
		return nil, err
	}
	return f.Start(base)
}

// keepActive answers the daily call that keeps a function in a VPC from turning
// inactive, after which its next invocation would fail.
type keepActive struct{ lambda.Handler }

func (w keepActive) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	if bytes.Equal(bytes.TrimSpace(payload), []byte(`"stay active"`)) {
		return payload, nil
	}
	return w.Handler.Invoke(ctx, payload)
}

// Handler runs a function's work. name maps its errors to the names that Lambda reports and state machines match.
func Handler[In, Out any](run func(context.Context, In) (Out, error), name func(error) string) lambda.Handler {
	return lambda.NewHandler(func(ctx context.Context, in In) (Out, error) {
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-returnTime))
			defer cancel()
		}
		out, err := run(ctx, in)
		if err != nil { // Lambda would report the Go type of the outermost error.
			err = messages.InvokeResponse_Error{Type: name(err), Message: err.Error()}
		}
		return out, err
	})
}

// ErrorName gives the names that most functions report.
func ErrorName(err error) string {
	switch _, malformed := errors.AsType[*event.MalformedError](err); {
	case malformed:
		return "MalformedEvent"
	case errors.Is(err, retirement.ErrInvalidInput), errors.Is(err, capacity.ErrInvalid), errors.Is(err, catalog.ErrUnknownSection):
		return "InvalidInput"
	case errors.Is(err, retirement.ErrStuck), errors.Is(err, deferral.ErrGaveUp):
		return "RetirementStuck"
	case errors.Is(err, retirement.ErrRefused):
		return "Refused"
	case errors.Is(err, capacity.ErrUnknown):
		return "NotInCatalog"
	case errors.Is(err, capacity.ErrNotRefreshed):
		return "NotRefreshed"
	default:
		return "Failed"
	}
}

func newBase(log *slog.Logger) (Base, error) {
	cfg, err := config.LoadDefaultConfig(context.Background(),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(attemptTimeout)),
		config.WithRetryer(NewRetryer),
		// The SDK's own logger writes plain text, and every line of the log must be JSON.
		config.WithLogger(logging.LoggerFunc(func(_ logging.Classification, format string, args ...any) {
			log.Warn("the AWS SDK reports", "detail", fmt.Sprintf(format, args...))
		})),
	)
	if err != nil {
		return Base{}, fmt.Errorf("load the AWS configuration: %w", err)
	}
	if err := telemetry.Trace(&cfg, log); err != nil {
		return Base{}, err
	}
	var env environment
	metrics := &telemetry.Metrics{Out: os.Stdout, Stack: env.Text("STACK_NAME"), Now: time.Now}
	return Base{AWS: cfg, Log: log, Metrics: metrics, Clock: clock.System{}, Transport: telemetry.TraceHTTP}, env.err
}

// NewRetryer returns the functions' policy for calls to AWS that fail.
func NewRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxBackoff, o.RateLimiter = maxBackoff, ratelimit.None
		o.Retryables = append(o.Retryables, retry.RetryableErrorCode{Codes: map[string]struct{}{
			"ScalingActivityInProgress": {}, "ResourceContention": {}, // The SDK does not know that these pass.
		}})
	})
}
