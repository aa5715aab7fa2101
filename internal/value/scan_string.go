package value

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

// word loads eight bytes, the first lowest.
func word(src string, i int) uint64 {
	return binary.LittleEndian.Uint64(unsafe.Slice(unsafe.StringData(src), len(src))[i : i+8])
}

// plainRun returns the first position from i on that holds a quote, a
// backslash, a control character or a byte outside ASCII; else len(src).
func plainRun(src string, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(src); i += 8 {
		w := word(src, i)
		// A borrow can flag a later byte wrongly, but never the first one flagged.
		if stop := (((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones) | (w - ones*' ') | w) & highs; stop != 0 {
			return i + bits.TrailingZeros64(stop)/8
		}
	}
	for i < len(src) && src[i] >= ' ' && src[i] < utf8.RuneSelf && src[i] != '"' && src[i] != '\\' {
		i++
	}
	return i
}

// string scans from just after an opening quote to just after the closing one.
func (s *Scanner) string(start int) (string, int) {
	i := plainRun(s.src, start)
	if i < len(s.src) && s.src[i] == '"' {
		return s.src[start:i], i + 1
	}
	return s.unusualString(start, i)
}

func (s *Scanner) unusualString(start, i int) (string, int) {
	src, copied := s.src, start
	s.unescaped = s.unescaped[:0]
	for ; i < len(src); i = plainRun(src, i) {
		switch c := src[i]; {
		case c == '"' && copied == start:
			return src[start:i], i + 1
		case c == '"':
			s.unescaped = append(s.unescaped, src[copied:i]...)
			return s.Arena.Text(s.unescaped), i + 1
		case c == '\\':
			s.unescaped = append(s.unescaped, src[copied:i]...)
			if i = s.escape(i + 1); i == failed {
				return "", failed
			}
			copied = i
		case c < ' ':
			return "", s.fail(i, "a line break or control character in a string must be escaped")
		case !utf8.FullRuneInString(src[i:]):
			i = len(src)
		default:
			r, size := utf8.DecodeRuneInString(src[i:])
			if r == utf8.RuneError && size == 1 {
				return "", s.fail(i, "the text is not UTF-8")
			}
			i += size
		}
	}
	return "", s.fail(i, "")
}

const (
	escapeLetters = `"\bfnrt/`
	escapedBytes  = "\"\\\b\f\n\r\t/"
)

// escape decodes what follows a backslash. Half a surrogate pair becomes U+FFFD, as in gojq.
func (s *Scanner) escape(i int) int {
	src := s.src
	if i >= len(src) {
		return s.fail(i, "")
	}
	if k := strings.IndexByte(escapeLetters, src[i]); k >= 0 {
		s.unescaped = append(s.unescaped, escapedBytes[k])
		return i + 1
	}
	if src[i] != 'u' {
		return s.fail(i, "unknown escape in a string")
	}
	r, ok := hex4(src[i+1:])
	if !ok {
		return s.fail(len(src)-len(strings.TrimLeft(src[i+1:], "0123456789abcdefABCDEF")), `\u needs four hex digits`)
	}
	i += 5
	if utf16.IsSurrogate(r) && strings.HasPrefix(src[i:], `\u`) {
		low, _ := hex4(src[i+2:])
		if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
			i += 6
		}
	}
	s.unescaped = utf8.AppendRune(s.unescaped, r)
	return i
}

func hex4(s string) (rune, bool) {
	if len(s) < 4 {
		return 0, false
	}
	var r rune
	for _, c := range []byte(s[:4]) {
		if c-'0' <= 9 {
			r = r<<4 | rune(c-'0')
		} else if letter := c | 0x20 - 'a'; letter <= 5 {
			r = r<<4 | rune(letter+10)
		} else {
			return 0, false
		}
	}
	return r, true
}
