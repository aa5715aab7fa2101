package database

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"streamer/internal/table"
)

// capacity is what a database's column keeps exactly. It covers what a server would round, pad or
// replace without a word; what is out of range, servers refuse by themselves.
type capacity struct {
	// kind is zero for a type that only the server knows. Dynamic stands for a column that takes any type.
	kind table.Kind
	// precision and scale are a decimal's; zero precision is no bound. For a time, scale is its digits below a second.
	precision, scale int
	// length, if above zero, is the most characters of a text, or the exact size of a binary value.
	length int
	// single says that a real has 32 bits, ascii that text has no code page for more, and numeric that SQLite makes numbers of text.
	single, ascii, numeric bool
}

const (
	microDigits     = 6
	widestPrecision = 38
)

var (
	typeArguments = regexp.MustCompile(`\((\d+)(?:,\s*(-?\d+))?\)`)
	kindsByName   = func() map[string]table.Kind {
		kinds := map[string]table.Kind{}
		for kind, names := range map[table.Kind]string{
			table.Bool:     "boolean",
			table.Long:     "tinyint smallint mediumint int integer bigint",
			table.Real:     "real float double",
			table.Decimal:  "numeric decimal",
			table.String:   "text tinytext mediumtext longtext ntext character char varchar nchar nvarchar bpchar citext",
			table.Datetime: "timestamp datetime datetime2 datetimeoffset",
			table.Date:     "date",
			table.Timespan: "interval",
			table.GUID:     "uuid uniqueidentifier",
			table.Binary:   "bytea binary varbinary tinyblob blob mediumblob longblob image",
		} {
			for name := range strings.FieldsSeq(names) {
				kinds[name] = kind
			}
		}
		return kinds
	}()
)

// typeName returns the first word of a type.
func typeName(spelled string) string {
	return strings.ToLower(spelled[:strings.IndexAny(spelled+" ", " (")])
}

func (d *dialect) capacityOf(spelled string) capacity {
	if d == sqlite {
		return affinity(strings.ToUpper(spelled))
	} else if strings.HasSuffix(spelled, "[]") {
		return capacity{}
	}
	var first, second int
	arguments := typeArguments.FindStringSubmatch(spelled)
	if arguments != nil {
		first, _ = strconv.Atoi(arguments[1])
		second, _ = strconv.Atoi(arguments[2])
	}
	name := typeName(spelled)
	c := capacity{kind: kindsByName[name]}
	switch {
	case name == "bit" && first <= 1 && d != postgres:
		c.kind = table.Bool
	case name == "money" && d == sqlServer, name == "smallmoney":
		c = capacity{kind: table.Decimal, precision: 19, scale: 4}
	case second < 0, c.kind == table.Timespan && strings.Contains(spelled, " "), c.kind == table.Real && arguments != nil:
		c.kind = 0 // numeric(5,-2), interval day and float(7,2) round in their own ways
	case c.kind == table.Decimal:
		c.precision, c.scale = first, second
	case c.kind == table.Real:
		c.single = name == "real" || name == "float" && d == mysql
	case name == "datetime" && d == sqlServer: // which counts in 300ths of a second
		c.scale = 2
	case c.kind == table.Datetime, c.kind == table.Timespan:
		if c.scale = min(first, microDigits); arguments == nil && d == postgres {
			c.scale = microDigits
		}
	case c.kind == table.String:
		c.length, c.ascii = first, d == sqlServer && name[0] != 'n'
	case name == "binary":
		c.length = first
	}
	return c
}

// affinity follows SQLite's rules, in their order.
func affinity(declared string) capacity {
	has := func(part string) bool { return strings.Contains(declared, part) }
	switch {
	case has("INT"):
		return capacity{kind: table.Long}
	case has("CHAR"), has("CLOB"), has("TEXT"):
		return capacity{kind: table.String}
	case has("BLOB"), declared == "":
		return capacity{kind: table.Dynamic, scale: microDigits}
	case has("REAL"), has("FLOA"), has("DOUB"): //nolint:misspell // as SQLite has it
		return capacity{kind: table.Real}
	default:
		return capacity{kind: table.Dynamic, scale: microDigits, numeric: true}
	}
}

// conversion returns the type that a value of type from must fit to arrive as it is.
func (c capacity) conversion(from table.Type) table.Type {
	isExactNumber := from.Kind == table.Int || from.Kind == table.Long || from.Kind == table.Decimal
	switch {
	case c.numeric && from.Kind == table.Decimal:
		return table.Type{Kind: table.Real}
	case c.kind == table.Dynamic,
		c.kind == table.String && from.Kind == table.Dynamic,
		c.kind == table.Long && (from.Kind == table.Bool || from.Kind == table.Timespan),
		c.kind == table.Decimal && c.precision == 0 && (isExactNumber || from.Kind == table.Real),
		c.kind == table.Decimal && isExactNumber && from.Scale <= c.scale:
		return from
	case c.kind == table.Decimal && (c.precision == 0 || c.precision > widestPrecision):
		const half = widestPrecision / 2
		if c.precision == 0 {
			c.scale = half
		}
		return table.Type{Kind: table.Decimal, Precision: widestPrecision, Scale: min(c.scale, half)}
	case c.kind == table.Decimal:
		return table.Type{Kind: table.Decimal, Precision: max(c.precision, c.scale), Scale: c.scale}
	case c.kind == table.Date: // so that a time of day is seen
		return table.Type{Kind: table.Datetime}
	default:
		return table.Type{Kind: cmp.Or(c.kind, table.String)}
	}
}
