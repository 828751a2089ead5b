package telemetry_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-xray-sdk-go/v2/xray"

	"github.com/drover-fleet/drover/shared/telemetry"
)

func TestMetricsAreEmbeddedFormat(t *testing.T) {
	var out bytes.Buffer
	m := telemetry.Metrics{Out: &out, Stack: "drover", Now: func() time.Time { return time.UnixMilli(1798189130000) }}
	m.Count("EventsIgnored", 2, "Reason", "unmanaged")
	const want = `{"EventsIgnored":2,"Reason":"unmanaged","Stack":"drover","_aws":{"CloudWatchMetrics":[{"Dimensions":[["Stack","Reason"]],` +
		`"Metrics":[{"Name":"EventsIgnored","Unit":"Count"}],"Namespace":"Drover"}],"Timestamp":1798189130000}}` + "\n"
	if out.String() != want {
		t.Errorf("got  %swant %s", &out, want)
	}
}

func TestLogsAreJSONWithTheRequestID(t *testing.T) {
	var out bytes.Buffer
	ctx := lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{AwsRequestID: "r-1"})
	telemetry.NewLogger(&out).With("instance", "i-1").WarnContext(ctx, "two\nlines")
	var line map[string]string
	if err := json.Unmarshal(out.Bytes(), &line); err != nil || line["requestId"] != "r-1" || line["instance"] != "i-1" ||
		line["message"] != "two\nlines" || line["level"] != "WARN" || line["timestamp"] == "" {
		t.Errorf("line = %s, %v", &out, err)
	}
}

func TestCallsBecomeSubsegmentsOfLambdasTrace(t *testing.T) {
	daemon, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer daemon.Close()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	t.Setenv("AWS_XRAY_DAEMON_ADDRESS", daemon.LocalAddr().String())
	cfg := aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL}
	if err := telemetry.Trace(&cfg, slog.New(slog.DiscardHandler)); err != nil {
		t.Fatal(err)
	}
	call := func(ctx context.Context) {
		_, _ = sts.NewFromConfig(cfg).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/api/v1/nodes", nil)
		req.Header.Set("Authorization", "Bearer secret")
		if resp, err := telemetry.TraceHTTP(http.DefaultTransport).RoundTrip(req); err == nil {
			_ = resp.Body.Close()
		}
	}
	call(t.Context()) // With no trace, as at a cold start, nothing is sent and nothing panics.
	const trace = "1-5759e988-bd862e3fe1be46a994272793"
	call(context.WithValue(t.Context(), xray.LambdaTraceHeaderKey, "Root="+trace+";Parent=53995c3f42cd8ad8;Sampled=1")) //nolint:staticcheck // Lambda's own key.

	_ = daemon.SetReadDeadline(time.Now().Add(time.Minute))
	for _, want := range []string{`"operation":"GetCallerIdentity"`, `/api/v1/nodes`} {
		packet := make([]byte, 1<<16)
		n, _, err := daemon.ReadFrom(packet)
		if got := string(packet[:n]); err != nil || !strings.Contains(got, want) || !strings.Contains(got, trace) || strings.Contains(got, "secret") {
			t.Errorf("segment = %s, %v; want %s in the trace", got, err, want)
		}
	}
}
