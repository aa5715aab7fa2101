package value

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// Text is read eight bytes at a time, as a word whose lowest byte is the first.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// byteAt gives zero outside src.
func byteAt(src string, i int) byte {
	if uint(i) < uint(len(src)) {
		return src[i]
	}
	return 0
}

// word loads from src[i], where i is not negative. Past the end it has zeros.
func word(src string, i int) (w uint64) {
	if i+8 <= len(src) {
		return wholeWord(src, i)
	}
	for k := len(src) - 1; k >= i; k-- {
		w = w<<8 | uint64(src[k])
	}
	return w
}

// wholeWord is word for a caller that has checked the bounds.
func wholeWord(src string, i int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(src)), i))[:])
}

// plainWords returns the first position from i on that holds a quote, a backslash, a control character or a byte outside ASCII;
// else len(src), which i must not pass.
func plainWords(src string, i int) int {
	for ; ; i += 8 {
		// A borrow can flag a later byte wrongly, but never the first one flagged.
		w := word(src, i)
		if flags := ((w ^ ones*('"'^' ') - ones*'!') | (w ^ ones*'\\' - ones)) & highs; flags != 0 {
			return i + bits.TrailingZeros64(flags)/8
		}
	}
}

func leadingDigits(w uint64) int {
	w ^= ones * '0'
	return bits.TrailingZeros64((w+ones*(0x80-10)|w)&highs) / 8
}

// digitsValue is the number that a word's first so many digits spell.
func digitsValue(w uint64, count int) uint64 {
	w = w & (ones * 0x0f) << uint(64-8*count)
	w = w * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	w = w * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return w * (10000<<32 + 1) >> 32
}

var scales = [9]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}
