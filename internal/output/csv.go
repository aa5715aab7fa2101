package output

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"streamer/internal/value"
)

// CSV is a Printer whose columns are the keys of its first result.
//
// It quotes for itself, because encoding/csv writes null and empty text alike, and a row of one such cell as a blank line.
type CSV struct {
	Separator byte
	// Verbatim leaves text as it is, even if a spreadsheet would run it as a formula.
	Verbatim bool

	out     *bufio.Writer
	columns []string
	record  []value.Value
	line    []byte
}

// NewCSV returns a printer that separates with commas.
func NewCSV(to io.Writer) *CSV { return &CSV{Separator: ',', out: bufio.NewWriter(to)} }

// Header prints the keys of first, and makes them the columns. Print calls it unless the caller has.
func (p *CSV) Header(first value.Value) error {
	p.columns, p.record = nil, []value.Value{}
	for _, cell := range Cells(first) {
		if !slices.Contains(p.columns, cell.Key) {
			p.columns, p.record = append(p.columns, strings.Clone(cell.Key)), append(p.record, value.String(cell.Key))
		}
	}
	return p.writeRecord()
}

// Print implements Printer.
func (p *CSV) Print(v value.Value) error {
	if p.record == nil {
		if err := p.Header(v); err != nil {
			return err
		}
	}
	clear(p.record)
	for i, cell := range Cells(v) {
		if i >= len(p.columns) || p.columns[i] != cell.Key {
			if i = slices.Index(p.columns, cell.Key); i < 0 {
				return fmt.Errorf("a result has the key %q, which the first had not; CSV needs the same keys in all, so build them with {...} or use JSON", cell.Key)
			}
		}
		p.record[i] = cell.Value
	}
	return p.writeRecord()
}

func (p *CSV) writeRecord() (err error) {
	p.line = p.line[:0]
	for i, v := range p.record {
		if i > 0 {
			p.line = append(p.line, p.Separator)
		}
		if p.line, err = p.appendCell(p.line, v); err != nil {
			return err
		}
	}
	if len(p.line) == 0 {
		p.line = append(p.line, `""`...)
	}
	p.line = append(p.line, '\n')
	_, err = p.out.Write(p.line)
	return err
}

func (p *CSV) appendCell(dst []byte, v value.Value) ([]byte, error) {
	if v.IsNull() {
		return dst, nil
	} else if f, isFloat := v.AsFloat(); v.Kind() == value.KindNumber && (!isFloat || !math.IsNaN(f) && !math.IsInf(f, 0)) {
		return encoder.Append(dst, v)
	}
	text, err := cellText(v)
	if !p.Verbatim && v.Kind() == value.KindString && text != "" && strings.IndexByte("=+-@\t\r", text[0]) >= 0 {
		text = "'" + text
	}
	if text != "" && text != `\.` && text[0] != ' ' && !hasSpecial(text) {
		return append(dst, text...), err
	}
	return append(append(append(dst, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"'), err
}

// special has every usual separator, since a spreadsheet may split on another than ours.
var special = [256]bool{'"': true, ',': true, ';': true, '\t': true, '\r': true, '\n': true}

func hasSpecial(text string) bool {
	for i := range len(text) {
		if special[text[i]] {
			return true
		}
	}
	return false
}

// Close implements Printer.
func (p *CSV) Close() error { return p.out.Flush() }
