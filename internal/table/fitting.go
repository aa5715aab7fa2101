package table

import (
	"math"
	"math/big"
	"strconv"

	"streamer/internal/value"
)

// Fitting is a Conversion for values that leave the lake. Unlike ingestion it keeps empty text in a
// dynamic value, and refuses a number that a real would round. It belongs to one goroutine.
type Fitting struct{ conversion Conversion }

// Append adds v to c, or says why v does not fit. After an error c must be truncated.
func (f *Fitting) Append(c *Column, v value.Value) error {
	if c.Type.Kind == Dynamic && !v.IsNull() {
		return f.conversion.AppendJSON(c, v)
	}
	err := f.conversion.Append(c, v)
	if err != nil || c.Type.Kind != Real {
		return err
	}
	digits, isDigits := v.AsDigits()
	if !isDigits {
		digits = v.Str()
	}
	if _, _, isShort := value.ShortNumber(digits); isShort || digits == "" {
		return nil
	}
	stored := math.Float64frombits(uint64(c.Ints[len(c.Ints)-1]))
	given, isFinite := new(big.Rat).SetString(digits)
	if shown, _ := new(big.Rat).SetString(strconv.FormatFloat(stored, 'g', -1, 64)); isFinite && (shown == nil || given.Cmp(shown) != 0) {
		return errRealWouldLose
	}
	return nil
}

// NewCell returns one empty column, to try values in.
func NewCell(t Type) *Rows { return NewRows(&Schema{Fields: []Field{{Type: t}}}) }
