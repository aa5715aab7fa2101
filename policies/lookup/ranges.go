package lookup

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sort"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/value"
)

// rangeIndex finds the ranges around a point. Of those, the one that starts last is the best, and then the
// one that ends first: for CIDR blocks, the longest prefix.
type rangeIndex struct {
	scale scale
	// spans are sorted so that a better one follows a worse.
	spans []span
}

// span includes both its ends.
type span struct {
	from, to point
	row      address
	// outer is the nearest earlier span that ends later, or -1.
	outer int32
}

// appendAround appends the rows whose range holds the key, best first.
func (x *rangeIndex) appendAround(rows []address, key value.Value, most int) ([]address, error) {
	if len(x.spans) == 0 || isBlank(key) {
		return rows, nil
	}
	var p point
	if x.scale != 0 { // else every range is open at both ends
		var err error
		if p, err = x.scale.point(key); err != nil {
			return rows, err
		}
	}
	i := sort.Search(len(x.spans), func(i int) bool { return x.spans[i].from.compare(p) > 0 }) - 1
	for i >= 0 && len(rows) < most {
		if s := &x.spans[i]; s.to.compare(p) >= 0 {
			rows, i = append(rows, s.row), i-1
		} else {
			i = int(s.outer)
		}
	}
	return rows, nil
}

// arrange sorts and links the spans.
func (x *rangeIndex) arrange(comparePreference func(a, b address) int) {
	slices.SortFunc(x.spans, func(a, b span) int {
		if order := cmp.Or(a.from.compare(b.from), b.to.compare(a.to)); order != 0 {
			return order
		}
		return comparePreference(b.row, a.row)
	})
	for i := range x.spans {
		outer := int32(i - 1)
		for outer >= 0 && x.spans[outer].to.compare(x.spans[i].to) <= 0 {
			outer = x.spans[outer].outer
		}
		x.spans[i].outer = outer
	}
}

// appendSpans appends the ranges that a record gives.
func (x *rangeIndex) appendSpans(spans []span, record value.Value, settings *config.Lookup) ([]span, error) {
	first := record.Get(settings.Range[0])
	if len(settings.Range) == 2 {
		s, err := x.between(first, record.Get(settings.Range[1]), settings.End == "exclusive")
		if err != nil {
			return nil, fmt.Errorf("the range [%s, %s] %w", settings.Range[0], settings.Range[1], err)
		}
		return append(spans, s), nil
	}
	for _, block := range elements(&first) {
		if isBlank(block) {
			continue
		}
		s, ok := blockSpan(block)
		if !ok {
			return nil, fmt.Errorf("%s is not a CIDR block such as 10.0.0.0/8, or an IP address; for other ranges give two columns, as in range: [from, to]", settings.Range[0])
		}
		x.scale, spans = addresses, append(spans, s)
	}
	return spans, nil
}

// between takes a blank bound for no bound.
func (x *rangeIndex) between(from, to value.Value, exclusive bool) (s span, err error) {
	on := x.scale
	for _, bound := range [...]value.Value{from, to} {
		if on == 0 && !isBlank(bound) {
			on = scaleOf(bound)
		}
	}
	if s.to = lastPoint; !isBlank(from) {
		s.from, err = on.point(from)
	}
	if err == nil && !isBlank(to) {
		s.to, err = on.point(to)
		isDay := on == times && to.Kind() == value.KindString && !strings.ContainsAny(to.Str(), "Tt ")
		if isDay && !exclusive {
			s.to.low += uint64((24 * time.Hour).Microseconds()) - 1
		}
	}
	switch {
	case err != nil:
		return s, fmt.Errorf("has a bound that %w; write all bounds alike, numbers as 1234.5 and times as 2027-01-02T03:04:05Z", err)
	case s.from.compare(s.to) > 0:
		return s, errors.New("ends before it starts; swap its bounds")
	case exclusive && !isBlank(to) && s.to == point{}:
		s.from = lastPoint // nothing is before the first point
	case exclusive && !isBlank(to):
		s.to = s.to.previous()
	}
	x.scale = on
	return s, nil
}

func blockSpan(block value.Value) (span, bool) {
	if !strings.Contains(block.Str(), "/") {
		ip, ok := parseAddress(block)
		return span{from: addressPoint(ip), to: addressPoint(ip)}, ok
	}
	prefix, err := netip.ParsePrefix(block.Str())
	if err != nil {
		return span{}, false
	}
	from, fixed := addressPoint(prefix.Masked().Addr()), 128-prefix.Addr().BitLen()+prefix.Bits()
	return span{from: from, to: point{from.high | math.MaxUint64>>fixed, from.low | math.MaxUint64>>max(fixed-64, 0)}}, true
}
