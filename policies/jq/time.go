package jq

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/itchyny/timefmt-go"

	"streamer/internal/config"
	"streamer/internal/table"
	"streamer/internal/value"
)

func nowSeconds(m *Machine, _ value.Value, _ []value.Value) (value.Value, error) {
	return value.Float(float64(m.Now.UnixMicro()) / 1e6), nil
}

func fromDate(_ *Machine, in value.Value, _ []value.Value) (value.Value, error) {
	t, ok := table.ParseTime(in.Str())
	if !ok {
		return value.Null, cannotApply("fromdate", in, "it is not an ISO 8601 or RFC 1123 time")
	}
	return value.Float(float64(t.UnixMicro()) / 1e6), nil
}

// isoFormat names what a datetime column reads when it has no format.
const isoFormat = "iso8601"

// timeFormat reads times just as a datetime column with that format does.
type timeFormat struct {
	conversion table.Conversion
	column     table.Column
}

func (m *Machine) timeFormat(name string) (*timeFormat, error) {
	return m.prepared.formats.get(name, func(name string) (*timeFormat, error) {
		f := &timeFormat{column: table.Column{Type: table.Type{Kind: table.Datetime}}}
		if name == isoFormat {
			return f, nil
		}
		f.conversion.Format = name
		return f, table.CheckFormat(table.Datetime, name)
	})
}

// read takes a time that names no zone to be in zone.
func (f *timeFormat) read(in value.Value, zone *time.Location) (time.Time, error) {
	if f.conversion.Zone = zone; zone == time.UTC {
		f.conversion.Zone = nil
	}
	f.column.Present, f.column.Ints = f.column.Present[:0], f.column.Ints[:0]
	if err := f.conversion.Append(&f.column, in); err != nil {
		return time.Time{}, errors.New("it " + strings.NewReplacer("the column's", "the", "set format to", "use parse_time with").Replace(err.Error()))
	}
	return time.UnixMicro(f.column.Ints[0]).In(zone), nil
}

// zone reads the optional second argument: an IANA name or an offset.
func (m *Machine) zone(args []value.Value) (*time.Location, error) {
	if len(args) < 2 {
		return time.UTC, nil
	} else if args[1].Str() == "" {
		return nil, fmt.Errorf("%s is not a time zone; use an IANA name such as Europe/Berlin", args[1].Preview())
	}
	return m.prepared.zones.get(args[1].Str(), func(name string) (*time.Location, error) {
		if t, err := time.Parse("Z07:00", name); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(name, offset), nil
		}
		var zone config.Zone
		err := zone.UnmarshalText([]byte(name))
		return zone.Location, err
	})
}

func isBlank(in value.Value) bool { return in.IsNull() || isText(in) && in.Str() == "" }

func (m *Machine) datetime(t time.Time) value.Value {
	return value.String(value.View(table.AppendDatetime(m.Arena.Bytes(len("2006-01-02T15:04:05.000000Z"))[:0], t.UnixMicro())))
}

var onlyISO = []value.Value{value.String(isoFormat)}

// parseTime gives the datetime by the first format that fits.
func parseTime(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	if len(args) == 0 {
		args = onlyISO
	}
	zone, err := m.zone(args)
	names, ok := oneOrMore(args)
	if err != nil {
		return value.Null, err
	} else if !ok {
		return value.Null, errors.New("parse_time takes a format, or an array of formats")
	}
	var cause error
	for _, name := range names {
		f, err := m.timeFormat(name.Str())
		if err != nil {
			return value.Null, fmt.Errorf("parse_time: %w", err)
		} else if isBlank(in) {
			continue
		}
		var t time.Time
		if t, cause = f.read(in, zone); cause == nil {
			return m.datetime(t), nil
		}
	}
	switch {
	case cause == nil:
		return value.Null, nil
	case len(names) > 1:
		return value.Null, cannotApply("parse_time", in, "it fits none of the formats")
	default:
		return value.Null, cannotApply("parse_time", in, cause.Error())
	}
}

// localTime reads the input as a datetime column would, and shows it in the call's zone. ok is false for no time.
func (m *Machine) localTime(function string, in value.Value, args []value.Value) (t time.Time, ok bool, _ error) {
	zone, err := m.zone(args)
	if err != nil || isBlank(in) {
		return t, false, err
	}
	iso, _ := m.timeFormat(isoFormat)
	if t, err = iso.read(in, zone); err != nil {
		return t, false, cannotApply(function, in, err.Error())
	}
	return t, true, nil
}

func formatTime(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	// A width such as %999Y makes a short pattern long.
	const widestDirective = 1024
	pattern := args[0].Str()
	if !strings.Contains(pattern, "%") {
		return value.Null, fmt.Errorf("format_time: %s is not a strftime pattern such as %%Y-%%m-%%d", args[0].Preview())
	} else if err := m.reserve(widestDirective * strings.Count(pattern, "%")); err != nil {
		return value.Null, err
	}
	t, ok, err := m.localTime("format_time", in, args)
	if !ok {
		return value.Null, err
	}
	return value.String(m.adopt(timefmt.Format(t, pattern))), nil
}

// bucket is some months, or else a length counted from an origin on the wall clock.
type bucket struct {
	months         int
	length, origin int64 // in microseconds
}

const microsPerDay = int64(24 * time.Hour / time.Microsecond)

var calendarBuckets = map[string]bucket{
	"minute": {length: microsPerDay / 24 / 60}, "hour": {length: microsPerDay / 24}, "day": {length: microsPerDay},
	"week":  {length: 7 * microsPerDay, origin: 4 * microsPerDay}, // 5 January 1970 was a Monday
	"month": {months: 1}, "quarter": {months: 3}, "year": {months: 12},
}

func parseBucket(name string) (bucket, error) {
	if b, ok := calendarBuckets[name]; ok {
		return b, nil
	}
	var length config.Duration
	if length.UnmarshalText([]byte(name)) != nil {
		return bucket{}, fmt.Errorf("time_bucket: %q is neither a length such as 15m or 6h, nor minute, hour, day, week, month, quarter or year", name)
	}
	return bucket{length: time.Duration(length).Microseconds()}, nil
}

func timeBucket(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	b, err := m.prepared.buckets.get(args[0].Str(), parseBucket)
	if err != nil {
		return value.Null, err
	}
	t, ok, err := m.localTime("time_bucket", in, args)
	if !ok {
		return value.Null, err
	}
	start := b.start(t)
	if start.UTC().Year() < 1 {
		return value.Null, cannotApply("time_bucket", in, "its bucket starts before the year 1")
	}
	return m.datetime(start), nil
}

// start returns when t's bucket began, by the clocks of t's zone.
func (b bucket) start(t time.Time) time.Time {
	offset := func(t time.Time) int64 {
		_, seconds := t.Zone()
		return int64(seconds) * 1e6
	}
	wall := t.UnixMicro() + offset(t)
	if b.months > 0 {
		wall = time.Date(t.Year(), t.Month()-(t.Month()-1)%time.Month(b.months), 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	} else {
		wall -= ((wall-b.origin)%b.length + b.length) % b.length
	}
	// Go back through the zone's changes to the one under which the clocks showed that time, or skipped it.
	for {
		start := time.UnixMicro(wall - offset(t))
		changed, _ := t.ZoneBounds()
		if changed.IsZero() || !start.Before(changed) {
			return start
		}
		if t = changed.Add(-time.Microsecond); t.UnixMicro()+offset(t) < wall {
			return changed
		}
	}
}
