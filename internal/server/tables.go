package server

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/output"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
)

type tableDetail struct {
	Name        string           `json:"name"`
	Columns     list[column]     `json:"columns"`
	PartitionBy list[string]     `json:"partition_by"`
	UnknownKeys map[string]int64 `json:"unknown_keys"`
	Extents     list[extent]     `json:"extents"`
}

type column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

type extent struct {
	ID        string       `json:"id"`
	Cursor    int64        `json:"cursor"`
	Created   time.Time    `json:"created"`
	Rows      int64        `json:"rows"`
	Bytes     int64        `json:"bytes"`
	Partition list[string] `json:"partition"`
	Tags      list[string] `json:"tags"`
}

func (c *call) table(state *journal.State) (journal.Table, error) {
	t, err := query.Find(state, c.PathValue("table"))
	if err != nil {
		return t, &refusal{http.StatusNotFound, err}
	}
	return t, nil
}

// limit is how many rows, extents or runs the caller asks for.
func (c *call) limit() (int, error) {
	const usual, most = 20, 200
	if !c.URL.Query().Has("limit") {
		return usual, nil
	}
	limit, err := strconv.Atoi(c.URL.Query().Get("limit"))
	if err != nil || limit < 1 || limit > most {
		return 0, config.Errorf("limit is a number from 1 to %d", most)
	}
	return limit, nil
}

func describeTable(ctx context.Context, c *call) (*tableDetail, error) {
	state := c.lake.Journal.State()
	t, err := c.table(state)
	limit, limitErr := c.limit()
	if err = cmp.Or(err, limitErr); err != nil {
		return nil, err
	}
	detail := &tableDetail{Name: t.Schema.Name, PartitionBy: t.Schema.PartitionBy, UnknownKeys: map[string]int64{}}
	for _, field := range t.Schema.OwnFields() {
		detail.Columns = append(detail.Columns, column{field.Name, field.Type.String()})
	}
	for _, counts := range state.Counts {
		for key, count := range counts.UnknownKeys[detail.Name] {
			detail.UnknownKeys[key] += count
		}
	}
	for e, err := range t.Each(ctx, c.lake.Store, journal.Range{UpTo: t.Cursor, NewestFirst: true}) {
		if err != nil {
			return nil, err
		}
		if detail.Extents = append(detail.Extents, extent{e.ID, e.Cursor, e.Created, e.Rows, e.Bytes, e.Partition, e.Tags}); len(detail.Extents) == limit {
			break
		}
	}
	return detail, nil
}

func newestRows(ctx context.Context, c *call) (*shownRows, error) {
	t, err := c.table(c.lake.Journal.State())
	limit, limitErr := c.limit()
	if err = cmp.Or(err, limitErr); err != nil {
		return nil, err
	}
	rows, err := query.Newest(ctx, c.lake, t, t.Schema.Stored().Fields, limit)
	if err != nil {
		return nil, err
	}
	shown := new(shownRows)
	return shown, eachRow(rows, shown.add)
}

// eachRow gives rows as objects, which are valid only during the call.
func eachRow(rows *table.Rows, each func(value.Value)) error {
	scanner := value.Scanner{Arena: new(value.Arena)}
	for i := range rows.Len() {
		scanner.Arena.Reset()
		row, err := rows.Object(i, &scanner)
		if err != nil {
			return err
		}
		each(row)
	}
	return nil
}

// shownRows is rows for people to look at, of a bounded size.
type shownRows struct {
	Rows list[json.RawMessage] `json:"rows"`
	// Cut says that a value was shortened or a row left out.
	Cut   bool `json:"cut"`
	bytes int
}

var encoder = value.Encoder{Inexact: value.AsText, Limit: 1 << 30}

func (s *shownRows) add(row value.Value) {
	const mostRows, mostBytes = 200, 1 << 20
	if len(s.Rows) == mostRows || s.bytes > mostBytes {
		s.Cut = true
		return
	}
	cells := slices.Clone(output.Cells(row))
	for i := range cells {
		text := cells[i].Value.Str()
		if cells[i].Value.Kind() != value.KindString {
			encoded, _ := encoder.Append(nil, cells[i].Value) // it has been a row's
			text = string(encoded)
		}
		if short := shorten(text); short != text {
			cells[i].Value, s.Cut = value.String(short), true
		}
	}
	text, err := encoder.Append(nil, value.Object(cells))
	if err != nil {
		s.Cut = true
		return
	}
	s.Rows, s.bytes = append(s.Rows, text), s.bytes+len(text)
}

// shorten returns a copy, which ends in an ellipsis if it is not all of text.
func shorten(text string) string {
	const longest = 4096
	if len(text) <= longest {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}
