// Package output prints results as an aligned table, JSON lines or CSV.
package output

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"streamer/internal/value"
)

// Printer prints results one by one. Close prints what is held back; more results may follow it.
type Printer interface {
	Print(value.Value) error
	Close() error
}

// Formats lists the names that New takes.
var Formats = []string{"table", "json", "csv"}

// New returns a printer. A table is fitted to width, unless that is zero.
func New(format string, to io.Writer, width int) Printer {
	switch format {
	case "table":
		return &tablePrinter{out: bufio.NewWriter(to), width: width}
	case "csv":
		return NewCSV(to)
	default:
		return &jsonPrinter{out: bufio.NewWriterSize(to, 64<<10)}
	}
}

// Row builds a result from keys and values in turn. A value is a string, a []string, an int64, a bool or a value.Value.
func Row(pairs ...any) value.Value {
	var members []value.Member
	for pair := range slices.Chunk(pairs, 2) {
		member := value.Member{Key: fmt.Sprint(pair[0])}
		switch v := pair[1].(type) {
		case value.Value:
			member.Value = v
		case int64:
			member.Value = value.Int(v)
		case []string:
			items := make([]value.Value, len(v))
			for i, text := range v {
				items[i] = value.String(text)
			}
			member.Value = value.Array(items)
		case bool:
			member.Value = value.Bool(v)
		default:
			member.Value = value.String(fmt.Sprint(v))
		}
		members = append(members, member)
	}
	return value.Object(members)
}

var encoder = value.Encoder{Inexact: value.AsText, Limit: 1 << 30}

type jsonPrinter struct {
	out  *bufio.Writer
	line []byte
}

func (p *jsonPrinter) Print(v value.Value) (err error) {
	if p.line, err = encoder.Append(p.line[:0], v); err == nil {
		p.line = append(p.line, '\n')
		_, err = p.out.Write(p.line)
	}
	return err
}

func (p *jsonPrinter) Close() error { return p.out.Flush() }

// Cells returns an object's members, or any other value as the one cell of a row.
func Cells(v value.Value) []value.Member {
	if v.Kind() == value.KindObject {
		return v.Members()
	}
	return []value.Member{{Key: "value", Value: v}}
}

// cellText borrows from v.
func cellText(v value.Value) (string, error) {
	if v.IsNull() || v.Kind() == value.KindString {
		return v.Str(), nil
	}
	text, err := encoder.Append(nil, v)
	if v.Kind() == value.KindNumber {
		return strings.Trim(string(text), `"`), err // NaN
	}
	return string(text), err
}
