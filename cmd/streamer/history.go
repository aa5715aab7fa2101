package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/consumer"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/output"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/sink"
)

func (c *cli) cursorCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cursor",
		Short:   "Print the number of the latest journal entry",
		Long:    "Prints the lake's cursor. A job that reads --after its last cursor and --at the new one gets each row exactly once.",
		Example: "  now=$(streamer cursor)\n  streamer query events --after \"$(cat last)\" --at \"$now\" >new.jsonl && echo \"$now\" >last",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a, err := c.load(c.configPath, zap.WarnLevel)
			if err != nil {
				return err
			}
			lake, err := a.OpenLake(command.Context())
			if err != nil {
				return err
			}
			state, err := lake.Journal.State(), error(nil)
			if state.Cursor > 0 { // a cursor that is handed out must survive a loss of power
				state, err = lake.Journal.Refresh(command.Context())
			}
			if err == nil {
				_, err = fmt.Fprintln(c.stdout, state.Cursor)
			}
			return err
		},
	}
}

func (c *cli) journalCommand() *cobra.Command {
	var after, limit int64
	var only string
	command := &cobra.Command{
		Use:     "journal",
		Short:   "Print what changed, when, and by which command",
		Long:    "Prints the journal's entries, oldest first. On a terminal it shows the last 20, unless --limit or --after says otherwise.",
		Example: "  streamer journal\n  streamer journal --command purge\n  streamer journal --after 1200 -o json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, lake, err := c.openLake(command.Context())
			if err != nil {
				return err
			}
			if flags := command.Flags(); terminalWidth(c.stdout) > 0 && !flags.Changed("limit") && !flags.Changed("after") {
				limit = 20
			}
			state := lake.Journal.State()
			if after < state.Floor && limit == 0 {
				c.say("Entries up to %d have been pruned.", state.Floor)
			}
			entries := journal.Entries(command.Context(), lake.Store, journal.Range{After: max(after, state.Floor), UpTo: state.Cursor, NewestFirst: limit > 0})
			return c.print(func(p output.Printer) (err error) {
				var newest []value.Value
				for e, err := range entries {
					if err == nil && (only == "" || e.Command == only) && limit > 0 {
						newest = append(newest, c.describeEntry(e))
					} else if err == nil && (only == "" || e.Command == only) {
						err = p.Print(c.describeEntry(e))
					}
					if err != nil {
						return err
					} else if limit > 0 && int64(len(newest)) == limit {
						break
					}
				}
				for _, row := range slices.Backward(newest) {
					err = cmp.Or(err, p.Print(row))
				}
				return err
			})
		},
	}
	command.Flags().Int64Var(&after, "after", 0, "print only entries after this `CURSOR`")
	command.Flags().Int64Var(&limit, "limit", 0, "print only the last `N`")
	command.Flags().StringVar(&only, "command", "", "print only those made by this `COMMAND`, such as run, compact or retention")
	return command
}

func (c *cli) describeEntry(e *journal.Entry) value.Value {
	added, removed, notes := map[string]int64{}, map[string]int64{}, []string{e.Note}
	for i := range e.Add {
		added[e.Add[i].Table] += e.Add[i].Rows
	}
	for _, r := range e.Remove {
		if removed[r.Table] += r.Rows; r.Why == journal.Purged { // whose extents are added only to be removed
			added[r.Table], removed[r.Table] = added[r.Table]-r.Rows, removed[r.Table]-r.Rows
		} else {
			notes = append(notes, fmt.Sprintf("%s %s of %s", r.Why, count(r.Count, "extent"), r.Table))
		}
	}
	for _, schema := range e.Schemas {
		notes = append(notes, "defines "+schema.Name)
	}
	for _, name := range e.Drop {
		notes = append(notes, "drops table "+name)
	}
	for _, cover := range e.Covers {
		notes = append(notes, fmt.Sprintf("runs %s on cursors %s", cover.Policy, cover.Span))
	}
	for _, r := range e.Revise {
		notes = append(notes, fmt.Sprintf("%ss what entry %d removed from %s", r.Step, r.Cursor, r.Table))
	}
	if len(notes) == 1 && len(e.Add) == 0 && e.Note == "" {
		notes[0] = "moves " + count(int64(len(e.Marks)), "mark")
	}
	note := strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
	if c.outputFormat() != "table" {
		return output.Row("cursor", e.Cursor, "time", timeText(e.Time), "command", e.Command, "source", e.Source,
			"rows_added", countsByName(added), "rows_removed", countsByName(removed), "offsets", spansByName(consumer.OffsetsRead(&e.Change)), "note", note)
	}
	var changes []string
	for name, rows := range removed {
		added[name] -= rows
	}
	for _, name := range slices.Sorted(maps.Keys(added)) {
		if added[name] != 0 {
			changes = append(changes, fmt.Sprintf("%s %+d", name, added[name]))
		}
	}
	return output.Row("cursor", e.Cursor, "time", timeText(e.Time), "command", strings.TrimSpace(e.Command+" "+e.Source), "change", strings.Trim(strings.Join(changes, ", ")+"; "+note, "; "))
}

func spansByName(spans map[string]journal.Span) value.Value {
	var members []value.Member
	for _, name := range slices.Sorted(maps.Keys(spans)) {
		members = append(members, value.Member{Key: name, Value: value.Array([]value.Value{value.Int(spans[name].First), value.Int(spans[name].Last)})})
	}
	return value.Object(members)
}

func (c *cli) extentsCommand() *cobra.Command {
	var tag string
	command := &cobra.Command{
		Use:     "extents TABLE",
		Short:   "List a table's files, with their rows, sizes, times, tags and source offsets",
		Example: "  streamer extents events\n  streamer extents events --tag drop-by:2027-01-01 -o json",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			_, lake, err := c.openLake(ctx)
			if err != nil {
				return err
			}
			t, err := query.Find(lake.Journal.State(), args[0])
			if err != nil {
				return err
			}
			offsets := &ops.Offsets{Lake: lake}
			return c.print(func(p output.Printer) error {
				for e, err := range query.Filter(t.Each(ctx, lake.Store, t.All()), func(e *journal.Extent) bool { return tag == "" || slices.Contains(e.Tags, tag) }) {
					if err == nil {
						err = printExtent(ctx, p, offsets, t.Schema, e)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
	command.Flags().StringVar(&tag, "tag", "", "list only those with this `TAG`")
	return command
}

func printExtent(ctx context.Context, p output.Printer, read *ops.Offsets, schema *table.Schema, e *journal.Extent) error {
	offsets, err := read.Of(ctx, *e)
	if err != nil {
		return err
	}
	text := func(t time.Time) string { return string(table.AppendDatetime(nil, t.UnixMicro())) }
	first, last := e.Ingested()
	return p.Print(output.Row("cursor", e.Batches().Last, "rows", e.Rows, "bytes", e.Bytes, "created", text(e.Created), "tags", e.Tags, "offsets", spansByName(offsets),
		"first_cursor", e.Batches().First, "first_ingested", text(first), "last_ingested", text(last), "file", sink.PublishedKey(schema, e)))
}
