package value

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Errors of encoding and of conversion to and from gojq's values.
var (
	ErrTooLarge = errors.New("the values built for this record exceed limits.max_value_size")
	ErrTooDeep  = errors.New("the value nests too deeply")
	ErrNotJSON  = errors.New("JSON cannot hold NaN, infinity or text that is not UTF-8")
)

// Encoder writes values as compact JSON.
type Encoder struct {
	// Sorted gives the text of jq's tojson: keys in order, each once.
	// Otherwise keys stay as written.
	Sorted bool
	// Inexact says what becomes of NaN, infinities and bytes that are not UTF-8.
	Inexact Inexact
	// Limit bounds the length of the output; zero means no bound.
	Limit int
}

// Inexact is a way to treat what JSON cannot hold.
type Inexact uint8

// The ways to treat what JSON cannot hold.
const (
	Refuse Inexact = iota // fail with ErrNotJSON
	AsJQ                  // null, the largest finite number, U+FFFD
	AsText                // "NaN", "Infinity", U+FFFD
)

// Append appends the JSON text of v to dst.
func (e Encoder) Append(dst []byte, v Value) ([]byte, error) {
	if e.Limit > 0 {
		e.Limit += len(dst)
	}
	return e.append(dst, v, DeepestNesting)
}

// String returns the JSON text of v, cut short if it is very large. It serves messages and tests.
func (v Value) String() string {
	text, _ := Encoder{Inexact: AsText, Limit: 1 << 20}.Append(nil, v)
	return string(text)
}

// Preview returns the start of the JSON text of v, for an error message.
func (v Value) Preview() string {
	const most = 60
	if len(v.Str()) > most {
		v = String(v.Str()[:most])
	}
	text, err := Encoder{Inexact: AsText, Limit: most}.Append(nil, v)
	if err != nil || len(text) > most {
		return strings.ToValidUTF8(string(text[:min(most, len(text))]), "") + "..."
	}
	return string(text)
}

func (e Encoder) append(dst []byte, v Value, depthLeft int) (_ []byte, err error) {
	if source, ok := v.source(); ok && !e.Sorted {
		return e.checked(append(dst, source...), nil)
	}
	switch v.Kind() {
	case KindNull:
		return append(dst, "null"...), nil
	case KindBool:
		return strconv.AppendBool(dst, v.Truthy()), nil
	case KindNumber:
		return e.checked(e.appendNumber(dst, v))
	case KindString:
		return e.checked(e.appendString(dst, v.text()))
	}
	if depthLeft == 0 {
		return dst, ErrTooDeep
	}
	if v.Kind() == KindObject {
		return e.checked(e.appendObject(dst, v.Members(), depthLeft-1))
	}
	dst = append(dst, '[')
	for i, item := range v.Items() {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = e.append(dst, item, depthLeft-1); err != nil {
			return dst, err
		}
	}
	return e.checked(append(dst, ']'), nil)
}

func (e Encoder) checked(dst []byte, err error) ([]byte, error) {
	if e.Limit > 0 && len(dst) > e.Limit {
		return dst, ErrTooLarge
	}
	return dst, err
}

func (e Encoder) appendObject(dst []byte, members []Member, depthLeft int) (_ []byte, err error) {
	if e.Sorted {
		members = sortMembers(slices.Clone(members))
	}
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = e.appendString(dst, m.Key); err != nil {
			return dst, err
		}
		if dst, err = e.append(append(dst, ':'), m.Value, depthLeft); err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}

func (e Encoder) appendNumber(dst []byte, v Value) ([]byte, error) {
	if i, ok := v.AsInt(); ok {
		return strconv.AppendInt(dst, i, 10), nil
	}
	f, ok := v.AsFloat()
	if !ok {
		return append(dst, v.text()...), nil
	}
	if math.IsNaN(f) || math.IsInf(f, 0) {
		switch {
		case e.Inexact == Refuse:
			return dst, ErrNotJSON
		case e.Inexact == AsText:
			name := strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity").Replace(strconv.FormatFloat(f, 'g', -1, 64))
			return strconv.AppendQuote(dst, name), nil
		case math.IsNaN(f):
			return append(dst, "null"...), nil
		}
		f = math.Copysign(math.MaxFloat64, f)
	}
	if size := math.Abs(f); size == 0 || size >= 1e-6 && size < 1e21 {
		return strconv.AppendFloat(dst, f, 'f', -1, 64), nil
	}
	return append(dst, strings.Replace(strconv.FormatFloat(f, 'e', -1, 64), "e-0", "e-", 1)...), nil
}

func (e Encoder) appendString(dst []byte, s string) ([]byte, error) {
	const hex, del = "0123456789abcdef", "\x7f"
	start := len(dst)
	dst = append(dst, '"')
	for from := 0; from < len(s); {
		i := plainRun(s, from)
		dst = append(dst, s[from:i]...)
		if i == len(s) {
			break
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		from = i + size
		switch k := strings.IndexByte(escapedBytes, s[i]); {
		case k >= 0:
			dst = append(dst, '\\', escapeLetters[k])
		case r < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		case r != utf8.RuneError || size > 1:
			dst = append(dst, s[i:from]...)
		case e.Inexact == Refuse:
			return dst, ErrNotJSON
		default:
			dst = append(dst, `\ufffd`...)
		}
	}
	if strings.Contains(s, del) { // gojq escapes it, though JSON does not ask for that
		dst = append(dst[:start], strings.ReplaceAll(string(dst[start:]), del, `\u007f`)...)
	}
	return append(dst, '"'), nil
}
