package table

import (
	"math"
	"math/bits"
	"strconv"
	"strings"
)

// numeral is a number in decimal notation, taken apart.
type numeral struct {
	text            string
	negative        bool
	whole, fraction string
	exponent        int
}

func cutDigits(s string) (digits, rest string) {
	i := 0
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	return s[:i], s[i:]
}

func cutSign(s string) (negative bool, rest string) {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[0] == '-', s[1:]
	}
	return false, s
}

// cutNumeral reads digits with an optional fraction from the start of s.
func cutNumeral(s string) (n numeral, rest string, ok bool) {
	n.whole, rest = cutDigits(s)
	if after, found := strings.CutPrefix(rest, "."); found {
		n.fraction, rest = cutDigits(after)
	}
	return n, rest, len(n.whole)+len(n.fraction) > 0
}

func parseNumeral(text string) (numeral, bool) {
	negative, rest := cutSign(text)
	n, rest, ok := cutNumeral(rest)
	n.text, n.negative = text, negative
	if !ok || rest == "" {
		return n, ok
	}
	negativeExponent, digits := cutSign(rest[1:])
	if digits, after := cutDigits(digits); rest[0]|0x20 != 'e' || digits == "" || after != "" {
		return n, false
	}
	size, _ := strconv.ParseUint(digits, 10, 30) // a larger one saturates, which is as far out of range
	if n.exponent = int(size); negativeExponent {
		n.exponent = -n.exponent
	}
	return n, true
}

// dropped says how the digits cut off a number compare with half of its last place.
type dropped uint8

const (
	droppedNothing dropped = iota
	droppedLess
	droppedHalf
	droppedMore
)

// fixed is a signed integer of up to 38 digits, with what was cut off to make it.
type fixed struct {
	high, low uint64
	negative  bool
	overflow  bool
	dropped   dropped
}

// scale returns n times ten to the given power, cut towards zero.
func (n numeral) scale(power int) fixed {
	f := fixed{negative: n.negative}
	keep := len(n.whole) + n.exponent + power
	for _, part := range [...]string{n.whole, n.fraction} {
		for i := range len(part) {
			switch digit := part[i] - '0'; {
			case keep > 0:
				f.push(digit)
			case keep == 0 && digit == 5:
				f.dropped = droppedHalf
			case keep == 0 && digit > 5, digit > 0 && f.dropped == droppedHalf:
				f.dropped = droppedMore
			case digit > 0 && f.dropped == droppedNothing:
				f.dropped = droppedLess
			}
			keep--
		}
	}
	for ; keep > 0 && !f.overflow && f.high|f.low != 0; keep-- {
		f.push(0)
	}
	return f
}

func (f *fixed) push(digit byte) {
	f.overflow = f.overflow || f.high >= math.MaxUint64/10
	carry, low := bits.Mul64(f.low, 10)
	low, more := bits.Add64(low, uint64(digit), 0)
	f.high, f.low = f.high*10+carry+more, low
}

func (f fixed) roundHalfEven() fixed {
	if f.dropped == droppedMore || f.dropped == droppedHalf && f.low%2 == 1 {
		var carry uint64
		f.low, carry = bits.Add64(f.low, 1, 0)
		f.high += carry
	}
	f.dropped = droppedNothing
	return f
}

var powersOfTen = func() (powers [maxPrecision + 1]fixed) {
	for i := range powers {
		powers[i] = numeral{whole: "1"}.scale(i)
	}
	return powers
}()

func (f fixed) hasAtMost(digits int) bool {
	limit := powersOfTen[digits]
	return !f.overflow && (f.high < limit.high || f.high == limit.high && f.low < limit.low)
}

func (f fixed) twosComplement() (high, low uint64) {
	if !f.negative {
		return f.high, f.low
	}
	low, borrow := bits.Sub64(0, f.low, 0)
	return -f.high - borrow, low
}

func (f fixed) int64() (int64, bool) {
	_, low := f.twosComplement()
	return int64(low), !f.overflow && f.high == 0 && (f.low <= math.MaxInt64 || f.negative && f.low == 1<<63)
}
