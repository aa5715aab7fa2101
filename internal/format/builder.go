package format

import (
	"encoding/base64"
	"errors"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"streamer/internal/table"
	"streamer/internal/value"
)

// builder makes values of what binary formats hold. A logical type takes the form
// that a column of that type has inside jq, so that it is stored as what it is.
type builder struct {
	arena    *value.Arena
	maxDepth int
	maxBytes int
	// err is the first fault since it was last cleared.
	err error
	// slots is a stack, with one for each field of the Protobuf messages that are being read.
	slots []protoSlot
}

var (
	errTooDeep       = errors.New("the record nests deeper than limits.max_depth")
	errTooManyValues = errors.New("the record holds more values than fit in limits.max_value_size")
	errBadString     = errors.New("a string field is not UTF-8")
)

// room reports whether a container at this depth may be built.
func (b *builder) room(depth int) bool {
	switch {
	case b.err != nil:
	case depth >= b.maxDepth:
		b.err = errTooDeep
	case b.arena.Used > b.maxBytes:
		b.err = errTooManyValues
	}
	return b.err == nil
}

// hasRoomFor reports whether so many more values or members fit.
func (b *builder) hasRoomFor(count int64) bool {
	const bytesEach = 32
	return count <= int64(b.maxBytes-b.arena.Used)/bytesEach
}

func (b *builder) fail(err error) value.Value {
	if b.err == nil {
		b.err = err
	}
	return value.Null
}

func (b *builder) finish(v value.Value) (value.Value, error) {
	err := b.err
	b.err = nil
	return v, err
}

// text borrows s.
func (b *builder) text(s string) value.Value {
	if !utf8.ValidString(s) {
		b.fail(errBadString)
	}
	return value.String(s)
}

func (b *builder) bytes(data []byte) value.Value {
	return value.String(value.View(base64.StdEncoding.AppendEncode(b.arena.Bytes(base64.StdEncoding.EncodedLen(len(data)))[:0], data)))
}

// entries makes an object of pairs, each an object of a key and a value.
func (b *builder) entries(pairs []value.Value) value.Value {
	members := b.arena.Members(len(pairs))
	for i, pair := range pairs {
		key := pair.Members()[0].Value
		if members[i] = (value.Member{Key: key.Str(), Value: pair.Members()[1].Value}); key.Kind() != value.KindString {
			members[i].Key = key.String()
		}
	}
	return value.Object(members)
}

func unsigned(n uint64) value.Value {
	if n>>63 == 0 {
		return value.Int(int64(n))
	}
	return value.Digits(strconv.FormatUint(n, 10))
}

// instant spells a time as a datetime does, with more digits or a longer year if it has them.
// Without a zone it is a clock's reading, which a column places in its timezone.
func (b *builder) instant(t time.Time, zoned bool) value.Value {
	var text string
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 || t.Nanosecond()%1000 != 0 {
		text = t.Format("2006-01-02T15:04:05.000000000Z")
	} else {
		text = value.View(table.AppendDatetime(b.arena.Bytes(32)[:0], t.UnixMicro()))
	}
	if !zoned {
		text = strings.TrimSuffix(text, "Z")
	}
	return value.String(text)
}

// sinceEpoch returns the time at a count of units, of which there are perSecond in a second.
func sinceEpoch(count, perSecond int64) time.Time {
	return time.Unix(count/perSecond, count%perSecond*(1e9/perSecond))
}

func date(days int64) value.Value {
	return value.String(time.Unix(days*24*3600, 0).UTC().Format(time.DateOnly))
}

// span spells a length of time, or a time of day, as a timespan does.
func span(seconds, nanos int64) value.Value {
	text := table.AppendTimespan(nil, seconds*1e6+nanos/1000)
	if rest := max(nanos, -nanos) % 1000; rest != 0 {
		if nanos/1000 == 0 {
			text = append(text, ".000000"...)
		}
		if text = append(text, strconv.FormatInt(1000+rest, 10)[1:]...); nanos < 0 && text[0] != '-' {
			text = append([]byte("-"), text...)
		}
	}
	return value.String(string(text))
}

// Decimal reads an unscaled integer in big-endian two's complement, as Avro, Parquet and Kafka Connect write one.
func Decimal(unscaled []byte, scale int) (value.Value, error) {
	const most = 1000
	if len(unscaled) > most || scale > most || scale < -most {
		return value.Null, errors.New("a decimal has over a thousand digits")
	}
	n := new(big.Int).SetBytes(unscaled)
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	if scale < 0 {
		return value.Digits(n.String() + "e" + strconv.Itoa(-scale)), nil
	}
	return value.Digits(string(table.AppendScaled(nil, n.Append(nil, 10), scale))), nil
}

func (b *builder) decimal(unscaled []byte, scale int) value.Value {
	if b.err != nil {
		return value.Null
	}
	v, err := Decimal(unscaled, scale)
	digits, _ := v.AsDigits()
	if b.arena.Used += len(digits); b.arena.Used > b.maxBytes {
		err = errTooManyValues
	}
	b.fail(err)
	return v
}
