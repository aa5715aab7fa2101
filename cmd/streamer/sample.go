package main

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"streamer/internal/app"
	"streamer/internal/authoring"
	"streamer/internal/config"
)

// sampling is the flags and arguments that say which records to look at.
type sampling struct {
	app.Sample
	source, table string
	// reading overrules the source's settings.
	reading config.Source
}

func (c *cli) samplingFlags(command *cobra.Command) *sampling {
	s, flags := &sampling{Sample: app.Sample{Stdin: c.stdin}}, command.Flags()
	flags.SortFlags = false
	flags.StringVar(&s.source, "source", "", "sample the source with this `NAME`, or read the files as it would (default the only source)")
	flags.StringVar(&s.table, "table", "", "send the records to the table with this `NAME` (default the source's)")
	sizeFlags(command, &s.Sample)
	flags.Func("inline", "read this `TEXT` instead of files", func(text string) error {
		s.Files, s.Stdin = []string{"-"}, strings.NewReader(text)
		return nil
	})
	readingFlags(command, &s.reading)
	return s
}

func sizeFlags(command *cobra.Command, sample *app.Sample) {
	command.Flags().Func("sample", "read at most `N` messages (default "+strconv.Itoa(app.DefaultSample)+" of a source; files whole)", func(text string) error {
		var count config.Count
		if count.UnmarshalText([]byte(text)) != nil {
			return errors.New("write a whole number above zero")
		}
		sample.Count = int64(count)
		return nil
	})
	command.Flags().Func("from", "sample a topic from this `PLACE`: earliest, or a time (default its newest messages)", func(text string) error {
		if sample.From = new(config.Start); sample.From.UnmarshalText([]byte(text)) != nil || sample.From.Latest {
			return errors.New("write earliest, or a time such as 2027-01-02T03:04:05Z")
		}
		return nil
	})
}

// input returns the source to read with.
func (s *sampling) input(settings *config.Config) (*config.Source, error) {
	source, err := authoring.Input(settings, s.source, s.table)
	if err != nil && s.source+s.table == "" {
		return nil, config.Errorf("%v. Use --source or --table", err)
	} else if err != nil {
		return nil, err
	}
	if len(s.Files) == 0 && source.Kafka == nil && source.Files == nil {
		return nil, config.Errorf("give a FILE to read (- is standard input), or a --source to sample; %s", config.Suggest("", settings.SourceNames()))
	}
	if len(s.Files) > 0 && source.Kafka != nil {
		if source.Table.Name == "" {
			return nil, config.Errorf("source %s chooses a table by what only messages have; give --table with one of %s", source.Name, strings.Join(source.Table.Allow, ", "))
		}
		readAsFile(source, s.Files[0])
	}
	return s.overrule(source), nil
}

// readAsFile lets a file stand in for a topic. Its name says its format; if that says no
// more than that it is text, it is in the source's format, or in JSON where that is binary.
func readAsFile(source *config.Source, name string) {
	named := config.FormatOf(name)
	own, _ := config.ParseFormat(source.Format.Name)
	switch {
	case named == config.Protobuf:
		source.Format = config.Choice{Name: string(named)}
	case named != "" && named != config.Text:
		source.Format, source.Schema, source.Registry = config.Choice{}, "", nil
	case own == "" || own == config.Avro || own == config.Protobuf:
		source.Format = config.Choice{Name: string(config.JSON)}
	}
}

func (s *sampling) overrule(source *config.Source) *config.Source {
	given := &s.reading
	if given.Format.Name != "" {
		source.Format = given.Format
	}
	if given.Schema != "" {
		source.Format, source.Schema, source.Registry = given.Format, given.Schema, nil
	}
	source.Header, source.Separator = cmp.Or(given.Header, source.Header), cmp.Or(given.Separator, source.Separator)
	source.Encoding, source.Message = cmp.Or(given.Encoding, source.Encoding), cmp.Or(given.Message, source.Message)
	source.Records = cmp.Or(given.Records, source.Records)
	return source
}
