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
	if v.IsInt() {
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
	if unscaled, scale, ok := ShortNumber(text); ok && scale > 0 {
		return Number{Float: scaled(unscaled, scale), Class: ClassFloat}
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

// ShortReal is ShortNumber as a float.
func ShortReal(text string) (float64, bool) {
	unscaled, scale, ok := ShortNumber(text)
	return scaled(unscaled, scale), ok
}

var powersOfTen = [16]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// scaled rounds as ParseFloat does, since a short number's digits and its power of ten are both exact in a float.
func scaled(unscaled int64, scale int) float64 { return float64(unscaled) / powersOfTen[scale&15] }

// ShortNumber reads most numbers: digits with at most a point, so few that a double holds them exactly.
func ShortNumber(text string) (unscaled int64, scale int, ok bool) {
	const exactDigits = 15
	isNegative := byteAt(text, 0) == '-'
	if isNegative {
		text = text[1:]
	}
	if uint(len(text)-1) >= exactDigits {
		return 0, 0, false
	}
	for i := 0; i < len(text); i++ {
		if digit := text[i] - '0'; digit <= 9 {
			unscaled = unscaled*10 + int64(digit)
		} else if scale != 0 || text[i] != '.' || i == len(text)-1 {
			return 0, 0, false
		} else {
			scale = len(text) - 1 - i
		}
	}
	if isNegative {
		return -unscaled, scale, unscaled != 0 // a real keeps the sign of -0
	}
	return unscaled, scale, true
}

// AsInt returns the integer that v holds in binary, if it does.
func (v Value) AsInt() (int64, bool) { return int64(v.n), v.IsInt() }

// AsFloat returns the floating-point number that v holds in binary, if it does.
func (v Value) AsFloat() (float64, bool) { return math.Float64frombits(v.n), v.isFloat() }

// AsDigits returns the text of a number that is held as text.
func (v Value) AsDigits() (string, bool) {
	if v.IsInt() || v.isFloat() || v.Kind() != KindNumber {
		return "", false
	}
	return v.text(), true
}
