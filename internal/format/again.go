package format

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/table"
	"streamer/internal/value"
)

// Retry is what it takes, beside a failure's payload, format and metadata, to decode it again.
type Retry struct {
	// Record says that the payload is one record, which the source's records expression has already been through.
	Record bool `json:"record,omitempty"`
	// Records is that expression, if it was given to a command and so is not in the config.
	Records string `json:"records,omitempty"`
	Piece   bool   `json:"piece,omitempty"`
	Capture bool   `json:"capture,omitempty"`

	// The others are for a row of a CSV file. Skip is the length of the header that the payload starts with.
	Separator string   `json:"separator,omitempty"`
	Header    []string `json:"header,omitempty"`
	Skip      int      `json:"skip,omitempty"`
	Spaced    bool     `json:"spaced,omitempty"`
	Width     int      `json:"width,omitempty"`
}

// Retry describes a payload in this layout: a whole message, or one of its records.
func (l Layout) Retry(record bool) Retry {
	r := Retry{Record: record, Piece: l.piece || record, Capture: l.capture}
	if c := l.csv; c != nil && !record {
		r.Separator, r.Header, r.Skip, r.Spaced, r.Width = string(c.separator), c.header, len(c.headerText), c.spaced, c.width
	}
	return r
}

// Layout is the inverse of Layout.Retry. The payload starts with its header.
func (r Retry) Layout(format config.Format, payload []byte) Layout {
	l := Layout{Format: format, piece: r.Piece, capture: r.Capture, again: true, unwrapped: r.Record}
	if r.Separator != "" {
		l.csv = &csvLayout{separator: r.Separator[0], header: r.Header, headerText: string(payload[:min(r.Skip, len(payload))]), spaced: r.Spaced, width: r.Width}
	}
	return l
}

// Unwrapped reports whether each message is a record that its source has already given.
func (l Layout) Unwrapped() bool { return l.unwrapped }

// Recall is the inverse of Origin.Meta and Origin.Payload, for a key that was not decoded. place is what Origin.Place gave.
func Recall(layout Layout, meta value.Value, place string, payload []byte) (Origin, Message) {
	number := func(key string) int64 { return meta.Get(key).Number().Int }
	o := Origin{Topic: strings.Clone(meta.Get("topic").Str()), Partition: int32(number("partition")), File: string(bytesOf(meta.Get("file"))), Layout: layout}
	m := Message{Value: payload, Key: bytesOf(meta.Get("key")), Offset: number("offset")}
	if layout.csv != nil {
		m.Value = payload[len(layout.csv.headerText):]
	}
	if m.Line, _ = strconv.ParseInt(place[strings.LastIndexByte(place, ':')+1:], 10, 64); o.File != "" && !layout.capture {
		m.Offset = number("index")
	} else {
		o.FirstIndex = int(number("index"))
	}
	var known bool
	if m.Time, known = table.ParseTime(meta.Get("timestamp").Str()); !known {
		m.Time = time.Unix(-1, 0)
	}
	for _, header := range meta.Get("headers").Members() {
		values := header.Value.Items()
		if header.Value.Kind() != value.KindArray {
			values = []value.Value{header.Value}
		}
		for _, v := range values {
			m.Headers = append(m.Headers, Header{strings.Clone(header.Key), bytesOf(v)})
		}
	}
	return o, m
}

// bytesOf is the inverse of textOrBase64.
func bytesOf(v value.Value) []byte {
	if v.IsNull() {
		return nil
	} else if v.Kind() == value.KindString {
		return append([]byte{}, v.Str()...)
	}
	decoded, _ := base64.StdEncoding.DecodeString(v.Get("base64").Str())
	return decoded
}
