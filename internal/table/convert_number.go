package table

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"streamer/internal/value"
)

var (
	errNotNumber     = errors.New("is not a number")
	errSeparator     = errors.New(`has a comma, which could group digits or mark decimals; set the column's decimal_mark to "." or ","`)
	errGrouping      = errors.New("is not a number with the column's decimal_mark, and digits grouped in threes")
	errNotWhole      = errors.New("is not a whole number; use real or decimal, or round it with from")
	errOutOfInt      = errors.New("is outside the range of int; use long")
	errOutOfLong     = errors.New("is outside the range of long; use decimal(38,0) or string")
	errOutOfReal     = errors.New("is outside the range of real; use string")
	errRealWouldLose = errors.New("would lose digits as a real; use long or decimal")
	errPrecision     = errors.New("has more digits before the point than the type holds; use a larger precision")
	errScale         = errors.New("has more digits after the point than the type holds; use a larger scale, or set round: true")
)

// markedNumbers has the syntax of a number for each decimal mark. The other mark, a space or an apostrophe may group its digits.
var markedNumbers = map[string]*regexp.Regexp{
	".": regexp.MustCompile(`^[-+]?(\d*|[1-9]\d{0,2}(,\d\d)*([, '\x{a0}\x{202f}]\d{3})+)(\.\d*)?([eE][-+]?\d+)?$`),
	",": regexp.MustCompile(`^[-+]?(\d*|[1-9]\d{0,2}([. '\x{a0}\x{202f}]\d{3})+)(,\d*)?([eE][-+]?\d+)?$`),
}

// unmark respells text that has a decimal mark as a plain number.
func unmark(text, mark string) (value.Value, error) {
	if !markedNumbers[mark].MatchString(text) {
		return value.Null, errGrouping
	}
	return value.String(strings.Map(func(r rune) rune {
		if r == rune(mark[0]) {
			return '.'
		} else if strings.ContainsRune("0123456789+-eE", r) {
			return r
		}
		return -1
	}, text)), nil
}

// toNumeral reads a number, or the text of one, without passing through a float.
func toNumeral(v value.Value, buf []byte) (numeral, error) {
	text, held := v.AsDigits()
	if i, ok := v.AsInt(); ok {
		text = value.View(strconv.AppendInt(buf, i, 10))
	} else if f, ok := v.AsFloat(); ok {
		text = value.View(strconv.AppendFloat(buf, f, 'e', -1, 64))
	} else if !held {
		text = v.Str()
	}
	n, ok := parseNumeral(text)
	if ok {
		return n, nil
	}
	if _, ok := parseNumeral(strings.NewReplacer(",", "", ".", "").Replace(text)); ok && strings.Contains(text, ",") {
		return n, errSeparator
	}
	return n, errNotNumber
}

func toInteger(v value.Value, kind Kind) (int64, error) {
	i, ok := v.AsInt()
	if f, isFloat := v.AsFloat(); isFloat && f == math.Trunc(f) && f >= -(1<<63) && f < 1<<63 {
		i, ok = int64(f), true
	}
	if !ok {
		var buf [32]byte
		n, err := toNumeral(v, buf[:0])
		if err != nil {
			return 0, err
		}
		scaled := n.scale(0)
		if i, ok = scaled.int64(); !ok {
			return 0, errOutOfLong
		}
		if scaled.dropped != droppedNothing {
			return 0, errNotWhole
		}
	}
	if kind == Int && i != int64(int32(i)) {
		return 0, errOutOfInt
	}
	return i, nil
}

func toReal(v value.Value) (float64, error) {
	const exactUpTo = 1 << 53
	if number := v.Number(); number.Float != 0 && math.Abs(number.Float) < exactUpTo {
		return number.Float, nil
	}
	if f, ok := v.AsFloat(); ok {
		return f, nil
	}
	var buf [32]byte
	n, err := toNumeral(v, buf[:0])
	if err != nil {
		if f, parseErr := strconv.ParseFloat(v.Str(), 64); parseErr == nil && (math.IsNaN(f) || math.IsInf(f, 0)) {
			return f, nil
		}
		return 0, err
	}
	f, err := strconv.ParseFloat(n.text, 64)
	if err != nil || f == 0 && strings.Trim(n.whole, "0")+strings.Trim(n.fraction, "0") != "" {
		return 0, errOutOfReal
	}
	// A long integer must be a double's exact value, or its shortest spelling.
	if digits := strings.TrimLeft(n.whole, "0"); math.Abs(f) >= exactUpTo && !strings.ContainsAny(n.text, ".eE") &&
		digits != strconv.FormatFloat(math.Abs(f), 'f', 0, 64) && digits != strconv.FormatFloat(math.Abs(f), 'f', -1, 64) {
		return 0, errRealWouldLose
	}
	return f, nil
}

func (k *Conversion) appendDecimal(c *Column, v value.Value) error {
	var buf [32]byte
	n, err := toNumeral(v, buf[:0])
	if err != nil {
		return err
	}
	scaled := n.scale(c.Type.Scale)
	if k.Round {
		scaled = scaled.roundHalfEven()
	}
	switch {
	case !scaled.hasAtMost(c.Type.Precision):
		return errPrecision
	case scaled.dropped != droppedNothing:
		return errScale
	}
	high, low := scaled.twosComplement()
	if c.Type.InBytes() {
		c.endValue(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(c.Data, high), low))
	} else {
		c.AppendInt(int64(low))
	}
	return nil
}

// appendDecimalText appends a stored decimal with all the digits of its scale.
func (c *Column) appendDecimalText(dst []byte, row int) []byte {
	var buf [maxPrecision + 2]byte
	var digits []byte
	if c.Type.InBytes() {
		stored := c.Bytes(row)
		unscaled := new(big.Int).SetBytes([]byte(stored))
		if stored[0] >= 0x80 {
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), 8*wideDecimalBytes))
		}
		digits = unscaled.Append(buf[:0], 10)
	} else {
		digits = strconv.AppendInt(buf[:0], c.Ints[row], 10)
	}
	return AppendScaled(dst, digits, c.Type.Scale)
}

// AppendScaled appends an integer's digits with a point before the last scale of them.
func AppendScaled(dst, digits []byte, scale int) []byte {
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	point := len(digits) - scale
	if point > 0 {
		dst = append(dst, digits[:point]...)
	} else {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for ; point < 0; point++ {
		dst = append(dst, '0')
	}
	return append(dst, digits[point:]...)
}
