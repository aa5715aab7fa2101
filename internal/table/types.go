// Package table defines column types, converts values to them exactly or not
// at all, and keeps rows in typed column buffers.
package table

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Kind is a column type without its parameters.
type Kind uint8

// The column types.
const (
	Bool Kind = iota + 1
	Int
	Long
	Real
	Decimal
	String
	Datetime
	Date
	Timespan
	GUID
	Dynamic
	Binary
)

var kindNames = [...]string{
	Bool: "bool", Int: "int", Long: "long", Real: "real", Decimal: "decimal", String: "string", Datetime: "datetime",
	Date: "date", Timespan: "timespan", GUID: "guid", Dynamic: "dynamic", Binary: "binary",
}

var kindAliases = map[string]Kind{
	"boolean": Bool, "int32": Int, "int64": Long, "double": Real, "timestamp": Datetime, "uuid": GUID, "json": Dynamic,
}

// TypeNames lists the names of the types, then their aliases.
func TypeNames() []string {
	return slices.Concat(kindNames[1:], slices.Sorted(maps.Keys(kindAliases)))
}

const (
	maxPrecision      = 38
	maxInt64Precision = 18
	wideDecimalBytes  = 16
)

// Type is the type of a column. Precision and Scale belong to decimals.
type Type struct {
	Kind             Kind
	Precision, Scale int
}

// UnknownTypeError names a type that does not exist.
type UnknownTypeError string

func (e UnknownTypeError) Error() string { return fmt.Sprintf("unknown type %q", string(e)) }

var decimalSyntax = regexp.MustCompile(`^decimal\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)$`)

// UnmarshalText parses a type's name or alias.
func (t *Type) UnmarshalText(text []byte) error {
	name := strings.ToLower(strings.TrimSpace(string(text)))
	if strings.HasPrefix(name, kindNames[Decimal]) {
		m := decimalSyntax.FindStringSubmatch(name)
		if m == nil {
			return fmt.Errorf(`%q needs a precision and a scale; write "decimal(12,2)", with the quotes inside {...}`, text)
		}
		precision, _ := strconv.Atoi(m[1])
		scale, _ := strconv.Atoi(m[2])
		if precision < 1 || precision > maxPrecision || scale > precision {
			return fmt.Errorf("%s: the precision must be 1 to %d, and the scale at most the precision", name, maxPrecision)
		}
		*t = Type{Decimal, precision, scale}
		return nil
	}
	kind := kindAliases[name]
	if i := slices.Index(kindNames[:], name); i > 0 {
		kind = Kind(i)
	}
	if kind == 0 {
		return UnknownTypeError(text)
	}
	*t = Type{Kind: kind}
	return nil
}

// MarshalText returns the type's name.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

func (t Type) String() string {
	if t.Kind == Decimal {
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	return kindNames[t.Kind]
}

// InBytes reports whether a Column keeps this type in Data rather than in Ints.
func (t Type) InBytes() bool {
	switch t.Kind {
	case String, GUID, Dynamic, Binary:
		return true
	default:
		return t.Precision > maxInt64Precision
	}
}
