package table

import "streamer/internal/value"

// Column is a typed buffer with a slot for every row. A null's slot is zero or empty.
type Column struct {
	Type Type
	// Present is 1 for a value and 0 for null: Parquet's definition level.
	Present []byte
	// Ints holds fixed-size values; a real as its bits, a decimal unscaled.
	Ints []int64
	// Data holds the values of a type that is InBytes, back to back; Ends says where each stops.
	Data []byte
	Ends []uint32
}

// AppendNull adds a null.
func (c *Column) AppendNull() {
	c.Present = append(c.Present, 0)
	if c.Type.InBytes() {
		c.Ends = append(c.Ends, uint32(len(c.Data)))
	} else {
		c.Ints = append(c.Ints, 0)
	}
}

// AppendInt adds a fixed-size value in its stored form.
func (c *Column) AppendInt(i int64) {
	c.Present = append(c.Present, 1)
	c.Ints = append(c.Ints, i)
}

// AppendBytes adds a value of a type that is InBytes, in its stored form.
func (c *Column) AppendBytes(s string) {
	c.Data = append(c.Data, s...)
	c.Present = append(c.Present, 1)
	c.Ends = append(c.Ends, uint32(len(c.Data)))
}

// endValue takes Data with one more value on it.
func (c *Column) endValue(data []byte) {
	c.Data = data
	c.Present = append(c.Present, 1)
	c.Ends = append(c.Ends, uint32(len(data)))
}

// Bytes views the stored form of a row's value until the row is cut off.
func (c *Column) Bytes(row int) string { return value.View(c.Data[c.start(row):c.Ends[row]]) }

func (c *Column) start(row int) uint32 {
	if row == 0 {
		return 0
	}
	return c.Ends[row-1]
}

// Same reports whether two rows hold the same value.
func (c *Column) Same(a, b int) bool {
	if c.Type.InBytes() {
		return c.Present[a] == c.Present[b] && c.Bytes(a) == c.Bytes(b)
	}
	return c.Present[a] == c.Present[b] && c.Ints[a] == c.Ints[b]
}

// Rows is a table's rows, column by column. Between rows all columns have one length.
type Rows struct {
	Schema  *Schema
	Columns []Column
}

// NewRows returns empty buffers for the schema's fields.
func NewRows(schema *Schema) *Rows {
	rows := &Rows{Schema: schema, Columns: make([]Column, len(schema.Fields))}
	for i, f := range schema.Fields {
		rows.Columns[i].Type = f.Type
	}
	return rows
}

// Len returns the number of whole rows. It is also the mark that Truncate takes.
func (r *Rows) Len() int { return len(r.Columns[len(r.Columns)-1].Present) }

// Size returns the bytes that the rows take.
func (r *Rows) Size() (size int) {
	for i := range r.Columns {
		c := &r.Columns[i]
		size += len(c.Present) + 8*len(c.Ints) + len(c.Data) + 4*len(c.Ends)
	}
	return size
}

// Footprint returns the memory that the buffers hold, spare room included.
func (r *Rows) Footprint() (size int) {
	const columnBytes = 128
	for i := range r.Columns {
		c := &r.Columns[i]
		size += columnBytes + cap(c.Present) + 8*cap(c.Ints) + cap(c.Data) + 4*cap(c.Ends)
	}
	return size
}

// Truncate keeps the first n rows and drops the rest, a half-built row included.
func (r *Rows) Truncate(n int) {
	for i := range r.Columns {
		c := &r.Columns[i]
		c.Present = c.Present[:n]
		if c.Type.InBytes() {
			c.Data, c.Ends = c.Data[:c.start(n)], c.Ends[:n]
		} else {
			c.Ints = c.Ints[:n]
		}
	}
}

// lengthen adds elements of arbitrary content, and returns them. It doubles, where append's quarters would copy a large buffer five times over.
func lengthen[T byte | uint32 | int64](s *[]T, count int) []T {
	old := len(*s)
	if old+count > cap(*s) {
		*s = append(make([]T, 0, max(old+count, 2*old)), *s...)
	}
	*s = (*s)[:old+count]
	return (*s)[old:]
}

// AppendRange copies rows from up to to of src, which has the same schema.
func (r *Rows) AppendRange(src *Rows, from, to int) {
	for i := range r.Columns {
		c, s := &r.Columns[i], &src.Columns[i]
		if copy(lengthen(&c.Present, to-from), s.Present[from:to]); !c.Type.InBytes() {
			copy(lengthen(&c.Ints, to-from), s.Ints[from:to])
			continue
		}
		shift, data := uint32(len(c.Data))-s.start(from), s.Data[s.start(from):s.start(to)]
		copy(lengthen(&c.Data, len(data)), data)
		ends := lengthen(&c.Ends, to-from)
		for k, end := range s.Ends[from:to][:len(ends)] {
			ends[k] = end + shift
		}
	}
}
