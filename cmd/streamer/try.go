package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/internal/authoring"
	"streamer/internal/config"
	"streamer/internal/output"
	"streamer/internal/table"
	"streamer/internal/value"
)

// dryRun is one call of try.
type dryRun struct {
	*cli
	*sampling
	only  string
	limit int

	// shown counts each table's rows so far, and held keeps them for a report.
	shown map[string]int
	held  map[string][]value.Value
	arena value.Arena
}

func (c *cli) tryCommand() *cobra.Command {
	d := &dryRun{cli: c, shown: map[string]int{}, held: map[string][]value.Value{}}
	command := &cobra.Command{
		Use:   "try [FILE...]",
		Short: "Show the rows and failures that records would give, and write nothing",
		Long: "Runs files, or the newest messages of a source, through the config's tables and policies. It joins no consumer group,\n" +
			"acknowledges nothing and writes nothing. A FILE is as for ingest. Exits 1 if any record failed.",
		Example: "  streamer try sample.jsonl\n  streamer try --source shop --only errors\n  streamer try --table events --inline '{\"id\": 1, \"status\": 503}'",
		RunE: func(command *cobra.Command, args []string) error {
			d.Files = append(d.Files, args...)
			if d.limit < 0 {
				return config.Errorf("--limit takes a number of rows, or 0 for only the counts")
			} else if !command.Flags().Changed("limit") && c.outputFormat() != "table" {
				d.limit = -1
			}
			return d.run(command.Context())
		},
	}
	command.Flags().StringVar(&d.only, "only", "", "print only the rows of this `TABLE`, which may be _failures")
	command.Flags().IntVar(&d.limit, "limit", 5, "print at most `N` rows of each table; json and csv have all unless it is given")
	d.sampling = c.samplingFlags(command)
	return command
}

func (d *dryRun) run(ctx context.Context) error {
	a, err := d.load(d.configPath, zap.WarnLevel)
	if err != nil {
		return err
	}
	source, err := d.input(a.Config)
	if err != nil {
		return err
	}
	plan, err := authoring.Compiler(a.Compile).Plan(ctx, a.Config, source)
	if err != nil {
		return err
	}
	tables := append(authoring.Reached(plan, source), table.Failures)
	if d.only != "" && !slices.Contains(tables, d.only) {
		return config.Errorf("--only: these records reach no stored table %q; %s", d.only, config.Suggest(d.only, tables))
	}
	var trial *authoring.Trial
	err = d.print(func(p output.Printer) error {
		trial = authoring.NewTrial(plan, source, func(schema *table.Schema, row value.Value) error { return d.take(p, schema.Name, row) })
		return a.ReadSample(ctx, d.Sample, plan, source, trial)
	})
	if err != nil {
		return err
	}
	if d.outputFormat() == "table" && trial.Messages > 0 {
		if err := d.report(tables, trial); err != nil {
			return err
		}
	}
	return d.sumUp(tables, trial)
}

func (d *dryRun) take(p output.Printer, name string, row value.Value) error {
	if d.shown[name] == d.limit || d.only != "" && name != d.only {
		return nil
	}
	switch d.shown[name]++; {
	case d.outputFormat() == "table":
		d.held[name] = append(d.held[name], d.arena.Copy(row))
		return nil
	case d.only != "":
		return p.Print(row)
	default:
		return p.Print(output.Row("table", name, "row", row))
	}
}

func (d *dryRun) report(tables []string, trial *authoring.Trial) error {
	for _, name := range tables {
		count, rows := trial.Rows[name], d.held[name]
		if d.only != name && (d.only != "" || name == table.Failures && count == 0) {
			continue
		}
		heading := name + ": " + plural(count, "row")
		if len(rows) > 0 && int64(len(rows)) < count {
			heading += fmt.Sprint(", the first ", len(rows))
		}
		fmt.Fprintln(d.stdout, heading)
		if name == table.Failures { // whose reasons a table would cut
			for _, row := range rows {
				fmt.Fprintln(d.stdout, output.Printable(authoring.DescribeFailure(row)))
			}
		} else if err := d.printInBands(rows); err != nil {
			return err
		}
		fmt.Fprintln(d.stdout)
	}
	return nil
}

// printInBands puts the columns that do not fit the terminal below the others, so that none is left out.
func (d *dryRun) printInBands(rows []value.Value) error {
	for i, band := range authoring.Bands(rows, terminalWidth(d.stdout)) {
		if i > 0 {
			fmt.Fprintln(d.stdout, "…")
		}
		err := d.print(func(p output.Printer) (err error) {
			for _, row := range band {
				err = cmp.Or(err, p.Print(row))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *dryRun) sumUp(tables []string, trial *authoring.Trial) error {
	if trial.Messages == 0 {
		fmt.Fprintln(d.stderr, "There are no messages to try.")
		return nil
	}
	d.printUnknownKeys(trial.UnknownKeys)
	summary := "Read " + plural(trial.Records, "record")
	if trial.Messages != trial.Records {
		summary += " from " + plural(trial.Messages, "message")
	}
	if d.outputFormat() != "table" {
		var counts []string
		for _, name := range tables {
			counts = append(counts, fmt.Sprint(name, " ", trial.Rows[name]))
		}
		summary += " (rows: " + strings.Join(counts, ", ") + ")"
	}
	if fmt.Fprintln(d.stderr, summary+". Nothing was written."); trial.Failures > 0 {
		return fmt.Errorf("%s would go to %s", plural(trial.Failures, "row"), table.Failures)
	}
	return nil
}

func (c *cli) printUnknownKeys(byTable map[string]map[string]int64) {
	for _, t := range slices.Sorted(maps.Keys(byTable)) {
		fmt.Fprintf(c.stderr, "No column of %s took these keys: %s\n", t, output.Printable(strings.Join(slices.Sorted(maps.Keys(byTable[t])), ", ")))
	}
}
