package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/internal/output"
)

// authoringCommands help to write a config. None of them changes a lake.
func (c *cli) authoringCommands() []*cobra.Command { return []*cobra.Command{c.checkCommand()} }

func (c *cli) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Validate the config, and show what feeds each table",
		Long:  "Validates the config, its jq and its lookups, and compares its tables with a local lake's. It opens no connection and writes nothing.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a, err := c.load(c.configPath, zap.WarnLevel)
			if err != nil {
				return err
			}
			plan, err := a.Check(command.Context())
			if err != nil {
				return err
			}
			fmt.Fprintf(c.stderr, "%s is valid.\n", c.configPath)
			return c.print(func(p output.Printer) (err error) {
				for _, t := range a.Config.Tables {
					var inputs []string
					for _, source := range a.Config.Sources {
						if slices.Contains(source.Table.Names(), t.Name) {
							inputs = append(inputs, "source "+source.Name)
						}
					}
					for _, policy := range t.Policies {
						if policy.Runs() {
							inputs = append(inputs, "table "+policy.Source)
						}
					}
					err = cmp.Or(err, p.Print(output.Row("table", t.Name, "columns", int64(len(t.Columns)), "stored", t.Stored(),
						"fed_by", cmp.Or(strings.Join(inputs, ", "), "ingest"), "off_fast_path", strings.Join(plan.Slow(t.Name), " ; "))))
				}
				return err
			})
		},
	}
}
