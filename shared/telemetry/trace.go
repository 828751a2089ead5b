package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-xray-sdk-go/v2/instrumentation/awsv2"
	"github.com/aws/aws-xray-sdk-go/v2/strategy/ctxmissing"
	"github.com/aws/aws-xray-sdk-go/v2/xray"
	"github.com/aws/aws-xray-sdk-go/v2/xraylog"
)

// Trace makes every client built from cfg add a subsegment for each call. The
// parent segment is Lambda's, and a call without one is simply not traced.
func Trace(cfg *aws.Config, log *slog.Logger) error {
	xray.SetLogger(traceLog{log})
	if err := xray.Configure(xray.Config{ContextMissingStrategy: ctxmissing.NewDefaultIgnoreErrorStrategy()}); err != nil {
		return fmt.Errorf("configure X-Ray: %w", err)
	}
	awsv2.AWSV2Instrumentor(&cfg.APIOptions)
	return nil
}

// mostAnnotations is how many X-Ray indexes in one trace.
const mostAnnotations = 50

// TraceInstances makes the trace findable by annotation.instance. Each gets a
// subsegment that is sent at once, so that a function that times out is found too.
func TraceInstances(ctx context.Context, ids ...string) {
	for _, id := range ids[:min(len(ids), mostAnnotations)] {
		if _, seg := xray.BeginSubsegment(ctx, "Instance"); seg != nil {
			seg.Close(seg.AddAnnotation("instance", id))
		}
	}
}

// TraceHTTP adds a subsegment for each request. Headers, and so tokens, are not recorded.
func TraceHTTP(next http.RoundTripper) http.RoundTripper { return tracedTransport{next} }

type tracedTransport struct{ next http.RoundTripper }

func (t tracedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	_, seg := xray.BeginSubsegment(req.Context(), "Kubernetes")
	resp, err := t.next.RoundTrip(req)
	if seg == nil {
		return resp, err
	}
	seg.Lock()
	seg.Namespace = "remote"
	traced := seg.GetHTTP().GetRequest()
	traced.Method, traced.URL = req.Method, req.URL.Scheme+"://"+req.URL.Host+req.URL.Path
	seg.Unlock()
	if err == nil {
		xray.HttpCaptureResponse(seg, resp.StatusCode)
	}
	seg.Close(err)
	return resp, err
}

// traceLog keeps the SDK's plain text out of the JSON log.
type traceLog struct{ log *slog.Logger }

func (l traceLog) Log(level xraylog.LogLevel, msg fmt.Stringer) {
	if level >= xraylog.LogLevelWarn {
		l.log.Warn("x-ray", "detail", msg.String())
	}
}
