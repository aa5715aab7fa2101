package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"streamer/internal/table"
	"streamer/internal/value"
)

// Size is a positive number of bytes, written as 256MiB or 1GB.
type Size int64

// UnmarshalText parses a size.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n == 0 || n > math.MaxInt64/2 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size above zero; write one such as 256MiB or 1GB", text)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// Count is a whole number above zero.
type Count int

// UnmarshalText parses a count.
func (c *Count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(strings.ReplaceAll(string(text), "_", ""))
	if err != nil || n <= 0 {
		return fmt.Errorf("%q is not a whole number above zero; write digits only, such as 10000", text)
	}
	*c = Count(n)
	return nil
}

// Position counts fields from 0.
type Position uint16

// UnmarshalText parses a position.
func (p *Position) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 16)
	if *p = Position(n); err != nil {
		return fmt.Errorf("%q is not a field's position; the first is 0", text)
	}
	return nil
}

// Duration is a positive length of time, written as a timespan column takes it.
type Duration time.Duration

// UnmarshalText parses a duration.
func (d *Duration) UnmarshalText(text []byte) error {
	c := table.Column{Type: table.Type{Kind: table.Timespan}}
	err := new(table.Conversion).Append(&c, value.String(string(text)))
	if err != nil || c.Ints[0] <= 0 || c.Ints[0] > math.MaxInt64/1000 {
		return fmt.Errorf("%q is not a duration above zero; write one with a unit, such as 30s, 500ms or 1h30m", text)
	}
	*d = Duration(c.Ints[0] * 1000)
	return nil
}

// Zone is an IANA time zone; its zero value is UTC.
type Zone struct{ *time.Location }

// UnmarshalText loads a zone by name.
func (z *Zone) UnmarshalText(text []byte) (err error) {
	if z.Location, err = time.LoadLocation(string(text)); err != nil || z.Location == time.Local {
		return fmt.Errorf("unknown time zone %q; use an IANA name such as Europe/Berlin", text)
	}
	return nil
}

// Start is a place in a partition: its earliest record (the zero value), its end, or a time.
type Start struct {
	Latest bool
	Time   time.Time
}

// UnmarshalText parses earliest, latest or a time.
func (s *Start) UnmarshalText(text []byte) error {
	switch t, isTime := table.ParseTime(string(text)); {
	case string(text) == "earliest":
		*s = Start{}
	case string(text) == "latest":
		*s = Start{Latest: true}
	case isTime && t.Unix() >= 0:
		*s = Start{Time: t}
	default:
		return fmt.Errorf("%q is not earliest, latest or a time such as 2027-01-02T03:04:05Z", text)
	}
	return nil
}

// JQ is jq text and where it stands in a file. The zero JQ is none.
type JQ struct {
	Text string
	// Pos is where the text's first line is.
	Pos Pos
}

// ErrorAt returns an error that shows the line of jq with a caret under the byte at offset.
func (q JQ) ErrorAt(offset int, message string) error {
	offset = min(max(offset, 0), len(strings.TrimRight(q.Text, " \n")))
	start := strings.LastIndexByte(q.Text[:offset], '\n') + 1
	line, _, _ := strings.Cut(q.Text[start:], "\n")
	pos := q.Pos
	pos.Line += strings.Count(q.Text[:offset], "\n")
	caret := strings.Repeat(" ", len([]rune(q.Text[start:offset]))) + "^"
	return pos.Errorf("%s\n    %s\n    %s", message, strings.ReplaceAll(line, "\t", " "), caret)
}
