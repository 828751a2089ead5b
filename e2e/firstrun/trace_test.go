package firstrun

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
)

type segment struct {
	ID, Name    string
	TraceID     string `json:"trace_id"`
	ParentID    string `json:"parent_id"`
	Annotations map[string]string
	AWS         struct{ Operation string }
}

// start is a call of StartExecution.
type start struct{ header, input string }

// trace runs the bundle's handler and retirer as Lambda would with tracing on,
// which its emulator cannot. Step Functions' part is to carry the header of
// StartExecution to the function of each task.
func (u *user) trace() {
	id := u.group("traced").Instances[0].ID
	gateway, err := url.Parse(u.sandbox.Endpoint)
	u.must(err)
	var started atomic.Pointer[start]
	proxy := httputil.NewSingleHostReverseProxy(gateway)
	aws := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".StartExecution") {
			body, _ := io.ReadAll(r.Body)
			var call struct{ Input string }
			_ = json.Unmarshal(body, &call)
			started.CompareAndSwap(nil, &start{r.Header.Get("X-Amzn-Trace-Id"), call.Input})
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		proxy.ServeHTTP(w, r)
	}))
	defer aws.Close()

	const trace = "1-6b2f0a10-0123456789abcdef01234567"
	handled := u.invokeTraced("InterruptionHandler", aws.URL, "Root="+trace+";Parent=0123456789abcdef;Sampled=1", string(ec2Event(spotWarning, id)))
	execution := started.Load()
	if execution == nil {
		u.Fatal("no execution was started")
	}
	passed := u.invokeTraced("NodeRetirer", aws.URL, execution.header, execution.input)

	for function, segments := range map[string][]segment{"handler": handled, "retirer": passed} {
		annotated, names := false, map[string]bool{}
		for _, s := range segments {
			annotated, names[s.Name] = annotated || s.Annotations["instance"] == id, true
			if s.TraceID != trace {
				u.Errorf("the %s's segment %+v is in another trace", function, s)
			}
			if s.AWS.Operation == "StartExecution" && strings.Contains(execution.header, "Parent="+s.ID) {
				names["the execution's parent"] = true
			}
		}
		if !annotated || !names["DynamoDB"] || (function == "handler" && (!names["Kubernetes"] || !names["the execution's parent"])) {
			u.Errorf("the %s sent %v; annotated with the instance: %t", function, names, annotated)
		}
	}
	u.settled("traced")
}

// invokeTraced serves one invocation over Lambda's runtime API, and returns what reached the X-Ray daemon.
func (u *user) invokeTraced(function, endpoint, header, payload string) []segment {
	daemon, err := net.ListenPacket("udp", "127.0.0.1:0")
	u.must(err)
	defer daemon.Close()
	received := make(chan []segment)
	go func() { received <- readSegments(daemon) }()

	var served atomic.Bool
	answered := make(chan string, 1)
	runtime := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost:
			body, _ := io.ReadAll(r.Body)
			answered <- r.URL.Path + " " + string(body)
			w.WriteHeader(http.StatusAccepted)
		case served.Swap(true):
			<-r.Context().Done()
		default:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", "traced")
			w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(time.Now().Add(waitLimit).UnixMilli(), 10))
			w.Header().Set("Lambda-Runtime-Trace-Id", header)
			_, _ = io.WriteString(w, payload)
		}
	}))
	defer runtime.Close()

	deployed, err := lambda.NewFromConfig(u.sandbox.AWS()).GetFunction(u.Context(), &lambda.GetFunctionInput{FunctionName: new(u.output(function + "Name"))})
	u.must(err)
	program, _, _ := strings.Cut(*deployed.Configuration.Handler, ".")
	cmd := u.sandbox.Command(u.unzip(program))
	cmd.Env = append(cmd.Env, "_HANDLER="+*deployed.Configuration.Handler)
	for name, value := range deployed.Configuration.Environment.Variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, "AWS_ENDPOINT_URL="+endpoint, "AWS_LAMBDA_RUNTIME_API="+runtime.Listener.Addr().String(), "AWS_XRAY_DAEMON_ADDRESS="+daemon.LocalAddr().String())
	u.must(cmd.Start())
	var answer string
	select {
	case answer = <-answered:
	case <-time.After(waitLimit):
	}
	_, _ = cmd.Process.Kill(), cmd.Wait()
	u.check(daemon.WriteTo([]byte("end"), daemon.LocalAddr()))
	segments := <-received
	if !strings.Contains(answer, "/response ") {
		u.Fatalf("%s answered %q", function, answer)
	}
	return segments
}

// readSegments reads until a packet that is not a segment.
func readSegments(daemon net.PacketConn) (segments []segment) {
	for packet := make([]byte, 1<<16); ; {
		n, _, err := daemon.ReadFrom(packet)
		_, document, _ := bytes.Cut(packet[:n], []byte("\n"))
		var s segment
		if err != nil || json.Unmarshal(document, &s) != nil {
			return segments
		}
		segments = append(segments, s)
	}
}

func (u *user) unzip(name string) string {
	archive, err := zip.OpenReader(filepath.Join(u.home, "drover-stack", "functions", name+".zip"))
	u.must(err)
	defer archive.Close()
	program, err := fs.ReadFile(archive, "bootstrap")
	path := filepath.Join(u.home, name)
	// A fork of this process may inherit the open file, so it is run as a copy that a child has made.
	u.must(errors.Join(err, os.WriteFile(path+".bytes", program, archive.File[0].Mode())))
	u.must(u.sandbox.Command("cp", path+".bytes", path).Run())
	return path
}
