package selftest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/fis"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-fleet/drover/sandbox/rig"
	"github.com/drover-fleet/drover/shared/aws/fleet"
	"github.com/drover-fleet/drover/shared/selftest"
)

func TestTheSelfTest(t *testing.T) {
	admin := start(t)
	// The user's own pool and namespace have names like a run's.
	admin.expect(0, fmt.Sprintf(`drover pools apply --yes -f - <<'END'
{cluster: sandbox, tags: {team: shop}, pools: [{name: selftest-aaaaaaaa-spot, instanceTypes: [m7i.large], size: {max: 1}, nodeRole: %q}]}
END`, rig.NodeRole))
	admin.expect(0, "kubectl create namespace drover-selftest-aaaaaaaa")
	admin.expect(0, "kubectl create --validate=false -f - <<'END'\n"+admin.fromManual("yaml")+"END")
	policy := admin.fromManual("json")
	o, limited := admin.withPolicy("tester", policy), admin.withPolicy("limited", strings.Replace(policy, `"ec2:StopInstances", `, "", 1))
	before := admin.account()

	o.expect(1, "drover selftest", "+ the IAM role drover-selftest-", "Run the self-test?", "nothing was changed")
	rule := admin.rule("Spot Instance Interruption")
	events := eventbridge.NewFromConfig(admin.sandbox.AWS())
	_, err := events.DisableRule(t.Context(), &eventbridge.DisableRuleInput{Name: &rule})
	admin.must(err)
	o.expect(1, "drover selftest --yes", rule+": it is disabled", "aws events enable-rule", "the self-test failed: rules; nothing was created")
	_, err = events.EnableRule(t.Context(), &eventbridge.EnableRuleInput{Name: &rule})
	admin.must(err)

	// The runs are side by side, so each also shows that it leaves the others alone.
	var wg sync.WaitGroup
	for name, part := range map[string]func(*testing.T){
		"passes": func(t *testing.T) { o.in(t).passes() },
		"denied": func(t *testing.T) {
			limited.in(t).expect(1, "drover selftest sandbox --triggers stop --yes -o junit", `failures="1"`, "does not allow ec2:StopInstances", "removed 2 resources")
		},
		"interrupted": func(t *testing.T) {
			o.in(t).want(o.in(t).run("drover selftest --triggers retire --yes", syscall.SIGINT, ": playing "), 1, "interrupted", "removed 2 resources")
		},
		"killed": func(t *testing.T) {
			killed := o.in(t).run("drover selftest --triggers spot --yes", syscall.SIGKILL, ": playing ")
			id := regexp.MustCompile(`The run (\w+)`).FindStringSubmatch(o.in(t).want(killed, -1).stderr)[1]
			o.in(t).expect(0, "drover selftest --cleanup --yes --run "+id, "Removed 4 of 4 resources")
		},
	} {
		wg.Go(func() { t.Run(name, part) })
	}
	wg.Wait()

	o.expect(0, "drover selftest --cleanup --yes", "No self-test has left anything")
	if after := admin.account(); !slices.Equal(after, before) {
		t.Errorf("the account had:\n%s\nand has:\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
	}
	calls, err := admin.sandbox.Control().Calls(t.Context())
	admin.must(err)
	for _, c := range calls {
		if c.Refused != "" && (c.Caller != limited.key || c.Action != "StopInstances") {
			t.Errorf("%s:%s of %s was refused: %s", c.Service, c.Action, c.Caller, c.Refused)
		}
	}
}

func (o operator) passes() {
	var report selftest.Report
	o.decode(o.expect(0, "drover selftest --yes --timeout 8m -o json").stdout, &report)
	var passed []string
	for _, r := range report.Results {
		if r.Status == selftest.Pass {
			passed = append(passed, r.Name)
		}
		// Only a node that goes with no warning takes its pod down, and it may be dead before its cordon.
		abrupt := r.Name == "stop" || r.Name == "terminate"
		if r.InstanceID != "" && (r.OutageSeconds == nil || (*r.OutageSeconds > 0) != abrupt || (r.CordonSeconds == nil && !abrupt)) {
			o.Errorf("%s has the wrong measures", r.Name)
		}
	}
	wanted := selftest.TriggerNames()
	for _, a := range selftest.Assumptions() {
		wanted = append(wanted, a.Name)
	}
	for _, name := range wanted {
		if !slices.Contains(passed, name) {
			o.Errorf("%s did not pass", name)
		}
	}
}

// rule returns the name of the rule whose pattern has the text.
func (o operator) rule(text string) string {
	o.Helper()
	out, err := eventbridge.NewFromConfig(o.sandbox.AWS()).ListRules(o.Context(), &eventbridge.ListRulesInput{})
	o.must(err)
	for _, r := range out.Rules {
		if strings.Contains(aws.ToString(r.EventPattern), text) {
			return *r.Name
		}
	}
	o.Fatalf("no rule has %q", text)
	return ""
}

// account lists all that a run could leave behind or take away.
func (o operator) account() (all []string) {
	o.Helper()
	ctx, cfg := o.Context(), o.sandbox.AWS()
	all = append(all, o.expect(0, "drover pools get sandbox").stdout)
	groups, err := fleet.New(cfg).GroupNames(ctx)
	o.must(err)
	all = append(all, groups...)
	instances, err := ec2.NewFromConfig(cfg).DescribeInstances(ctx, &ec2.DescribeInstancesInput{})
	o.must(err)
	for _, r := range instances.Reservations {
		for _, i := range r.Instances {
			if i.State.Name != "terminated" {
				all = append(all, *i.InstanceId+" "+string(i.State.Name))
			}
		}
	}
	roles, err := iam.NewFromConfig(cfg).ListRoles(ctx, &iam.ListRolesInput{})
	o.must(err)
	for _, r := range roles.Roles {
		all = append(all, *r.Arn)
	}
	templates, err := fis.NewFromConfig(cfg).ListExperimentTemplates(ctx, &fis.ListExperimentTemplatesInput{})
	o.must(err)
	for _, t := range templates.ExperimentTemplates {
		all = append(all, *t.Id)
	}
	api, err := o.sandbox.Kubernetes()
	o.must(err)
	namespaces, err := api.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	o.must(err)
	for _, n := range namespaces.Items {
		all = append(all, "namespace "+n.Name)
	}
	nodes, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	o.must(err)
	for _, n := range nodes.Items {
		all = append(all, fmt.Sprint("node ", n.Name, n.Spec.Taints))
	}
	slices.Sort(all)
	return all
}
