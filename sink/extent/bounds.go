package extent

import (
	"encoding/binary"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/format"

	"streamer/internal/table"
	"streamer/internal/value"
)

// bounds is a column's statistics. Readers skip files by them, so a bound is right or left out.
type bounds struct {
	nulls int64
	// seen says that there are values; open, that they have no usable bounds.
	seen, open bool

	minInt, maxInt   int64
	minText, maxText string
}

func asFloat(stored int64) float64 { return math.Float64frombits(uint64(stored)) }

func boundsOf(c *table.Column, rows []int32) bounds {
	b := bounds{seen: len(rows) > 0}
	switch kind := c.Type.Kind; {
	case !b.seen:
	case kind == table.String || kind == table.GUID:
		least, most := c.Bytes(int(rows[0])), c.Bytes(int(rows[0]))
		for _, row := range rows {
			if text := c.Bytes(int(row)); text < least {
				least = text
			} else if text > most {
				most = text
			}
		}
		b.setText(least, most)
	case kind == table.Real:
		least, most := math.Inf(1), math.Inf(-1)
		for _, row := range rows { // min and max keep a NaN
			least, most = min(least, asFloat(c.Ints[row])), max(most, asFloat(c.Ints[row]))
		}
		if least == 0 {
			least = math.Copysign(0, -1) // as Parquet asks
		}
		if most == 0 {
			most = 0
		}
		b.minInt, b.maxInt = int64(math.Float64bits(least)), int64(math.Float64bits(most))
		b.open = math.IsNaN(least) || math.IsInf(least, 0) || math.IsInf(most, 0)
	case kind == table.Bool || c.Type.InBytes():
		b.open = true
	default:
		b.minInt, b.maxInt = math.MaxInt64, math.MinInt64
		for _, row := range rows {
			b.minInt, b.maxInt = min(b.minInt, c.Ints[row]), max(b.maxInt, c.Ints[row])
		}
	}
	return b
}

// setText copies and shortens the bounds. A shortened maximum ends in the last character there is.
func (b *bounds) setText(least, most string) {
	const longest, last = 40, string(utf8.MaxRune)
	prefix := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), longest)], "") }
	b.minText, b.maxText = strings.Clone(prefix(least)), strings.Clone(prefix(most))
	if len(most) > longest {
		b.maxText += last
		b.open = b.maxText < most
	}
}

func (b *bounds) merge(t table.Type, other bounds) {
	other.nulls += b.nulls
	if b.seen && other.seen {
		less := func(x, y int64) bool { return x < y }
		if t.Kind == table.Real {
			less = func(x, y int64) bool { return asFloat(x) < asFloat(y) }
		}
		if less(b.minInt, other.minInt) {
			other.minInt = b.minInt
		}
		if less(other.maxInt, b.maxInt) {
			other.maxInt = b.maxInt
		}
		other.minText, other.maxText, other.open = min(b.minText, other.minText), max(b.maxText, other.maxText), b.open || other.open
	}
	if b.nulls = other.nulls; other.seen {
		*b = other
	}
}

func (b *bounds) parquet(t table.Type) format.Statistics {
	stats := format.Statistics{NullCount: b.nulls}
	switch {
	case !b.seen || b.open:
	case t.InBytes():
		stats.MinValue, stats.MaxValue = []byte(b.minText), []byte(b.maxText)
	default:
		stats.MinValue, stats.MaxValue = binary.LittleEndian.AppendUint64(nil, uint64(b.minInt)), binary.LittleEndian.AppendUint64(nil, uint64(b.maxInt))
		if physicalType(t) == format.Int32 {
			stats.MinValue, stats.MaxValue = stats.MinValue[:4], stats.MaxValue[:4]
		}
	}
	return stats
}

// statsColumns is how many leading columns have statistics in a Delta log, as in Spark. _ingested_at always does.
const statsColumns = 32

func deltaStats(rows int64, fields []table.Field, all []bounds) []byte {
	var least, most, nulls []value.Member
	for i, field := range fields {
		if i >= statsColumns && field.Name != table.IngestedAt {
			continue
		}
		nulls = append(nulls, value.Member{Key: field.Name, Value: value.Int(all[i].nulls)})
		if low, high, ok := all[i].delta(field.Type); ok {
			least, most = append(least, value.Member{Key: field.Name, Value: low}), append(most, value.Member{Key: field.Name, Value: high})
		}
	}
	return []byte(value.Object([]value.Member{
		{Key: "numRecords", Value: value.Int(rows)},
		{Key: "minValues", Value: value.Object(least)},
		{Key: "maxValues", Value: value.Object(most)},
		{Key: "nullCount", Value: value.Object(nulls)},
	}).String())
}

func (b *bounds) delta(t table.Type) (low, high value.Value, ok bool) {
	const (
		digitsInDouble = 15 // some readers parse a decimal's bounds as doubles
		lastMilli      = 253_402_300_799_999_000
	)
	switch {
	case !b.seen || b.open || t.Precision > digitsInDouble:
		return low, high, false
	case t.InBytes():
		return value.String(b.minText), value.String(b.maxText), true
	case t.Kind == table.Timespan:
		return value.Int(b.minInt), value.Int(b.maxInt), true
	case t.Kind == table.Datetime:
		// Delta keeps milliseconds, and not every reader allows for a maximum that was rounded down.
		millis := func(micros int64) value.Value {
			return value.String(string(table.AppendDatetime(nil, micros)[:len("2006-01-02T15:04:05.000")]) + "Z")
		}
		return millis(b.minInt), millis(b.maxInt + 999), b.maxInt <= lastMilli
	}
	c, scanner := table.Column{Type: t, Present: []byte{1, 1}, Ints: []int64{b.minInt, b.maxInt}}, value.Scanner{Arena: new(value.Arena)}
	low, _ = c.Value(0, &scanner)
	high, _ = c.Value(1, &scanner)
	return low, high, true
}
