package format

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"streamer/internal/config"
	"streamer/internal/value"
)

// schema decodes one binary record. Its errors quote no data.
type schema interface {
	// decode is given a registry's message after the schema's id.
	decode(data []byte, b *builder) (value.Value, error)
}

// Codec is one source's way of reading, with its schemas loaded. It is safe for concurrent use.
type Codec struct {
	reading  config.Reading
	limits   config.Limits
	encoding encoding.Encoding // nil is UTF-8
	schema   schema
	registry *registry
}

// NewCodec loads what reading names. It opens no connection.
func NewCodec(reading config.Reading, limits config.Limits) (c *Codec, err error) {
	c = &Codec{reading: reading, limits: limits}
	if reading.Encoding != "" {
		if c.encoding, err = htmlindex.Get(string(reading.Encoding)); err != nil {
			return nil, err
		}
	}
	if reading.Registry != nil {
		if c.registry, err = newRegistry(reading.Registry); err != nil {
			return nil, err
		}
	}
	if reading.Schema != "" {
		c.schema, err = loadSchema(reading.Schema, reading.Message)
	}
	return c, err
}

// ForKeys returns the codec for a source's keys.
func (c *Codec) ForKeys(key config.Key) (*Codec, error) {
	keys, err := NewCodec(config.Reading{Schema: key.Schema, Message: key.Message}, c.limits)
	if err == nil && key.Schema == "" {
		keys.registry = c.registry
	}
	return keys, err
}

// Format returns the format that the schema implies; else "".
func (c *Codec) Format() config.Format {
	switch c.schema.(type) {
	case nil:
		if c.registry != nil {
			return config.Avro // a registry's message is decoded as its schema says
		}
		return ""
	case avroType:
		return config.Avro
	default:
		return config.Protobuf
	}
}

func loadSchema(path, message string) (schema, error) {
	if strings.EqualFold(filepath.Ext(path), ".proto") {
		return loadProto(path, message)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseAvro(strings.TrimPrefix(string(text), "\ufeff"))
}

// toUTF8 drops a byte-order mark, and converts what the mark or else the encoding says.
func (c *Codec) toUTF8() transform.Transformer {
	return unicode.BOMOverride(cmp.Or(c.encoding, encoding.Nop).NewDecoder())
}

// Layout is how some messages are written. For a file it is known once the file's start has been read.
type Layout struct {
	Format config.Format
	// piece says that each message is one record of a file, already decompressed and in UTF-8.
	piece bool
	// capture says that each message is an event from an Event Hubs Capture file.
	capture bool
	// again says that the messages are failures' payloads, and unwrapped that each is one record.
	again, unwrapped bool
	csv              *csvLayout
}

// Columns is what a table makes of fields that come by position, or under a header.
type Columns struct {
	// Known has the keys that the table reads, in its own spelling.
	Known []string
	// ByPosition has the column at each position, or "".
	ByPosition []string
	// Ordinals says that ByPosition was given outright: it overrules a header, and a row may be longer.
	Ordinals bool
	// TakesWhole says that a line of text, or raw bytes, is the one column's value.
	TakesWhole bool
}
