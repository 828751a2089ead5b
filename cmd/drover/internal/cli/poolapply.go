package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-fleet/drover/shared/aws/sdk"
	"github.com/drover-fleet/drover/shared/aws/workflow"
	"github.com/drover-fleet/drover/shared/node/workload"
	"github.com/drover-fleet/drover/shared/pool"
	"github.com/drover-fleet/drover/shared/pool/change"
	"github.com/drover-fleet/drover/shared/textfile"
)

// maxSavedPlan bounds a saved plan, which also has its diff.
const maxSavedPlan = 8 << 20

// applied is the JSON of drover pools apply.
type applied struct {
	Cluster string `json:"cluster"`
	// Change is empty if there was nothing to do.
	Change  string        `json:"change"`
	Status  change.Status `json:"status"`
	Message string        `json:"message"`
	Pools   []poolResult  `json:"pools"`
	// Delays lists the pools whose nodes wait for a window.
	Delays []change.Delay `json:"delays,omitempty"`
}

// poolResult is how a pool's latest job stands. Outcome is empty until it has ended.
type poolResult struct {
	Name     string         `json:"name"`
	Action   pool.Action    `json:"action"`
	Phase    change.Phase   `json:"phase"`
	Waiting  string         `json:"waiting"`
	Outcome  change.Outcome `json:"outcome"`
	Failure  string         `json:"failure"`
	Replaced int            `json:"replaced"`
	// Workloads says what a delete or a move has cost each workload.
	Workloads []workload.Cost `json:"workloads"`
}

func resultOf(j change.Job) poolResult {
	return poolResult{Name: j.Pool, Action: j.Action, Phase: j.Phase, Waiting: j.Waiting, Outcome: j.Outcome, Failure: j.Failure, Replaced: j.Replaced, Workloads: j.Workloads.Costs()}
}

func (r poolResult) String() string {
	if r.Outcome != "" {
		return fmt.Sprintf("%s %s", r.Action, r.Outcome)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s, waiting for %s", r.Phase, r.Waiting), ", waiting for ")
}

func (a *app) poolsApplyCommand() *cobra.Command {
	var path, saved string
	var options pool.Options
	var follow *following
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Make a cluster's pools what a file says",
		Long: "Apply shows the plan, asks, and has Drover's stack carry it out. Ctrl-C and --timeout only stop the waiting:\n" +
			"the change goes on, and drover pools cancel ends it. It exits with 0 only if every pool succeeded.",
		Example: "  drover pools apply -f pools.yaml\n  drover pools apply -f pools.yaml --prune --yes\n  drover pools apply --plan plan.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var plan pool.Plan
			var err error
			switch {
			case saved == "":
				plan, err = a.planPools(cmd.Context(), path, options)
			case path != "" || options != (pool.Options{}):
				err = badInput("--plan takes neither a file nor the options of a plan, which it already holds")
			default:
				plan, err = a.savedPlan(cmd.Context(), saved)
			}
			if err != nil {
				return err
			}
			return a.applyPools(cmd.Context(), plan, "Apply this plan?", follow)
		},
	}
	planFlags(cmd, &path, &options)
	cmd.Flags().StringVar(&saved, "plan", "", "apply what drover pools plan -o json printed, unless the pools have changed since")
	follow = a.changeFlags(cmd)
	return cmd
}

func (a *app) savedPlan(ctx context.Context, path string) (plan pool.Plan, _ error) {
	text, err := textfile.Read(path, a.stdin, maxSavedPlan)
	if err == nil {
		err = json.Unmarshal(text, &plan)
	}
	if err == nil {
		err = plan.Check().Err()
	}
	if err != nil {
		return plan, badInput("--plan: expected what drover pools plan -o json prints: %w", err)
	}
	return plan, a.connect(ctx)
}

// following is the flags of a command that starts a change and waits for it.
type following struct {
	waiting
	detach, now bool
}

func (a *app) changeFlags(cmd *cobra.Command) *following {
	f := &following{}
	cmd.Flags().BoolVar(&f.detach, "no-wait", false, "return once the change has begun")
	cmd.Flags().BoolVar(&f.now, "now", false, "do not wait for a group's window")
	durationFlag(cmd, &f.timeout, "timeout", 0, "stop waiting and fail after this long, such as 30m; the change goes on (default: no limit)")
	cmd.MarkFlagsMutuallyExclusive("no-wait", "timeout")
	a.reasonFlag(cmd)
	a.yesFlag(cmd)
	return f
}

func (a *app) applyPools(ctx context.Context, plan pool.Plan, question string, f *following) error {
	status, upToDate, err := a.stack.CheckApply(ctx, plan)
	if err != nil {
		return err
	}
	a.preview(func(w io.Writer) { writePoolPlan(w, plan) })
	if upToDate {
		if status != change.Warning {
			return a.print(applied{Cluster: plan.Cluster, Status: status, Pools: []poolResult{}}, func(io.Writer) {})
		}
		question = "The cluster's last change did not succeed. Clear its status WARNING?"
	}
	_, err = a.runChange(ctx, change.Input{Plan: plan}, question, f)
	return err
}

// runChange asks, starts the change, follows it and prints its result.
func (a *app) runChange(ctx context.Context, in change.Input, question string, f *following) (applied, error) {
	result := applied{Cluster: in.Cluster, Pools: []poolResult{}}
	in.Options.Now = in.Options.Now || f.now
	var err error
	if result.Delays, err = change.Delays(ctx, a.stack.Fleet, in, time.Now()); err != nil {
		return result, err
	}
	for _, d := range result.Delays {
		a.note(d.String())
	}
	in.Plan = in.Work()
	if err := a.confirm(ctx, question); err != nil {
		return result, err
	}
	in.By, result.Change = a.requester(ctx), fmt.Sprintf("%s-%s", time.Now().UTC().Format("20060102-150405"), strings.ToLower(rand.Text()[:6]))
	execution, err := a.stack.Start(ctx, "UpdatePoolsArn", result.Change, in)
	if err != nil {
		return result, err
	}
	ctx, cancel := f.within(ctx)
	defer cancel()
	if err := a.followPools(ctx, execution, &result, f.detach); err != nil && ctx.Err() != nil {
		return result, fmt.Errorf("%w: drover pools list %s shows it, and drover pools cancel %[2]s ends it", stoppedFollowing(ctx, "the change "+result.Change), in.Cluster)
	} else if err != nil {
		return result, err
	}
	if in.Move != nil && len(result.Pools) == 0 && result.Status == change.Running {
		return result, fmt.Errorf("nothing was moved: the stack %s is older than this CLI, so upgrade it", a.stack.Name)
	}
	err = a.print(result, func(w io.Writer) { writeApplied(w, result) })
	if result.Status == change.Warning {
		err = errors.Join(fmt.Errorf("the change of cluster %s did not succeed:\n%s\nRemove the cause, then run the command again", in.Cluster, failuresOf(result)), err)
	}
	return result, err
}

// failuresOf is the cluster's message, with each pool's failure at its full length.
func failuresOf(r applied) string {
	var lines []string
	for _, p := range r.Pools {
		if p.Failure != "" {
			lines = append(lines, p.Name+": "+p.Failure)
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), r.Message)
}

// followPools writes a line whenever a pool's progress changes. It follows the
// table, since a long change passes from one execution to the next.
func (a *app) followPools(ctx context.Context, execution workflow.Execution, r *applied, detach bool) error {
	began, shown := time.Now(), map[string]string{}
	var refusal *workflow.Ending
	err := poll(ctx, func() (done bool, err error) {
		var begun bool
		refusal, begun, err = a.readApplied(ctx, execution, r)
		for _, p := range r.Pools {
			if text := p.String(); shown[p.Name] != text {
				shown[p.Name] = text
				fmt.Fprintf(a.stderr, "%6s  %s: %s\n", time.Since(began).Round(time.Second), p.Name, printable(text))
			}
		}
		// A change has begun a moment before its pools' jobs are written.
		return refusal != nil || (begun && err == nil && ((detach && len(r.Pools) > 0) || r.Status != change.Updating)), err
	})
	if refusal != nil {
		return fmt.Errorf("%s: %s", refusal.Error, refusal.Cause)
	}
	return sdk.Wrap(err, "the change %s goes on, and drover pools list shows it, but its progress could not be read", r.Change)
}

// readApplied brings r up to date. It returns the execution's ending if that came without a change.
func (a *app) readApplied(ctx context.Context, execution workflow.Execution, r *applied) (refusal *workflow.Ending, begun bool, err error) {
	// The execution is read first: once it has ended, the record is final.
	if len(r.Pools) == 0 {
		if refusal, err = execution.Ending(ctx); err != nil {
			return nil, false, err
		}
	}
	record, err := a.stack.Store.PoolRecord(ctx, r.Cluster)
	if err != nil {
		return nil, false, err
	}
	for _, e := range record.History {
		if e.Change == r.Change {
			r.Status, r.Message, begun = e.Status, e.Message, true
		}
	}
	if !begun {
		return refusal, false, nil
	}
	jobs, err := a.stack.Store.PoolJobs(ctx, r.Cluster)
	r.Pools = r.Pools[:0]
	for _, j := range jobs {
		if j.Change == r.Change {
			r.Pools = append(r.Pools, resultOf(j))
		}
	}
	return nil, true, err
}

func writeApplied(w io.Writer, r applied) {
	if len(r.Pools) > 0 && r.Status != change.Updating {
		row(w, "POOL", "ACTION", "RESULT", "REPLACED")
		for _, p := range r.Pools {
			row(w, p.Name, string(p.Action), string(p.Outcome), number(float64(p.Replaced)))
		}
		for _, p := range r.Pools {
			for _, c := range p.Workloads {
				if suffered(c) {
					fmt.Fprintln(w, " ", printable(nameOf(c)+": "+c.Summary()))
				}
			}
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "Cluster %s is %s (change %s).\n", r.Cluster, r.Status, r.Change)
	if r.Status == change.Updating {
		fmt.Fprintf(w, "To follow the change, run: drover pools list %s\n", r.Cluster)
	}
}
