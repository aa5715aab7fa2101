package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"streamer/internal/config"
	"streamer/internal/value"
)

const parquetMagic = "PAR1"

// parquetFile reads anyone's Parquet file, putting nested values together from their levels.
type parquetFile struct {
	codec  *Codec
	root   *parquetNode
	groups []parquet.RowGroup
	rows   parquet.Rows
	// left counts the rows that the open group has yet to give.
	left   int64
	buffer []parquet.Row
	// failed ends the file, once the rows before it have been given.
	failed error
	// columns has the values that are left of the row being put together.
	columns [][]parquet.Value
	b       *builder
}

type parquetNode struct {
	format.SchemaElement
	children []*parquetNode
	// shape has the children's names, unless one is repeated or not UTF-8.
	shape *value.Shape
	// first and end bound its leaves; definition and repetition are its levels.
	first, end             int
	definition, repetition int
}

func (n *parquetNode) is(repetition format.FieldRepetitionType) bool {
	return n.RepetitionType.Valid && n.RepetitionType.V == repetition
}

func (n *parquetNode) was(old deprecated.ConvertedType) bool {
	return n.ConvertedType.Valid && n.ConvertedType.V == old
}

// recovering turns the library's panics on a damaged file into errors.
func recovering(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("the Parquet file is damaged: %v", r)
	}
}

func (c *Codec) openParquet(r io.ReaderAt, size int64) (_ *parquetFile, err error) {
	defer recovering(&err)
	file, err := parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(256<<10))
	if err != nil {
		return nil, fmt.Errorf("not a Parquet file, or one that is cut short: %w", err)
	}
	elements, leaves := file.Metadata().Schema, 0
	var read func(definition, repetition int) *parquetNode
	read = func(definition, repetition int) *parquetNode {
		n := &parquetNode{SchemaElement: elements[0], first: leaves}
		if isRoot := len(elements) == len(file.Metadata().Schema); !isRoot && n.is(format.Repeated) {
			definition, repetition = definition+1, repetition+1
		} else if !isRoot && n.is(format.Optional) {
			definition++
		}
		if elements, n.definition, n.repetition = elements[1:], definition, repetition; n.NumChildren.V == 0 && n.Type.Valid {
			leaves++
		}
		var names []string
		for i := range n.NumChildren.V {
			n.children = append(n.children, read(definition, repetition))
			names = append(names, n.children[i].Name)
		}
		if n.end = leaves; utf8.ValidString(strings.Join(names, " ")) {
			n.shape = value.NewShape(names)
		}
		return n
	}
	f := &parquetFile{codec: c, root: read(0, 0), groups: file.RowGroups()}
	f.columns = make([][]parquet.Value, leaves)
	return f, nil
}

func (f *parquetFile) next() (layout Layout, messages []Message, err error) {
	layout, f.b = Layout{Format: config.JSON, piece: true}, f.codec.newBuilder()
	for size := 0; len(messages) < maxMessagesAtOnce && size < blockSize && f.failed == nil; {
		f.failed = f.readRows(func(m Message) { messages, size = append(messages, m), size+m.size })
	}
	if len(messages) == 0 {
		return layout, nil, f.failed
	}
	return layout, messages, nil
}

// openGroup refuses rows that are too large on average: the library builds a row whole before it can be measured.
func (f *parquetFile) openGroup(group parquet.RowGroup) error {
	const bytesPerValue = 48
	var values int64
	for _, chunk := range group.ColumnChunks() {
		values += chunk.NumValues()
	}
	fitting := int64(f.b.maxBytes) / bytesPerValue / max(values/max(group.NumRows(), 1), 1)
	if fitting == 0 {
		return errTooManyValues
	}
	f.rows, f.left, f.buffer = group.Rows(), group.NumRows(), make([]parquet.Row, min(fitting, 64))
	return nil
}

func (f *parquetFile) readRows(emit func(Message)) (err error) {
	defer recovering(&err)
	if f.rows == nil && len(f.groups) == 0 {
		return io.EOF
	} else if group := f.groups; f.rows == nil {
		f.groups = group[1:]
		return f.openGroup(group[0])
	}
	n, err := f.rows.ReadRows(f.buffer)
	for _, row := range f.buffer[:n] {
		row.Range(func(column int, values []parquet.Value) bool {
			f.columns[column] = values
			return true
		})
		var m Message
		m.Record, m.Refused = f.b.finish(f.content(f.root, 0))
		m.size, f.b.arena.Used = f.b.arena.Used+1, 0
		emit(m)
	}
	if f.left -= int64(n); errors.Is(err, io.EOF) && f.left != 0 {
		err = errors.New("a row group does not hold as many rows as it says")
	} else if errors.Is(err, io.EOF) {
		err, f.rows = f.rows.Close(), nil
	}
	if err != nil {
		return fmt.Errorf("the Parquet file is damaged: %w", err)
	}
	return nil
}

// field reads a node, which may be null or repeated.
func (f *parquetFile) field(n *parquetNode, depth int, element func(*parquetNode, int) value.Value) value.Value {
	if n.first == n.end {
		return value.Null
	}
	absent := f.columns[n.first][0].DefinitionLevel() < n.definition
	for leaf := n.first; absent && leaf < n.end; leaf++ {
		f.columns[leaf] = f.columns[leaf][1:]
	}
	switch {
	case absent && n.is(format.Repeated):
		return value.Array(nil)
	case absent:
		return value.Null
	case !n.is(format.Repeated):
		return element(n, depth)
	}
	count := 1
	for _, v := range f.columns[n.first][1:] {
		if level := v.RepetitionLevel(); level < n.repetition {
			break
		} else if level == n.repetition {
			count++
		}
	}
	items := f.b.arena.Values(count)
	for i := range items {
		items[i] = element(n, depth+1)
	}
	return value.Array(items)
}

// content reads one value of a node that is known to be there.
func (f *parquetFile) content(n *parquetNode, depth int) value.Value {
	if len(n.children) == 0 && n.first < n.end {
		v := f.columns[n.first][0]
		f.columns[n.first] = f.columns[n.first][1:]
		return f.leaf(n, v)
	}
	f.b.room(depth) // which only notes a fault: the row's values must still be passed
	if len(n.children) == 1 && n.children[0].is(format.Repeated) {
		_, isList := n.LogicalType.Value.(*format.ListType)
		_, isMap := n.LogicalType.Value.(*format.MapType)
		switch inner := n.children[0]; {
		case (isMap || n.was(deprecated.Map) || n.was(deprecated.MapKeyValue)) && len(inner.children) == 2:
			return f.b.entries(f.field(inner, depth, f.content).Items())
		case !isList && !n.was(deprecated.List):
		case len(inner.children) != 1 || inner.Name == "array" || strings.HasSuffix(inner.Name, "_tuple"): // older writers' lists
			return f.field(inner, depth, f.content)
		default:
			return f.field(inner, depth, func(_ *parquetNode, depth int) value.Value { return f.field(inner.children[0], depth, f.content) })
		}
	}
	if n.shape != nil {
		object, members := f.b.arena.Shaped(n.shape)
		for i, child := range n.children {
			members[i].Value = f.field(child, depth+1, f.content)
		}
		return object
	}
	members := f.b.arena.Members(len(n.children))
	for i, child := range n.children {
		members[i] = value.Member{Key: f.b.text(child.Name).Str(), Value: f.field(child, depth+1, f.content)}
	}
	return value.Object(members)
}

func perSecond(unit format.TimeUnit) int64 {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return 1e3
	case *format.MicroSeconds:
		return 1e6
	default:
		return 1e9
	}
}

// logicalType returns a leaf's annotation, also if only the older kind is there.
func (n *parquetNode) logicalType() format.LogicalTypeValue {
	millis, micros := format.TimeUnit{Value: &format.MilliSeconds{}}, format.TimeUnit{Value: &format.MicroSeconds{}}
	if n.LogicalType.Value == nil && n.ConvertedType.Valid {
		n.LogicalType.Value = map[deprecated.ConvertedType]format.LogicalTypeValue{
			deprecated.UTF8: &format.StringType{}, deprecated.Enum: &format.StringType{}, deprecated.Json: &format.JsonType{},
			deprecated.Date: &format.DateType{}, deprecated.Decimal: &format.DecimalType{Scale: n.Scale.V},
			deprecated.TimeMillis: &format.TimeType{Unit: millis}, deprecated.TimeMicros: &format.TimeType{Unit: micros},
			deprecated.TimestampMillis: &format.TimestampType{IsAdjustedToUTC: true, Unit: millis},
			deprecated.TimestampMicros: &format.TimestampType{IsAdjustedToUTC: true, Unit: micros},
			deprecated.Uint32:          &format.IntType{}, deprecated.Uint64: &format.IntType{},
		}[n.ConvertedType.V]
		n.ConvertedType.Valid = false
	}
	return n.LogicalType.Value
}

func (f *parquetFile) leaf(n *parquetNode, v parquet.Value) value.Value {
	b, integer, inBytes := f.b, v.Int64(), n.Type.V == format.ByteArray || n.Type.V == format.FixedLenByteArray
	if n.Type.V == format.Int32 {
		integer = int64(v.Int32())
	}
	switch logical := n.logicalType().(type) {
	case *format.StringType, *format.EnumType:
		return b.text(b.arena.Text(v.ByteArray()))
	case *format.JsonType:
		text := b.arena.Text(v.ByteArray())
		if parsed, err := (&value.Scanner{Arena: b.arena, MaxDepth: b.maxDepth, MaxIndexBytes: b.maxBytes}).Parse(text); err == nil {
			return parsed
		}
		return b.text(text)
	case *format.UUIDType:
		return value.String(uuid.UUID(v.ByteArray()).String())
	case *format.DateType:
		return date(integer)
	case *format.TimestampType:
		return b.instant(sinceEpoch(integer, perSecond(logical.Unit)), logical.IsAdjustedToUTC)
	case *format.TimeType:
		t := sinceEpoch(integer, perSecond(logical.Unit))
		return span(t.Unix(), int64(t.Nanosecond()))
	case *format.DecimalType:
		if inBytes {
			return b.decimal(v.ByteArray(), int(logical.Scale))
		}
		return b.decimal(binary.BigEndian.AppendUint64(nil, uint64(integer)), int(logical.Scale))
	case *format.IntType:
		if !logical.IsSigned && n.Type.V == format.Int32 {
			return value.Int(int64(v.Uint32()))
		} else if !logical.IsSigned {
			return unsigned(v.Uint64())
		}
	case *format.Float16Type:
		return value.Float(halfFloat(binary.LittleEndian.Uint16(v.ByteArray())))
	}
	switch n.Type.V {
	case format.Boolean:
		return value.Bool(v.Boolean())
	case format.Int32, format.Int64:
		return value.Int(integer)
	case format.Float:
		return value.Float(float64(v.Float()))
	case format.Double:
		return value.Float(v.Double())
	case format.Int96: // Spark's timestamp: nanoseconds in a Julian day
		const julianDayOf1970 = 2_440_588
		parts := v.Int96()
		return b.instant(time.Unix((int64(parts[2])-julianDayOf1970)*24*3600, int64(parts[1])<<32|int64(parts[0])), true)
	default:
		return b.bytes(v.ByteArray())
	}
}

func halfFloat(bits uint16) float64 {
	exponent, fraction := int(bits>>10&31), float64(bits&1023)
	size := math.Ldexp(fraction+1024, exponent-25)
	switch {
	case exponent == 0:
		size = math.Ldexp(fraction, -24)
	case exponent == 31 && fraction == 0:
		size = math.Inf(1)
	case exponent == 31:
		size = math.NaN()
	}
	return math.Copysign(size, float64(int16(bits)|1))
}
