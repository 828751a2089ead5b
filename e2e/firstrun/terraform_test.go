package firstrun

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-fleet/drover/deploy"
	"github.com/drover-fleet/drover/shared/aws/fleet"
	"github.com/drover-fleet/drover/shared/group"
	"github.com/drover-fleet/drover/shared/group/adoption"
	"github.com/drover-fleet/drover/shared/reconciler"
	"github.com/drover-fleet/drover/shared/retirement/record"
	"github.com/drover-fleet/drover/shared/store"
)

const launchTemplate = `resource "aws_launch_template" "nodes" {
  name          = "nodes"
  image_id      = "ami-0123456789abcdef0"
  instance_type = "m7i.large"
}
`

const nthHook = `resource "aws_autoscaling_lifecycle_hook" "nth" {
  autoscaling_group_name = aws_autoscaling_group.legacy.name
  name                   = "nth"
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  default_result         = "CONTINUE"
  heartbeat_timeout      = 600
}
`

func TestTerraformDeploysItAndOwnsItsGroups(t *testing.T) {
	u := newTerraformUser(t)
	for _, part := range []struct {
		name string
		run  func(*user)
	}{
		{"deploy", (*user).deployWithTheModule},
		{"adopt", (*user).adoptInCode},
		{"roles from the stack", (*user).takeRolesFromTheStack},
		{"apply in a surge", (*user).applyInASurge},
		{"apply without the tag and the hook", (*user).applyWithoutTagAndHook},
		{"destroy", (*user).destroy},
	} {
		if !t.Run(part.name, func(t *testing.T) { part.run(u.with(t)) }) {
			return
		}
	}
}

// One apply makes the stack, its access to the cluster and the groups.
func (u *user) deployWithTheModule() {
	u.follow(0, `tar -xzf "drover-$PLATFORM.tar.gz" && tar -xzf drover-stack.tar.gz`)
	u.follow(0, `aws s3 mb "s3://$BUCKET"`)
	u.expect(0, "tofu fmt -check -diff drover-stack/terraform")
	manual, err := os.ReadFile("../../docs/deploy.md")
	u.must(err)
	u.write("drover.tf", string(regexp.MustCompile("(?s)```hcl\n(.*?)```").FindSubmatch(manual)[1]))
	u.follow(0, `drover connect "$CLUSTER" --print terraform --module drover > connect.tf`)
	u.write("nodes.tf", launchTemplate)
	u.writeGroup("web", 1, mixed, "")
	u.writeGroup("batch", 0, mixed, "")
	u.writeGroup("legacy", 1, plain+tagBlock(adoption.NTHTag, ""), nthHook)
	u.createGroup("outside", 1, map[string]string{})
	u.follow(0, "tofu init")
	u.applyChanges()
	u.wantEmptyPlan("after the first apply")
	if entries := u.entries(); len(entries) != len(deploy.Groups) || !slices.Contains(entries, u.output("NodeRetirerRoleArn")) {
		u.Errorf("the access entries are %q", entries)
	}
	u.wantStartFirstObjects(len(deploy.StartFirstObjects()))
	u.expect(0, `drover connect "$CLUSTER" --plan`, "RBAC of cluster sandbox: nothing to change", "Access entries of cluster sandbox: nothing to change")
}

// Each group follows the steps that are printed for it.
func (u *user) adoptInCode() {
	var afterwards []string
	for name, size := range map[string]int{"web": 1, "batch": 0} {
		blocks, resources, command := u.printed(name, "")
		u.writeGroup(name, size, mixed+blocks, resources)
		afterwards = append(afterwards, command)
	}
	u.expect(0, "drover adopt outside --print terraform > outside.tf")

	blocks, resources, swap := u.printed("legacy", "--from-nth")
	u.writeGroup("legacy", 1, plain+blocks, resources)
	u.expect(0, swap, "- lifecycle hook nth")
	swapped := u.group("legacy")
	u.applyChanges("aws_autoscaling_group.legacy")
	if g := u.group("legacy"); !reflect.DeepEqual(g, swapped) || g.HasTag(adoption.NTHTag) || !g.Instances[0].Tags.Managed() {
		u.Errorf("the apply made\n%+v of\n%+v", g, swapped)
	}

	for _, command := range append(afterwards, "drover adopt outside") {
		u.expect(0, command)
	}
	u.wantEmptyPlan("once the groups are adopted")
	u.healthy()
}

// Whoever deploys with SAM gets the same resources, whether they look the roles up or have the ARNs that the release printed.
func (u *user) takeRolesFromTheStack() {
	before := u.read("connect.tf")
	u.expect(0, `drover connect "$CLUSTER" --print terraform > connect.tf`)
	if code := u.read("connect.tf"); strings.Contains(code, "arn:") {
		u.Errorf("an ARN is written out in:\n%s", code)
	}
	u.wantEmptyPlan("with the roles from a data source")
	for output := range deploy.Groups {
		u.edit("connect.tf", `data\.\S+\["`+output+`"\]`, `"`+u.output(output)+`"`)
	}
	u.wantEmptyPlan("with the roles' ARNs")
	u.write("connect.tf", before)
}

func (u *user) table() *store.Store { return store.New(u.sandbox.AWS(), u.output("TableName")) }

func (u *user) sizes(name string) string {
	u.Helper()
	g, err := fleet.New(u.sandbox.AWS()).Group(u.Context(), name)
	u.must(err)
	return fmt.Sprintf("desired %d, max %d, members %d, base %d, AZRebalance suspended %t", g.Desired, g.Max, len(g.Members), g.Mix.OnDemandBase, g.Suspends(group.AZRebalance))
}

const (
	atRest = "desired 1, max 1, members 1, base 0, AZRebalance suspended false"
	surged = "desired 2, max 2, members 2, base 0, AZRebalance suspended true"
)

func (u *user) awaitSizes(name, want string) {
	u.Helper()
	u.await(func() error {
		if got := u.sizes(name); got != want {
			return fmt.Errorf("group %s has %s, want %s", name, got, want)
		}
		return nil
	})
}

func (u *user) awaitRecord(id string, done func(record.Record) bool) {
	u.Helper()
	u.await(func() error {
		_, r, err := u.table().Load(u.Context(), id)
		if !done(r) {
			return errors.Join(err, fmt.Errorf("the retirement is at %+v", r))
		}
		return nil
	})
}

func reached(stage record.Stage) func(record.Record) bool {
	return func(r record.Record) bool {
		return slices.ContainsFunc(r.Timeline, func(m record.Moment) bool { return m.Stage == stage })
	}
}

// holdInASurge retires web's one member, and returns it in mid-drain. A pod holds it there until letGo.
func (u *user) holdInASurge() group.Instance {
	u.Helper()
	u.settled("web")
	member := u.group("web").Instances[0]
	u.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: slow, labels: {app: slow}, annotations: {sandbox.drover/ignore-sigterm: "true"}},
  spec: {nodeName: %s, terminationGracePeriodSeconds: 3000, containers: [{name: c, image: pause}]}}`, member.PrivateDNS))
	u.awaitPod("slow")
	u.expect(0, "drover retire "+member.ID)
	u.awaitRecord(member.ID, reached(record.Cordoned))
	u.awaitSizes("web", surged)
	return member
}

func (u *user) letGo() { u.expect(0, "kubectl delete pod slow --force --grace-period 0") }

// The apply changes the surged group, a group that has fallen back, and the stack's code and parameters.
func (u *user) applyInASurge() {
	u.apply(deployment("shop", "web", "any", ""))
	u.awaitPod("shop")
	old := u.holdInASurge()
	u.must(fleet.New(u.sandbox.AWS()).SetOnDemandBase(u.Context(), "batch", 2))
	u.wantEmptyPlan("in a surge and a fallback")
	u.wantEachIgnoredAttributeToMatter()

	members := u.group("web").Instances
	for _, file := range []string{"web.tf", "batch.tf"} {
		u.edit(file, `override \{.*\}`, "$0\n      override { instance_type = \"m6i.large\" }")
	}
	u.edit("drover.tf", `Budget = "10%"`, "")
	u.repack("drover-stack/functions/events.zip")
	u.applyChanges("aws_eks_access_entry", "aws_sns_topic_subscription", "kubernetes_manifest")
	if web, batch := u.sizes("web"), u.sizes("batch"); web != surged || !strings.Contains(batch, "base 2") || !reflect.DeepEqual(u.group("web").Instances, members) {
		u.Errorf("after the apply, web has %s, and batch has %s", web, batch)
	}
	if stack, err := u.sandbox.Stack(u.Context()); err != nil || stack.Parameters["Budget"] != "1" {
		u.Errorf("a parameter that was removed lacks its default: %v, %v", stack.Parameters, err)
	}

	u.letGo()
	u.awaitRecord(old.ID, func(r record.Record) bool { return r.Outcome == record.Removed })
	u.awaitSizes("web", atRest)
	u.wantEmptyPlan("after the retirement")
	left := u.group("web").Instances[0]
	if !slices.ContainsFunc(members, func(i group.Instance) bool { return i.ID == left.ID }) || u.awaitPod("shop") != left.PrivateDNS {
		u.Errorf("the workload is not on the one replacement: %s is left of %+v", left.ID, members)
	}
	u.wantNoOutage(old.ID)
}

func (u *user) wantEachIgnoredAttributeToMatter() {
	for _, file := range []string{"web.tf", "batch.tf"} {
		defer u.write(file, u.read(file))
		u.edit(file, `(?s)ignore_changes = \[.*?\n    \]`, "")
	}
	plan := u.plan()
	for _, undone := range []string{`desired_capacity += 2 -> 1`, `max_size += 2 -> 1`, `- "AZRebalance"`, `on_demand_base_capacity += 2 -> 0`} {
		if !regexp.MustCompile(undone).MatchString(plan) {
			u.Errorf("without ignore_changes, want %s in:\n%s", undone, plan)
		}
	}
}

// repack gives a function's zip another checksum, as an upgrade would.
func (u *user) repack(name string) {
	old := u.read(name)
	from, err := zip.NewReader(strings.NewReader(old), int64(len(old)))
	u.must(err)
	var packed bytes.Buffer
	to := zip.NewWriter(&packed)
	u.must(errors.Join(to.Copy(from.File[0]), to.SetComment("upgraded"), to.Close()))
	u.write(name, packed.String())
}

func (u *user) wantNoOutage(id string) {
	u.Helper()
	_, r, err := u.table().Load(u.Context(), id)
	u.must(err)
	var seen bool
	for _, cost := range r.Workloads.Costs() {
		seen = seen || (cost.Name == "shop" && cost.OutageSeconds == 0 && cost.LowestReady == 1)
	}
	if !seen {
		u.Errorf("the retirement has cost %+v", r.Workloads.Costs())
	}
}

func (u *user) awaitAlerts(want ...string) {
	u.Helper()
	u.await(func() error {
		report, err := u.table().Report(u.Context())
		var got []string
		for _, a := range report.Alerts {
			got = append(got, a.Kind)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return errors.Join(err, fmt.Errorf("the alerts are %+v, want %q", report.Alerts, want))
		}
		return err
	})
}

// Someone applies the code from before the adoption in a surge, and then the right code again.
func (u *user) applyWithoutTagAndHook() {
	old, adopted := u.holdInASurge(), u.read("web.tf")
	u.edit("web.tf", `(?s)  tag \{\s+key += "drover:managed".*?\}`, "")
	u.edit("web.tf", `(?ms)^resource "aws_autoscaling_lifecycle_hook".*?^\}`, "")
	u.applyChanges()
	u.awaitAlerts(reconciler.HookRemoved, reconciler.SurgeLeft, reconciler.TagRemoved)
	u.expect(0, "drover status", "desired capacity 2 in place of 1, maximum 2 in place of 1, AZRebalance suspended")
	u.expect(0, "drover history "+old.ID, string(record.SurgeLeft))
	if faults := u.faults(); faults["warn surge web"] == "" || faults["fail group web"] != "drover adopt web" {
		u.Errorf("doctor finds %q", faults)
	}
	u.expect(0, "drover adopt web --undo --plan", "take back what retirements have left")
	u.expect(0, "drover retire --cancel "+old.ID)
	u.letGo()

	u.write("web.tf", adopted)
	u.applyChanges()
	u.awaitAlerts()
	u.awaitSizes("web", atRest)
	u.awaitRecord(old.ID, reached(record.SurgeReturned))
	if on := u.awaitPod("shop"); on != old.PrivateDNS {
		u.Errorf("the workload is on %s, not on the member that stays", on)
	}
	u.wantEmptyPlan("once the surge is handed back")
}

func (u *user) destroy() {
	u.must(u.kube.AppsV1().Deployments("default").Delete(u.Context(), "shop", metav1.DeleteOptions{}))
	u.follow(0, "drover uninstall")
	u.expect(0, "tofu destroy -concise -auto-approve")
	if _, err := u.sandbox.Stack(u.Context()); err == nil || len(u.entries()) > 0 || u.expect(0, `aws s3api list-objects-v2 --bucket "$BUCKET" --output text --query Contents`) != "None\n" {
		u.Error("the stack, an access entry or an object is left")
	}
}
