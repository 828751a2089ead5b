package operations

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/drover-fleet/drover/functions/internal/wire"
	"github.com/drover-fleet/drover/shared/clock"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/store"
	"github.com/drover-fleet/drover/shared/telemetry"
)

// network counts the requests that reach it, and answers each with an empty object.
type network struct{ requests int }

func (n *network) RoundTrip(*http.Request) (*http.Response, error) {
	n.requests++
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func (n *network) base() wire.Base {
	cfg := aws.Config{Region: "us-east-1", HTTPClient: &http.Client{Transport: n}, RetryMaxAttempts: 1}
	return wire.Base{
		AWS: cfg, Log: slog.New(slog.DiscardHandler), Clock: clock.System{}, Metrics: &telemetry.Metrics{Out: io.Discard, Now: time.Now},
		Transport: func(next http.RoundTripper) http.RoundTripper { return next }, Table: store.New(cfg, "table"),
	}
}

func TestTheReadOnlyAliasRefusesEveryChangingRequest(t *testing.T) {
	var net network
	b := net.base()
	h := Reconciler(&b)
	const function = "arn:aws:lambda:us-east-1:123456789012:function:drover-Reconciler-X"
	invoke := func(arn, payload string) (reply string, refused bool) {
		out, err := h.Invoke(lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{InvokedFunctionArn: arn}), []byte(payload))
		failure, _ := errors.AsType[messages.InvokeResponse_Error](err)
		return string(out), failure.Type == "Refused"
	}
	for _, payload := range []string{
		`{}`, `{"action": "sweep"}`, `{"action": "fallback", "group": "web"}`, `{"action": "roll", "group": "web", "verb": "start"}`,
		`{"action": "drill", "instanceId": "i-0123456789abcdef0"}`, `{"action": "check", "Action": "drill"}`,
		`{"action": "retire", "target": "i-0123456789abcdef0", "verb": "start"}`, `{"action": "retire", "target": "i-0123456789abcdef0", "verb": "cancel"}`,
	} {
		if _, refused := invoke(function+":read-only", payload); !refused || net.requests > 0 {
			t.Errorf("%s: refused = %v, after %d requests", payload, refused, net.requests)
		}
	}
	for _, arn := range []string{function + ":read-only", function} { // A released CLI reads through the function itself.
		if reply, _ := invoke(arn, `{"action": "check"}`); !strings.Contains(reply, `"workloads"`) {
			t.Errorf("check through %s gave %q", arn, reply)
		}
	}
}

func TestTheClientsOfAReadRefuseChanges(t *testing.T) {
	var net network
	b := net.base()
	reader := readOnly(&b)
	if err := reader.Table.PutPause(t.Context(), group.Pause{}); err == nil || net.requests > 0 {
		t.Errorf("a write to the table: error = %v, after %d requests", err, net.requests)
	}
	if _, err := reader.Table.Pauses(t.Context()); err != nil {
		t.Errorf("a read of the table: %v", err)
	}
	if err := b.Table.PutPause(t.Context(), group.Pause{}); err != nil {
		t.Errorf("a write by the function's own client: %v", err)
	}
	for request, allowed := range map[string]bool{
		"GET /api/v1/nodes": true, "POST " + accessReviews: true,
		"PATCH /api/v1/nodes/a": false, "DELETE /api/v1/nodes/a": false, "POST /api/v1/namespaces/a/pods/b/eviction": false,
	} {
		method, path, _ := strings.Cut(request, " ")
		resp, err := reader.Transport(&net).RoundTrip(httptest.NewRequestWithContext(t.Context(), method, path, nil))
		if err == nil {
			_ = resp.Body.Close()
		}
		if (err == nil) != allowed {
			t.Errorf("%s: error = %v", request, err)
		}
	}
}
