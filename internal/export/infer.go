package export

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"streamer/internal/output"
	"streamer/internal/table"
	"streamer/internal/value"
)

// mostKeys is more columns than any of the databases gives a table. It stops results whose keys are data.
const mostKeys = 4096

// guesses are the types that a key may get, after that of the table's column of its name.
var guesses = []table.Type{
	{Kind: table.Bool}, {Kind: table.Long}, {Kind: table.Real}, {Kind: table.Decimal, Precision: 38, Scale: 18}, {Kind: table.Decimal, Precision: 38},
	{Kind: table.Datetime}, {Kind: table.String}, {Kind: table.Dynamic},
}

// guess is the best type that has kept one key's values.
type guess struct {
	name string
	// trial is an empty column of that type, and worse has the types to try next. The last is dynamic.
	trial *table.Rows
	worse []table.Type
	// inTable says that the table has a column of this name, and seen that the key has had a value.
	inTable, seen bool
}

func (g *guess) next() { g.trial, g.worse = table.NewCell(g.worse[0]), g.worse[1:] }

type inference struct {
	schema  *table.Schema
	byName  map[string]*guess
	inOrder []*guess
	// changed says that a key got a type which its earlier values have not been tried in.
	changed bool
	fitting table.Fitting
	scanner value.Scanner
}

// infer gives each key of the results the best type that keeps all its values. It mostly reads them once.
func (s *selection) infer(ctx context.Context) (fields []table.Field, _ error) {
	in := &inference{schema: s.table.Schema, byName: map[string]*guess{}, changed: true, scanner: value.Scanner{Arena: new(value.Arena)}}
	for in.changed {
		in.changed = false
		if err := s.each(ctx, in.add); err != nil {
			return nil, err
		}
	}
	for _, g := range in.inOrder {
		f := table.Field{Name: g.name, Type: table.Type{Kind: table.String}}
		if g.inTable || g.seen {
			f.Type = g.trial.Columns[0].Type
		}
		fields = append(fields, f)
	}
	return fields, nil
}

func (in *inference) add(result value.Value) error {
	cells := output.Cells(result)
	if len(cells) == 0 && len(in.inOrder) == 0 {
		return errors.New("the first result is {}, which makes no row; give it a key, or leave it out with select")
	}
	for _, cell := range cells {
		g := in.byName[cell.Key]
		if g == nil && len(in.inOrder) == mostKeys {
			return fmt.Errorf("the results have more than %d different keys; put those that vary inside one key", mostKeys)
		} else if g == nil {
			g = in.start(strings.Clone(cell.Key))
		}
		if cell.Value.IsNull() {
			continue
		}
		for !in.keeps(g.trial, cell.Value) {
			g.next()
			in.changed = in.changed || g.seen
		}
		g.seen = true
	}
	return nil
}

func (in *inference) start(name string) *guess {
	g := &guess{name: name, worse: guesses}
	if i := in.schema.Index(name); i >= 0 {
		g.inTable, g.trial = true, table.NewCell(in.schema.Fields[i].Type)
	} else {
		g.next()
	}
	in.byName[name], in.inOrder = g, append(in.inOrder, g)
	return g
}

// keeps reports whether a column would give v back.
func (in *inference) keeps(trial *table.Rows, v value.Value) bool {
	c := &trial.Columns[0]
	if c.Type.Kind == table.Dynamic { // the last resort; writing reports what even it cannot hold
		return true
	}
	defer trial.Truncate(0)
	if in.fitting.Append(c, v) != nil {
		return false
	}
	in.scanner.Arena.Reset()
	back, _ := c.Value(0, &in.scanner)
	// A real that happens to be whole stays one, so that a later run does not find another type.
	return back.Kind() == v.Kind() && back.Str() == v.Str() && (c.Type.Kind != table.Long || v.Number().Class != value.ClassFloat)
}
