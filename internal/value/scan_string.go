package value

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// string scans from just after an opening quote to just after the closing one.
func (s *Scanner) string(start int) (Value, int) {
	i := plainRun(s.src, start)
	if byteAt(s.src, i) == '"' {
		return String(s.src[start:i]), i + 1
	}
	return s.unusualString(start, i)
}

// unusualString goes on from src[i], where the plain start of a string ends.
func (s *Scanner) unusualString(start, i int) (Value, int) {
	src, copied, text := s.src, start, s.unescaped[:0]
	for i < len(src) {
		switch c := src[i]; {
		case c == '"' && copied == start:
			return String(src[start:i]), i + 1
		case c == '"':
			text = append(text, src[copied:i]...)
			s.unescaped = text
			return String(s.Arena.Text(text)), i + 1
		case c == '\\':
			if copied < i {
				text = append(text, src[copied:i]...)
			}
			var r rune
			if r, i = s.escape(i + 1); i == failed {
				return Value{}, failed
			}
			text, copied = utf8.AppendRune(text, r), i
		case c < ' ':
			return Value{}, s.fail(i, "a line break or control character in a string must be escaped")
		case c < utf8.RuneSelf:
			i = plainRun(src, i)
		default:
			switch r, size := utf8.DecodeRuneInString(src[i:]); {
			case r != utf8.RuneError || size > 1:
				i += size
			case utf8.FullRuneInString(src[i:]):
				return Value{}, s.fail(i, "the text is not UTF-8")
			default:
				i = len(src)
			}
		}
	}
	return Value{}, s.fail(i, "")
}

const (
	escapeLetters = `"\bfnrt/`
	escapedBytes  = "\"\\\b\f\n\r\t/"
)

// unescaped has what each letter stands for after a backslash, and hexDigits each digit's value. Other bytes have -1.
var unescaped, hexDigits = func() (letters, digits [256]int8) {
	for c := range 256 {
		letters[c], digits[c] = -1, int8(max(strings.IndexByte("0123456789abcdef", byte(c)), strings.IndexByte("0123456789ABCDEF", byte(c))))
	}
	for k := range len(escapeLetters) {
		letters[escapeLetters[k]] = int8(escapedBytes[k])
	}
	return letters, digits
}()

// escape decodes what follows a backslash. Half a surrogate pair becomes U+FFFD, as in gojq.
func (s *Scanner) escape(i int) (rune, int) {
	src := s.src
	if c := byteAt(src, i); unescaped[c] >= 0 {
		return rune(unescaped[c]), i + 1
	} else if c != 'u' {
		return 0, s.fail(i, "unknown escape in a string")
	}
	r := hex4(src[i+1:])
	if r < 0 {
		return 0, s.fail(len(src)-len(strings.TrimLeft(src[i+1:], "0123456789abcdefABCDEF")), `\u needs four hex digits`)
	}
	i += 5
	if utf16.IsSurrogate(r) && strings.HasPrefix(src[i:], `\u`) {
		if r = utf16.DecodeRune(r, hex4(src[i+2:])); r != utf8.RuneError {
			i += 6
		}
	}
	return r, i
}

// hex4 is negative unless s starts with four hex digits.
func hex4(s string) rune {
	if len(s) < 4 {
		return -1
	}
	return rune(hexDigits[s[0]])<<12 | rune(hexDigits[s[1]])<<8 | rune(hexDigits[s[2]])<<4 | rune(hexDigits[s[3]])
}
