package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"streamer/internal/config"
	"streamer/internal/ops"
	"streamer/internal/query"
	"streamer/policies"
	"streamer/policies/jq"
)

func (c *cli) backfillCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backfill TABLE",
		Short: "Run a table's policies on the stored rows that they have not seen",
		Long: "Runs a table's policies on every stored batch that they have not seen, and what follows from them, while ingestion goes on.\n" +
			"Each row is seen exactly once, so it can be interrupted and repeated. `backfill: true` on a policy has the daemon do the same.",
		Example: "  streamer backfill errors",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return c.operate(command, args, allTables, func(ctx context.Context, o *operation) error {
				gaps, err := o.Backfill(ctx, args[0])
				for _, gap := range gaps {
					c.say("Gap: %s, so %s has nothing from them.", gap, args[0])
				}
				if err == nil {
					c.sayWhatIsBehind(o, args[0])
				}
				return errors.Join(err, c.printRows(args[0], o))
			})
		},
	}
}

func (c *cli) sayWhatIsBehind(o *operation, name string) {
	c.say("Read %s; the policies of %s have seen every stored row.", count(o.Messages, "row"), name)
	for _, policy := range o.Plan.Policies(o.Plan.Config().TableNames()...) {
		related := slices.Contains(o.Plan.Reach(policy.Table), name) || slices.Contains(o.Plan.Reach(name), policy.Table)
		if related && policy.Table != name && len(o.Lake.Journal.State().Reader(policy).Unseen) > 0 {
			c.say("Policy %s is behind too; `streamer backfill %s` catches it up.", policy, policy.Table)
		}
	}
}

func (c *cli) rebuildCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "rebuild TABLE",
		Short: "Derive a table and its descendants afresh, and swap them in",
		Long: "Derives a table and its descendants afresh with the present policies and column types, and swaps them in at one commit.\n" +
			"Their old failures are retired. It refuses if that would lose rows: whose input has expired or was never stored, or that were written directly.",
		Example: "  streamer rebuild errors",
		Args:    cobra.ExactArgs(1),
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		others := func(plan *policies.Plan, name string) bool { return !slices.Contains(plan.Reach(args[0]), name) }
		return c.operate(command, args, others, func(ctx context.Context, o *operation) error {
			if err := o.Rebuild(ctx, args[0], force); err != nil {
				return err
			}
			c.say("Rebuilt %s.", strings.Join(o.Plan.Reach(args[0]), ", "))
			return c.printRows(args[0], o)
		})
	}
	command.Flags().BoolVar(&force, "force", false, "go on even if rows would be lost")
	yesFlag(command) // it asks nothing, since only --force can lose rows
	command.Flags().Lookup("yes").Hidden = true
	return command
}

func (c *cli) replayCommand() *cobra.Command {
	var after int64
	command := &cobra.Command{
		Use:   "replay [JQ]",
		Short: "Send failures through the present config",
		Long: "Sends the rows of _failures through the present config, exactly once: each leaves in the commit that adds its rows.\n" +
			"A policy that is not transactional is run again alone. JQ picks failures. Exits 1 if any fails again or cannot be sent.",
		Example: "  streamer replay\n  streamer replay '.target == \"errors\"'\n  streamer replay --after 1200",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return c.operate(command, nil, allTables, func(ctx context.Context, o *operation) (err error) {
				var filter *jq.Expr
				if len(args) > 0 {
					if filter, err = o.Plan.Parse(config.JQ{Text: args[0]}, false); err != nil {
						return err
					}
				}
				result, err := o.Replay(ctx, filter, after)
				if err == nil || result.Sent > 0 {
					c.say("Replayed %s.", count(result.Sent, "failure"))
				}
				if result.Obsolete > 0 {
					c.say("Removed %s that a rebuild had dealt with.", count(result.Obsolete, "failure"))
				}
				for _, reason := range slices.Sorted(maps.Keys(result.Left)) {
					err = errors.Join(err, fmt.Errorf("left %s in place: %s", count(result.Left[reason], "failure"), reason))
				}
				return errors.Join(err, c.printRows("", o))
			})
		},
	}
	command.Flags().Int64Var(&after, "after", 0, "replay only failures committed after this `CURSOR`")
	return command
}

func (c *cli) appendCommand() *cobra.Command {
	request := ops.Append{Source: "_append"}
	command := &cobra.Command{
		Use:   "append TARGET --from TABLE [JQ]",
		Short: "Fill a table from a query, through its policies",
		Long: "Sends another table's rows, or what JQ makes of each, to TARGET and through its policies, in one commit.\n" +
			"With --replace they take the place of TARGET's rows, and of what policies derived from those. Exits 1 if any row failed.",
		Example: "  streamer append slow --from events 'select(.latency_ms > 1000) | {id, url}'\n  streamer append today --from events --since 24h --replace --yes",
		Args:    cobra.RangeArgs(1, 2),
	}
	yes := yesFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		request.Target, request.Query.Text = args[0], strings.Join(args[1:], "")
		return c.operate(command, args[:1], allTables, func(ctx context.Context, o *operation) error {
			if _, err := query.Find(o.Lake.Journal.State(), request.From.Table); err != nil {
				return err
			}
			var rows int64
			for _, name := range o.Plan.Reach(request.Target) {
				rows += o.Lake.Journal.State().Tables[name].Rows
			}
			if request.Replace && rows > 0 {
				if err := c.confirm(ctx, *yes, fmt.Sprintf("Replace the %s of %s?", count(rows, "row"), strings.Join(o.Plan.Reach(request.Target), ", "))); err != nil {
					return err
				}
			}
			if err := o.Atomically(ctx, "append", func(w *ops.Work) error { return w.Append(ctx, request) }); err != nil {
				return err
			} else if len(o.Rows) == 0 {
				c.say("The query gave no rows.")
			}
			return c.printRows(request.Target, o)
		})
	}
	command.Flags().StringVar(&request.From.Table, "from", "", "the `TABLE` to read")
	command.Flags().BoolVar(&request.Replace, "replace", false, "swap the target's rows for the new ones")
	command.Flags().BoolVar(&request.Force, "force", false, "with --replace, go on even if rows fail or derived rows would be lost")
	boundFlags(command, &request.From)
	_ = command.MarkFlagRequired("from") // the flag exists
	return command
}
