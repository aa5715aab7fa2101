package extent

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"

	"streamer/internal/table"
)

// dictionary finds a column's distinct values, and gives up as soon as they are too many to pay.
type dictionary struct {
	// entries has the first row of each distinct value; indexes has each value's place in entries.
	entries, indexes []int32
	// keys is by entry. slots is an open-addressed table of entries, counted from 1.
	keys  []uint64
	slots []uint16
	// size is the bytes of the entries' text.
	size int
}

const (
	maxEntries         = 1<<16 - 1
	maxDictionaryBytes = 2 << 20
	// minRepeats is how often values must occur, on average, to pay for their indexes.
	minRepeats = 3
	sampleSize = 2048
	// Keys are made ahead of their search, so that the processor can wait for several slots at once.
	keyedAhead = 256
	// hashed marks the key of a text that is too long to be its own.
	hashed = 1 << 63
)

var seed, scatter = maphash.MakeSeed(), rand.Uint64()

// build reports whether the values in these rows of c are worth a dictionary.
func (d *dictionary) build(c *table.Column, rows []int32) bool {
	limit := min(len(rows)/minRepeats, maxEntries)
	if limit == 0 || c.Type.Kind == table.Bool {
		return false
	}
	d.entries, d.keys, d.indexes, d.size = d.entries[:0], d.keys[:0], slices.Grow(d.indexes[:0], len(rows))[:len(rows)], 0
	d.resize(8 * keyedAhead)
	var keys [keyedAhead]uint64
	for i := 0; i < len(rows); i += keyedAhead {
		// Drawing m values evenly from k gives about m*m/2k repeats; fewer show that k is past the limit.
		if i == sampleSize && i-len(d.entries) < i*i/(4*limit) && len(d.entries) > i/2 {
			return false
		}
		if 4*(len(d.entries)+keyedAhead) > len(d.slots) {
			d.resize(4 * len(d.slots))
		}
		some := rows[i:min(i+keyedAhead, len(rows))]
		if keyRows(keys[:len(some)], c, some); !d.add(c, some, keys[:len(some)], d.indexes[i:], limit) {
			return false
		}
	}
	return true
}

// keyRows gives each value a key that no other has, unless it is hashed.
func keyRows(keys []uint64, c *table.Column, rows []int32) {
	if !c.Type.InBytes() {
		for i, row := range rows[:len(keys)] {
			keys[i] = uint64(c.Ints[row])
		}
		return
	}
	for i, row := range rows[:len(keys)] {
		text, end := c.Bytes(int(row)), c.Ends[row]
		if len(text) >= 8 {
			keys[i] = maphash.String(seed, text) | hashed
			continue
		}
		var word uint64 // that ends with the text
		if end >= 8 {
			word = binary.LittleEndian.Uint64(c.Data[end-8 : end])
		} else {
			var padded [8]byte
			copy(padded[8-len(text):], text)
			word = binary.LittleEndian.Uint64(padded[:])
		}
		keys[i] = word>>8>>(8*(7-len(text))&63) | uint64(len(text))<<56
	}
}

func slotOf(key uint64) uint64 {
	high, low := bits.Mul64(key^scatter, 0x9e3779b97f4a7c15)
	return high ^ low
}

func (d *dictionary) add(c *table.Column, rows []int32, keys []uint64, indexes []int32, limit int) bool {
	inBytes, mask := c.Type.InBytes(), uint64(len(d.slots)-1)
	for i := 0; i < len(keys); i++ {
		if !inBytes || keys[i] < hashed {
			if i += d.findUsual(keys[i:], indexes[i:], inBytes); i == len(keys) {
				break
			}
		}
		key, row := keys[i], int(rows[i])
		for at := slotOf(key) & mask; ; at = (at + 1) & mask {
			index := int32(d.slots[at]) - 1
			if index < 0 {
				if inBytes {
					d.size += len(c.Bytes(row))
				}
				if len(d.entries) == limit || d.size > maxDictionaryBytes {
					return false
				}
				d.slots[at], indexes[i] = uint16(len(d.entries)+1), int32(len(d.entries))
				d.entries, d.keys = append(d.entries, rows[i]), append(d.keys, key)
				break
			} else if d.keys[index] == key && (!inBytes || c.Bytes(int(d.entries[index])) == c.Bytes(row)) {
				indexes[i] = index
				break
			}
		}
	}
	return true
}

// findUsual sets indexes for as long as keys are exact and in their first slots, and returns how many it set.
func (d *dictionary) findUsual(keys []uint64, indexes []int32, inBytes bool) int {
	slots, known, mask := d.slots, d.keys, uint64(len(d.slots)-1)
	indexes = indexes[:len(keys)]
	for i, key := range keys {
		if inBytes && key >= hashed {
			return i
		}
		index := uint(slots[slotOf(key)&mask]) - 1
		if index >= uint(len(known)) || known[index] != key {
			return i
		}
		indexes[i] = int32(index)
	}
	return len(keys)
}

// resize moves the entries to a table of the given size, a power of two.
func (d *dictionary) resize(size int) {
	d.slots = append(d.slots[:0], make([]uint16, size)...)
	for index, key := range d.keys {
		at := int(slotOf(key)) & (size - 1)
		for d.slots[at] != 0 {
			at = (at + 1) & (size - 1)
		}
		d.slots[at] = uint16(index + 1)
	}
}
