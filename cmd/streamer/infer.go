package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/consumer"
	"streamer/internal/authoring"
	"streamer/internal/config"
	"streamer/internal/output"
	"streamer/policies"
)

// noConfig reads as a config with every default.
const noConfig = os.DevNull

func (c *cli) inferCommand() *cobra.Command {
	var target string
	command := &cobra.Command{
		Use:   "infer [FILE...]",
		Short: "Propose columns for records, or for a policy's output",
		Long: "Prints a columns: block to paste under a table. Its types hold every value that was seen. A FILE is as for ingest, and\n" +
			"needs no config; without one, a source's newest messages are read. It prints YAML unless -o asks for rows.",
		Example: "  streamer infer sample.jsonl\n  streamer infer --source shop\n  streamer infer --for errors sample.jsonl",
	}
	command.Flags().StringVar(&target, "for", "", "propose columns for what the policies of this `TABLE` give")
	s := c.samplingFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		s.Files = append(s.Files, args...)
		profile, err := c.infer(command.Context(), s, target)
		if err != nil {
			return err
		}
		return c.printProfile(profile, target)
	}
	return command
}

func (c *cli) infer(ctx context.Context, s *sampling, target string) (*authoring.Profile, error) {
	standsAlone, path := len(s.Files) > 0 && s.source+s.table+target == "", c.configPath
	if standsAlone {
		path = noConfig
	}
	a, err := c.load(path, zap.WarnLevel)
	if err != nil {
		return nil, err
	}
	source := s.overrule(authoring.PlainSource())
	if !standsAlone {
		if source, err = s.input(a.Config); err == nil && target != "" {
			err = authoring.RequireTable(a.Config, target)
		}
		if err != nil {
			return nil, err
		}
	}
	read := func(plan *policies.Plan, source *config.Source, to consumer.Receiver) error {
		return a.ReadSample(ctx, s.Sample, plan, source, to)
	}
	return authoring.Inference{Config: a.Config, Compile: a.Compile, Source: source, For: target, Read: read}.Run(ctx)
}

func (c *cli) printProfile(profile *authoring.Profile, target string) error {
	c.printLeftOut(profile)
	noun := "record"
	if target != "" {
		noun = "output"
	}
	if profile.Records == 0 {
		return errors.New("the sample gave no " + noun + " to look at")
	}
	columns := profile.Columns()
	if fmt.Fprintf(c.stderr, "Looked at %s.\n", plural(profile.Records, noun)); profile.IsEnvelope() {
		fmt.Fprintln(c.stderr, "Each holds only a list of records; to look at those, give --records '.records[]'.")
	}
	if c.format == "" {
		_, err := fmt.Fprint(c.stdout, authoring.ColumnsYAML(columns))
		return err
	}
	return c.print(func(p output.Printer) (err error) {
		for _, column := range columns {
			err = cmp.Or(err, p.Print(output.Row("column", column.Name, "type", column.Type, "format", column.Format, "from", column.From, "rest", column.Rest, "note", column.Note)))
		}
		return err
	})
}

func (c *cli) printLeftOut(profile *authoring.Profile) {
	if profile.Failures > 0 {
		fmt.Fprintf(c.stderr, "Passed over %s; the first is %s\n", plural(profile.Failures, "failure"), output.Printable(profile.FirstFailure))
	}
}
