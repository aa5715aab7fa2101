package jq

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

var operators = map[gojq.Operator]operator{
	gojq.OpEq:  equality(true),
	gojq.OpNe:  equality(false),
	gojq.OpLt:  comparison(gojq.OpLt),
	gojq.OpLe:  comparison(gojq.OpLe),
	gojq.OpGt:  comparison(gojq.OpGt),
	gojq.OpGe:  comparison(gojq.OpGe),
	gojq.OpAdd: add,
	gojq.OpSub: arithmetic(
		func(a, b int64) (value.Value, bool) { return value.Int(a - b), (a-b <= a) == (b >= 0) },
		func(a, b float64) (value.Value, bool) { return value.Float(a - b), true }),
	gojq.OpMul: arithmetic(
		func(a, b int64) (value.Value, bool) { return value.Int(a * b), math.Abs(float64(a)*float64(b)) < 1<<62 },
		func(a, b float64) (value.Value, bool) { return value.Float(a * b), true }),
	gojq.OpDiv: arithmetic(
		func(a, b int64) (value.Value, bool) {
			if b > 0 && a%b == 0 {
				return value.Int(a / b), true
			}
			return value.Float(float64(a) / float64(b)), b > 0
		},
		func(a, b float64) (value.Value, bool) { return value.Float(a / b), b != 0 }),
	gojq.OpMod: arithmetic(
		func(a, b int64) (value.Value, bool) { return value.Int(a % max(b, 1)), b > 0 },
		func(float64, float64) (value.Value, bool) { return value.Null, false }),
}

// verdictsOf has what each comparison gives if its left side is less, equal and greater.
var verdictsOf = map[gojq.Operator][3]bool{
	gojq.OpEq: {false, true, false}, gojq.OpNe: {true, false, true},
	gojq.OpLt: {true, false, false}, gojq.OpLe: {true, true, false},
	gojq.OpGt: {false, false, true}, gojq.OpGe: {false, true, true},
}

func comparison(op gojq.Operator) operator {
	verdicts := verdictsOf[op]
	return func(_ *Machine, a, b value.Value) (value.Value, bool) {
		order, ok := compare(a, b)
		return value.Bool(verdicts[1+order]), ok
	}
}

// equality is comparison for == and !=, which for text need no order.
func equality(wanted bool) operator {
	return func(_ *Machine, a, b value.Value) (value.Value, bool) {
		if isText(a) && isText(b) {
			return value.Bool(a.Str() == b.Str() == wanted), true
		}
		order, ok := compare(a, b)
		return value.Bool(order == 0 == wanted), ok
	}
}

// keyComparison gives what most selects ask, .key == "text" or .key >= 500, a short way. general is the same expression.
func keyComparison(left node, op gojq.Operator, right, general node) node {
	verdicts, compares := verdictsOf[op]
	if !compares || left.key == nil || right.fixed == nil {
		return general
	}
	key, text, otherwise := left.key, right.fixed.Str(), general.one
	if text != "" && verdicts[0] == verdicts[2] {
		return node{one: func(in value.Value) (value.Value, error) {
			if v := key.AsBefore(in); v != nil {
				return value.Bool(v.Str() == text == verdicts[1]), nil
			}
			return otherwise(in)
		}}
	}
	number := right.fixed.Number()
	if number.Class != value.ClassInt {
		return general
	}
	return node{one: func(in value.Value) (value.Value, error) {
		if v := key.AsBefore(in); v != nil {
			if whole, isInt := v.AsInt(); isInt {
				return value.Bool(verdicts[1+cmp.Compare(whole, number.Int)]), nil
			} else if f, isFloat := v.AsFloat(); isFloat && !math.IsNaN(f) {
				return value.Bool(verdicts[1+cmp.Compare(f, number.Float)]), nil
			}
		}
		return otherwise(in)
	}}
}

func compare(a, b value.Value) (order int, ok bool) {
	x, xIsFloat := a.AsFloat()
	if y, yIsFloat := b.AsFloat(); xIsFloat && yIsFloat {
		return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
	} else if a.Kind() != b.Kind() {
		return cmp.Compare(a.Kind(), b.Kind()), true
	}
	switch a.Kind() {
	case value.KindString:
		return strings.Compare(a.Str(), b.Str()), true
	case value.KindNumber:
		x, y := a.Number(), b.Number()
		if x.Class == value.ClassInt && y.Class == value.ClassInt {
			return cmp.Compare(x.Int, y.Int), true
		}
		return cmp.Compare(x.Float, y.Float), x.Class != value.ClassBig && y.Class != value.ClassBig && !math.IsNaN(x.Float) && !math.IsNaN(y.Float)
	case value.KindNull, value.KindBool:
		if a.Truthy() == b.Truthy() {
			return 0, true
		} else if a.Truthy() {
			return 1, true
		}
		return -1, true
	case value.KindArray:
		return compareShort(a.Items(), b.Items())
	default: // objects, when one is empty
		x, y := len(a.Members()), len(b.Members())
		return cmp.Compare(x, y), x == 0 || y == 0
	}
}

// compareShort orders arrays by their first few scalars. Arrays that share parts could take without end.
func compareShort(a, b []value.Value) (order int, ok bool) {
	const few = 16
	for i := range min(len(a), len(b)) {
		if i == few || a[i].Kind() == value.KindArray {
			return 0, false
		} else if order, ok = compare(a[i], b[i]); order != 0 || !ok {
			return order, ok
		}
	}
	return cmp.Compare(len(a), len(b)), true
}

func arithmetic(integers func(a, b int64) (value.Value, bool), floats func(a, b float64) (value.Value, bool)) operator {
	return func(_ *Machine, a, b value.Value) (value.Value, bool) {
		switch x, y := a.Number(), b.Number(); {
		case x.Class == value.ClassInt && y.Class == value.ClassInt:
			return integers(x.Int, y.Int)
		case isMachineNumber(x) && isMachineNumber(y):
			return floats(x.Float, y.Float)
		default:
			return value.Null, false
		}
	}
}

func isMachineNumber(n value.Number) bool {
	return n.Class == value.ClassInt || n.Class == value.ClassFloat
}

// computed returns a number as arithmetic leaves it, which no longer keeps its spelling.
func computed(v value.Value) (value.Value, bool) {
	switch n := v.Number(); n.Class {
	case value.ClassInt:
		return value.Int(n.Int), true
	case value.ClassFloat:
		return value.Float(n.Float), true
	default:
		return v, n.Class == value.NotNumber
	}
}

var addNumbers = arithmetic(
	func(a, b int64) (value.Value, bool) { return value.Int(a + b), (a+b >= a) == (b >= 0) },
	func(a, b float64) (value.Value, bool) { return value.Float(a + b), true })

func add(m *Machine, a, b value.Value) (value.Value, bool) {
	switch kind := a.Kind(); {
	case a.IsNull():
		return computed(b)
	case b.IsNull():
		return computed(a)
	case kind != b.Kind() || m.reserve(0) != nil:
		return value.Null, false
	case kind == value.KindString:
		v, err := m.concatenate([]value.Value{a, b}, "")
		return v, err == nil
	case kind == value.KindArray:
		items := m.Arena.Values(len(a.Items()) + len(b.Items()))
		copy(items[copy(items, a.Items()):], b.Items())
		return value.Array(items), true
	case kind == value.KindObject:
		return m.merged(a.Members(), b.Members()), true
	default:
		return addNumbers(m, a, b)
	}
}

// concatenate joins strings.
func (m *Machine) concatenate(parts []value.Value, separator string) (value.Value, error) {
	size := max(len(parts)-1, 0) * len(separator)
	for _, part := range parts {
		size += len(part.Str())
	}
	if err := m.reserve(size); err != nil {
		return value.Null, err
	}
	joined := m.Arena.Bytes(size)[:0]
	for i, part := range parts {
		if i > 0 {
			joined = append(joined, separator...)
		}
		joined = append(joined, part.Str()...)
	}
	return value.String(value.View(joined)), nil
}

// merged returns an object of base's members with others set, leaving no earlier value of those keys in it.
func (m *Machine) merged(base, others []value.Member) value.Value {
	const fewEnoughToSearch = 32
	members := m.Arena.Members(len(base) + len(others))[:len(base)]
	copy(members, base)
	if len(others) > fewEnoughToSearch {
		return value.Object(m.Arena.Sorted(value.Object(append(members, others...))))
	}
	for _, other := range others {
		found := false
		for i := range members {
			if members[i].Key == other.Key {
				members[i], found = other, true
			}
		}
		if !found {
			members = append(members, other)
		}
	}
	return value.Object(members)
}

func negate(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	if i, ok := in.AsInt(); ok {
		return value.Int(-i), i != math.MinInt64
	}
	if f, ok := in.AsFloat(); ok {
		return value.Float(-f), true
	}
	digits, ok := in.AsDigits()
	if positive, found := strings.CutPrefix(digits, "-"); found || !ok {
		return value.Digits(positive), ok
	}
	text, err := m.concatenate([]value.Value{value.String("-"), value.String(digits)}, "")
	return value.Digits(text.Str()), err == nil
}

// element is container[key].
func element(_ *Machine, container, key value.Value) (value.Value, bool) {
	if key.Kind() == value.KindString {
		return container.Get(key.Str()), container.Kind() == value.KindObject || container.IsNull()
	}
	items, n := container.Items(), key.Number()
	if n.Class != value.ClassInt || container.Kind() != value.KindArray && !container.IsNull() {
		return value.Null, false
	}
	if n.Int < 0 {
		n.Int += int64(len(items))
	}
	if n.Int < 0 || n.Int >= int64(len(items)) {
		return value.Null, true
	}
	return items[n.Int], true
}

// slice takes a container, an end and a start.
func slice(_ *Machine, _ value.Value, args []value.Value) (value.Value, bool) {
	text, items := args[0].Str(), args[0].Items()
	length := int64(len(text) + len(items))
	bounds := [2]int64{length, 0}
	for i, bound := range args[1:] {
		switch n := bound.Number(); {
		case bound.IsNull():
		case n.Class != value.ClassInt:
			return value.Null, false
		case n.Int < 0:
			bounds[i] = max(n.Int+length, 0)
		default:
			bounds[i] = min(n.Int, length)
		}
	}
	start, end := bounds[1], slices.Max(bounds[:])
	if args[0].Kind() == value.KindArray {
		return value.Array(items[start:end]), true
	}
	isASCII := args[0].Kind() == value.KindString && utf8.RuneCountInString(text) == len(text)
	return value.String(text[start:end]), isASCII
}
