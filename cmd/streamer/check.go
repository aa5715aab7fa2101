package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/internal/app"
	"streamer/internal/authoring"
	"streamer/internal/config"
	"streamer/internal/output"
	"streamer/policies"
)

// authoringCommands help to write a config. None of them changes a lake.
func (c *cli) authoringCommands() []*cobra.Command {
	return []*cobra.Command{c.initCommand(), c.inferCommand(), c.checkCommand(), c.tryCommand(), c.testCommand(), c.schemaCommand()}
}

func (c *cli) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the config's JSON Schema, for editors",
		Long:    "Prints a JSON Schema for config files. Editors that use yaml-language-server find it by a first line such as\n  # yaml-language-server: $schema=" + authoring.SchemaFile,
		Example: "  streamer schema > " + authoring.SchemaFile,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := c.stdout.Write(config.JSONSchema())
			return err
		},
	}
}

func (c *cli) checkCommand() *cobra.Command {
	var connect, strict bool
	command := &cobra.Command{
		Use:   "check",
		Short: "Validate the config, and show what feeds each table",
		Long: "Validates the config, its jq and its lookups, and compares its tables with a local lake's. Warns of output keys that no\n" +
			"column takes and of fields that a policy's source lacks, and lists the jq that leaves the fast path. It writes nothing.",
		Example: "  streamer check\n  streamer check --connect --strict",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a, err := c.load(c.configPath, zap.WarnLevel)
			if err != nil {
				return err
			}
			plan, err := a.Check(command.Context())
			if err != nil {
				return err
			}
			if err := c.printGraph(plan); err != nil {
				return err
			}
			if err := c.printWarnings(plan.Warnings(), strict); err != nil || !connect {
				return err
			}
			return c.printProbes(a.Probe(command.Context(), plan))
		},
	}
	command.Flags().BoolVar(&connect, "connect", false, "also read from each source, registry and the lake; exit 1 if one fails")
	command.Flags().BoolVar(&strict, "strict", false, "exit 2 on a warning")
	return command
}

// printLines prints text that may quote a record.
func printLines(to io.Writer, indent string, lines ...string) {
	for line := range strings.SplitSeq(strings.Join(lines, "\n"), "\n") {
		fmt.Fprintln(to, strings.TrimRight(indent+output.Printable(line), " "))
	}
}

func plural(count int64, noun string) string {
	return humanize.Comma(count) + " " + english.PluralWord(int(count), noun, "")
}

func (c *cli) printGraph(plan *policies.Plan) error {
	settings := plan.Config()
	var slow []string
	note := func(where string, parts []string) {
		for _, part := range slices.Compact(parts) {
			slow = append(slow, where+": "+part)
		}
	}
	for _, source := range settings.Sources {
		note("source "+source.Name, plan.SlowInSource(source))
	}
	if c.outputFormat() != "table" { // whose rows have the tables' parts
		printSlow(c.stderr, slow)
		return c.print(func(p output.Printer) (err error) {
			for _, t := range settings.Tables {
				err = cmp.Or(err, p.Print(output.Row("table", t.Name, "columns", int64(len(t.Columns)), "stored", t.Stored(),
					"fed_by", feeders(settings, t), "off_fast_path", strings.Join(plan.Slow(t.Name), " ; "))))
			}
			return err
		})
	}
	for _, t := range settings.Tables {
		note(t.Name, plan.Slow(t.Name))
	}
	printLines(c.stdout, "", append(authoring.Graph(settings), "")...)
	printSlow(c.stdout, slow)
	return nil
}

func printSlow(to io.Writer, parts []string) {
	if len(parts) > 0 {
		fmt.Fprintln(to, "These parts leave the fast path; they give the same result, more slowly:")
		printLines(to, "  ", append(parts, "")...)
	}
}

func feeders(settings *config.Config, t *config.Table) string {
	var inputs []string
	for _, source := range settings.Sources {
		if slices.Contains(source.Table.Names(), t.Name) {
			inputs = append(inputs, "source "+source.Name)
		}
	}
	for _, policy := range t.Policies {
		if policy.Runs() {
			inputs = append(inputs, "table "+policy.Source)
		}
	}
	return cmp.Or(strings.Join(inputs, ", "), "ingest")
}

func (c *cli) printWarnings(warnings []error, strict bool) error {
	for _, warning := range warnings {
		printLines(c.stderr, "", "warning: "+warning.Error())
	}
	switch count := plural(int64(len(warnings)), "warning"); {
	case len(warnings) == 0:
		fmt.Fprintf(c.stderr, "%s is valid.\n", c.configPath)
	case strict:
		return config.Errorf("%s has %s, which --strict refuses", c.configPath, count)
	default:
		fmt.Fprintf(c.stderr, "%s is valid, with %s.\n", c.configPath, count)
	}
	return nil
}

func (c *cli) printProbes(probes []*app.Probe) (err error) {
	for _, probe := range probes {
		if probe.Err == nil {
			printLines(c.stderr, "", "ok    "+probe.What+": "+probe.Found)
		} else {
			printLines(c.stderr, "", "FAIL  "+probe.What+": "+probe.Err.Error())
			err = errors.New("not everything that the config names can be read")
		}
	}
	return err
}
