package table

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a column's timezone must not depend on the machine

	"github.com/itchyny/timefmt-go"

	"streamer/internal/value"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86_400
	microsPerDay    = secondsPerDay * microsPerSecond
	firstDay        = -719_162  // 0001-01-01
	lastDay         = 2_932_896 // 9999-12-31

	// FormatDays is the format of a date given as days since 1970.
	FormatDays = "unix_days"
)

// epochFormats maps each unit to the power of ten that makes it microseconds.
var epochFormats = map[string]int{"unix_s": 6, "unix_ms": 3, "unix_us": 0, "unix_ns": -3}

var (
	errNotTime     = errors.New("is not an ISO 8601 or RFC 1123 time; for other text set format to a strptime pattern such as %d/%m/%Y")
	errNotInFormat = errors.New("does not match the column's format")
	errYear        = errors.New("is outside the years 1 to 9999")
	errYearOrUnit  = errors.New("is outside the years 1 to 9999 when read as epoch seconds; for smaller units set format to unix_ms, unix_us or unix_ns")
	errDateNumber  = errors.New("is a number, which a date takes only with a format: unix_days, unix_s, unix_ms, unix_us or unix_ns")
	errSkippedTime = errors.New("is a clock time that the column's timezone skips; give the text an offset")
)

// CheckFormat says what is wrong with a format for a column of this kind.
func CheckFormat(kind Kind, format string) error {
	if _, ok := epochFormats[format]; ok || kind == Date && format == FormatDays {
		return nil
	}
	if !strings.Contains(format, "%") {
		return fmt.Errorf("format %q is neither unix_s, unix_ms, unix_us, unix_ns (or unix_days for a date) nor a strptime pattern such as %%Y-%%m-%%d", format)
	}
	sample := time.Unix(1e9, 0).UTC()
	parsed, err := timefmt.Parse(timefmt.Format(sample, format), format)
	if err != nil {
		return fmt.Errorf("format %q is not a strptime pattern that can be read: %w", format, err)
	} else if parsed.Year() != sample.Year() {
		return fmt.Errorf(`format %q has no year; put one before the text, as in from: '"\(now | strftime("%%Y")) \(.time)"', and start the format with %%Y`, format)
	}
	return nil
}

func (k *Conversion) toMicros(v value.Value) (int64, error) {
	t, err := k.toClock(v)
	if err != nil {
		return 0, err
	}
	if !t.zoned && k.Zone != nil {
		if t.micros, err = placeInZone(t.micros, k.Zone); err != nil {
			return 0, err
		}
	}
	return t.micros, checkDay(dayOf(t.micros))
}

func (k *Conversion) toDays(v value.Value) (int64, error) {
	if k.Format == FormatDays && !strings.Contains(strings.TrimPrefix(v.Str(), "-"), "-") {
		days, err := toInteger(v, Long)
		return days, cmp.Or(err, checkDay(days))
	}
	if v.Kind() == value.KindNumber && k.Format == "" {
		return 0, errDateNumber
	}
	t, err := k.toClock(v)
	if err != nil {
		return 0, err
	}
	if t.zoned && k.Zone != nil {
		t.micros += offsetAt(t.micros, k.Zone)
	}
	days := dayOf(t.micros)
	return days, checkDay(days)
}

func (k *Conversion) toClock(v value.Value) (clock, error) {
	text := v.Str()
	if k.Format == "" {
		if micros, ok := k.lastDay.parse(text); ok {
			return clock{micros, true}, nil
		}
	} else if strings.Contains(k.Format, "%") {
		if v.Kind() == value.KindNumber {
			text = v.String()
		}
		return parsePattern(text, k.Format)
	}
	// Eight digits are a day in ISO's short form, unless a unit says otherwise.
	if t, ok := parseClock(text); ok && (k.Format == "" || len(text) != len("20060102")) {
		return t, nil
	}
	var buf [32]byte
	n, err := toNumeral(v, buf[:0])
	// Short text such as "2026" is not taken for a moment in January 1970.
	if err != nil || k.Format == "" && text != "" && len(n.whole) < 9 {
		return clock{}, errNotTime
	}
	scaled := n.scale(epochFormats[cmp.Or(k.Format, "unix_s")])
	micros, ok := scaled.int64()
	if n.negative && scaled.dropped != droppedNothing {
		micros--
	}
	if !ok || checkDay(dayOf(micros)) != nil {
		if k.Format == "" || k.Format == "unix_s" {
			return clock{}, errYearOrUnit
		}
		return clock{}, errYear
	}
	return clock{micros, true}, nil
}

// noZone marks the result of a pattern that read no zone.
var noZone = time.FixedZone("none", 0)

func parsePattern(text, pattern string) (clock, error) {
	t, err := timefmt.ParseInLocation(text, pattern, noZone)
	if err != nil {
		return clock{}, errNotInFormat
	}
	// The library reads a zone name that it does not know, such as PST, as UTC.
	if name, _ := t.Zone(); strings.Contains(pattern, "%Z") && !strings.Contains(pattern, "%z") && !isUTC(name) {
		return clock{}, errors.New("names a zone by an abbreviation, which has no sure offset; put it in the format as plain text and set timezone")
	}
	// The library carries 30 February into March. Read as seconds, the day keeps its number.
	if t.Day() <= 3 {
		if u, err := timefmt.Parse(text, dayAsSeconds.Replace(pattern)); err == nil && u.Second() > 28 && !strings.Contains(pattern, "%s") {
			return clock{}, errNotInFormat
		}
	}
	if t.Year() < 1000 && !strings.Contains(text, fmt.Sprintf("%04d", t.Year())) {
		return clock{}, errors.New("has a short year where the format has %Y; use %y")
	}
	if t.Year() < 0 || t.Year() > 10_000 {
		return clock{}, errYear
	}
	return clock{t.UnixMicro(), t.Location() != noZone || strings.Contains(pattern, "%s")}, nil
}

var dayAsSeconds = strings.NewReplacer("%%", "%%", "%d", "%S", "%e", "%S", "%F", "%Y-%m-%S", "%D", "%m/%S/%y",
	"%S", "%M", "%T", "%H:%M:%M", "%X", "%H:%M:%M", "%r", "%I:%M:%M %p", "%c", "%a %b %S %H:%M:%M %Y", "%+", "%a %b %S %H:%M:%M %Z %Y")

// placeInZone returns the instant at which the zone's clocks showed wall: the first, if they did so twice.
func placeInZone(wall int64, zone *time.Location) (int64, error) {
	for _, near := range [...]int64{wall - microsPerDay, wall + microsPerDay} {
		if offset := offsetAt(near, zone); offsetAt(wall-offset, zone) == offset {
			return wall - offset, nil
		}
	}
	return 0, errSkippedTime
}

func offsetAt(micros int64, zone *time.Location) int64 {
	_, seconds := time.UnixMicro(micros).In(zone).Zone()
	return int64(seconds) * microsPerSecond
}

func checkDay(day int64) error {
	if day < firstDay || day > lastDay {
		return errYear
	}
	return nil
}

// dayOf returns the days since 1970, rounding down.
func dayOf(micros int64) int64 {
	if micros%microsPerDay < 0 {
		return micros/microsPerDay - 1
	}
	return micros / microsPerDay
}
