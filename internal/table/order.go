package table

import (
	"cmp"
	"math"
	"strings"
)

// Compare orders two rows by their values, null first.
func (c *Column) Compare(a, b int) int {
	switch {
	case c.Present[a] != c.Present[b] || c.Present[a] == 0:
		return cmp.Compare(c.Present[a], c.Present[b])
	case c.Type.Kind == Real:
		return cmp.Compare(math.Float64frombits(uint64(c.Ints[a])), math.Float64frombits(uint64(c.Ints[b])))
	case !c.Type.InBytes():
		return cmp.Compare(c.Ints[a], c.Ints[b])
	case c.Type.Kind == Decimal: // big-endian, in two's complement
		return cmp.Or(cmp.Compare(int8(c.Bytes(a)[0]), int8(c.Bytes(b)[0])), strings.Compare(c.Bytes(a), c.Bytes(b)))
	default:
		return strings.Compare(c.Bytes(a), c.Bytes(b))
	}
}

// AppendFrom copies one value of src, which has the same type.
func (c *Column) AppendFrom(src *Column, row int) {
	switch {
	case src.Present[row] == 0:
		c.AppendNull()
	case c.Type.InBytes():
		c.AppendBytes(src.Bytes(row))
	default:
		c.AppendInt(src.Ints[row])
	}
}

// AppendPicked copies the listed rows of src, whose first columns are r's.
func (r *Rows) AppendPicked(src *Rows, rows []int32) {
	for i := range r.Columns {
		for _, row := range rows {
			r.Columns[i].AppendFrom(&src.Columns[i], int(row))
		}
	}
}

// Column returns the named column, or nil.
func (r *Rows) Column(name string) *Column {
	if i := r.Schema.Index(name); i >= 0 {
		return &r.Columns[i]
	}
	return nil
}
