package lookup

import (
	"context"
	"errors"
	"io"
	"strings"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/value"
)

// File is the content of one of a lookup's files.
type File struct {
	io.Reader
	// Name tells the format, and is shown in errors.
	Name string
	// At is set if the content can be read in any order.
	At io.ReaderAt
	// Size is negative if it is not known.
	Size int64
}

// Read adds a file's records. A fault in one of them is a *config.Error at its line.
func (b *Builder) Read(ctx context.Context, file File, limits config.Limits) error {
	settings := b.snapshot.settings
	if settings.IsMMDB() {
		return b.readDatabase(file)
	}
	codec, err := format.NewCodec(config.Reading{Encoding: settings.Encoding}, limits)
	if err != nil {
		return err
	}
	options := format.FileOptions{Name: file.Name, Format: config.Format(settings.Format), Columns: &format.Columns{Known: b.columns}}
	if file.At != nil {
		options.At = io.NewSectionReader(file.At, 0, file.Size)
	}
	pieces, decoder := codec.Open(file, options), codec.NewDecoder()
	defer pieces.Close()
	faultAt := func(line int, message string) error {
		return config.Pos{File: file.Name, Line: line}.Errorf("lookup %s: %s", settings.Name, message)
	}
	for ctx.Err() == nil {
		layout, messages, err := pieces.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.As(err, new(*format.HeaderError)) && settings.Match != "":
			return faultAt(1, `no header row has the match column "`+settings.Match+`"; add a header, or correct match`)
		case errors.As(err, new(*format.HeaderError)):
			return faultAt(1, "no header row has "+strings.Join(settings.Range, " and ")+"; add a header, or correct range")
		case err != nil:
			return err
		}
		for i := range messages {
			records, err := decoder.Decode(&messages[i], layout, options.Columns, false)
			if err == nil {
				err = b.addAll(records, layout.Format)
			}
			if errors.Is(err, ErrTooLarge) {
				return err
			} else if err != nil {
				return faultAt(int(messages[i].Line), err.Error()+b.formatHint(file.Name))
			}
		}
	}
	return context.Cause(ctx)
}

func (b *Builder) formatHint(name string) string {
	if b.snapshot.isEmpty() && b.snapshot.settings.Format == "" && config.FormatOf(name) == "" {
		return "; the name does not tell the format, so set format if it is not json"
	}
	return ""
}

func (b *Builder) addAll(records []value.Value, from config.Format) error {
	_, isCSV := config.Separators[from]
	for _, record := range records {
		members := record.Members()
		for i := 0; isCSV && i < len(members); i++ {
			members[i].Value = value.String(strings.TrimSpace(members[i].Value.Str()))
		}
		if err := b.Add(record, 0); err != nil {
			return err
		}
	}
	return nil
}
