package query

import (
	"iter"
	"slices"

	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies/jq"
)

// Statistics gives what an extent's partition and statistics say of its columns, as jq sees them.
func Statistics(schema *table.Schema, e *journal.Extent) jq.Statistics {
	scanner := &value.Scanner{Arena: new(value.Arena)}
	return func(key string) (b jq.Bounds, known bool) {
		column := table.Column{Type: table.BatchFields[0].Type}
		if at := schema.Index(key); at >= 0 {
			column.Type = schema.Fields[at].Type
		} else if key != table.IngestedAt {
			return b, false
		}
		if i := slices.Index(schema.PartitionBy, key); i >= 0 {
			known = column.AppendPartitionText(e.Partition[i]) == nil
			if known {
				b.Least, _ = column.Value(0, scanner)
			}
			return jq.Bounds{Least: b.Least, Most: b.Least, HasNull: b.Least.IsNull()}, known
		}
		stats, err := scanner.Parse(value.View(e.Stats))
		nulls := stats.Get("nullCount").Get(key).Number()
		// A timespan's text does not sort as its value does, and a dynamic value can be null without being counted so.
		if kind := column.Type.Kind; err != nil || nulls.Class != value.ClassInt || kind == table.Timespan || kind == table.Dynamic {
			return b, false
		} else if b.HasNull = nulls.Int > 0; nulls.Int == e.Rows {
			return b, true
		}
		b.Least, b.Most = stats.Get("minValues").Get(key), stats.Get("maxValues").Get(key)
		if kind := column.Type.Kind; kind == table.Datetime || kind == table.Real {
			var conversion table.Conversion
			if conversion.Append(&column, b.Least) != nil || conversion.Append(&column, b.Most) != nil {
				return b, false
			}
			b.Least, _ = column.Value(0, scanner)
			b.Most, _ = column.Value(1, scanner)
		}
		return b, !b.Least.IsNull()
	}
}

// Filter yields the extents that keep accepts.
func Filter(extents iter.Seq2[*journal.Extent, error], keep func(*journal.Extent) bool) iter.Seq2[*journal.Extent, error] {
	return func(yield func(*journal.Extent, error) bool) {
		for e, err := range extents {
			if (err != nil || keep(e)) && !yield(e, err) {
				return
			}
		}
	}
}

// Needed returns those of the fields that an expression can tell apart; at least one, since rows are counted by a column.
func Needed(fields []table.Field, keys []string, whole bool) []table.Field {
	needed := slices.DeleteFunc(slices.Clone(fields), func(f table.Field) bool { return !whole && !slices.Contains(keys, f.Name) })
	if len(needed) == 0 {
		return table.BatchFields[:1:1]
	}
	return needed
}
