package policies

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/value"
)

// findName returns the position of name among names: exact, else ignoring case; or -1.
func findName(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// header finds the first row that names the match column, and so the separator. Rows above it are a title.
func (l *lookup) header(text []byte) (rows *csv.Reader, names []string) {
	const titleRows = 20
	var all []*csv.Reader
	for _, separator := range ",;\t|" {
		r := csv.NewReader(bytes.NewReader(text))
		r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
		all = append(all, r)
	}
	for range titleRows {
		for _, r := range all {
			row, _ := r.Read()
			for i := range row {
				row[i] = strings.TrimSpace(row[i])
			}
			if findName(row, l.Match) >= 0 && len(row) > len(names) {
				rows, names = r, row
			}
		}
		if rows != nil {
			return rows, names
		}
	}
	return nil, nil
}

func (l *lookup) readCSV(r io.Reader) error {
	text, err := io.ReadAll(format.UTF8(r))
	if err != nil {
		return err
	}
	if !bytes.Contains(text, []byte("\n")) { // as Excel's "CSV (Macintosh)" ends its lines
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	for number, line := range slices.Collect(bytes.Lines(text)) {
		if !utf8.Valid(line) {
			return l.errorf(number+1, `the text is not UTF-8; save the file as "CSV UTF-8"`)
		}
	}
	rows, names := l.header(text)
	if rows == nil {
		return l.errorf(1, "no header row has the match column %q; add a header, or correct match", l.Match)
	}
	columns, err := l.columns(names)
	if err != nil {
		return err
	}
	match := findName(names, l.Match)
	for rows.ReuseRecord = true; ; {
		row, err := rows.Read()
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			return l.errorf(parseErr.StartLine, `%v; quote the whole field and write each " in it as ""`, parseErr.Err)
		} else if err != nil {
			return nil // the end; the text is in memory
		}
		if !slices.ContainsFunc(row, func(cell string) bool { return strings.TrimSpace(cell) != "" }) {
			continue
		}
		if line, _ := rows.FieldPos(0); len(row) != len(names) {
			return l.errorf(line, "the row has %d fields and the header has %d; quote any field that holds a %q", len(row), len(names), rows.Comma)
		}
		members := l.arena.Members(len(columns))
		for i, c := range columns {
			members[i] = value.Member{Key: c.key, Value: value.String(strings.TrimSpace(row[c.index]))}
		}
		l.add(strings.TrimSpace(row[match]), members)
	}
}

type csvColumn struct {
	index int
	key   string
}

// columns picks the header's columns. Those that the config names get its spelling.
func (l *lookup) columns(names []string) (columns []csvColumn, err error) {
	names = slices.Clone(names)
	for _, wanted := range append([]string{l.Match}, l.Fields...) {
		i := findName(names, wanted)
		if i < 0 {
			return nil, l.At("fields").Errorf("lookup %s: the file has no column %q; %s", l.Name, wanted, config.Suggest(wanted, names))
		}
		names[i] = wanted
	}
	for i, name := range names {
		switch {
		case name == "", len(l.Fields) > 0 && name != l.Match && !slices.Contains(l.Fields, name):
		case slices.Index(names, name) < i:
			return nil, l.errorf(0, "the header has the column %q twice; rename one", name)
		default:
			columns = append(columns, csvColumn{i, name})
		}
	}
	return columns, nil
}
