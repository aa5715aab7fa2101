package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/output"
	"streamer/internal/table"
	"streamer/internal/value"
)

type purgeFlags struct {
	contains                  []string
	eraseAfter                config.Period
	now, undo, list, previews bool
	yes                       *bool
}

func (c *cli) purgeCommand() *cobra.Command {
	f := purgeFlags{eraseAfter: config.Period(5 * 24 * time.Hour)}
	command := &cobra.Command{
		Use:   "purge [TABLE JQ]...",
		Short: "Erase the rows that match, from every file of the lake",
		Long: "Shows how many rows match and what is not covered, and asks. The rows then leave every reader in one commit, which --undo reverses.\n" +
			"After --erase-after, `streamer run` erases them from every file, log and journal entry. JQ is a condition or a select; it is never stored.",
		Example: "  streamer purge events '.user_id == 7' views '.user_id == 7' --contains 'ada@example.com'\n  streamer purge events '.user_id == 7' --now --yes\n" +
			"  streamer purge --list\n  streamer purge --undo [ID]\n  streamer purge --now ID",
		Args: func(_ *cobra.Command, args []string) error {
			switch isByID := len(f.contains) == 0 && (f.undo && len(args) <= 1 || f.now && len(args) == 1); {
			case f.list && len(args) == 0, isByID:
			case f.list, f.undo, len(args)%2 == 1 && (len(f.contains) == 0 || args[len(args)-1] != table.Failures), len(args)+len(f.contains) == 0:
				return errors.New("give each table with the jq that picks its rows, or --contains TEXT for _failures")
			case slices.ContainsFunc(f.contains, func(text string) bool { return strings.TrimSpace(text) == "" }):
				return errors.New("--contains needs some text")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			return c.operate(command, nil, noTables, func(ctx context.Context, o *operation) error {
				switch {
				case f.list:
					return c.listPurges(o.Lake.Journal.State())
				case f.undo:
					return c.undoPurge(ctx, o, args)
				case len(args) == 1 && len(f.contains) == 0:
					return c.erasePurge(ctx, o, args[0], *f.yes)
				default:
					return c.purge(ctx, o, args, f)
				}
			})
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&f.contains, "contains", nil, "also purge the rows of _failures that contain this `TEXT`; may be repeated")
	flags.Func("erase-after", "how long the purge can be undone before it is erased: a `DURATION` (default 5d)", func(text string) error { return f.eraseAfter.UnmarshalText([]byte(text)) })
	flags.BoolVar(&f.now, "now", false, "erase at once; with just an ID, erase that earlier purge")
	flags.BoolVar(&f.previews, "dry-run", false, "only show the preview")
	flags.BoolVar(&f.undo, "undo", false, "put back the rows of the purge with an ID, or of the last one")
	flags.BoolVar(&f.list, "list", false, "list the purges, and how far each has got")
	f.yes = yesFlag(command)
	command.MarkFlagsMutuallyExclusive("now", "erase-after", "undo", "list")
	return command
}

func (c *cli) purge(ctx context.Context, o *operation, args []string, f purgeFlags) error {
	var targets []ops.PurgeTarget
	for ; len(args) >= 2; args = args[2:] {
		expr, err := o.Plan.Parse(config.JQ{Text: args[1]}, false)
		if err != nil {
			return err
		}
		targets = append(targets, ops.PurgeTarget{Table: args[0], Expr: expr})
	}
	if len(f.contains) > 0 {
		targets = append(targets, ops.PurgeTarget{Table: table.Failures, Contains: f.contains})
	}
	purge := o.NewPurge(targets)
	counts, err := purge.Preview(ctx)
	if err != nil {
		return err
	} else if err := c.previewPurge(o, counts); err != nil || f.previews {
		return err
	}
	question := "Purge them?"
	if f.now || f.eraseAfter == 0 {
		question, f.eraseAfter = "Erase them now? This cannot be undone.", 0
	}
	if err := c.confirm(ctx, *f.yes, question); err != nil {
		return err
	}
	record, err := purge.Commit(ctx, time.Duration(f.eraseAfter))
	if err != nil {
		return err
	}
	var rows int64
	for _, n := range record.Rows {
		rows += n
	}
	if c.say("Purge %s took out %s.", record.ID, count(rows, "row")); f.eraseAfter == 0 {
		return c.erasePurge(ctx, o, record.ID, true)
	}
	c.say("`streamer run` erases them after %s, or `streamer purge --now %s` at once. Until then, `streamer purge --undo %[2]s` puts them back.", timeText(record.EraseAt), record.ID)
	return nil
}

func (c *cli) previewPurge(o *operation, counts []ops.PurgeCount) error {
	c.progress.end()
	var covered []string
	err := c.print(func(p output.Printer) (err error) {
		for _, n := range counts {
			covered = append(covered, n.Table)
			err = cmp.Or(err, p.Print(output.Row("table", n.Table, "rows", n.Rows, "extents", n.Extents, "rows_in_removed_files", n.RemovedRows)))
		}
		return err
	})
	for _, n := range counts {
		if n.Unrestorable > 0 {
			c.say("%s of %s that expired or were dropped are in files with matches, and can then no longer be restored.", count(n.Unrestorable, "row"), n.Table)
		}
	}
	c.say("Not covered:")
	for _, place := range o.Uncovered(o.Lake.Journal.State(), covered) {
		c.say("  %s", output.Printable(place))
	}
	return err
}

func (c *cli) erasePurge(ctx context.Context, o *operation, id string, yes bool) error {
	if !slices.ContainsFunc(ops.Purges(o.Lake.Journal.State()), func(r ops.PurgeRecord) bool { return r.ID == id }) {
		return config.Errorf("there is no purge %s; give a table and its jq, or an id that `streamer purge --list` shows", id)
	} else if err := c.confirm(ctx, yes, "Erase purge "+id+" now? This cannot be undone."); err != nil {
		return err
	} else if err := o.Erase(ctx, id); err != nil {
		return fmt.Errorf("%w; the rows are out of the tables, and `streamer purge --now %s` finishes erasing them", err, id)
	}
	c.say("Purge %s is erased.", id)
	return nil
}

func (c *cli) undoPurge(ctx context.Context, o *operation, ids []string) error {
	if all := ops.Purges(o.Lake.Journal.State()); len(ids) == 0 && len(all) == 0 {
		return config.Errorf("there is no purge to undo")
	} else if len(ids) == 0 {
		ids = []string{all[len(all)-1].ID}
	}
	if err := o.Undo(ctx, ids[0]); err != nil {
		return err
	}
	c.say("Purge %s is undone.", ids[0])
	return o.Lake.Tidy(ctx, time.Now())
}

func (c *cli) listPurges(state *journal.State) error {
	return c.print(func(p output.Printer) (err error) {
		for _, r := range ops.Purges(state) {
			err = cmp.Or(err, p.Print(output.Row("id", r.ID, "stage", string(r.Stage), "time", timeText(r.Time), "erase_at", timeText(r.EraseAt), "rows", countsByName(r.Rows))))
		}
		return err
	})
}

func countsByName(counts map[string]int64) value.Value {
	var members []value.Member
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		members = append(members, value.Member{Key: name, Value: value.Int(counts[name])})
	}
	return value.Object(members)
}
