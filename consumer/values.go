package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/value"
)

// Values hands records that are not in any file or topic to a Receiver, with no progress.
type Values struct {
	fed      feed
	messages []format.Message
	text     []byte
	count    int64
}

// NewValues returns Values whose failures say that they came from a place.
func NewValues(to Receiver, place string) *Values {
	return &Values{fed: feed{to: to, origin: format.Origin{File: place}}}
}

// Add copies a record.
func (v *Values) Add(record value.Value) (err error) {
	start := len(v.text)
	if v.text, err = (value.Encoder{Inexact: value.AsText}).Append(v.text, record); err != nil {
		return err
	}
	v.messages = append(v.messages, format.Message{Value: slices.Clip(v.text[start:]), Offset: v.count, Line: v.count + 1})
	if v.count++; len(v.text) < chunkBytes && len(v.messages) < chunkMessages {
		return nil
	}
	return v.Flush()
}

// Flush hands on what has been added.
func (v *Values) Flush() error {
	messages := v.messages
	if v.messages, v.text = nil, nil; len(messages) == 0 {
		return nil
	}
	return v.fed.add(format.Retry{Piece: true}.Layout(config.JSON, nil), messages)
}

// ReadWhole hands a file to a Receiver from its start, whatever the journal says of it.
func ReadWhole(ctx context.Context, file File, reading Reading, to Receiver) error {
	content, err := file.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	if err = (&feed{to: to, origin: format.Origin{File: file.Name}}).read(ctx, reading, content); errors.As(err, new(damageError)) {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return err
}
