package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// guess narrows one key's type down.
type guess struct {
	name string
	// left has an empty column for each type that has given back every value so far, the best first.
	left []*table.Rows
	// typed says that there has been a value, or that the table has such a column.
	typed bool
}

type inference struct {
	schema  *table.Schema
	byName  map[string]*guess
	inOrder []*guess
	fitting table.Fitting
	scanner value.Scanner
}

// infer gives each key of the results the best type that keeps all its values.
func (s *selection) infer(ctx context.Context) (fields []table.Field, _ error) {
	in := &inference{schema: s.table.Schema, byName: map[string]*guess{}, scanner: value.Scanner{Arena: new(value.Arena)}}
	err := s.each(ctx, in.add)
	for _, g := range in.inOrder {
		f := table.Field{Name: g.name, Type: table.Type{Kind: table.String}}
		if g.typed {
			f.Type = g.left[0].Columns[0].Type
		}
		fields = append(fields, f)
	}
	return fields, err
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
		if !cell.Value.IsNull() {
			g.typed = true
			in.narrow(g, cell.Value)
		}
	}
	return nil
}

func (in *inference) start(name string) *guess {
	g, types := &guess{name: name}, guesses
	if i := in.schema.Index(name); i >= 0 {
		g.typed, types = true, slices.Concat([]table.Type{in.schema.Fields[i].Type}, guesses)
	}
	for _, t := range types {
		g.left = append(g.left, table.NewRows(&table.Schema{Fields: []table.Field{{Type: t}}}))
	}
	in.byName[name], in.inOrder = g, append(in.inOrder, g)
	return g
}

func (in *inference) narrow(g *guess, v value.Value) {
	g.left = slices.DeleteFunc(g.left, func(trial *table.Rows) bool {
		c := &trial.Columns[0]
		if c.Type.Kind == table.Dynamic { // the last resort; writing reports what even it cannot hold
			return false
		}
		defer trial.Truncate(0)
		if in.fitting.Append(c, v) != nil {
			return true
		}
		in.scanner.Arena.Reset()
		back, _ := c.Value(0, &in.scanner)
		// A real that happens to be whole stays one, so that a later run does not find another type.
		return back.Kind() != v.Kind() || back.Str() != v.Str() || c.Type.Kind == table.Long && v.Number().Class == value.ClassFloat
	})
}
