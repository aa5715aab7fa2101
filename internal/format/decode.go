package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/text/transform"

	"streamer/internal/config"
	"streamer/internal/value"
)

var errNotUTF8 = errors.New("the text is not UTF-8; name its character set with encoding or --encoding, such as windows-1252")

func errTooLarge(limit config.Size) error {
	return fmt.Errorf("the record is larger than limits.max_record_size (%s)", limit)
}

func (c *Codec) newScanner() value.Scanner {
	return value.Scanner{Arena: new(value.Arena), MaxDepth: int(c.limits.MaxDepth), MaxIndexBytes: int(c.limits.MaxValueSize)}
}

func (c *Codec) newBuilder() *builder {
	return &builder{arena: new(value.Arena), maxDepth: int(c.limits.MaxDepth), maxBytes: int(c.limits.MaxValueSize)}
}

// Decoder turns messages into records. It belongs to one goroutine, and its errors quote no data.
type Decoder struct {
	codec   *Codec
	scanner value.Scanner
	builder *builder
	records []value.Value

	inflated bytes.Buffer
	gzip     gzip.Reader

	dialect dialect
	// keys is what CSV fields are called under a layout, in a table.
	keys    []string
	shape   *value.Shape // of the keys, if each field has its own
	keysFor *csvLayout
	keysOf  *Columns
}

// NewDecoder returns a Decoder.
func (c *Codec) NewDecoder() *Decoder {
	d := &Decoder{codec: c, scanner: c.newScanner(), builder: c.newBuilder()}
	d.builder.arena = d.scanner.Arena
	return d
}

// Decode returns a message's records, which are valid until the next call. With
// spread, a top-level JSON array gives its elements. An *OutageError is worth another try.
func (d *Decoder) Decode(m *Message, layout Layout, columns *Columns, spread bool) ([]value.Value, error) {
	d.scanner.Arena.Reset()
	d.records = d.records[:0]
	switch {
	case m.Refused != nil:
		return nil, m.Refused
	case m.size > 0:
		return append(d.records, m.Record), nil
	}
	if layout.Format == config.JSON && len(m.Value) > 0 && m.Value[0] == '{' && d.codec.encoding == nil && len(m.Value) <= int(d.codec.limits.MaxRecordSize) {
		err := d.values(m.Value, spread && !layout.piece) // which is what decode would come to
		return d.records, err
	}
	if err := d.decode(m.Value, m.header("__value_schema_id"), layout, columns, spread && !layout.piece); err != nil {
		return nil, err
	}
	if columns.TakesWhole && (layout.Format == config.Text || layout.Format == config.Raw) {
		for i, record := range d.records {
			d.records[i] = value.Object(append(d.scanner.Arena.Members(1)[:0], value.Member{Key: columns.ByPosition[0], Value: record}))
		}
	}
	return d.records, nil
}

// DecodeKey returns a message's key, which is valid until the next call. With no
// format it is decoded only if the registry knows it; else ok is false.
func (d *Decoder) DecodeKey(m *Message, format config.Format) (key value.Value, ok bool, err error) {
	d.scanner.Arena.Reset()
	d.records = d.records[:0]
	header := m.header("__key_schema_id")
	if m.Key == nil || format == config.Text || format == "" && (d.codec.registry == nil || len(header) == 0 && !bytes.HasPrefix(m.Key, []byte{0})) {
		return key, false, nil
	}
	err = d.decode(m.Key, header, Layout{Format: cmp.Or(format, config.Avro)}, nil, false)
	if _, isOutage := errors.AsType[*OutageError](err); format == "" && !isOutage && (err != nil || len(d.records) != 1) {
		return key, false, nil
	} else if err != nil {
		return key, false, fmt.Errorf("the key: %w", err)
	} else if len(d.records) > 1 {
		return key, false, errors.New("the key holds more than one value")
	}
	return append(d.records, value.Null)[0], true, nil
}

func (d *Decoder) decode(data, schemaHeader []byte, layout Layout, columns *Columns, spread bool) error {
	if len(data) > int(d.codec.limits.MaxRecordSize) {
		return errTooLarge(d.codec.limits.MaxRecordSize)
	}
	format, isBinary := layout.Format, layout.Format == config.Avro || layout.Format == config.Protobuf
	if format == config.Raw {
		if len(data) > 0 {
			d.records = append(d.records, d.builder.bytes(data))
		}
		return nil
	}
	if !layout.piece {
		// A binary record may start like compressed data by chance.
		if inflated, err := d.inflate(data); err == nil {
			data = inflated
		} else if !isBinary || errors.Is(err, errInflatesTooFar) {
			return err
		}
	}
	if isBinary {
		return d.binary(data, schemaHeader, format)
	}
	if !layout.piece && len(data) > 1 {
		const framing = 5
		if data[0] == 0 && len(data) > framing && format == config.JSON && d.codec.encoding == nil {
			data = data[framing:] // a registry's header, which JSON does not need
		} else if data[0] >= 0xef || d.codec.encoding != nil {
			data, _, _ = transform.Bytes(d.codec.toUTF8(), data)
		}
	}
	if layout.again && layout.piece && d.codec.encoding != nil && !utf8.Valid(data) { // encoding was set after the file was read
		data, _, _ = transform.Bytes(d.codec.toUTF8(), data)
	}
	switch format {
	case config.JSON:
		return d.values(data, spread)
	case config.Text:
		return d.lines(value.View(data))
	default:
		return d.rows(value.View(data), layout, columns)
	}
}

var (
	errInflatesTooFar = errors.New("the message is larger than limits.max_record_size once it is decompressed")

	zstdDecoders = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow)) // the options are valid
		return decoder
	}}
)

// inflate returns data as it is, unless it is gzip or zstd.
func (d *Decoder) inflate(data []byte) (_ []byte, err error) {
	var r io.Reader
	switch text := value.View(data); {
	case strings.HasPrefix(text, gzipMagic):
		r, err = &d.gzip, d.gzip.Reset(bytes.NewReader(data))
	case strings.HasPrefix(text, zstdMagic):
		decoder := zstdDecoders.Get().(*zstd.Decoder) //nolint:forcetypeassert // the pool holds nothing else
		defer zstdDecoders.Put(decoder)
		r, err = decoder, decoder.Reset(bytes.NewReader(data))
	default:
		return data, nil
	}
	limit := int64(d.codec.limits.MaxRecordSize)
	if d.inflated.Reset(); err == nil {
		_, err = d.inflated.ReadFrom(io.LimitReader(r, limit+1))
	}
	if err != nil {
		return nil, fmt.Errorf("the compressed message is damaged or cut short: %w", err)
	} else if int64(d.inflated.Len()) > limit {
		return nil, errInflatesTooFar
	}
	return d.inflated.Bytes(), nil
}

func (d *Decoder) binary(data, schemaHeader []byte, format config.Format) error {
	schema := d.codec.schema
	switch {
	case format == config.Avro && bytes.HasPrefix(data, []byte(avroMagic)):
		return d.container(data)
	case len(data) == 0 && len(schemaHeader) == 0 && (format == config.Avro || schema == nil):
		return nil
	case d.codec.registry != nil:
		framed := data
		if len(schemaHeader) > 0 {
			framed = slices.Concat(schemaHeader, data)
		}
		number, guid, rest, err := new(sr.ConfluentHeader).DecodeIDOrGUID(framed)
		if err != nil {
			return errors.New("the message does not start with a schema's id; was it written with a registry's serializer?")
		}
		if schema, err = d.codec.registry.schema(schemaID{number, guid}); err != nil {
			return err
		} else if data = rest; schema == nil {
			return d.values(data, false)
		}
	case schema == nil:
		return errors.New("the message carries no schema; give the source a schema file or a registry")
	}
	record, err := schema.decode(data, d.builder)
	d.records = append(d.records, record)
	return err
}

func (d *Decoder) container(data []byte) error {
	file, err := d.codec.openAvro(bytes.NewReader(data), config.JSON)
	for size := 0; err == nil; {
		var messages []Message
		_, messages, err = file.next()
		for i := range messages {
			if size += messages[i].size; size > int(d.codec.limits.MaxRecordSize) {
				return errInflatesTooFar
			} else if messages[i].Refused != nil {
				return messages[i].Refused
			} else if file.layout.capture {
				return errors.New("the message is a Capture file; read those as files")
			}
			d.records = append(d.records, messages[i].Record)
		}
	}
	if errors.Is(err, io.EOF) && file != nil {
		return nil
	}
	return err
}

func (d *Decoder) values(data []byte, spread bool) error {
	text := value.View(data)
	for i := value.SkipSpace(text, 0); i < len(text); {
		v, end, err := d.scanner.Next(text, i)
		if err != nil {
			return explain(data, err)
		}
		// Without this, 2027-01-02 would start with a record.
		if i = value.SkipSpace(text, end); i == end && i < len(text) && v.Kind() < value.KindArray {
			return &value.SyntaxError{Offset: end, Cause: "text follows the value"}
		}
		if spread && v.Kind() == value.KindArray {
			d.records = append(d.records, v.Items()...)
		} else {
			d.records = append(d.records, v)
		}
	}
	return nil
}

func (d *Decoder) lines(text string) error {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	for line := range strings.Lines(text) {
		if line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"); line != "" {
			d.records = append(d.records, value.String(line))
		}
	}
	return nil
}

// Release lets go of the messages seen so far.
func (d *Decoder) Release() {
	d.scanner.Release()
	d.records, d.dialect.fields, d.inflated = nil, nil, bytes.Buffer{}
}

// explain adds what the bytes most likely are, when they are plainly not JSON.
func explain(payload []byte, err *value.SyntaxError) error {
	switch {
	case err.Limit:
		return err
	case err.Offset <= 1 && bytes.IndexByte(payload, 0) >= 0:
		return fmt.Errorf("%w; the data is binary, or UTF-16 without a byte-order mark, so set format or encoding", err)
	case strings.Contains(err.Cause, "UTF-8"):
		return fmt.Errorf("invalid JSON at byte %d: %w", err.Offset+1, errNotUTF8)
	case err.Offset == 0:
		return fmt.Errorf("%w; if the data is not JSON, set its format", err)
	default:
		return err
	}
}
