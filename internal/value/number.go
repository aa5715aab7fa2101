package value

import (
	"math"
	"strconv"
	"strings"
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

// shortDecimal parses a number such as 19.99.
func shortDecimal(text string) (float64, bool) {
	unscaled, scale, ok := ShortNumber(text)
	return scaled(unscaled, scale), ok && scale > 0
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
	digits := strings.TrimPrefix(text, "-")
	if digits == "" || len(digits) > exactDigits {
		return 0, 0, false
	}
	for i := range len(digits) {
		if digit := digits[i] - '0'; digit <= 9 {
			unscaled = unscaled*10 + int64(digit)
		} else if digits[i] == '.' && scale == 0 && i < len(digits)-1 {
			scale = len(digits) - 1 - i
		} else {
			return 0, 0, false
		}
	}
	if len(digits) < len(text) {
		return -unscaled, scale, unscaled != 0 // a real keeps the sign of -0
	}
	return unscaled, scale, true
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
