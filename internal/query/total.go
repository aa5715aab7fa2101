package query

import (
	"cmp"
	"errors"
	"math"
	"math/big"
	"strings"

	"streamer/internal/value"
)

// total is a sum: exact for integers and decimals, and compensated for floats.
type total struct {
	// The exact part is unscaled / 10^scale, plus overflow if that is set.
	unscaled int64
	scale    int
	overflow *big.Rat

	float, lost float64
	hasFloat    bool
}

var errNotNumber = errors.New("is not a number")

func (t *total) add(v value.Value) error {
	const longestExact, largestScale = 100, 40
	if n, isInt := v.AsInt(); isInt {
		t.addScaled(n, 0)
		return nil
	}
	digits, isDigits := v.AsDigits()
	if unscaled, scale, isShort := value.ShortNumber(digits); isDigits && isShort {
		t.addScaled(unscaled, scale)
	} else if _, fraction, _ := strings.Cut(digits, "."); isDigits && len(digits) <= longestExact && len(fraction) <= largestScale && !strings.ContainsAny(digits, "eE") {
		exact, _ := new(big.Rat).SetString(digits)
		t.rescale(len(fraction))
		t.spill(exact)
	} else if v.Kind() == value.KindNumber {
		t.addFloat(v.Number().Float)
	} else {
		return errNotNumber
	}
	return nil
}

func scaled(unscaled int64, scale int) *big.Rat {
	return new(big.Rat).SetFrac(big.NewInt(unscaled), new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil))
}

func (t *total) spill(part *big.Rat) {
	if t.overflow == nil {
		t.overflow = new(big.Rat)
	}
	t.overflow.Add(t.overflow, part)
}

// shifted returns n times 10^by, if that is well inside an int64.
func shifted(n int64, by int) (int64, bool) {
	const safe = 1 << 61
	for ; by > 0 && -safe/10 < n && n < safe/10; by-- {
		n *= 10
	}
	return n, by == 0 && -safe < n && n < safe
}

func (t *total) rescale(scale int) {
	if scale < t.scale {
		return
	}
	n, fits := shifted(t.unscaled, scale-t.scale)
	if !fits {
		t.spill(scaled(t.unscaled, t.scale))
		n = 0
	}
	t.unscaled, t.scale = n, scale
}

func (t *total) addScaled(unscaled int64, scale int) {
	t.rescale(max(scale, t.scale))
	if n, fits := shifted(unscaled, t.scale-scale); fits {
		t.unscaled += n
	} else {
		t.spill(scaled(unscaled, scale))
	}
}

// addFloat is Neumaier's summation, so that the order of the rows hardly matters.
func (t *total) addFloat(f float64) {
	sum := t.float + f
	if math.Abs(t.float) >= math.Abs(f) {
		t.lost += t.float - sum + f
	} else {
		t.lost += f - sum + t.float
	}
	t.float, t.hasFloat = sum, true
}

func (t *total) exact() *big.Rat {
	return new(big.Rat).Add(scaled(t.unscaled, t.scale), cmp.Or(t.overflow, new(big.Rat)))
}

func (t *total) asFloat() float64 {
	exact, _ := t.exact().Float64()
	if math.IsInf(t.float, 0) {
		return t.float
	}
	return t.float + t.lost + exact
}

func (t *total) value() value.Value {
	switch {
	case t.hasFloat:
		return value.Float(t.asFloat())
	case t.overflow == nil && t.scale == 0:
		return value.Int(t.unscaled)
	default:
		return value.Digits(t.exact().FloatString(t.scale))
	}
}
