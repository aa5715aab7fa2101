package query

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies/jq"
)

var timespanText = regexp.MustCompile(`^-?(\d+\.)?\d\d:\d\d:\d\d(\.\d{6})?$`)

// compare is jq's order, except that decimals are compared exactly, and timespans by their length.
func compare(a, b value.Value) int {
	order := jq.Compare(a, b)
	if a.Spelling() == "" {
		return order
	}
	x, xIsDigits := a.AsDigits()
	y, yIsDigits := b.AsDigits()
	if order == 0 && xIsDigits && yIsDigits && x != y && !strings.ContainsAny(x+y, "eE") {
		exactX, _ := new(big.Rat).SetString(x)
		exactY, _ := new(big.Rat).SetString(y)
		return exactX.Cmp(exactY)
	}
	if spans := (table.Column{Type: table.Type{Kind: table.Timespan}}); appendTimespan(&spans, a) && appendTimespan(&spans, b) {
		return spans.Compare(0, 1)
	}
	return order
}

func appendTimespan(to *table.Column, v value.Value) bool {
	text := v.Str()
	return text != "" && text[len(text)-1] <= '9' && timespanText.MatchString(text) && new(table.Conversion).Append(to, v) == nil
}

// plainest returns a number in the one spelling that all equal ones have.
func plainest(v value.Value) value.Value {
	digits, _ := v.AsDigits()
	if f, isFloat := v.AsFloat(); isFloat && math.Abs(f) >= 1e-6 && math.Abs(f) < 1e21 { // which is written without an exponent
		return v
	} else if isFloat || strings.ContainsAny(digits, "eE") {
		v = value.Digits(strconv.FormatFloat(v.Number().Float, 'f', -1, 64))
	} else if strings.Contains(digits, ".") {
		v = value.Digits(strings.TrimSuffix(strings.TrimRight(digits, "0"), "."))
	}
	if digits, _ = v.AsDigits(); digits == "-0" {
		return value.Int(0)
	}
	return v
}
