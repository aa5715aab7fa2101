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
	// hashes is by entry. slots is an open-addressed table of a hash's upper 16 bits and an index plus one.
	hashes []uint64
	slots  []uint32
	// size is the bytes of the entries' text.
	size int
}

const (
	maxEntries         = 1<<16 - 1
	maxDictionaryBytes = 2 << 20
	// minRepeats is how often values must occur, on average, to pay for their indexes.
	minRepeats = 3
	sampleSize = 2048
	// Rows are hashed ahead of their search, so that the processor can wait for several slots at once.
	hashedAhead = 256
)

var seed = maphash.MakeSeed()

// build reports whether the values in these rows of c are worth a dictionary.
func (d *dictionary) build(c *table.Column, rows []int32) bool {
	limit := min(len(rows)/minRepeats, maxEntries)
	if limit == 0 || c.Type.Kind == table.Bool {
		return false
	}
	d.entries, d.hashes, d.indexes, d.size = d.entries[:0], d.hashes[:0], slices.Grow(d.indexes[:0], len(rows))[:len(rows)], 0
	d.resize(4 * hashedAhead)
	var hashes [hashedAhead]uint64
	for i := 0; i < len(rows); i += hashedAhead {
		// Drawing m values evenly from k gives about m*m/2k repeats; fewer show that k is past the limit.
		if i == sampleSize && i-len(d.entries) < i*i/(4*limit) && len(d.entries) > i/2 {
			return false
		}
		if 2*(len(d.entries)+hashedAhead) > len(d.slots) {
			d.resize(4 * len(d.slots))
		}
		some := rows[i:min(i+hashedAhead, len(rows))]
		if hashRows(hashes[:], c, some); !d.add(c, some, hashes[:], d.indexes[i:], limit) {
			return false
		}
	}
	return true
}

// hashRows gives each fixed-size value a hash that no other has.
func hashRows(hashes []uint64, c *table.Column, rows []int32) {
	if c.Type.InBytes() {
		for i, row := range rows {
			hashes[i] = maphash.String(seed, c.Bytes(int(row)))
		}
		return
	}
	for i, row := range rows {
		hash := uint64(c.Ints[row])
		hash = (hash ^ hash>>32) * 0x9e3779b97f4a7c15
		hashes[i] = bits.RotateLeft64((hash^hash>>32)*0x2d358dccaa6c78a5, 32)
	}
}

func slotOf(hash uint64, index int) uint32 { return uint32(hash>>48)<<16 | uint32(index+1) }

func (d *dictionary) add(c *table.Column, rows []int32, hashes []uint64, indexes []int32, limit int) bool {
	inBytes, slots, mask := c.Type.InBytes(), d.slots, uint64(len(d.slots)-1)
	for i, row := range rows {
		hash := hashes[i]
		for at := hash & mask; ; at = (at + 1) & mask {
			slot := slots[at]
			if slot == 0 {
				if inBytes {
					d.size += len(c.Bytes(int(row)))
				}
				if len(d.entries) == limit || d.size > maxDictionaryBytes {
					return false
				}
				slots[at], indexes[i] = slotOf(hash, len(d.entries)), int32(len(d.entries))
				d.entries, d.hashes = append(d.entries, row), append(d.hashes, hash)
				break
			}
			if index := int32(slot&0xffff) - 1; slot>>16 == uint32(hash>>48) &&
				(inBytes && c.Bytes(int(d.entries[index])) == c.Bytes(int(row)) || !inBytes && d.hashes[index] == hash) {
				indexes[i] = index
				break
			}
		}
	}
	return true
}

// resize moves the entries to a table of the given size, a power of two.
func (d *dictionary) resize(size int) {
	d.slots = append(d.slots[:0], make([]uint32, size)...)
	for index, hash := range d.hashes {
		at := int(hash) & (size - 1)
		for d.slots[at] != 0 {
			at = (at + 1) & (size - 1)
		}
		d.slots[at] = slotOf(hash, index)
	}
}
