// Package output prints results as an aligned table, JSON lines or CSV.
package output

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"

	"streamer/internal/value"
)

// Printer prints results one by one. Close prints what is held back.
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
		return &csvPrinter{out: csv.NewWriter(to)}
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

// cells returns an object's members, or any other value as the one cell of a row.
func cells(v value.Value) []value.Member {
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

type csvPrinter struct {
	out     *csv.Writer
	columns []string
	record  []string
}

// asText keeps a spreadsheet from running text as a formula.
func asText(text string) string {
	if text != "" && strings.IndexByte("=+-@\t\r", text[0]) >= 0 {
		return "'" + text
	}
	return text
}

func (p *csvPrinter) Print(v value.Value) error {
	row := cells(v)
	if p.record == nil {
		p.record = []string{}
		for _, cell := range row {
			p.columns, p.record = append(p.columns, strings.Clone(cell.Key)), append(p.record, asText(cell.Key))
		}
		if err := p.out.Write(p.record); err != nil {
			return err
		}
	}
	clear(p.record)
	for i, cell := range row {
		if i >= len(p.columns) || p.columns[i] != cell.Key {
			if i = slices.Index(p.columns, cell.Key); i < 0 {
				return fmt.Errorf("a result has the key %q, which the first had not; CSV needs the same keys in all, so build them with {...} or use -o json", cell.Key)
			}
		}
		text, err := cellText(cell.Value)
		if err != nil {
			return err
		}
		if p.record[i] = text; cell.Value.Kind() == value.KindString {
			p.record[i] = asText(text)
		}
	}
	return p.out.Write(p.record)
}

func (p *csvPrinter) Close() error {
	p.out.Flush()
	return p.out.Error()
}
