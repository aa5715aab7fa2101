package output

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"

	"streamer/internal/value"
)

// tablePrinter aligns a page of rows at a time.
type tablePrinter struct {
	out     *bufio.Writer
	width   int
	columns []*tableColumn
	rows    int
	pages   int
}

type tableColumn struct {
	key    string
	cells  []string // the first is the heading
	width  int
	isText bool
}

const (
	pageRows = 1000
	gap      = "  "
	// narrowest is as far as a column is cut before columns are left out instead.
	narrowest = 27
)

// Printable escapes the characters that a terminal would act on. It returns a copy.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func (c *tableColumn) set(row int, text string) {
	for len(c.cells) <= row {
		c.cells = append(c.cells, "")
	}
	c.cells[row] = Printable(text)
	c.width = max(c.width, runewidth.StringWidth(c.cells[row]))
}

func (p *tablePrinter) Print(v value.Value) error {
	p.rows++
	for _, cell := range Cells(v) {
		i := slices.IndexFunc(p.columns, func(c *tableColumn) bool { return c.key == cell.Key })
		if i < 0 {
			i, p.columns = len(p.columns), append(p.columns, &tableColumn{key: strings.Clone(cell.Key)})
			p.columns[i].set(0, cell.Key)
		}
		text, err := cellText(cell.Value)
		if err != nil {
			return err
		}
		c := p.columns[i]
		c.set(p.rows, text)
		c.isText = c.isText || !cell.Value.IsNull() && cell.Value.Kind() != value.KindNumber
	}
	if p.rows < pageRows {
		return nil
	}
	return p.Close()
}

// fit leaves out the last columns, then narrows the widest, until a line fits.
func (p *tablePrinter) fit() (hidden []string) {
	lineWidth := func(most int) (total int) {
		for _, c := range p.columns {
			total += min(c.width, most) + len(gap)
		}
		return total - len(gap)
	}
	for len(p.columns) > 1 && lineWidth(narrowest) > p.width {
		last := len(p.columns) - 1
		hidden, p.columns = append([]string{p.columns[last].cells[0]}, hidden...), p.columns[:last]
	}
	most := p.width
	for most > narrowest && lineWidth(most) > p.width {
		most--
	}
	for _, c := range p.columns {
		c.width = min(c.width, most)
	}
	return hidden
}

func (p *tablePrinter) Close() error {
	var hidden []string
	if p.width > 0 {
		hidden = p.fit()
	}
	if p.pages++; p.pages > 1 && p.rows > 0 {
		fmt.Fprintln(p.out)
	}
	for row := 0; row <= p.rows && p.rows > 0; row++ {
		var line strings.Builder
		for _, c := range p.columns {
			text, fill := "", runewidth.FillLeft
			if row < len(c.cells) {
				text = runewidth.Truncate(c.cells[row], c.width, "…")
			}
			if c.isText {
				fill = runewidth.FillRight
			}
			line.WriteString(fill(text, c.width) + gap)
		}
		fmt.Fprintln(p.out, strings.TrimRight(line.String(), " "))
	}
	if len(hidden) > 0 {
		fmt.Fprintln(p.out, runewidth.Truncate("(-o json also shows "+strings.Join(hidden, ", "), p.width-1, "…")+")")
	}
	p.columns, p.rows = nil, 0
	return p.out.Flush()
}
