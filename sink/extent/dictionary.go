package extent

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"streamer/internal/table"
)

// dictionary finds a column's distinct values, and gives up as soon as they are too many to pay.
type dictionary struct {
	// entries has the first row of each distinct value; indexes has each value's place in entries.
	entries, indexes []int32
	// slots is an open-addressed table of a hash's upper half and an index plus one.
	slots []uint64
}

const (
	maxEntries         = 1 << 16
	maxDictionaryBytes = 2 << 20
	// minRepeats is how often values must occur, on average, to pay for their indexes.
	minRepeats = 3
	sampleSize = 2048
)

var seed = maphash.MakeSeed()

// build reports whether the values in these rows of c are worth a dictionary.
func (d *dictionary) build(c *table.Column, rows []int32) bool {
	limit := min(len(rows)/minRepeats, maxEntries)
	if limit == 0 || c.Type.Kind == table.Bool {
		return false
	}
	d.entries, d.indexes = d.entries[:0], slices.Grow(d.indexes[:0], len(rows))[:len(rows)]
	d.resize(64)
	inBytes, size := c.Type.InBytes(), 0
	for i, row := range rows {
		// Drawing m values evenly from k gives about m*m/2k repeats; fewer show that k is past the limit.
		if i == sampleSize && i-len(d.entries) < i*i/(4*limit) && len(d.entries) > i/2 {
			return false
		}
		var text string
		var hash uint64
		if inBytes {
			text = c.Bytes(int(row))
			hash = maphash.String(seed, text)
		} else {
			high, low := bits.Mul64(uint64(c.Ints[row])^0x2d358dccaa6c78a5, 0x9e3779b97f4a7c15)
			hash = high ^ low
		}
		tag, mask := hash>>32, uint64(len(d.slots)-1)
		for at := tag & mask; ; at = (at + 1) & mask {
			slot := d.slots[at]
			if slot == 0 {
				if size += len(text); len(d.entries) == limit || size > maxDictionaryBytes {
					return false
				}
				d.indexes[i], d.entries = int32(len(d.entries)), append(d.entries, row)
				if d.slots[at] = tag<<32 | uint64(len(d.entries)); 4*len(d.entries) > len(d.slots) {
					d.resize(4 * len(d.slots))
				}
				break
			}
			if index := int32(slot) - 1; slot>>32 == tag {
				if first := d.entries[index]; inBytes && c.Bytes(int(first)) == text || !inBytes && c.Ints[first] == c.Ints[row] {
					d.indexes[i] = index
					break
				}
			}
		}
	}
	return true
}

// resize moves the entries to a table of the given size, a power of two.
func (d *dictionary) resize(size int) {
	var used []uint64
	if len(d.entries) > 0 {
		used = slices.Clone(slices.DeleteFunc(d.slots, func(slot uint64) bool { return slot == 0 }))
	}
	d.slots = append(d.slots[:0], make([]uint64, size)...)
	for _, slot := range used {
		at := int(slot>>32) & (size - 1)
		for d.slots[at] != 0 {
			at = (at + 1) & (size - 1)
		}
		d.slots[at] = slot
	}
}
