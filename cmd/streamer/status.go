package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/consumer"
	"streamer/internal/app"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/output"
	"streamer/internal/value"
)

func (c *cli) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show each source's positions, lag and counts, and the keys that no column took",
		Long: "Compares what the lake has committed with what the brokers and folders hold. Lag is in offsets, or in files.\n" +
			"If they cannot be reached, it says so and shows the rest.",
		Example: "  streamer status\n  streamer status -o json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a, err := c.load(c.configPath, zap.WarnLevel)
			if err != nil {
				return err
			}
			lake, err := a.OpenLake(command.Context()) // lag matters before the first run too
			if err != nil {
				return err
			}
			sources, err := a.Status(command.Context(), lake)
			if err != nil {
				return err
			}
			err = c.printStatus(sources)
			for _, s := range sources {
				for _, problem := range c.problems(s) {
					fmt.Fprintf(c.stderr, "Source %s: %s\n", s.Name, output.Printable(problem))
				}
			}
			c.sayPoliciesBehind(a.Config, lake.Journal.State())
			return err
		},
	}
}

func (c *cli) sayPoliciesBehind(settings *config.Config, state *journal.State) {
	const shown = 3
	for _, t := range settings.Tables {
		for _, policy := range t.Policies {
			r := state.Reader(journal.Policy{Table: t.Name, Source: policy.Source, Name: policy.Name})
			cursors, command := strings.Trim(fmt.Sprint(r.Unseen[:min(shown, len(r.Unseen))]), "[]"), "backfill"
			if len(r.Unseen) > shown {
				cursors += " and later ones"
			}
			if r.Stale {
				command = "rebuild"
			}
			if len(r.Unseen) > 0 && policy.Runs() {
				c.say("Policy %s has not seen the rows of %s at cursors %s; `streamer %s %s` catches up.", r.Policy, r.Source, cursors, command, t.Name)
			}
		}
	}
}

// printStatus gives people three tables, and programs one result for each source.
func (c *cli) printStatus(sources []app.SourceStatus) error {
	var summaries, partitions, keys []value.Value
	for _, s := range sources {
		summary := sourceSummary(s)
		if c.outputFormat() == "table" {
			name := output.Row("source", s.Name)
			for _, row := range lagRows(s) {
				partitions = append(partitions, joined(name, row))
			}
			for _, row := range unknownKeyRows(s) {
				keys = append(keys, joined(name, row))
			}
		} else {
			summary = joined(summary, output.Row("positions", value.Array(lagRows(s)), "unknown_keys", value.Array(unknownKeyRows(s)), "problems", c.problems(s)))
		}
		summaries = append(summaries, summary)
	}
	return c.print(func(p output.Printer) (err error) {
		for _, section := range [][]value.Value{summaries, partitions, keys} {
			for _, row := range section {
				err = cmp.Or(err, p.Print(row))
			}
			err = cmp.Or(err, p.Close())
		}
		return err
	})
}

func joined(a, b value.Value) value.Value {
	return value.Object(slices.Concat(a.Members(), b.Members()))
}

func ifKnown(n int64) value.Value {
	if n == consumer.Unknown {
		return value.Null
	}
	return value.Int(n)
}

func sourceSummary(s app.SourceStatus) value.Value {
	n := s.Counts
	return output.Row("source", s.Name, "kind", cmp.Or(s.Kind, "other"), "lag", ifKnown(s.Behind()),
		"messages", n.Messages, "records", n.Records, "failures", n.Failures, "tombstones", n.Tombstones, "empty", n.Empty)
}

func lagRows(s app.SourceStatus) (rows []value.Value) {
	for _, lag := range s.Lags {
		place := output.Row("topic", lag.Topic, "partition", int64(lag.Partition))
		if lag.Topic == "" {
			place = output.Row("topic", value.Null, "partition", value.Null)
		}
		rows = append(rows, joined(place, output.Row("position", ifKnown(lag.Position), "end", ifKnown(lag.End), "lag", ifKnown(lag.Behind))))
	}
	return rows
}

func unknownKeyRows(s app.SourceStatus) (rows []value.Value) {
	for _, name := range slices.Sorted(maps.Keys(s.Counts.UnknownKeys)) {
		counts := s.Counts.UnknownKeys[name]
		for _, key := range slices.Sorted(maps.Keys(counts)) {
			rows = append(rows, output.Row("table", name, "unknown_key", key, "count", counts[key]))
		}
	}
	return rows
}

func (c *cli) problems(s app.SourceStatus) (problems []string) {
	if s.Fault != nil {
		problems = append(problems, c.stderr.Clean("the lag is not known: "+s.Fault.Error()))
	}
	for _, lag := range s.Lags {
		if lag.Problem != "" {
			problems = append(problems, lag.Problem)
		}
	}
	return slices.Compact(problems)
}
