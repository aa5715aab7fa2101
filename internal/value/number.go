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
	if v.form == formInt {
		return Number{Int: int64(v.n), Float: float64(int64(v.n)), Class: ClassInt}
	}
	return v.parseNumber()
}

func (v Value) parseNumber() Number {
	if v.form == formFloat {
		return Number{Float: math.Float64frombits(v.n), Class: ClassFloat}
	}
	if v.kind != KindNumber {
		return Number{}
	}
	text := v.text()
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

// AsInt returns the integer that v holds in binary, if it does.
func (v Value) AsInt() (int64, bool) { return int64(v.n), v.form == formInt }

// AsFloat returns the floating-point number that v holds in binary, if it does.
func (v Value) AsFloat() (float64, bool) { return math.Float64frombits(v.n), v.form == formFloat }

// AsDigits returns the text of a number that is held as text.
func (v Value) AsDigits() (string, bool) {
	if v.kind != KindNumber || v.form != formPlain {
		return "", false
	}
	return v.text(), true
}
