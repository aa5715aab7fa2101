package value

import (
	"math"
	"strconv"
)

// Class is the type in which jq does arithmetic on a number.
type Class uint8

// The classes of number.
const (
	NotNumber Class = iota
	ClassInt
	ClassFloat
	ClassBig // an integer outside int64
)

// Number is a number ready for arithmetic. Float is set for ClassInt too.
type Number struct {
	Int   int64
	Float float64
	Class Class
}

// Number parses v as gojq would.
func (v Value) Number() Number {
	if v.isInt() {
		return Number{Int: int64(v.n), Float: float64(int64(v.n)), Class: ClassInt}
	}
	return v.parseNumber()
}

func (v Value) parseNumber() Number {
	if v.isFloat() {
		return Number{Float: math.Float64frombits(v.n), Class: ClassFloat}
	}
	if v.Kind() != KindNumber {
		return Number{}
	}
	text := v.text()
	if f, ok := shortDecimal(text); ok {
		return Number{Float: f, Class: ClassFloat}
	}
	for i := range len(text) {
		if c := text[i]; c == '.' || c > '9' {
			f, _ := strconv.ParseFloat(text, 64) // out of range gives an infinity, as in gojq
			return Number{Float: f, Class: ClassFloat}
		}
	}
	i, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return Number{Class: ClassBig}
	}
	return Number{Int: i, Float: float64(i), Class: ClassInt}
}

// shortDecimal parses a number such as 19.99. Its digits and their power of ten are
// both exact in a float, so one division rounds as ParseFloat does.
func shortDecimal(text string) (float64, bool) {
	var digits int64
	scale := int64(0) // until the point
	if len(text) > 16 {
		return 0, false
	}
	for i := range len(text) {
		switch c := text[i]; {
		case c-'0' <= 9:
			digits, scale = digits*10+int64(c-'0'), scale*10
		case c == '.':
			scale = 1
		case i > 0:
			return 0, false
		}
	}
	f := float64(digits) / float64(scale)
	if text[0] == '-' {
		f = -f
	}
	return f, scale > 0
}

// AsInt returns the integer that v holds in binary, if it does.
func (v Value) AsInt() (int64, bool) { return int64(v.n), v.isInt() }

// AsFloat returns the floating-point number that v holds in binary, if it does.
func (v Value) AsFloat() (float64, bool) { return math.Float64frombits(v.n), v.isFloat() }

// AsDigits returns the text of a number that is held as text.
func (v Value) AsDigits() (string, bool) {
	if v.isInt() || v.isFloat() || v.Kind() != KindNumber {
		return "", false
	}
	return v.text(), true
}
