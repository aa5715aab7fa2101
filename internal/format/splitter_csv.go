package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/value"
)

// openingRows is how far into a file its header is looked for.
const openingRows = 20

// opening is what the first rows look like under one separator.
type opening struct {
	layout csvLayout
	// start and end bound the row that is most like a header.
	start, end int
	// known counts its names that the table knows, and filled its fields that are not blank.
	known, filled int
	firstWidth    int
	// mayBeTitle says that it has only its first field, and a later row has more.
	mayBeTitle bool
	err        error
}

func (s *splitter) readOpening(separator byte) (best opening) {
	text, d := value.View(s.pending), dialect{separator: separator, format: s.layout.Format}
	best.layout.separator = separator
	for start, rows, fullest := 0, 0, 0; start < len(text) && rows < openingRows; {
		length, err := d.row(text[start:])
		if err != nil {
			length, _ = s.lineEnd(start)
			start, rows = length+1, rows+1
			continue
		}
		row := opening{layout: best.layout, start: start, end: start + length, filled: d.filled(), firstWidth: cmp.Or(best.firstWidth, len(d.fields))}
		if start = row.end; row.filled == 0 {
			continue
		}
		for _, field := range d.fields {
			if _, ok := s.columns.spelling(strings.TrimSpace(field)); ok {
				row.known++
			}
		}
		if mayBeData(fullest, row.filled) && 2*row.known <= row.filled { // data that happens to hold a column's name
			row.known = 0
		}
		best.mayBeTitle = best.mayBeTitle || best.filled == 1 && row.filled > 1 && best.layout.header != nil && best.layout.header[0] != ""
		if rows, fullest = rows+1, max(fullest, row.filled); best.filled == 0 || row.known > best.known || row.known == best.known && row.known > 0 && row.filled > best.filled {
			row.layout.header, row.err = d.names()
			row.layout.headerText, row.layout.width = strings.TrimRight(text[row.start:row.end], "\r\n")+"\n", len(d.fields)
			row.layout.spaced = !slices.ContainsFunc(d.fields[1:], func(name string) bool { return !strings.HasPrefix(name, " ") })
			best = row
		}
	}
	return best
}

// mayBeData tells a row from a title, by how many of its fields are filled, and of the header's.
func mayBeData(filled, ofHeader int) bool { return filled >= 2 && 2*filled > ofHeader }

// HeaderError says that a file's header is in doubt. The header setting decides it.
type HeaderError struct{ error }

// openCSV settles the separator and the header, once enough has been read.
func (s *splitter) openCSV() error {
	reading := s.codec.reading
	separators := []byte{cmp.Or(byte(reading.Separator), config.Separators[s.layout.Format])}
	if reading.Separator == 0 && s.layout.Format == config.CSV {
		separators = []byte(",;\t|")
	}
	var openings []opening
	for _, separator := range separators {
		openings = append(openings, s.readOpening(separator))
	}
	hasHeader := reading.Header == nil || *reading.Header
	fitsTable := func(o opening) bool { return !hasHeader && o.firstWidth == len(s.columns.ByPosition) }
	best := openings[0]
	for _, other := range openings[1:] {
		if fitsTable(other) && !fitsTable(best) || other.known > best.known || other.known == best.known && !fitsTable(best) && other.filled > best.filled {
			best = other
		}
	}
	if reading.Header == nil && s.columns.Ordinals && 2*best.known <= len(s.columns.Known) {
		hasHeader = false
	}
	s.dialect = dialect{separator: best.layout.separator, format: s.layout.Format}
	switch {
	case !hasHeader || best.filled == 0:
		s.layout.csv = &csvLayout{separator: best.layout.separator}
		if s.columns.Ordinals || len(s.columns.ByPosition) == 0 {
			s.layout.csv.width = best.firstWidth
		}
		return nil
	case best.err != nil:
		return best.err
	case best.known == 0 && len(s.columns.Known) > 0 && !s.columns.Ordinals:
		return &HeaderError{fmt.Errorf("no row near the top names any of %s; if the file has no header, say so with --no-header or header: false",
			strings.Join(s.columns.Known[:min(len(s.columns.Known), 8)], ", "))}
	case best.known == 0 && best.filled == 1 && reading.Header == nil && slices.ContainsFunc(openings, func(o opening) bool { return o.mayBeTitle }):
		return &HeaderError{errors.New("the first row may be a title or the header, and the table has no columns to tell by; " +
			"remove the title, or say that it is the header with --header or header: true")}
	}
	s.layout.csv = new(best.layout)
	for left := best.start; left > 0; {
		length, _ := s.lineEnd(0)
		if _, err := s.dialect.row(value.View(s.pending[:length])); err == nil && mayBeData(s.dialect.filled(), best.filled) {
			s.emit(length, errors.New("the row is above the header"))
		} else {
			s.advance(length)
		}
		s.advance(1)
		left -= length + 1
	}
	s.advance(best.end - best.start)
	return nil
}

func (s *splitter) cutCSV() bool {
	end, known := s.lineEnd(0)
	if !known {
		return false
	}
	var refused error
	if line := s.pending[:end]; s.layout.Format == config.W3C && bytes.HasPrefix(line, []byte("#")) {
		return s.cutDirective(end)
	} else if s.layout.csv == nil {
		refused = errors.New("the line comes before any #Fields: directive")
	} else if bytes.IndexByte(line, '"') >= 0 {
		if end, known, refused = s.quotedRowEnd(end); !known {
			return false
		}
	}
	row := bytes.TrimSuffix(s.pending[:end], []byte("\r"))
	// Files that were joined repeat their header.
	isHeader := s.layout.csv != nil && s.layout.csv.width > 1 && len(row)+1 == len(s.layout.csv.headerText) && strings.HasPrefix(s.layout.csv.headerText, value.View(row))
	if isHeader || !slices.ContainsFunc(row, func(c byte) bool { return c != s.dialect.separator && c != ' ' }) {
		s.advance(end)
	} else {
		s.emit(end, refused)
	}
	s.advance(min(1, len(s.pending)))
	return true
}

// quotedRowEnd follows a row over the line breaks in its quoted fields. If that gives no
// row of the right width, a quote is astray, and only the first line is given up.
func (s *splitter) quotedRowEnd(lineEnd int) (end int, known bool, refused error) {
	width := cmp.Or(s.layout.csv.width, len(s.columns.ByPosition))
	s.dialect.mostFields = width
	next, err := s.dialect.row(value.View(s.pending))
	isLast := next == len(s.pending) && (err != nil || s.pending[next-1] != '\n')
	if isLast && !s.ended && len(s.pending) <= int(s.codec.limits.MaxRecordSize) {
		return 0, false, nil
	}
	if end = next; !isLast {
		end--
	}
	if end > lineEnd && (err != nil || len(s.dialect.fields) != width) {
		return lineEnd, true, errOpenQuote
	}
	return max(end, lineEnd), true, nil
}

// cutDirective passes a line of a W3C log that starts with #. A #Fields: line is the header for what follows.
func (s *splitter) cutDirective(end int) bool {
	line := strings.TrimSpace(string(s.pending[:end]))
	if fields, ok := strings.CutPrefix(line, "#Fields:"); ok {
		if len(s.out) > 0 { // they have the old layout
			return false
		}
		header := strings.Fields(strings.ToValidUTF8(fields, "?"))
		s.layout.csv = &csvLayout{separator: ' ', header: header, headerText: line + "\n", width: len(header)}
	}
	s.advance(min(end+1, len(s.pending)))
	return true
}
