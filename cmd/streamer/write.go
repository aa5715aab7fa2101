package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/consumer"
	"streamer/internal/app"
	"streamer/internal/config"
	"streamer/internal/demo"
	"streamer/internal/output"
)

func (c *cli) demoCommand() *cobra.Command {
	d := &demo.Demo{Out: c.stdout, Width: terminalWidth(c.stdout), Command: os.Args[0]}
	if strings.Contains(filepath.ToSlash(d.Command), "go-build") {
		d.Command = "go run ./cmd/streamer"
	}
	command := &cobra.Command{
		Use:     "demo",
		Short:   "See the whole product work, on an embedded broker",
		Long:    "Starts a Kafka broker inside this process, sends it a shop's events, and runs the config on them.\nIf there is no config, it writes one for you to edit.",
		Example: "  streamer demo\n  streamer demo --keep --duration 5s",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			d.ConfigPath, d.Load = c.configPath, func(path string) (*app.App, error) { return c.load(path, zap.ErrorLevel) }
			d.Reload = func() (*config.Config, error) { return c.readConfig(c.configPath) }
			return d.Run(command.Context())
		},
	}
	command.Flags().BoolVar(&d.Keep, "keep", false, "stay up afterwards, until interrupted")
	command.Flags().DurationVar(&d.Duration, "duration", 15*time.Second, "how long to send events")
	return command
}

func (c *cli) runCommand() *cobra.Command {
	var options app.RunOptions
	command := &cobra.Command{
		Use:   "run",
		Short: "Read the config's sources into the lake",
		Long: "Reads the config's sources into the lake until it is stopped. SIGTERM or Ctrl-C commits what is open first.\n" +
			"Saving the config or a lookup file, or SIGHUP, takes effect at the next batch. It also backfills, compacts, expires and erases.",
		Example: "  streamer run\n  streamer run --drain -c nightly.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a, err := c.load(c.configPath, zap.InfoLevel)
			if err != nil {
				return err
			}
			hangup := make(chan os.Signal, 1)
			signal.Notify(hangup, syscall.SIGHUP)
			defer signal.Stop(hangup)
			options.Hangup, options.Reload = hangup, func() (*config.Config, error) { return c.readConfig(c.configPath) }
			return a.Run(command.Context(), options)
		},
	}
	command.Flags().BoolVar(&options.Drain, "drain", false, "read up to the sources' present ends, commit, do the upkeep that is due, and exit")
	return command
}

func (c *cli) seekCommand() *cobra.Command {
	var seek consumer.Seek
	var to string
	command := &cobra.Command{
		Use:   "seek SOURCE",
		Short: "Move where a source reads from",
		Long: "Moves a source's positions, and records the move in the journal. Running instances follow.\n" +
			"Records that are read again become rows again.",
		Example: "  streamer seek shop --skip-lost\n  streamer seek shop --to 2027-01-02T00:00:00Z\n  streamer seek shop --topic shop --partition 3 --to 1200\n  streamer seek store --like shop",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if offset, err := strconv.ParseInt(to, 10, 64); err == nil {
				seek.Offset = &offset
			} else if command.Flags().Changed("to") && seek.To.UnmarshalText([]byte(to)) != nil {
				return config.Errorf("--to takes earliest, latest, an offset, or a time such as 2027-01-02T03:04:05Z")
			}
			a, err := c.load(c.configPath, zap.WarnLevel)
			if err != nil {
				return err
			}
			moves, err := a.Seek(command.Context(), args[0], seek)
			if err != nil {
				return err
			} else if len(moves) == 0 {
				fmt.Fprintln(c.stderr, "No position needed to move.")
			}
			return c.print(func(p output.Printer) (err error) {
				for _, move := range moves {
					err = errors.Join(err, p.Print(output.Row("move", move)))
				}
				return err
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&to, "to", "", "earliest, latest, a time, or an offset in one partition")
	flags.BoolVar(&seek.SkipLost, "skip-lost", false, "move only the positions that can no longer be read, to the earliest record")
	flags.StringVar(&seek.Like, "like", "", "take the positions of another `SOURCE`, such as this one's old name")
	flags.StringVar(&seek.Topic, "topic", "", "move only this topic")
	flags.Int32Var(&seek.Partition, "partition", -1, "move only this partition")
	flags.Lookup("partition").DefValue = "0" // so that help shows no default
	command.MarkFlagsOneRequired("to", "skip-lost", "like")
	command.MarkFlagsMutuallyExclusive("to", "skip-lost", "like")
	return command
}
