// Command streamer turns Kafka and Event Hubs topics into derived Parquet and Delta tables, exactly once.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"streamer/internal/app"
	"streamer/internal/config"
	"streamer/internal/identity"
	"streamer/internal/logging"
	"streamer/internal/output"
	"streamer/internal/store/cloud"
	"streamer/internal/version"
)

func main() {
	cobra.EnableCommandSorting = false
	stop, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(stop, release) // a second signal ends the process at once
	os.Exit(run(stop, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// The exit codes.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// cli is what every command shares.
type cli struct {
	stdin  io.Reader
	stdout io.Writer
	// stderr hides secrets.
	stderr           *output.Redactor
	stderrIsTerminal bool
	progress         *rowProgress

	configPath, format, logLevel, profile string
	// started says that the arguments were accepted.
	started bool
}

func run(stop context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &cli{stdin: stdin, stdout: stdout, stderr: output.NewRedactor(stderr), stderrIsTerminal: terminalWidth(stderr) > 0}
	c.progress = &rowProgress{out: stderr, isTerminal: c.stderrIsTerminal}
	c.stderr.Hide(cloud.Secrets()...)
	root := c.root()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(stop)
	if pprof.StopCPUProfile(); err == nil {
		return exitDone
	}
	lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
	for i := range lines { // an error may quote a record
		lines[i] = output.Printable(strings.ReplaceAll(lines[i], "\t", "    "))
	}
	fmt.Fprintln(c.stderr, "streamer:", strings.Join(lines, "\n"))
	if !c.started {
		fmt.Fprintf(c.stderr, "Usage: %s\nSee `%s --help`.\n", command.UseLine(), command.CommandPath())
	}
	if _, misused := errors.AsType[*config.Error](err); misused || !c.started {
		return exitUsage
	}
	return exitFailed
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "streamer",
		Short: "Turn Kafka and Event Hubs topics into derived Parquet and Delta tables, exactly once",
		Example: "  streamer demo                                         # see it work, with nothing else installed\n" +
			"  streamer init --brokers localhost:9092 --topic shop   # write a config for your topic\n" +
			"  streamer run                                          # ingest, and take edits as you save them\n" +
			"  streamer query shop --limit 5",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			if c.format != "" && !slices.Contains(output.Formats, c.format) {
				return fmt.Errorf("unknown output %q; %s", c.format, config.Suggest(c.format, output.Formats))
			}
			if _, err := zapcore.ParseLevel(c.logLevel); err != nil {
				return fmt.Errorf("unknown log level %q; use debug, info, warn or error", c.logLevel)
			}
			err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
			if c.started = err == nil; c.started && c.profile != "" {
				return startProfile(c.profile)
			}
			return err
		},
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&c.configPath, "config", "c", "config.yaml", "the config `FILE`")
	flags.StringVarP(&c.format, "output", "o", "", "`FORMAT` of results: table, json or csv (default table on a terminal, else json)")
	flags.StringVar(&c.logLevel, "log-level", "", "`LEVEL` to log from: debug, info, warn or error (default info for run, else warn)")
	flags.StringVar(&c.profile, "cpu-profile", "", "write a profile for `go tool pprof` to this `FILE`")
	flags.Lookup("cpu-profile").Hidden = true
	root.SetVersionTemplate("streamer {{.Version}} " + runtime.GOOS + "/" + runtime.GOARCH + "\n")
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	addGroup(root, "Try it", c.demoCommand(), c.produceCommand())
	addGroup(root, "Write a config", c.authoringCommands()...)
	addGroup(root, "Ingest", c.runCommand(), c.ingestCommand(), c.jobsCommand(), c.seekCommand())
	addGroup(root, "Read", append([]*cobra.Command{c.queryCommand(), c.failuresCommand()}, c.outwardCommands()...)...)
	addGroup(root, "Inspect the lake", c.tablesCommand(), c.extentsCommand(), c.cursorCommand(), c.journalCommand(), c.verifyCommand())
	addGroup(root, "Derive and mend", c.backfillCommand(), c.rebuildCommand(), c.replayCommand(), c.appendCommand())
	addGroup(root, "Keep and remove", c.compactCommand(), c.dropCommand(), c.restoreCommand(), c.purgeCommand())
	c.addCompletion(root)
	addCobrasCommands(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}

// addCobrasCommands adds help and completion ahead of cobra, to give them examples.
func addCobrasCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, example := range map[string]string{
		"help":                  "streamer help query",
		"completion":            "source <(streamer completion bash)",
		"completion bash":       "streamer completion bash > ~/.local/share/bash-completion/completions/streamer",
		"completion zsh":        `streamer completion zsh > "${fpath[1]}/_streamer"`,
		"completion fish":       "streamer completion fish > ~/.config/fish/completions/streamer.fish",
		"completion powershell": "streamer completion powershell >> $PROFILE",
	} {
		if command, _, err := root.Find(strings.Fields(path)); err == nil {
			command.Example = "  " + example
		}
	}
}

func startProfile(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return pprof.StartCPUProfile(file)
}

// terminalWidth returns zero unless w is a terminal.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, _ := term.GetSize(int(file.Fd())); width > 0 {
		return width
	}
	return 80
}

// print gives results a printer in the chosen format.
func (c *cli) print(results func(output.Printer) error) error {
	printer := output.New(c.outputFormat(), c.stdout, terminalWidth(c.stdout))
	err := results(printer)
	return errors.Join(err, printer.Close())
}

func (c *cli) outputFormat() string {
	if c.format == "" && terminalWidth(c.stdout) > 0 {
		return "table"
	}
	return c.format
}

func (c *cli) readConfig(path string) (*config.Config, error) {
	loaded, err := config.Load(path)
	if err == nil {
		c.stderr.Hide(app.Secrets(loaded)...)
	}
	return loaded, err
}

// load reads a config, and sets the process up for it.
func (c *cli) load(path string, level zapcore.Level) (*app.App, error) {
	loaded, err := c.readConfig(path)
	if err != nil {
		return nil, err
	}
	debug.SetMemoryLimit(loaded.Heap())
	debug.SetGCPercent(300) // the limit holds memory down, so collections can be rare
	if c.logLevel != "" {
		level, _ = zapcore.ParseLevel(c.logLevel)
	}
	return &app.App{Config: loaded, Log: logging.New(c.stderr, c.stderrIsTerminal, level), OpenBucket: cloud.Open, Identity: identity.New(), Hidden: cloud.Secrets()}, nil
}
