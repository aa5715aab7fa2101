package lookup

import (
	"encoding/json"
	"hash/maphash"
	"strconv"
	"strings"

	"streamer/internal/value"
)

// key is a value to match. Two texts match only if they are the same, so "1.10" is not "1.1".
// A number matches any number of its value, and any text that JSON would read as one.
type key struct {
	text     string
	isNumber bool
	// normal is the same for all keys that match. For a number it is also the text.
	normal string
}

var seed = maphash.MakeSeed()

func (k key) hash() uint32 { return uint32(maphash.String(seed, k.normal)) }

// keyOf takes text, a number or a boolean.
func keyOf(v value.Value, arena *value.Arena) key {
	if v.Kind() == value.KindString {
		return textKey(v.Str())
	}
	const usualLength = 24
	text, _ := value.Encoder{Inexact: value.AsText}.Append(arena.Bytes(usualLength)[:0], v)
	k := textKey(value.View(text))
	return key{k.normal, v.Kind() == value.KindNumber, k.normal}
}

func textKey(text string) key {
	points, isInteger := 0, text != "-0"
	for i := range len(text) {
		switch c := text[i]; {
		case c-'0' <= 9, c == '-', c == '+':
		case c == '.':
			points, isInteger = points+1, false
		case c == 'e', c == 'E':
			isInteger = false
		default:
			return key{text: text, normal: text}
		}
	}
	if isInteger || points > 1 || !json.Valid([]byte(text)) {
		return key{text: text, normal: text}
	}
	return key{text: text, normal: normalNumber(text)}
}

// normalNumber spells a JSON number one way for each value, and never goes through a float: 7.0 is 7, and 1.50 is 15e-1.
func normalNumber(number string) string {
	const mostZeros = 400
	mantissa, power, hasPower := strings.Cut(strings.ToLower(number), "e")
	exponent, err := strconv.ParseInt(power, 10, 32)
	if hasPower && err != nil {
		return number
	}
	unsigned := strings.TrimPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	exponent += int64(len(digits) - len(significant) - len(fraction))
	switch signed := mantissa[:len(mantissa)-len(unsigned)] + significant; {
	case significant == "":
		return "0"
	case exponent >= 0 && exponent <= mostZeros:
		return signed + strings.Repeat("0", int(exponent))
	default:
		return signed + "e" + strconv.FormatInt(exponent, 10)
	}
}

func (k key) cellKind() cellKind {
	if k.isNumber {
		return cellDigits
	}
	return cellText
}

// isIn reports whether data starts with this very key.
func (k key) isIn(data []byte) bool {
	kind, text, _ := cutCell(data)
	return kind == k.cellKind() && text == k.text
}

// matches reports whether data starts with a key that k matches.
func (k key) matches(data []byte) bool {
	switch kind, text, _ := cutCell(data); {
	case kind == cellDigits:
		return text == k.normal
	case k.isNumber:
		return textKey(text).normal == k.normal
	default:
		return text == k.text
	}
}
