package format

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"streamer/internal/config"
	"streamer/internal/value"
)

const avroMagic = "Obj\x01"

// avroOptions has the library hand over what its own Go types would lose: a
// decimal's scale, and whether a time is a day, an instant or a clock's reading.
var avroOptions = func() []avro.SchemaOpt {
	options := []avro.SchemaOpt{avro.WithLaxNames(avro.JavaNaming)}
	decode := func(logical, physical string, f func(any, *avro.SchemaNode) (any, error)) {
		options = append(options, avro.CustomType{LogicalType: logical, AvroType: physical, Decode: f})
	}
	decode("date", "int", func(v any, _ *avro.SchemaNode) (any, error) {
		days, _ := v.(int32)
		return date(int64(days)), nil
	})
	decode("time-micros", "long", func(v any, _ *avro.SchemaNode) (any, error) {
		micros, _ := v.(int64)
		return span(micros/1e6, micros%1e6*1000), nil
	})
	for unit, perSecond := range map[string]int64{"millis": 1e3, "micros": 1e6, "nanos": 1e9} {
		decode("local-timestamp-"+unit, "long", func(v any, _ *avro.SchemaNode) (any, error) {
			count, _ := v.(int64)
			return instant(sinceEpoch(count, perSecond), false), nil
		})
	}
	for _, physical := range []string{"bytes", "fixed"} {
		decode("decimal", physical, func(v any, node *avro.SchemaNode) (any, error) {
			unscaled, _ := v.([]byte)
			return Decimal(unscaled, node.Scale)
		})
	}
	return options
}()

// avroMeter counts what the library builds, which for a few bytes may be any amount. It belongs to one goroutine.
type avroMeter struct{ left int }

func (m *avroMeter) options() []avro.SchemaOpt {
	const perContainer, perValue = 128, 32
	options := slices.Clone(avroOptions)
	for _, kind := range []string{"record", "map", "array"} {
		options = append(options, avro.CustomType{AvroType: kind, Decode: func(v any, _ *avro.SchemaNode) (any, error) {
			items, _ := v.([]any)
			members, _ := v.(map[string]any)
			if m.left -= perContainer + perValue*(len(items)+len(members)); m.left < 0 {
				return nil, errTooManyValues
			}
			return v, nil
		}})
	}
	return options
}

var quotedData = regexp.MustCompile(`"(\\.|[^"])*"|-?\b\d+\b`)

// avroCause is the library's error without the data that it quotes.
func avroCause(problem string, err error) error {
	if errors.Is(err, errTooManyValues) {
		return errTooManyValues
	}
	return fmt.Errorf(problem, quotedData.ReplaceAllString(err.Error(), "..."))
}

// avroSchema has a parsed copy, with its own meter, for each goroutine.
type avroSchema struct{ copies *sync.Pool }

type meteredSchema struct {
	*avro.Schema
	avroMeter
}

// parseAvro parses a schema, after those whose types it refers to.
func parseAvro(text string, references ...string) (schema, error) {
	parse := func() (parsed *meteredSchema, err error) {
		var cache avro.SchemaCache
		parsed = new(meteredSchema)
		options := parsed.options()
		for _, part := range slices.Concat(references, []string{text}) {
			if parsed.Schema, err = cache.Parse(part, options...); err != nil {
				return nil, fmt.Errorf("not an Avro schema: %w", err)
			}
		}
		return parsed, nil
	}
	_, err := parse()
	return avroSchema{&sync.Pool{New: func() any {
		parsed, _ := parse() // it has parsed once
		return parsed
	}}}, err
}

func (s avroSchema) decode(data []byte, b *builder) (value.Value, error) {
	parsed := s.copies.Get().(*meteredSchema) //nolint:forcetypeassert // the pool holds nothing else
	defer s.copies.Put(parsed)
	var decoded any
	parsed.left = b.maxBytes
	rest, err := parsed.Decode(data, &decoded, avro.AliasInput())
	if err == nil && len(rest) > 0 {
		err = errors.New("bytes are left over")
	}
	if err != nil {
		return value.Null, avroCause("the data does not fit its Avro schema (%s); is it the right schema, and is a registry's header expected?", err)
	}
	return b.finish(b.fromAvro(decoded, 0))
}

func (b *builder) fromAvro(v any, depth int) value.Value {
	switch v := v.(type) {
	case nil:
		return value.Null
	case value.Value:
		return v
	case string:
		return b.text(v)
	case int64:
		return value.Int(v)
	case int32:
		return value.Int(int64(v))
	case float64:
		return value.Float(v)
	case float32:
		return value.Float(float64(v))
	case bool:
		return value.Bool(v)
	case []byte:
		return b.bytes(v)
	case [16]byte:
		return value.String(uuid.UUID(v).String())
	case time.Time:
		return instant(v, true)
	case time.Duration:
		return span(int64(v/time.Second), int64(v%time.Second))
	case *big.Rat:
		digits, _ := v.FloatPrec()
		return value.Digits(v.FloatString(digits))
	case avro.Duration:
		return value.String(v.String())
	}
	if !b.room(depth) {
		return value.Null
	}
	var members []value.Member
	switch v := v.(type) {
	case []any:
		items := b.arena.Values(len(v))
		for i := range items {
			items[i] = b.fromAvro(v[i], depth+1)
		}
		return value.Array(items)
	case map[string]any:
		members = b.arena.Members(len(v))[:0]
		for key, field := range v {
			members = append(members, value.Member{Key: b.text(key).Str(), Value: b.fromAvro(field, depth+1)})
		}
		slices.SortFunc(members, value.CompareKeys)
	default:
		b.err = fmt.Errorf("an Avro value of Go type %T is not supported", v)
	}
	return value.Distinct(members)
}

// avroFile reads an object container file.
type avroFile struct {
	*ocf.Reader
	meter  *avroMeter
	codec  *Codec
	layout Layout
	// failed ends the file, once the records before it have been given.
	failed error
}

// openAvro reads a container. body is the format of the events, if it is from Event Hubs Capture.
func (c *Codec) openAvro(r io.Reader, body config.Format) (*avroFile, error) {
	limit, meter := int64(c.limits.MaxValueSize), new(avroMeter)
	reader, err := ocf.NewReader(r, ocf.WithSchemaOpts(meter.options()...), ocf.WithMaxBlockBytes(limit), ocf.WithMaxDecompressedBlockBytes(limit))
	if err != nil {
		return nil, fmt.Errorf("not an Avro container with the codec null, deflate, snappy or zstandard: %w", err)
	}
	f := &avroFile{Reader: reader, meter: meter, codec: c, layout: Layout{Format: config.JSON, piece: true}}
	if root := reader.Schema().Root(); strings.TrimPrefix(root.Namespace+"."+root.Name, ".") == "Microsoft.ServiceBus.Messaging.EventData" {
		if f.layout = (Layout{Format: body, capture: true}); body == config.Avro && c.schema == nil && c.registry == nil {
			f.layout.Format = config.JSON
		}
	}
	return f, nil
}

func (f *avroFile) next() (Layout, []Message, error) {
	var messages []Message
	b, size := f.codec.newBuilder(), 0
	for f.failed == nil && len(messages) < maxMessagesAtOnce && size < blockSize {
		var decoded any
		f.meter.left = b.maxBytes
		if f.failed = f.Decode(&decoded); f.failed != nil {
			break
		}
		var m Message
		if record, ok := decoded.(map[string]any); ok && f.layout.capture {
			m = captured(record)
		} else {
			m.Record, m.Refused = b.finish(b.fromAvro(decoded, 0))
			m.size = approximateSize(m.Record)
		}
		messages, size, b.arena.Used = append(messages, m), size+m.Size(), 0
	}
	if len(messages) > 0 {
		return f.layout, messages, nil
	} else if errors.Is(f.failed, io.EOF) {
		return f.layout, nil, io.EOF
	}
	return f.layout, nil, avroCause("the Avro container is damaged or cut short: %s", f.failed)
}

// captured returns the event that Event Hubs Capture has stored.
func captured(event map[string]any) (m Message) {
	m.Value, _ = event["Body"].([]byte)
	m.Line, _ = event["SequenceNumber"].(int64)
	enqueued, _ := event["EnqueuedTimeUtc"].(string)
	for _, layout := range []string{"1/2/2006 3:04:05 PM", "1/2/2006 15:04:05", time.RFC3339} {
		if t, err := time.Parse(layout, enqueued); err == nil {
			m.Time = t
		}
	}
	for _, field := range []string{"SystemProperties", "Properties"} {
		properties, _ := event[field].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(properties)) {
			header := Header{Key: key}
			switch v := properties[key].(type) {
			case nil:
			case []byte:
				header.Value = v
			default:
				header.Value = fmt.Append(nil, v)
			}
			if m.Headers = append(m.Headers, header); key == "x-opt-partition-key" {
				m.Key = header.Value
			}
		}
	}
	return m
}
