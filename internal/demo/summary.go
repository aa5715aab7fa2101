package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"streamer/internal/config"
	"streamer/internal/output"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
	"streamer/sink"
)

// tables lists those that are stored.
func (d *Demo) tables() (names []string) {
	for _, t := range d.app.Config.Tables {
		if t.Stored() {
			names = append(names, t.Name)
		}
	}
	return append(names, table.Failures)
}

// reader queries what this run added to the lake.
type reader struct {
	*Demo
	lake *sink.Lake
	plan *policies.Plan
}

func (r reader) run(ctx context.Context, q query.Query, filter string, emit func(value.Value) error) (err error) {
	if q.Expr, err = r.plan.Parse(config.JQ{Text: filter}, false); err != nil {
		return err
	}
	q.After, q.At, q.Machine = r.after, -1, r.plan.NewMachine()
	return q.Run(ctx, r.lake, emit)
}

// count reads the files back, and trusts no counter.
func (r reader) count(ctx context.Context, name, filter string) (count int64, err error) {
	err = r.run(ctx, query.Query{Table: name, Count: true}, filter, func(result value.Value) error {
		count = result.Get("count").Number().Int
		return nil
	})
	return count, err
}

func (d *Demo) summarize(ctx context.Context) (err error) {
	r := reader{Demo: d}
	if r.plan, err = d.app.Compile(ctx, d.app.Config); err != nil {
		return err
	}
	if r.lake, err = d.app.OpenLake(ctx); err != nil {
		return err
	}
	rows := map[string]int64{}
	for _, name := range d.tables() {
		if rows[name], err = r.count(ctx, name, "1"); err != nil {
			return err
		}
		fmt.Fprintf(d.Out, "\n%s: %s new rows\n", name, humanize.Comma(rows[name]))
		filter, limit := "del(._ingested_at, ._batch)", uint64(3)
		if name == table.Failures {
			filter, limit = "{origin, target, error}", 4
		}
		sample := output.New("table", d.Out, cmp.Or(d.Width, 120))
		if err := errors.Join(r.run(ctx, query.Query{Table: name, Limit: limit}, filter, sample.Print), sample.Close()); err != nil {
			return err
		}
	}
	if err := r.addUp(ctx, rows); err != nil {
		return err
	}
	d.suggest()
	return nil
}

var errMiscount = errors.New("the counts do not add up, which is a bug; please report it")

func (r reader) addUp(ctx context.Context, rows map[string]int64) error {
	source := r.app.Config.Sources[0]
	if source.Table.Name == "" || !r.app.Config.Table(source.Table.Name).Stored() || source.Records.Text != "" {
		return nil // an event is no longer one stored row
	}
	refused, err := r.count(ctx, table.Failures, `select(.stage != "policy" or .transactional)`)
	if err != nil {
		return err
	}
	r.mu.Lock()
	sent := r.tally.Messages // more than the shop's, if someone else has produced
	r.mu.Unlock()
	fmt.Fprintf(r.Out, "\nThe counts, read back from the files:\n  %s events sent = %s rows in %s + %s refused, each with its reason in _failures\n",
		humanize.Comma(sent), humanize.Comma(rows[source.Table.Name]), source.Table.Name, humanize.Comma(refused))
	wrong := sent != rows[source.Table.Name]+refused
	if more := rows[table.Failures] - refused; more > 0 {
		fmt.Fprintf(r.Out, "  events that are stored but failed in a policy: %s, also in _failures\n", humanize.Comma(more))
	}
	if r.unedited && sent == r.events.Events {
		for _, name := range r.tables()[1:] {
			fmt.Fprintf(r.Out, "  %s has %s rows; the shop's own count is %s\n", name, humanize.Comma(rows[name]), humanize.Comma(r.events.Rows[name]))
			wrong = wrong || rows[name] != r.events.Rows[name]
		}
	}
	if wrong {
		return errMiscount
	}
	fmt.Fprintln(r.Out, "They add up: every event is there exactly once.")
	return nil
}

func (d *Demo) suggest() {
	command := d.Command
	if d.ConfigPath != "config.yaml" {
		command += " -c " + d.ConfigPath
	}
	fmt.Fprintf(d.Out, `
Try next:
  %[1]s tables
  %[1]s query errors --count --by team
  %[1]s query order_items 'select(.total > 700)' --limit 5
  %[1]s failures
  duckdb -c "select * from '%[2]s' limit 5"
Add a table to %[3]s and run the demo again. For your own broker, delete %[4]s, then:
  KAFKA_BROKERS=HOST:9092 %[1]s run
`, command, filepath.Join(d.app.Config.Lake, "views/data/*.parquet"), d.ConfigPath, d.app.Config.Lake)
}
