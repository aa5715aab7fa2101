package table

import (
	"encoding/base64"
	"math"
	"slices"

	"streamer/internal/value"
)

// Value returns a stored value as jq sees it. It borrows from c and from the scanner's arena.
// It fails only on a dynamic value that was not written by Append.
func (c *Column) Value(row int, scanner *value.Scanner) (value.Value, error) {
	if c.Present[row] == 0 {
		return value.Null, nil
	}
	const longest = 48 // a decimal's text, or a timespan's
	arena := scanner.Arena
	switch c.Type.Kind {
	case Bool:
		return value.Bool(c.Ints[row] != 0), nil
	case Int, Long:
		return value.Int(c.Ints[row]), nil
	case Real:
		return value.Float(math.Float64frombits(uint64(c.Ints[row]))), nil
	case Decimal:
		return value.Digits(value.View(c.appendDecimalText(arena.Bytes(longest)[:0], row))), nil
	case Datetime:
		return value.Time(AppendDatetime(arena.Bytes(datetimeLength + 8)[:0], c.Ints[row]), c.Ints[row]), nil
	case Date:
		return text(AppendDatetime(arena.Bytes(datetimeLength)[:0], c.Ints[row]*microsPerDay)[:dateLength]), nil
	case Timespan:
		return text(AppendTimespan(arena.Bytes(longest)[:0], c.Ints[row])), nil
	case Dynamic:
		return scanner.Parse(c.Bytes(row))
	case Binary:
		stored := c.Data[c.start(row):c.Ends[row]]
		return text(base64.StdEncoding.AppendEncode(arena.Bytes(base64.StdEncoding.EncodedLen(len(stored)))[:0], stored)), nil
	default:
		return value.String(c.Bytes(row)), nil
	}
}

func text(b []byte) value.Value { return value.String(value.View(b)) }

// Object returns a row as jq sees it, with its keys in column order.
func (r *Rows) Object(row int, scanner *value.Scanner) (value.Value, error) {
	members := scanner.Arena.Members(len(r.Columns))
	for i := range members {
		v, err := r.Columns[i].Value(row, scanner)
		if err != nil {
			return value.Null, err
		}
		members[i] = value.Member{Key: r.Schema.Fields[i].Name, Value: v}
	}
	return value.Distinct(members), nil
}

// Widener goes with rows of which only some columns were read. It reads one of them again with all, which is slow,
// and says where it is among the rows that it gives. Those are valid until the next call.
type Widener func(row int) (whole *Rows, at int, err error)

// View makes objects of rows of one schema, with only the columns that somebody looks at.
type View struct {
	columns []int
	shape   *value.Shape
}

// NewView takes the fields that are among keys, or all of them if whole is set.
func NewView(fields []Field, keys []string, whole bool) *View {
	v := new(View)
	var names []string
	for i, field := range fields {
		if whole || slices.Contains(keys, field.Name) {
			v.columns, names = append(v.columns, i), append(names, field.Name)
		}
	}
	v.shape = value.NewShape(names)
	return v
}

// Object is Rows.Object.
func (v *View) Object(rows *Rows, row int, scanner *value.Scanner) (_ value.Value, err error) {
	object, members := scanner.Arena.Shaped(v.shape)
	for at, i := range v.columns[:len(members)] {
		switch c, to := &rows.Columns[i], &members[at].Value; {
		case c.Present[row] == 1 && c.Type.Kind == String:
			*to = value.String(c.Bytes(row))
		case c.Present[row] == 1 && (c.Type.Kind == Long || c.Type.Kind == Int):
			*to = value.Int(c.Ints[row])
		default:
			if *to, err = c.Value(row, scanner); err != nil {
				return value.Null, err
			}
		}
	}
	return object, nil
}
