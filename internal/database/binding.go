package database

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"streamer/internal/config"
	"streamer/internal/table"
	"streamer/internal/value"
)

// Binding makes parameters for one column. It passes only what the column keeps exactly.
type Binding struct {
	Column
	dialect  *dialect
	capacity capacity
	// cell holds the value in hand.
	cell    *table.Rows
	fitting table.Fitting
	scanner value.Scanner
}

// Bind returns the way into a column for values of a type.
func (db *DB) Bind(column Column, from table.Type) (*Binding, error) {
	c := db.dialect.capacityOf(column.Type)
	as := c.conversion(from)
	switch name := typeName(column.Type); {
	case db.dialect != sqlite && (name == "json" || name == "jsonb"):
		c, as = capacity{kind: table.String}, table.Type{Kind: table.Dynamic}
	case c.kind == 0 && from.Kind != table.String:
		return nil, config.Errorf("column %s is %s, which may not keep a %s exactly; change its type, or send text for the server to read", column.Name, column.Type, from)
	case c.kind == table.Binary && from.Kind != table.Binary:
		return nil, config.Errorf("column %s is %s, and its values are %s; if they are base64, give --column %[1]s=binary", column.Name, column.Type, from)
	}
	return &Binding{Column: column, dialect: db.dialect, capacity: c, cell: table.NewCell(as), scanner: value.Scanner{Arena: new(value.Arena)}}, nil
}

// Parameter returns what to send for v. Its errors read as the end of a sentence whose subject is the value.
func (b *Binding) Parameter(v value.Value) (any, error) {
	b.cell.Truncate(0)
	c := &b.cell.Columns[0]
	if err := b.fitting.Append(c, v); err != nil {
		return nil, err
	}
	switch kind := c.Type.Kind; {
	case c.Present[0] == 0 && kind == table.Binary && b.dialect == sqlServer: // which would take a plain null for text
		return []byte(nil), nil
	case c.Present[0] == 0:
		return nil, nil //nolint:nilnil // SQL's null
	case kind == table.Bool && b.capacity.kind == table.Bool:
		return c.Ints[0] != 0, nil
	case kind == table.Real:
		return b.real(math.Float64frombits(uint64(c.Ints[0])))
	case kind == table.Datetime, kind == table.Timespan && b.capacity.kind == table.Timespan:
		return b.time(c.Ints[0])
	case kind == table.Bool, kind == table.Int, kind == table.Long, kind == table.Timespan:
		return c.Ints[0], nil
	case kind == table.Binary && b.capacity.length > 0 && len(c.Data) != b.capacity.length:
		return nil, errors.New("has another size than the column, which would pad it")
	case kind == table.Binary:
		return []byte(c.Bytes(0)), nil
	case kind == table.Decimal, kind == table.Date:
		b.scanner.Arena.Reset()
		return b.text(c.PartitionText(0, &b.scanner))
	default:
		return b.text(c.Bytes(0))
	}
}

func (b *Binding) real(f float64) (any, error) {
	if math.IsNaN(f) && b.dialect != postgres || math.IsInf(f, 0) && b.dialect != postgres && b.dialect != sqlite {
		return nil, fmt.Errorf("is a number that %s does not have", b.dialect.title)
	}
	if b.capacity.single && !math.IsNaN(f) && float64(float32(f)) != f {
		if shown, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'g', -1, 32), 64); shown != f {
			return nil, errors.New("has more digits than the column keeps")
		}
	}
	if b.capacity.kind == table.Decimal {
		return strconv.FormatFloat(f, 'g', -1, 64), nil
	}
	return f, nil
}

// time sends text, because drivers give the zero time and other zones meanings of their own.
func (b *Binding) time(micros int64) (any, error) {
	const perSecond, perDay = 1e6, 86400e6
	switch at := time.UnixMicro(micros).UTC(); {
	case b.capacity.kind == table.Date && micros%perDay != 0:
		return nil, errors.New("has a time of day, which the column would drop")
	case b.capacity.kind == table.Date:
		return at.Format(time.DateOnly), nil
	case micros%int64(math.Pow10(microDigits-b.capacity.scale)) != 0:
		return nil, errors.New("has more digits below a second than the column keeps")
	case b.capacity.kind == table.Timespan:
		return fmt.Sprintf("%+d hours %+d seconds %+d microseconds", micros/perSecond/3600, micros/perSecond%3600, micros%perSecond), nil
	default:
		return at.Format(b.dialect.timeLayout), nil
	}
}

func (b *Binding) text(text string) (any, error) {
	switch c := b.capacity; {
	case b.dialect == postgres && strings.IndexByte(text, 0) >= 0:
		return nil, errors.New("holds the character U+0000, which PostgreSQL's text cannot")
	case c.length > 0 && utf8.RuneCountInString(text) > c.length:
		return nil, errors.New("is longer than the column")
	case c.ascii && utf8.RuneCountInString(text) < len(text):
		return nil, errors.New("is not ASCII, so the column's code page might replace some of it; use nvarchar")
	case c.numeric && changesAsNumber(text):
		return nil, errors.New("would become another text, since SQLite makes it a number; declare the column TEXT")
	}
	return strings.Clone(text), nil
}

func changesAsNumber(text string) bool {
	const exactDigits = 15
	f, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return !errors.Is(err, strconv.ErrSyntax) && (len(text) > exactDigits || strconv.FormatFloat(f, 'f', -1, 64) != text)
}
