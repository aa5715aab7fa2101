package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/consumer"
	"streamer/internal/app"
	"streamer/internal/config"
	"streamer/internal/output"
	"streamer/internal/table"
)

func (c *cli) ingestCommand() *cobra.Command {
	request := app.Ingest{Stdin: c.stdin}
	source := &request.Source
	command := &cobra.Command{
		Use:   "ingest TABLE FILE...",
		Short: "Send files through the policies",
		Long: "Sends files to a table and through its policies. A FILE is a path, a glob, an http(s) or object-store address, or - for\n" +
			"standard input; it may be gzip, zstd or zip. Exits 1 if any record failed.\n" +
			"After an interruption, the same command goes on where it stopped. A finished file is appended again.",
		Example: "  streamer ingest events monday.jsonl 'archive/**/*.json.gz'\n  streamer ingest prices prices.csv --if-not-exists 2027-01\n" +
			"  streamer ingest events --inline '{\"id\": 1}'\n  tail -f access.log | streamer ingest lines - --format text",
		Args: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("inline") {
				return cobra.ExactArgs(1)(command, args)
			}
			return cobra.MinimumNArgs(2)(command, args)
		},
		RunE: func(command *cobra.Command, args []string) error {
			a, err := c.load(c.configPath, zap.WarnLevel)
			if err != nil {
				return err
			}
			source.Table.Name, request.Files = args[0], slices.Concat(request.Files, args[1:])
			endProgress := c.showProgress(&request)
			result, err := a.Ingest(command.Context(), request)
			if endProgress(); err != nil && result.Rows == nil {
				return err
			} else if result.Skipped {
				fmt.Fprintf(c.stderr, "%s already has the tag %s, so nothing more was ingested.\n", args[0], request.IfNotExists)
				return nil
			}
			return errors.Join(err, c.printIngested(args[0], result))
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	readingFlags(command, source)
	flags.Func("inline", "ingest this `TEXT` instead of files", func(text string) error {
		request.Files, request.Stdin = []string{"-"}, strings.NewReader(text)
		return nil
	})
	flags.Func("tag", "give the extents this `TAG`; may be repeated", func(tag string) error {
		request.Tags = append(request.Tags, tag)
		return checkTag(tag)
	})
	flags.Func("if-not-exists", "do nothing if an ingest with this `TAG` has finished; else use the tag", func(tag string) error {
		request.IfNotExists = tag
		return checkTag(tag)
	})
	flags.Func("creation-time", "record the extents as created at this `TIME`, such as 2026-12-01", func(text string) error {
		var ok bool
		if request.CreationTime, ok = table.ParseTime(text); !ok || request.CreationTime.Year() < 1 || request.CreationTime.Year() > 9999 {
			return errors.New("write a time such as 2026-12-01T00:00:00Z")
		}
		return nil
	})
	flags.Func("if-changed", "for a file that changed after an unfinished ingest, `WHAT` to do: continue or restart", func(text string) error {
		if request.IfChanged = consumer.IfChanged(text); request.IfChanged != consumer.Continue && request.IfChanged != consumer.Restart {
			return errors.New("write continue or restart")
		}
		return nil
	})
	return command
}

// readingFlags adds the flags that say how bytes become records.
func readingFlags(command *cobra.Command, source *config.Source) {
	flags := command.Flags()
	flags.Func("format", "`FORMAT`: json, csv, tsv, tsve, psv, scsv, sohsv, w3clogfile, text, raw, avro, protobuf or parquet (default by name, else json)", func(name string) error {
		source.Format.Name = name
		_, err := config.ParseFormat(name)
		return err
	})
	flags.BoolFunc("header", "CSV starts with a header (the default, unless the table has ordinals)", func(text string) error {
		source.Header = new(text != "false")
		return nil
	})
	flags.BoolFunc("no-header", "CSV has no header, so fields fill the columns in order", func(text string) error {
		source.Header = new(text == "false")
		return nil
	})
	flags.Func("separator", "CSV's `CHARACTER` (default whichever of , ; tab and | fits)", func(text string) error { return source.Separator.UnmarshalText([]byte(text)) })
	flags.Func("encoding", "the text's character `SET`, such as windows-1252 (default UTF-8, or as a byte-order mark says)", func(text string) error {
		return source.Encoding.UnmarshalText([]byte(text))
	})
	flags.StringVar(&source.Records.Text, "records", "", "`JQ` that turns each value into records, such as .records[]")
	flags.StringVar(&source.Schema, "schema", "", "an .avsc or .proto `FILE`, for files that are one bare record each")
	flags.StringVar(&source.Message, "message", "", "the `TYPE` in the .proto file")
	command.MarkFlagsMutuallyExclusive("header", "no-header")
}

func checkTag(tag string) error {
	const longest = 1000
	if tag == "" || len(tag) > longest || output.Printable(tag) != tag {
		return fmt.Errorf("a tag is 1 to %d bytes of printable text", longest)
	}
	return nil
}

// showProgress has a bar drawn for each file, if there is a terminal to draw on.
func (c *cli) showProgress(request *app.Ingest) (end func()) {
	var bar *progressbar.ProgressBar
	end = func() {
		if bar != nil {
			_ = bar.Finish() // it only draws
		}
	}
	if c.stderrIsTerminal {
		request.Watch = func(name string, size int64) io.Writer {
			if end(); size == 0 {
				return io.Discard
			}
			bar = progressbar.NewOptions64(size, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(output.Printable(name)),
				progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
				progressbar.OptionSetWidth(20), progressbar.OptionSetSpinnerChangeInterval(0))
			return lenient{bar}
		}
	}
	return end
}

// lenient keeps a bar's complaints, as about a file that has grown, from ending the read.
type lenient struct{ io.Writer }

func (l lenient) Write(p []byte) (int, error) {
	_, _ = l.Writer.Write(p)
	return len(p), nil
}

func (c *cli) printIngested(name string, result app.Ingested) error {
	if result.Resumed > 0 {
		fmt.Fprintf(c.stderr, "Went on after the %d records that an interrupted run had committed.\n", result.Resumed)
	} else if result.Messages == 0 {
		fmt.Fprintln(c.stderr, "The input holds no records.")
	}
	return c.printTally(name, result.Tally, result.FirstFailure, result.After)
}
