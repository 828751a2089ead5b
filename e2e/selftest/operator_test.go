// Package selftest runs drover selftest in a sandbox of its own, since it disables one of the stack's rules.
// The operator has only the permissions that docs/permissions.md gives.
package selftest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/drover-fleet/drover/sandbox/model"
	"github.com/drover-fleet/drover/sandbox/rig"
	"github.com/drover-fleet/drover/shared/kube"
)

// waitLimit is far more than any command takes, so that a busy machine does not fail the test.
const waitLimit = 10 * time.Minute

// operator runs commands in the sandbox. With no key it is the administrator.
type operator struct {
	*testing.T
	sandbox rig.Sandbox
	key     string
}

func start(t *testing.T) operator {
	o := operator{T: t}
	project, err := filepath.Abs("../..")
	o.must(err)
	dir, err := os.MkdirTemp("", "drover-selftest-")
	o.must(err)
	// With real schedules, no sweep makes up for an event that was lost.
	r, err := rig.Start(t.Context(), rig.Options{Project: project, Dir: dir, Nodes: 1, RealSchedules: true, Say: func(string) {}})
	o.must(err)
	t.Cleanup(func() {
		if r.Close(); t.Failed() {
			t.Log("the sandbox's files are in", dir)
		} else {
			_ = os.RemoveAll(dir)
		}
	})
	o.sandbox = r.Sandbox
	return o
}

func (o operator) must(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o operator) in(t *testing.T) operator {
	o.T = t
	return o
}

// fromManual returns the block of that language in the manual's section on the self-test.
func (o operator) fromManual(language string) string {
	o.Helper()
	page, err := os.ReadFile(filepath.Join(o.sandbox.Project, "docs", "permissions.md"))
	block := regexp.MustCompile("(?s)## The self-test\n.*?```" + language + "\n(.*?)```").FindSubmatch(page)
	if block == nil {
		o.Fatalf("docs/permissions.md has no %s for the self-test (%v)", language, err)
	}
	return string(block[1])
}

// withPolicy returns an operator who has the stack's policy for operators, that policy, and the manual's rights in the cluster.
func (o operator) withPolicy(name, policy string) operator {
	o.Helper()
	deployed, err := o.sandbox.Stack(o.Context())
	o.must(err)
	key, err := o.sandbox.RoleWith(o.Context(), name, deployed.Outputs["OperatorPolicyArn"])
	o.must(err)
	_, err = iam.NewFromConfig(o.sandbox.AWS()).PutRolePolicy(o.Context(), &iam.PutRolePolicyInput{RoleName: &name, PolicyName: new("selftest"), PolicyDocument: &policy})
	o.must(err)
	o.must(kube.NewEntries(o.sandbox.AWS()).Grant(o.Context(), rig.ClusterName, "arn:aws:iam::"+model.Account+":role/"+name, []string{"drover-selftest"}))
	o.key = key
	return o
}

// result is a command's exit code and output.
type result struct {
	code           int
	stdout, stderr string
}

// run runs a line. It sends the signal, unless that is zero, at the line of progress after the one with the text.
func (o operator) run(line string, signal syscall.Signal, text string) result {
	o.Helper()
	var stdout, stderr bytes.Buffer
	cmd := o.sandbox.Command("/bin/sh", "-c", "exec "+line)
	cmd.Stdout = &stdout
	if cmd.Env = append(cmd.Env, "PATH="+filepath.Join(o.sandbox.Project, "bin")+":"+o.sandbox.BinDir()); o.key != "" {
		cmd.Env = append(cmd.Env, "AWS_ACCESS_KEY_ID="+o.key)
	}
	pipe, err := cmd.StderrPipe()
	o.must(err)
	o.must(cmd.Start())
	began := time.Now()
	ctx, cancel := context.WithTimeout(o.Context(), waitLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		if signal != 0 && strings.Contains(stderr.String(), text) {
			_, signal = cmd.Process.Signal(signal), 0 // The exit code says whether it came in time.
		}
		fmt.Fprintln(&stderr, lines.Text())
	}
	_ = cmd.Wait() // The exit code says how it ended.
	o.Logf("$ %s  (%s)\n%s%s", line, time.Since(began).Round(time.Second), &stderr, &stdout)
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// expect runs a line, and wants that exit code and each text in what it prints.
func (o operator) expect(code int, line string, texts ...string) result {
	o.Helper()
	return o.want(o.run(line, 0, ""), code, texts...)
}

func (o operator) want(r result, code int, texts ...string) result {
	o.Helper()
	if r.code != code {
		o.Fatalf("exit %d, want %d", r.code, code)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			o.Errorf("the output lacks %q", text)
		}
	}
	return r
}

func (o operator) decode(printed string, into any) {
	o.Helper()
	o.must(json.Unmarshal([]byte(printed), into))
}
