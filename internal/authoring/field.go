package authoring

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"streamer/internal/table"
	"streamer/internal/value"
)

// field is what has been seen of one key's values. Blank text, which typed columns read as null, is counted apart.
type field struct {
	key                                            string
	blanks, bools, numbers, texts, arrays, objects int
	// numerals covers the numbers, and the texts that are written as JSON writes one.
	numerals                 numerals
	boolTexts, commaNumerals int
	times                    times
}

func (f *field) add(v value.Value) {
	switch v.Kind() {
	case value.KindNull:
	case value.KindBool:
		f.bools++
	case value.KindNumber:
		f.numbers++
		f.numerals.add(v.String())
	case value.KindString:
		f.addText(strings.TrimSpace(v.Str()))
	case value.KindArray:
		f.arrays++
	case value.KindObject:
		f.objects++
	}
}

var (
	// An exponent needs a point or a sign, since 12e3 is as likely a code.
	plainNumeral = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?$`)
	commaNumeral = regexp.MustCompile(`^-?\d[\d.]*,[\d,.]*\d$`)
)

func (f *field) addText(text string) {
	if text == "" {
		f.blanks++
		return
	}
	// One text that is none of these makes the column a string, so the rest need no look.
	if f.texts++; f.texts-1 > f.boolTexts+f.commaNumerals+f.times.count+f.numerals.count {
		return
	}
	switch {
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
		f.boolTexts++
	case plainNumeral.MatchString(text):
		f.numerals.add(text)
	case commaNumeral.MatchString(text):
		f.commaNumerals++
	default:
		f.times.add(text)
	}
}

// Names that settle what a sample leaves open. They are matched against snakeCase of the key.
var (
	namesTime     = regexp.MustCompile(`(^|_)(ts|time|timestamp|datetime|date|at|epoch|created|updated|modified|expires)(_(utc|unix|epoch|s|sec|seconds|ms|millis|us|micros|ns|nanos?))*$`)
	namesQuantity = regexp.MustCompile(`(^|_)(price|amount|cost|ratio|rate|percent|lat|latitude|lon|lng|longitude|temperature|avg|average)$`)
	namesLabel    = regexp.MustCompile(`(^|_)(zip|zipcode|postcode|(postal|zip|post)_code|phone|mobile|sku|ean|upc|isbn|version|(phone|account|card|serial)_(no|number))$`)
	wordBoundary  = regexp.MustCompile(`([a-z0-9])([A-Z])|[^A-Za-z0-9]+`)
)

func snakeCase(key string) string {
	return strings.ToLower(wordBoundary.ReplaceAllString(key, "${1}_${2}"))
}

// propose returns a column, without its name, that holds every value seen. allText says that the format has no other kind of value.
func (f *field) propose(allText bool) Column {
	column := f.choose(allText)
	if f.blanks > 0 && !allText && column.Type != "string" {
		column.Note = strings.TrimPrefix(column.Note+"; empty text is stored as null", "; ")
	}
	return column
}

// describeMix names the type that nearly all values have, if there is one.
func (f *field) describeMix(values int) string {
	for kind, count := range map[string]int{"datetime": f.times.count, f.numerals.asNumber(false).Type: f.numbers, "bool": f.bools} {
		if count*10 >= values*9 {
			return fmt.Sprintf("%d of its %d values fit %s; with that type, those that do not go to _failures", count, values, kind)
		}
	}
	return "its values are of mixed types"
}

func (f *field) choose(allText bool) Column {
	name := snakeCase(f.key)
	switch values := f.bools + f.numbers + f.texts + f.arrays + f.objects; {
	case values == 0 && f.blanks > 0:
		return Column{Type: "string", Note: "always blank in the sample"}
	case values == 0:
		return Column{Type: "dynamic", Note: "always null in the sample"}
	case values == f.arrays+f.objects:
		return Column{Type: "dynamic"}
	case values == f.bools, allText && values == f.boolTexts:
		return Column{Type: "bool"}
	case values == f.numbers, allText && values == f.numerals.count && !namesLabel.MatchString(name):
		return f.numerals.propose(name, allText)
	case values != f.texts:
		return Column{Type: "dynamic", Note: f.describeMix(values)}
	case values == f.times.count:
		return f.times.propose()
	case values == f.numerals.count && !namesLabel.MatchString(name):
		return Column{Type: "string", Note: "numbers written as text; unless they are ids, " + f.numerals.asNumber(false).Type + " takes them too"}
	case f.commaNumerals > 0 && values == f.numerals.count+f.commaNumerals:
		return Column{Type: "string", Note: `if these are numbers, write {type: real, decimal_mark: ","}, or "." if commas group digits`}
	default:
		return Column{Type: "string"}
	}
}

// numerals is what has been seen of some numbers.
type numerals struct {
	count int
	// whole and scale are the most digits before and after the point.
	whole, scale               int
	fractional, wide, overReal bool
	// surePoint says that some number's point cannot be one that groups thousands.
	surePoint       bool
	least, greatest float64
}

func (n *numerals) add(text string) {
	f, _ := strconv.ParseFloat(text, 64) // out of range, it differs from the text below
	_, places, isShort := value.ShortNumber(text)
	n.surePoint = n.surePoint || strings.Contains(text, ".") && (places != 3 || math.Abs(f) < 1 || math.Abs(f) >= 1000)
	if n.count++; n.count == 1 {
		n.least, n.greatest = f, f
	}
	n.least, n.greatest = min(n.least, f), max(n.greatest, f)
	digits, point := significant(text)
	n.whole, n.scale = max(n.whole, point), max(n.scale, len(digits)-point)
	isInteger := !strings.ContainsAny(text, ".eE")
	if n.fractional = n.fractional || !isInteger; isInteger {
		_, err := strconv.ParseInt(text, 10, 64)
		n.wide = n.wide || err != nil
	}
	// A double holds a number if it prints as it: shortest, or to the 17 digits that C programs write.
	printsAs := func(precision int) bool {
		printed, printedPoint := significant(strconv.FormatFloat(f, 'e', precision, 64))
		return printed == digits && printedPoint == point
	}
	n.overReal = n.overReal || !isShort && !printsAs(-1) && (isInteger || !printsAs(16))
}

// significant returns a number's digits without the zeros around them, and how many places from their start its point is.
func significant(text string) (digits string, point int) {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(text, "-")), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if digits = strings.TrimLeft(whole+fraction, "0"); digits == "" {
		return "", 0
	}
	shift, _ := strconv.ParseInt(exponent, 10, 30) // none is 0, and too large a one is clamped
	return strings.TrimRight(digits, "0"), len(digits) - len(fraction) + int(shift)
}

func (n *numerals) propose(name string, fromText bool) Column {
	if column, ok := n.asEpoch(); ok && namesTime.MatchString(name) {
		return column
	} else if !n.fractional && n.whole < 10 && namesQuantity.MatchString(name) {
		return Column{Type: "real", Note: "whole in the sample, but its name suggests fractions"}
	}
	return n.asNumber(fromText)
}

func (n *numerals) asNumber(fromText bool) Column {
	const mostDigits, usualScale = 38, 18
	switch {
	case !n.fractional && !n.wide:
		return Column{Type: "long"}
	case n.fractional && !n.overReal && fromText && !n.surePoint && n.whole <= 3 && n.scale <= 3:
		return Column{Type: "real", Note: `if 1.234 means a thousand and more here, add decimal_mark: ","`}
	case n.fractional && !n.overReal:
		return Column{Type: "real"}
	case n.whole+n.scale > mostDigits, fromText && !n.fractional:
		return Column{Type: "string", Note: "numbers too long for long or real"}
	case !n.fractional:
		return Column{Type: "decimal(38,0)", Note: "too large for long"}
	default: // the spare digits are shared, since later values may be longer on either side
		scale := min(n.scale+(mostDigits-n.whole-n.scale)/2, max(n.scale, usualScale))
		return Column{Type: fmt.Sprintf("decimal(38,%d)", scale), Note: "more digits than real holds"}
	}
}

// asEpoch finds the unit in which all the numbers are times from 2001 to 2099.
func (n *numerals) asEpoch() (Column, bool) {
	units := []string{"unix_s", "unix_ms", "unix_us", "unix_ns"}
	perSecond := []float64{1, 1e3, 1e6, 1e9}
	i := slices.IndexFunc(perSecond, func(per float64) bool { return n.least >= 1e9*per && n.greatest < 4.1e9*per })
	if i < 0 {
		return Column{}, false
	}
	column := Column{Type: "datetime", Format: units[i]}
	if placesBelowUnit := 6 - 3*i; n.scale > placesBelowUnit {
		column.exactAs = n.asNumber(false).Type
	}
	return column, true
}

// times is what has been seen of some texts that are times.
type times struct {
	count                                     int
	hasClock, hasOffset, lacksZone, overMicro bool
}

var (
	isoDay       = regexp.MustCompile(`^\d{4}-\d\d-\d\d`)
	endsInOffset = regexp.MustCompile(`:.*[-+]\d\d(:?\d\d)?$`)
	endsInUTC    = regexp.MustCompile(`([A-Za-z]|[-+]00(:?00)?)$`)
	belowMicro   = regexp.MustCompile(`[.,]\d{6}0*[1-9]`)
)

func (t *times) add(text string) {
	stored := table.Column{Type: table.Type{Kind: table.Datetime}}
	if !isoDay.MatchString(text) && !strings.Contains(text, " ") || new(table.Conversion).Append(&stored, value.String(text)) != nil {
		return
	}
	if t.count++; len(text) == len("2006-01-02") {
		return
	}
	t.hasClock, t.overMicro = true, t.overMicro || len(text) > len("2006-01-02T15:04:05.000Z") && belowMicro.MatchString(text)
	if !strings.HasSuffix(text, "Z") && !endsInUTC.MatchString(text) {
		hasOffset := endsInOffset.MatchString(text)
		t.hasOffset, t.lacksZone = t.hasOffset || hasOffset, t.lacksZone || !hasOffset
	}
}

func (t *times) propose() Column {
	if !t.hasClock {
		return Column{Type: "date"}
	}
	column := Column{Type: "datetime"}
	if t.lacksZone {
		column.Note = "times without a zone are read as UTC; if they are local, set timezone"
	} else if t.hasOffset {
		column.Note = "stored in UTC, without the offset"
	}
	if t.overMicro {
		column.exactAs = "string"
	}
	return column
}
