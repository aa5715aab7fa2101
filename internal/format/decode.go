package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"streamer/internal/config"
	"streamer/internal/value"
)

var errNotUTF8 = errors.New("the text is not UTF-8; convert it, for example with iconv")

func errTooLarge(limit config.Size) error {
	return fmt.Errorf("the record is larger than limits.max_record_size (%s)", limit)
}

func newScanner(limits config.Limits) value.Scanner {
	return value.Scanner{Arena: new(value.Arena), MaxDepth: int(limits.MaxDepth), MaxIndexBytes: int(limits.MaxValueSize)}
}

// Decoder turns messages into records. Its errors quote no data.
type Decoder struct {
	maxSize config.Size
	scanner value.Scanner
	records []value.Value
}

// NewDecoder returns a Decoder for one goroutine.
func NewDecoder(limits config.Limits) *Decoder {
	return &Decoder{maxSize: limits.MaxRecordSize, scanner: newScanner(limits)}
}

// Decode returns the JSON values or the lines in m, valid until the next call.
// With spread, a top-level array gives its elements.
func (d *Decoder) Decode(m *Message, format config.Format, spread bool) ([]value.Value, error) {
	if m.Refused != nil {
		return nil, m.Refused
	}
	if len(m.Value) > int(d.maxSize) {
		return nil, errTooLarge(d.maxSize)
	}
	d.scanner.Arena.Reset()
	d.records = d.records[:0]
	text := strings.TrimPrefix(value.View(m.Value), "\ufeff")
	if format == config.Text {
		return d.lines(text)
	}
	for i := value.SkipSpace(text, 0); i < len(text); {
		v, end, err := d.scanner.Next(text, i)
		if err != nil {
			return nil, explain(m.Value, err)
		}
		// Without this, 2027-01-02 would start with a record.
		if i = value.SkipSpace(text, end); i == end && i < len(text) && v.Kind() < value.KindArray {
			return nil, &value.SyntaxError{Offset: end, Cause: "text follows the value"}
		}
		if spread && v.Kind() == value.KindArray {
			d.records = append(d.records, v.Items()...)
		} else {
			d.records = append(d.records, v)
		}
	}
	return d.records, nil
}

func (d *Decoder) lines(text string) ([]value.Value, error) {
	if !utf8.ValidString(text) {
		return nil, errNotUTF8
	}
	for line := range strings.Lines(text) {
		if line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"); line != "" {
			d.records = append(d.records, value.String(line))
		}
	}
	return d.records, nil
}

// Release lets go of the messages seen so far.
func (d *Decoder) Release() {
	d.scanner.Release()
	d.records = nil
}

// explain adds what the bytes most likely are, when they are plainly not JSON.
func explain(payload []byte, err *value.SyntaxError) error {
	switch {
	case err.Limit || err.Offset > 1:
		return err
	case bytes.HasPrefix(payload, []byte{0x1f, 0x8b}), bytes.HasPrefix(payload, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		return fmt.Errorf("%w; the data is compressed, so decompress it first", err)
	case bytes.IndexByte(payload, 0) >= 0:
		return fmt.Errorf("%w; the data is binary, or UTF-16 without a byte-order mark", err)
	case err.Offset == 0:
		return fmt.Errorf("%w; if the data is plain text, read it with the format text", err)
	default:
		return err
	}
}
