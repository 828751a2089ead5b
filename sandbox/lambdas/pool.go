package lambdas

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/drover-fleet/drover/sandbox/model"
	"github.com/drover-fleet/drover/sandbox/proc"
)

// result is what an invocation returned.
type result struct {
	payload []byte
	failed  bool
	// killed means that Kill ended it.
	killed bool
}

func failure(errorType, message string) result {
	payload, _ := json.Marshal(map[string]string{"errorType": errorType, "errorMessage": message}) // Only strings.
	return result{payload: payload, failed: true}
}

// environment is one emulator with one copy of a function. Two invocations at
// once would crash it.
type environment struct {
	process *proc.Process
	address string
}

// pool holds the environments of one version of a function.
type pool struct {
	service  *Service
	function function
	dir      string
	broken   error

	mu     sync.Mutex
	idle   []*environment
	closed bool
}

func (p *pool) take(ctx context.Context) (*environment, error) {
	p.mu.Lock()
	if n := len(p.idle) - 1; n >= 0 {
		env := p.idle[n]
		p.idle = p.idle[:n]
		p.mu.Unlock()
		return env, nil
	}
	p.mu.Unlock()
	return p.start(ctx)
}

func (p *pool) release(env *environment, reusable bool) {
	p.mu.Lock()
	if reusable = reusable && !p.closed; reusable {
		p.idle = append(p.idle, env)
	}
	p.mu.Unlock()
	if !reusable {
		env.process.Stop()
	}
}

// close stops the idle environments now, and the busy ones when they finish.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.stopIdle()
}

func (p *pool) stopIdle() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	var wg sync.WaitGroup
	for _, env := range idle {
		wg.Go(env.process.Stop)
	}
	wg.Wait()
}

func (p *pool) start(ctx context.Context) (*environment, error) {
	addresses, err := proc.FreeAddresses(2)
	if err != nil {
		return nil, err
	}
	f, s := p.function, p.service
	// Without both addresses the emulator would listen on every interface.
	cmd := exec.Command(s.RIE, "--log-level", "error", "--runtime-interface-emulator-address", addresses[0],
		"--runtime-api-address", addresses[1], filepath.Join(p.dir, "bootstrap"))
	cmd.Dir = p.dir
	for name, value := range f.Environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	credentials := s.Identities.Credentials(f.Role)
	cmd.Env = append(cmd.Env,
		"AWS_ENDPOINT_URL="+s.Gateway, "AWS_EC2_METADATA_DISABLED=true", "AWS_REGION="+model.Region, "AWS_DEFAULT_REGION="+model.Region,
		"AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
		"AWS_ACCESS_KEY_ID="+credentials.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+credentials.SecretAccessKey, "AWS_SESSION_TOKEN="+credentials.SessionToken,
		"AWS_LAMBDA_FUNCTION_HANDLER="+f.Handler,
		// The emulator makes the invoked ARN from this name, so an alias has environments of its own.
		"AWS_LAMBDA_FUNCTION_NAME="+f.invokedAs, "AWS_LAMBDA_FUNCTION_TIMEOUT="+strconv.Itoa(f.Timeout), "AWS_LAMBDA_FUNCTION_MEMORY_SIZE="+strconv.Itoa(f.Memory),
	)
	process, err := proc.Start(cmd, filepath.Join(s.LogDir, f.Name+".log"))
	if err != nil {
		return nil, err
	}
	if err := process.AwaitPort(ctx, addresses[0]); err != nil {
		process.Stop()
		return nil, err
	}
	return &environment{process: process, address: addresses[0]}, nil
}

// invoke runs the function once. An error is the sandbox's own, not the function's.
func (p *pool) invoke(ctx context.Context, requestID string, payload []byte) (result, error) {
	if p.broken != nil {
		return failure("Runtime.InvalidEntrypoint", p.broken.Error()), nil //nolint:nilerr // The function fails, not the sandbox.
	}
	env, err := p.take(ctx)
	if err != nil {
		return result{}, err
	}
	run := &running{function: p.function.Name, payload: payload, process: env.process}
	p.service.busy.Store(run, nil)
	r, reusable, err := env.invoke(ctx, requestID, payload)
	if _, notKilled := p.service.busy.LoadAndDelete(run); !notKilled {
		r, reusable = failure("Runtime.ExitError", "Runtime exited with error: signal: killed"), false
		r.killed = true
	}
	p.release(env, reusable)
	return r, err
}

// invoke reads the outcome from the reply's body, as the emulator sets no header.
func (e *environment) invoke(ctx context.Context, requestID string, payload []byte) (r result, reusable bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+e.address+"/2015-03-31/functions/function/invocations", bytes.NewReader(payload))
	if err != nil {
		return result{}, true, err
	}
	req.Header.Set("X-Amzn-RequestId", requestID)
	status, body, err := send(req)
	var reported struct{ ErrorType, ErrorMessage string }
	isError := json.Unmarshal(body, &reported) == nil && reported.ErrorType != "" && reported.ErrorMessage != ""
	switch {
	case ctx.Err() != nil:
		return result{}, false, errors.Join(ctx.Err(), err)
	case bytes.HasPrefix(body, []byte("Task timed out")):
		return failure("Sandbox.Timedout", string(body)), false, nil
	case isError:
		return result{payload: body, failed: true}, status == http.StatusOK, nil
	case err != nil || status != http.StatusOK:
		return failure("Runtime.ExitError", "Runtime exited without providing a reason"), false, nil //nolint:nilerr // The function has crashed.
	default:
		return result{payload: body}, true, nil
	}
}
