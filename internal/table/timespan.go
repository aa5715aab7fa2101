package table

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strings"

	"streamer/internal/value"
)

var (
	errNotTimespan    = errors.New("is not a timespan such as 1h30m, 2d, 1.02:03:04 or PT1H30M")
	errTimespanNumber = errors.New(`has no unit; add one with from, as in "\(.x)ms"`)
	errTimespanRange  = errors.New("is outside the range of timespan")
	errTimespanDigits = errors.New("has digits below a microsecond; set round: true to round them")
)

// A timespan is summed in units of 10^-spanDigits microseconds, so that fractions stay exact.
const spanDigits = 18

type unit struct {
	name   string
	micros uint64
	power  int // of ten, by which micros is multiplied
}

var (
	week, day, hour = unit{micros: 7 * microsPerDay}, unit{micros: microsPerDay}, unit{micros: 3600 * microsPerSecond}
	minute, second  = unit{micros: 60 * microsPerSecond}, unit{micros: microsPerSecond}

	// Each list is in the order in which its units may appear.
	shortUnits = []unit{
		week.as("w"), day.as("d"), hour.as("h"), minute.as("m"), second.as("s"),
		{"ms", 1000, 0}, {"us", 1, 0}, {"µs", 1, 0}, {"ns", 1, -3},
	}
	isoDateUnits = []unit{week.as("W"), day.as("D")} // years and months have no fixed length
	isoTimeUnits = []unit{hour.as("H"), minute.as("M"), second.as("S")}
)

func (u unit) as(name string) unit { return unit{name, u.micros, u.power} }

// span is a length of time being summed.
type span struct {
	micros   uint64
	fraction uint64 // in 10^-spanDigits microseconds
	overflow bool
	inexact  bool // digits beyond even fraction were cut
}

func (s *span) add(n numeral, u unit) {
	one := powersOfTen[spanDigits].low
	scaled := n.scale(spanDigits + u.power)
	if scaled.overflow || scaled.high >= one {
		s.overflow = true
		return
	}
	whole, fraction := bits.Div64(scaled.high, scaled.low, one)
	high, low := bits.Mul64(fraction, u.micros)
	carried, rest := bits.Div64(high, low, one)
	high, micros := bits.Mul64(whole, u.micros)
	s.overflow = s.overflow || high != 0 || micros > math.MaxInt64
	s.fraction += rest
	s.micros += micros + carried + s.fraction/one
	s.fraction %= one
	s.overflow = s.overflow || s.micros >= math.MaxInt64 || s.micros < micros
	s.inexact = s.inexact || scaled.dropped != droppedNothing
}

// addUnits sums text such as 1h30m.
func (s *span) addUnits(text string, units []unit) bool {
	for text != "" {
		n, rest, ok := cutNumeral(text)
		name, after := rest, ""
		if i := strings.IndexAny(rest, "0123456789."); i >= 0 {
			name, after = rest[:i], rest[i:]
		}
		for len(units) > 0 && units[0].name != strings.TrimSpace(name) {
			units = units[1:]
		}
		if !ok || len(units) == 0 {
			return false
		}
		s.add(n, units[0])
		text, units = after, units[1:]
	}
	return true
}

// addClock sums text such as 1.02:03:04.5, whose days and seconds are optional.
func (s *span) addClock(text string) bool {
	hours, rest := cutDigits(text)
	if after, found := strings.CutPrefix(rest, "."); found && hours != "" {
		s.add(numeral{whole: hours}, day)
		hours, rest = cutDigits(after)
	}
	s.add(numeral{whole: hours}, hour)
	r := reader{rest: rest}
	r.bad = hours == "" || !r.skip(':')
	s.micros += uint64(r.number(2, 59)) * minute.micros
	if r.skip(':') {
		seconds, after, _ := cutNumeral(r.rest)
		s.add(seconds, second)
		r.number(2, 59)
		r.rest, r.bad = after, r.bad || len(seconds.whole) != 2
	}
	return !r.bad && r.rest == ""
}

func (k *Conversion) toTimespan(v value.Value) (int64, error) {
	if v.Kind() == value.KindNumber {
		return 0, errTimespanNumber
	}
	var s span
	var ok bool
	negative, text := cutSign(v.Str())
	if iso, isISO := strings.CutPrefix(text, "P"); isISO {
		date, clock, _ := strings.Cut(iso, "T")
		ok = date+clock != "" && s.addUnits(date, isoDateUnits) && s.addUnits(clock, isoTimeUnits)
	} else if strings.Contains(text, ":") {
		ok = s.addClock(text)
	} else {
		ok = text != "" && s.addUnits(text, shortUnits)
	}
	half := powersOfTen[spanDigits].low / 2
	switch {
	case !ok:
		return 0, errNotTimespan
	case s.overflow || s.micros >= math.MaxInt64:
		return 0, errTimespanRange
	case !k.Round && (s.fraction != 0 || s.inexact):
		return 0, errTimespanDigits
	case s.fraction > half || s.fraction == half && (s.inexact || s.micros%2 == 1):
		s.micros++
	}
	if negative {
		return -int64(s.micros), nil
	}
	return int64(s.micros), nil
}

// AppendTimespan appends the text that a timespan has inside jq.
func AppendTimespan(dst []byte, micros int64) []byte {
	size := uint64(micros)
	if micros < 0 {
		dst, size = append(dst, '-'), -size
	}
	if size >= day.micros {
		dst = fmt.Appendf(dst, "%d.", size/day.micros)
	}
	dst = fmt.Appendf(dst, "%02d:%02d:%02d", size/hour.micros%24, size/minute.micros%60, size/second.micros%60)
	if size%second.micros != 0 {
		dst = fmt.Appendf(dst, ".%06d", size%second.micros)
	}
	return dst
}
