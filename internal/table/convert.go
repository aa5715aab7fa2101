package table

import (
	"encoding/base64"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/google/uuid"

	"streamer/internal/value"
)

// Conversion turns values into a column's type. It belongs to one goroutine. Its errors quote no data, and
// read as the end of a sentence whose subject is the value.
type Conversion struct {
	// Round lets a decimal or timespan lose digits, half to even.
	Round bool
	// Format is a unit such as unix_ms, or a strptime pattern.
	Format string
	// Zone is the time zone of text that names none; nil means UTC.
	Zone *time.Location
	// DecimalMark is "." or "," if numbers come as text with grouped digits or a decimal comma.
	DecimalMark string
	// MaxBytes bounds the JSON text of one value; zero means no bound.
	MaxBytes int

	lastDay dayCache
}

var (
	errNotBool   = errors.New("is not true, false, 1 or 0")
	errNotGUID   = errors.New("is not a UUID")
	errNotBase64 = errors.New("is not base64 text; pass other text through @base64")
	errNotJSON   = errors.New("holds NaN, infinity or text that is not UTF-8, which JSON text cannot")
	errTooLarge  = errors.New("is larger than limits.max_value_size")
	errTooDeep   = errors.New("nests too deeply to be read back")
)

// Append adds v to c, or leaves c as it was and says why v does not fit.
func (k *Conversion) Append(c *Column, v value.Value) error {
	if stored, isUsual := k.Usual(c.Type.Kind, v); isUsual {
		c.AppendInt(stored)
		return nil
	}
	isText := v.Kind() == value.KindString
	switch kind := c.Type.Kind; {
	case isText && kind == String:
		c.AppendBytes(v.Str())
		return nil
	case v.IsNull(), isText && v.Str() == "":
		c.AppendNull()
		return nil
	case kind == String, kind == Dynamic:
		return k.AppendJSON(c, v)
	case isText && (v.Str()[0] <= ' ' || v.Str()[len(v.Str())-1] <= ' '):
		if v = value.String(strings.TrimSpace(v.Str())); v.Str() == "" {
			c.AppendNull()
			return nil
		}
	}
	var stored int64
	var err error
	if isText && k.DecimalMark != "" {
		if v, err = unmark(v.Str(), k.DecimalMark); err != nil {
			return err
		}
	}
	switch c.Type.Kind {
	case Bool:
		stored, err = toBool(v)
	case Int, Long:
		stored, err = toInteger(v, c.Type.Kind)
	case Real:
		var f float64
		f, err = toReal(v)
		stored = int64(math.Float64bits(f))
	case Datetime:
		stored, err = k.toMicros(v)
	case Date:
		stored, err = k.toDays(v)
	case Timespan:
		stored, err = k.toTimespan(v)
	case Decimal:
		return k.appendDecimal(c, v)
	case GUID:
		return appendGUID(c, v)
	default:
		return appendBinary(c, v)
	}
	if err == nil {
		c.AppendInt(stored)
	}
	return err
}

// Usual is Append's short way: it gives the stored form of the values that most fixed-size columns get.
func (k *Conversion) Usual(kind Kind, v value.Value) (stored int64, ok bool) {
	switch kind {
	case Long, Int:
		if stored, ok = v.AsInt(); !ok && k.DecimalMark == "" {
			unscaled, scale, isShort := value.ShortNumber(v.Spelling())
			stored, ok = unscaled, isShort && scale == 0
		}
		return stored, ok && (kind == Long || stored == int64(int32(stored)))
	case Real:
		f, ok := v.AsFloat()
		if whole, isInt := v.AsInt(); isInt {
			f, ok = float64(whole), whole == int64(int32(whole))
		} else if !ok && k.DecimalMark == "" {
			f, ok = value.ShortReal(v.Spelling())
		}
		return int64(math.Float64bits(f)), ok
	case Bool:
		if v.Truthy() {
			stored = 1
		}
		return stored, v.Kind() == value.KindBool
	case Datetime:
		if count, isInt := v.AsInt(); isInt {
			return k.usualEpoch(count)
		}
		if stored, ok = v.AsTime(); !ok {
			stored, ok = k.lastDay.parse(v.Str())
		}
		return stored, ok && k.Format == "" && stored >= firstDay*microsPerDay
	default:
		return 0, false
	}
}

func (k *Conversion) usualEpoch(count int64) (micros int64, ok bool) {
	const end = (lastDay + 1) * microsPerDay
	switch k.Format {
	case "", "unix_s":
		return count * microsPerSecond, uint64(count) < end/microsPerSecond
	case "unix_ms":
		return count * 1000, uint64(count) < end/1000
	default:
		return count, k.Format == "unix_us" && uint64(count) < end
	}
}

// AppendJSON adds the JSON text of v: as written for dynamic, and as tojson gives it for string.
func (k *Conversion) AppendJSON(c *Column, v value.Value) error {
	data, err := value.Encoder{Sorted: c.Type.Kind == String, Limit: k.MaxBytes}.Append(c.Data, v)
	switch {
	case err == nil:
		c.endValue(data)
		return nil
	case errors.Is(err, value.ErrNotJSON):
		return errNotJSON
	case errors.Is(err, value.ErrTooDeep):
		return errTooDeep
	default:
		return errTooLarge
	}
}

func toBool(v value.Value) (int64, error) {
	switch {
	case v.Kind() == value.KindBool && v.Truthy(), strings.EqualFold(v.Str(), "true"):
		return 1, nil
	case v.Kind() == value.KindBool, strings.EqualFold(v.Str(), "false"):
		return 0, nil
	}
	if i, err := toInteger(v, Int); err == nil && (i == 0 || i == 1) {
		return i, nil
	}
	return 0, errNotBool
}

func appendGUID(c *Column, v value.Value) error {
	text := v.Str()
	id, err := uuid.Parse(text)
	if braced := len(text) == 38; err != nil || braced && (text[0] != '{' || text[37] != '}') { // Parse skips any two ends
		return errNotGUID
	}
	if len(text) != 36 || strings.ContainsAny(text, "ABCDEF") {
		text = id.String()
	}
	c.AppendBytes(text)
	return nil
}

func appendBinary(c *Column, v value.Value) error {
	if v.Kind() != value.KindString {
		return errNotBase64
	}
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(v.Str(), "-_") {
		encoding = base64.RawURLEncoding
	}
	data, err := encoding.AppendDecode(c.Data, []byte(strings.TrimRight(v.Str(), "=")))
	if err != nil {
		return errNotBase64
	}
	c.endValue(data)
	return nil
}
