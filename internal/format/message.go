// Package format turns the bytes of messages and files into records.
package format

import (
	"encoding/base64"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"streamer/internal/table"
	"streamer/internal/value"
)

// Message is a Kafka message, or one record's piece of a file.
type Message struct {
	// Value is nil for a tombstone.
	Value, Key []byte
	Headers    []Header
	// Offset is the message's place in its partition, or the record's number in its file.
	Offset int64
	Time   time.Time
	// Line is where a piece of a file starts: its line, its number from 1 in a binary file, or an event's sequence number.
	Line int64
	// Refused is why the reader could not take the message, if it could not.
	Refused error

	// Record stands in for Value where a file's reader had to decode it. size is then above zero.
	Record value.Value
	size   int
}

// Size returns about how many bytes the message takes.
func (m *Message) Size() int { return len(m.Value) + len(m.Key) + m.size }

// IsTombstone reports whether the message has no value.
func (m *Message) IsTombstone() bool { return m.Value == nil && m.Refused == nil && m.size == 0 }

func (m *Message) header(key string) []byte {
	for _, h := range slices.Backward(m.Headers) {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

func approximateSize(v value.Value) int {
	const each = 16
	digits, _ := v.AsDigits()
	size := each + len(v.Str()) + len(digits)
	for _, item := range v.Items() {
		size += approximateSize(item)
	}
	for _, member := range v.Members() {
		size += len(member.Key) + approximateSize(member.Value)
	}
	return size
}

// Header is a message header.
type Header struct {
	Key   string
	Value []byte
}

// Origin is the partition or file that messages come from, and how they are written.
type Origin struct {
	Topic     string
	Partition int32
	File      string
	Layout
	// Table, if set, overrules the source's choice of table.
	Table string
	// FirstIndex is the index of each message's first record.
	FirstIndex int
}

// Payload returns the bytes that would give a message's records again: a row of CSV comes with its header.
func (o Origin) Payload(m *Message) []byte {
	if o.csv != nil && len(m.Value) > 0 {
		return append([]byte(o.csv.headerText), m.Value...)
	}
	return m.Value
}

// Place names a message for a person.
func (o Origin) Place(m *Message) string {
	if o.File != "" {
		return fmt.Sprintf("%s:%d", o.File, m.Line)
	}
	return fmt.Sprintf("%s/%d@%d", o.Topic, o.Partition, m.Offset)
}

// MetaFields are the keys of $meta, in order, as the columns of a raw table.
var MetaFields = []table.Field{
	{Name: "_topic", Type: table.Type{Kind: table.String}},
	{Name: "_partition", Type: table.Type{Kind: table.Int}},
	{Name: "_offset", Type: table.Type{Kind: table.Long}},
	{Name: "_timestamp", Type: table.Type{Kind: table.Datetime}},
	{Name: "_key", Type: table.Type{Kind: table.String}},
	{Name: "_headers", Type: table.Type{Kind: table.Dynamic}},
	{Name: "_file", Type: table.Type{Kind: table.String}},
	{Name: "_index", Type: table.Type{Kind: table.Long}},
}

// MetaKey is the position of the message's key in $meta.
const MetaKey = 4

// Meta returns $meta for the record with this index in m.
func (o Origin) Meta(arena *value.Arena, m *Message, index int) value.Value {
	var values [8]value.Value
	index += o.FirstIndex
	if o.File == "" {
		values[0], values[1], values[2] = value.String(o.Topic), value.Int(int64(o.Partition)), value.Int(m.Offset)
	} else if values[6] = textOrBase64(arena, []byte(o.File)); o.capture {
		values[2] = value.Int(m.Line)
	} else {
		index += int(m.Offset)
	}
	if values[7] = value.Int(int64(index)); o.File == "" || o.capture {
		values[3], values[MetaKey], values[5] = timestamp(arena, m.Time), textOrBase64(arena, m.Key), headers(arena, m.Headers)
	}
	members := arena.Members(len(values))
	for i, v := range values {
		members[i] = value.Member{Key: MetaFields[i].Name[1:], Value: v}
	}
	return value.Object(members)
}

// timestamp is null where the producer gave none (Kafka's -1) or no column could hold it.
func timestamp(arena *value.Arena, t time.Time) value.Value {
	const lastSecond = 253_402_300_799 // of the year 9999
	if t.Unix() < 0 || t.Unix() > lastSecond {
		return value.Null
	}
	return value.String(value.View(table.AppendDatetime(arena.Bytes(32)[:0], t.UnixMicro())))
}

// textOrBase64 gives bytes that are not UTF-8 as {"base64": "..."}, which no text can be mistaken for.
func textOrBase64(arena *value.Arena, b []byte) value.Value {
	switch {
	case b == nil:
		return value.Null
	case utf8.Valid(b):
		return value.String(value.View(b))
	default:
		encoded := base64.StdEncoding.AppendEncode(arena.Bytes(base64.StdEncoding.EncodedLen(len(b)))[:0], b)
		return value.Object(append(arena.Members(1)[:0], value.Member{Key: "base64", Value: value.String(value.View(encoded))}))
	}
}

// headers gives a name that is repeated an array of its values.
func headers(arena *value.Arena, all []Header) value.Value {
	pairs := arena.Members(len(all))
	for i, h := range all {
		pairs[i] = value.Member{Key: h.Key, Value: textOrBase64(arena, h.Value)}
		if !utf8.ValidString(h.Key) {
			pairs[i].Key = fmt.Sprintf("%+q", h.Key)
		}
	}
	slices.SortStableFunc(pairs, value.CompareKeys)
	members := pairs[:0]
	for len(pairs) > 0 {
		member, count := pairs[0], 1
		for count < len(pairs) && pairs[count].Key == member.Key {
			count++
		}
		if count > 1 {
			items := arena.Values(count)
			for i := range items {
				items[i] = pairs[i].Value
			}
			member.Value = value.Array(items)
		}
		members, pairs = append(members, member), pairs[count:]
	}
	return value.Object(members)
}
