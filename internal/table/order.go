package table

import (
	"cmp"
	"encoding/binary"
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
		c, s := &r.Columns[i], &src.Columns[i]
		if pick(&c.Present, s.Present, rows); !c.Type.InBytes() {
			pick(&c.Ints, s.Ints, rows)
			continue
		}
		at, ends := uint32(len(c.Data)), lengthen(&c.Ends, len(rows))
		end := at
		for k, row := range rows {
			end += s.Ends[row] - s.start(int(row))
			ends[k] = end
		}
		lengthen(&c.Data, int(end-at))
		for _, row := range rows {
			at += uint32(copy(c.Data[at:], s.Data[s.start(int(row)):s.Ends[row]]))
		}
	}
}

func pick[T byte | int64](dst *[]T, src []T, rows []int32) {
	added := lengthen(dst, len(rows))
	for k, row := range rows {
		added[k] = src[row]
	}
}

// AppendKey appends bytes that only an equal value of the column gives, also when other keys follow.
func (c *Column) AppendKey(key []byte, row int) []byte {
	if key = append(key, c.Present[row]); !c.Type.InBytes() {
		return binary.LittleEndian.AppendUint64(key, uint64(c.Ints[row]))
	}
	text := c.Bytes(row)
	return append(binary.LittleEndian.AppendUint32(key, uint32(len(text))), text...)
}

// Column returns the named column, or nil.
func (r *Rows) Column(name string) *Column {
	if i := r.Schema.Index(name); i >= 0 {
		return &r.Columns[i]
	}
	return nil
}
