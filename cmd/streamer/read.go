package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/internal/app"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/output"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/sink"
)

// openLake loads the config and opens its lake, which must exist.
func (c *cli) openLake(ctx context.Context) (*app.App, *sink.Lake, error) {
	a, err := c.load(c.configPath, zap.WarnLevel)
	if err != nil {
		return nil, nil, err
	}
	lake, err := a.OpenLake(ctx)
	if err == nil && lake.Journal.State().Cursor == 0 {
		err = fmt.Errorf("there is no lake at %s yet; `streamer run` or `streamer ingest` starts one", a.Config.Lake)
	}
	return a, lake, err
}

func queryFlags(command *cobra.Command, q *query.Query) {
	flags := command.Flags()
	flags.Uint64Var(&q.Limit, "limit", 0, "give at most `N` results, from the newest extents")
	flags.BoolVar(&q.Count, "count", false, "count the results instead")
	flags.StringSliceVar(&q.By, "by", nil, "count for each value of these `KEYS`")
	boundFlags(command, q)
}

// boundFlags are those that pick rows by when they were committed or ingested.
func boundFlags(command *cobra.Command, q *query.Query) {
	flags := command.Flags()
	flags.Func("after", "read only rows committed after this `CURSOR`", func(text string) error { return parseCursor(text, &q.After) })
	q.At = -1
	flags.Func("at", "read only rows committed up to this `CURSOR`", func(text string) error { return parseCursor(text, &q.At) })
	timeFlag(command, &q.Since, "since", "read only rows ingested from this `TIME` on, or within a duration such as 1h")
	timeFlag(command, &q.Until, "until", "read only rows ingested before this `TIME`, or longer ago than a duration")
}

func parseCursor(text string, cursor *int64) (err error) {
	if *cursor, err = strconv.ParseInt(strings.TrimSpace(text), 10, 64); err != nil || *cursor < 0 {
		return errors.New("write a number that `streamer cursor` printed, or 0 for the start")
	}
	return nil
}

// timeFlag takes a time, or a duration before now.
func timeFlag(command *cobra.Command, t *time.Time, name, usage string) {
	command.Flags().Func(name, usage, func(text string) error {
		var ago config.Period
		var isTime bool
		if *t, isTime = table.ParseTime(text); !isTime && ago.UnmarshalText([]byte(text)) != nil {
			return errors.New("write a time such as 2027-01-02T03:04:05Z, or a duration such as 90m or 7d")
		} else if !isTime {
			*t = time.Now().Add(-time.Duration(ago))
		}
		return nil
	})
}

func followFlag(command *cobra.Command) *bool {
	follow := command.Flags().BoolP("follow", "f", false, "go on printing rows as they are committed; without --after or --since, all earlier ones first")
	for _, other := range []string{"at", "until", "limit", "count", "by"} {
		command.MarkFlagsMutuallyExclusive("follow", other)
	}
	return follow
}

// query runs q with an optional jq filter, and prints what shape makes of each result.
func (c *cli) query(ctx context.Context, q query.Query, follow bool, filter []string, shape func(value.Value) value.Value) error {
	a, lake, err := c.openLake(ctx)
	if err != nil {
		return err
	}
	if t := a.Config.Table(q.Table); t != nil && !t.Stored() && lake.Journal.State().Tables[q.Table].Schema == nil {
		return config.Errorf("table %s has store: false, so it keeps no rows; query a table that it feeds", q.Table)
	}
	if len(filter) > 0 {
		if q.Expr, q.Machine, err = a.CompileJQ(ctx, filter[0]); err != nil {
			return err
		}
	}
	q.Count = q.Count || len(q.By) > 0
	return c.print(func(p output.Printer) error {
		emit := p.Print
		if shape != nil && !q.Count && q.Expr == nil {
			emit = func(row value.Value) error { return p.Print(shape(row)) }
		}
		if !follow {
			return q.Run(ctx, lake, emit)
		}
		err := q.Follow(ctx, lake, emit, func(cursor int64) error {
			q.After = cursor
			return p.Close()
		})
		if err == nil {
			c.say("To go on from here: --after %d", q.After)
		}
		return err
	})
}

func (c *cli) queryCommand() *cobra.Command {
	var q query.Query
	var follow *bool
	command := &cobra.Command{
		Use:   "query TABLE [JQ]",
		Short: "Print a table's rows, or what jq makes of each",
		Example: "  streamer query errors --limit 10\n  streamer query events 'select(.status >= 500) | {id, url}'\n  streamer query events --count --by country -o csv\n" +
			"  streamer query events --since 15m --follow",
		Args: cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			q.Table = args[0]
			return c.query(command.Context(), q, *follow, args[1:], nil)
		},
	}
	queryFlags(command, &q)
	follow = followFlag(command)
	return command
}

func (c *cli) failuresCommand() *cobra.Command {
	q := query.Query{Table: table.Failures}
	var follow *bool
	command := &cobra.Command{
		Use:     "failures [JQ]",
		Short:   "Print what could not be ingested, and why",
		Long:    "Prints the rows of _failures, with each payload as text if it is text. With JQ it is `query _failures JQ`.",
		Example: "  streamer failures --limit 10\n  streamer failures --by stage,target\n  streamer failures -o json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return c.query(command.Context(), q, *follow, args, c.readableFailure)
		},
	}
	queryFlags(command, &q)
	follow = followFlag(command)
	return command
}

func (c *cli) readableFailure(row value.Value) value.Value {
	payload, encoded := row.Get("payload"), value.Null
	if text, err := base64.StdEncoding.DecodeString(payload.Str()); err != nil || !utf8.Valid(text) {
		payload, encoded = value.Null, payload
	} else if !payload.IsNull() {
		payload = value.String(string(text))
	}
	if c.outputFormat() == "table" {
		return output.Row("origin", row.Get("origin"), "stage", row.Get("stage"), "target", row.Get("target"), "error", row.Get("error"))
	}
	members := slices.Clone(row.Members())
	at := slices.IndexFunc(members, func(m value.Member) bool { return m.Key == "payload" })
	return value.Object(slices.Replace(members, at, at+1, output.Row("payload", payload, "payload_base64", encoded).Members()...))
}

func (c *cli) tablesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "tables",
		Short:   "List the lake's tables, with their sizes and columns",
		Example: "  streamer tables\n  streamer tables -o json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, lake, err := c.openLake(command.Context())
			if err != nil {
				return err
			}
			state := lake.Journal.State()
			var counts journal.Counts
			for _, source := range state.Counts {
				counts.Add(source)
			}
			return c.print(func(p output.Printer) (err error) {
				for _, name := range state.TableNames() {
					err = cmp.Or(err, p.Print(c.describeTable(state.Tables[name], counts.UnknownKeys[name])))
				}
				return err
			})
		},
	}
}

func (c *cli) describeTable(t journal.Table, unknown map[string]int64) value.Value {
	var columns []value.Member
	var columnNames []string
	for _, f := range t.Schema.OwnFields() {
		columns, columnNames = append(columns, value.Member{Key: f.Name, Value: value.String(f.Type.String())}), append(columnNames, f.Name)
	}
	unknownNames := slices.Sorted(maps.Keys(unknown))
	if c.outputFormat() == "table" {
		return output.Row("table", t.Schema.Name, "rows", t.Rows, "extents", t.Extents, "size", humanize.IBytes(uint64(t.Bytes)), "cursor", t.Cursor,
			"keys not taken", strings.Join(unknownNames, ", "), "columns", strings.Join(columnNames, ", "))
	}
	return output.Row("table", t.Schema.Name, "rows", t.Rows, "extents", t.Extents, "bytes", t.Bytes, "cursor", t.Cursor,
		"columns", value.Object(columns), "partition_by", t.Schema.PartitionBy, "unknown_keys", countsByName(unknown))
}

func (c *cli) verifyCommand() *cobra.Command {
	v := &ops.Verification{Grace: 3 * time.Second}
	command := &cobra.Command{
		Use:     "verify",
		Short:   "Check the journal, the extents and the Delta logs against each other",
		Long:    "Reads the whole lake and prints each disagreement. Exits 1 if any is left. It is safe beside running instances.",
		Example: "  streamer verify\n  streamer verify --repair",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if _, v.Lake, err = c.openLake(command.Context()); err != nil {
				return err
			}
			runErr := v.Run(command.Context())
			var left error
			err = c.print(func(p output.Printer) (err error) {
				for _, f := range v.Findings {
					err = cmp.Or(err, p.Print(output.Row("table", f.Table, "repaired", f.Repaired, "problem", c.stderr.Clean(f.Problem))))
					if f.Repairable && !v.Repair {
						left = errors.New("the lake has problems; `streamer verify --repair` republishes from the journal")
					} else if !f.Repaired && left == nil {
						left = errors.New("the lake has problems that the journal cannot mend")
					}
				}
				return err
			})
			if err = cmp.Or(runErr, err, left); err == nil {
				fmt.Fprintf(c.stderr, "The lake is whole: %s entries, %s extents, %s rows.\n", humanize.Comma(v.Entries), humanize.Comma(v.Extents), humanize.Comma(v.Rows))
			}
			return err
		},
	}
	command.Flags().BoolVar(&v.Repair, "repair", false, "republish from the journal; it deletes nothing")
	return command
}
