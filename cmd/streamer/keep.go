package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/output"
	"streamer/internal/query"
)

func (c *cli) compactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact TABLE",
		Short: "Join a table's small extents now",
		Long: "Joins a table's small extents within each partition, day and set of drop-by: tags, and sorts them if it has order_by.\n" +
			"`compact: {}` on a table has the daemon do it in the background.",
		Example: "  streamer compact events",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return c.operate(command, nil, noTables, func(ctx context.Context, o *operation) error {
				var removed, added int64
				o.Observe = func(change *journal.Change) {
					removed, added = removed+change.Remove[0].Count, added+int64(len(change.Add))
				}
				if err := cmp.Or(o.Compact(ctx, args[0], true), o.Lake.Tidy(ctx, time.Now())); err != nil {
					return err
				}
				c.progress.end()
				return c.print(func(p output.Printer) error {
					return p.Print(output.Row("table", args[0], "joined", removed, "into", added, "extents", o.Lake.Journal.State().Tables[args[0]].Extents))
				})
			})
		},
	}
}

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (c *cli) dropCommand() *cobra.Command {
	var d ops.Drop
	command := &cobra.Command{
		Use:   "drop TABLE",
		Short: "Remove extents by tag or age, or a whole table",
		Long: "Removes the extents that have a tag, or were created before a time; with neither flag, the table. Tables derived from it keep their rows.\n" +
			"`streamer restore` brings them back for 14 days, or for the table's retention.recoverable.",
		Example: "  streamer drop events --tag drop-by:2027-01-01\n  streamer drop events --older-than 90d --yes\n  streamer drop scratch",
		Args:    cobra.ExactArgs(1),
	}
	yes := yesFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		return c.operate(command, nil, noTables, func(ctx context.Context, o *operation) error {
			d.Table = args[0]
			return c.drop(ctx, o, d, *yes)
		})
	}
	command.Flags().Func("tag", "remove the extents with this `TAG`", func(tag string) error {
		d.Tag = tag
		return checkTag(tag)
	})
	timeFlag(command, &d.Before, "older-than", "remove the extents created before this `TIME`, or longer ago than a duration")
	return command
}

func (c *cli) drop(ctx context.Context, o *operation, d ops.Drop, yes bool) error {
	removed, err := o.PreviewDrop(ctx, o.Lake.Journal.State(), d)
	if err != nil {
		return err
	} else if removed.Count == 0 && !d.IsWhole() {
		c.say("No extent of %s matches.", d.Table)
		return nil
	}
	what := fmt.Sprintf("%s in %s of %s", count(removed.Rows, "row"), count(removed.Count, "extent"), d.Table)
	if d.IsWhole() {
		what = fmt.Sprintf("the table %s, with %s", d.Table, count(removed.Rows, "row"))
	}
	if !yes {
		c.say("This drops %s.", what)
	}
	if err := c.confirm(ctx, yes, "Go on?"); err != nil {
		return err
	} else if removed, err = o.Drop(ctx, d); err != nil {
		return err
	}
	if removed.Count > 0 && removed.Until.After(time.Now()) {
		c.say("Until %s, `streamer restore %s` can bring them back.", timeText(removed.Until), d.Table)
	}
	if d.IsWhole() && o.Plan.Config().Table(d.Table) != nil {
		c.say("The config still has %s, so the next writer makes it again, empty.", d.Table)
	}
	return cmp.Or(o.Lake.Tidy(ctx, time.Now()), c.print(func(p output.Printer) error {
		return p.Print(output.Row("table", d.Table, "extents", removed.Count, "rows", removed.Rows))
	}))
}

func (c *cli) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "restore TABLE [CURSOR...]",
		Short:   "List, or bring back, extents that expired or were dropped",
		Long:    "Without a cursor, lists what can still be restored. With one, puts back what that entry removed. The rows keep their cursors, and no policy runs.",
		Example: "  streamer restore events\n  streamer restore events 1207",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return c.operate(command, nil, noTables, func(ctx context.Context, o *operation) error {
				state, name := o.Lake.Journal.State(), args[0]
				if _, err := query.Find(state, name); err != nil && !state.Tables[name].Dropped {
					return err
				} else if len(args) == 1 {
					return c.listRestorable(state, name)
				}
				for _, text := range args[1:] {
					cursor, err := strconv.ParseInt(text, 10, 64)
					if err != nil {
						return config.Errorf("%q is not a cursor; `streamer restore %s` lists them", text, name)
					} else if err := o.Restore(ctx, name, cursor); err != nil {
						return err
					}
					c.say("Restored what entry %d had removed; %s has %s.", cursor, name, count(o.Lake.Journal.State().Tables[name].Rows, "row"))
				}
				return nil
			})
		},
	}
}

func (c *cli) listRestorable(state *journal.State, name string) error {
	removals := slices.DeleteFunc(slices.Clone(state.Tables[name].Removals), func(r *journal.Removal) bool { return !r.IsLoss() || ops.Obstacle(state, r, "") != "" })
	if len(removals) == 0 {
		c.say("Nothing of %s can be restored.", name)
	} else {
		c.say("`streamer restore %s CURSOR` brings one of these back:", name)
	}
	return c.print(func(p output.Printer) (err error) {
		for _, r := range removals {
			err = cmp.Or(err, p.Print(output.Row("cursor", r.Cursor, "why", string(r.Why), "time", timeText(r.Time), "extents", r.Count, "rows", r.Rows, "until", timeText(r.Until))))
		}
		return err
	})
}
