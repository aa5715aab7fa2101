package jq

import (
	"math"
	"time"
	"unicode/utf8"

	"github.com/itchyny/timefmt-go"

	"streamer/internal/value"
)

// timeOf reads what jq's own date builtins take: epoch seconds, or the array that gmtime gives.
func timeOf(in value.Value) (t time.Time, ok bool) {
	const secondsAt, partCount = 5, 8
	split := func(v value.Value) (whole int64, nanos int, ok bool) {
		n := v.Number()
		floor := math.Floor(n.Float)
		return int64(floor), int((n.Float - floor) * 1e9), isMachineNumber(n) && math.Abs(n.Float) < 1e12
	}
	if len(in.Items()) != partCount {
		seconds, nanos, ok := split(in)
		return time.Unix(seconds, int64(nanos)).UTC(), ok
	}
	var parts, nanos [partCount]int
	for i, item := range in.Items() {
		var whole int64
		if whole, nanos[i], ok = split(item); !ok || i != secondsAt && item.Number().Class != value.ClassInt {
			return t, false
		}
		parts[i] = int(whole)
	}
	return time.Date(parts[0], time.Month(parts[1]+1), parts[2], parts[3], parts[4], parts[secondsAt], nanos[secondsAt], time.UTC), true
}

func (m *Machine) brokenDown(t time.Time) value.Value {
	whole := func(n int) value.Value { return value.Int(int64(n)) }
	year, month, day := t.Date()
	return m.Arena.Array([]value.Value{
		whole(year), whole(int(month) - 1), whole(day), whole(t.Hour()), whole(t.Minute()),
		value.Float(float64(t.Second()) + float64(t.Nanosecond())/1e9), whole(int(t.Weekday())), whole(t.YearDay() - 1),
	})
}

func gmtime(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	t, ok := timeOf(in)
	return m.brokenDown(t), ok && in.Kind() == value.KindNumber
}

func mktime(_ *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	t, ok := timeOf(in)
	return value.Float(float64(t.Unix()) + float64(t.Nanosecond())/1e9), ok && in.Kind() == value.KindArray
}

func strftime(m *Machine, in value.Value, args []value.Value) (value.Value, bool) {
	const longestUsualPattern = 256
	t, ok := timeOf(in)
	if !ok || !isText(args[0]) || len(args[0].Str()) > longestUsualPattern {
		return in, false
	}
	m.scratch = timefmt.AppendFormat(m.scratch[:0], t, args[0].Str())
	return value.String(m.Arena.Text(m.scratch)), utf8.Valid(m.scratch)
}

func strptime(m *Machine, in value.Value, args []value.Value) (value.Value, bool) {
	t, err := timefmt.Parse(in.Str(), args[0].Str())
	return m.brokenDown(t.UTC()), err == nil && isText(in) && isText(args[0])
}
