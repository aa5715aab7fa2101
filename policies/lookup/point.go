package lookup

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"

	"streamer/internal/table"
	"streamer/internal/value"
)

// point is a number, a time or an IP address as 128 bits that sort as it does.
type point struct{ high, low uint64 }

var lastPoint = point{math.MaxUint64, math.MaxUint64}

func (p point) compare(other point) int {
	if p.high != other.high {
		return cmp.Compare(p.high, other.high)
	}
	return cmp.Compare(p.low, other.low)
}

func (p point) previous() point {
	low, borrow := bits.Sub64(p.low, 1, 0)
	return point{p.high - borrow, low}
}

// scale is what a lookup's ranges are of. Zero is not yet known.
type scale uint8

const (
	numbers scale = iota + 1
	addresses
	times
)

func (s scale) String() string {
	return [...]string{"a number, a time or an IP address", "a number", "an IP address", "a time"}[s]
}

func scaleOf(v value.Value) scale {
	for s := numbers; s <= times; s++ {
		if _, err := s.point(v); err == nil {
			return s
		}
	}
	return 0
}

func (s scale) point(v value.Value) (p point, err error) {
	ok := false
	switch s {
	case numbers:
		p, ok = numberPoint(v)
	case addresses:
		var ip netip.Addr
		ip, ok = parseAddress(v)
		p = addressPoint(ip)
	case times:
		p, ok = timePoint(v)
	}
	if !ok {
		return p, errors.New("is not " + s.String())
	}
	return p, nil
}

func isBlank(v value.Value) bool {
	return v.IsNull() || v.Kind() == value.KindString && v.Str() == ""
}

// numberPoint is the nearest float, then what an integer differs from that by.
func numberPoint(v value.Value) (point, bool) {
	if text := v.Str(); text != "" && strings.Trim(text, "0123456789+-.eE") == "" {
		if _, err := strconv.ParseFloat(text, 64); err != nil {
			return point{}, false
		}
		v = value.Digits(text)
	}
	const exact = 1 << 53
	n, rest := v.Number(), 0.0
	if n.Class == value.ClassBig || n.Class == value.ClassInt && math.Abs(n.Float) >= exact {
		whole, _ := new(big.Float).SetPrec(256).SetString(v.String())
		if n.Float, _ = whole.Float64(); !math.IsInf(n.Float, 0) {
			rest, _ = whole.Sub(whole, big.NewFloat(n.Float)).Float64()
		}
	}
	return point{sortable(n.Float), sortable(rest)}, n.Class != value.NotNumber && !math.IsNaN(n.Float)
}

func sortable(f float64) uint64 {
	const sign = 1 << 63
	if f < 0 {
		return ^math.Float64bits(f)
	}
	return math.Float64bits(f) | sign
}

// timePoint reads text as a datetime column does, and a number as epoch seconds.
func timePoint(v value.Value) (point, bool) {
	const lastSecond = 253_402_300_800 // of the year 9999
	if n := v.Number(); n.Class == value.ClassInt || n.Class == value.ClassFloat {
		return microsPoint(int64(math.Round(n.Float * 1e6))), math.Abs(n.Float) < lastSecond
	}
	t, ok := table.ParseTime(v.Str())
	return microsPoint(t.UnixMicro()), ok
}

func microsPoint(micros int64) point { return point{low: uint64(micros) ^ 1<<63} }

// parseAddress takes an IPv4 address for the same whether or not it is written inside an IPv6 one.
func parseAddress(v value.Value) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(v.Str())
	return ip.Unmap().WithZone(""), err == nil
}

// addressPoint puts IPv4 addresses where IPv6 maps them.
func addressPoint(ip netip.Addr) point {
	octets := ip.As16()
	return point{binary.BigEndian.Uint64(octets[:8]), binary.BigEndian.Uint64(octets[8:])}
}
