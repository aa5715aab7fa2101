// Package extent writes and reads a table's Parquet files.
//
// It hands typed column buffers to parquet-go's encoding and format packages.
// Boxing each value for that library's row writer would cost more than parsing the JSON did.
package extent

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"streamer/internal/table"
)

const magic = "PAR1"

// File is a Parquet file being written, row group by row group.
type File struct {
	out    io.Writer
	size   int64
	footer format.FileMetaData
	fields []table.Field
	bounds []bounds
}

// NewFile returns a File that writes to out.
func NewFile(out io.Writer) *File { return &File{out: out} }

// Append writes a row group. All of a file's groups have the same columns.
func (f *File) Append(g *RowGroup) error {
	pieces, size := g.pieces()
	at := f.size
	if at == 0 {
		pieces, at, f.bounds = slices.Insert(pieces, 0, []byte(magic)), int64(len(magic)), make([]bounds, len(g.chunks))
		for i := range g.chunks {
			f.fields = append(f.fields, g.chunks[i].field)
		}
	}
	group := format.RowGroup{NumRows: g.rows, FileOffset: at, TotalCompressedSize: size, Ordinal: int16(len(f.footer.RowGroups))}
	group.Columns = make([]format.ColumnChunk, len(g.chunks))
	for i := range g.chunks {
		c, meta := &g.chunks[i], &group.Columns[i].MetaData
		*meta = c.meta
		if meta.DataPageOffset += at; slices.Contains(meta.Encoding, format.RLEDictionary) {
			meta.DictionaryPageOffset += at
		}
		at, group.TotalByteSize = at+int64(len(c.data)), group.TotalByteSize+meta.TotalUncompressedSize
		f.bounds[i].merge(c.field.Type, c.bounds)
	}
	f.footer.RowGroups, f.footer.NumRows = append(f.footer.RowGroups, group), f.footer.NumRows+g.rows
	for _, piece := range pieces {
		if err := f.write(piece); err != nil {
			return err
		}
	}
	return nil
}

// SetCursors records the cursor of each batch that the file has rows of.
func (f *File) SetCursors(cursors map[string]int64) {
	text, _ := json.Marshal(cursors)
	f.footer.KeyValueMetadata = []format.KeyValue{{Key: cursorsKey, Value: string(text)}}
}

// Summary describes a finished file.
type Summary struct {
	Rows, Bytes int64
	// Stats is in the form that a Delta log gives it.
	Stats json.RawMessage
}

// Finish writes the footer, after at least one row group.
func (f *File) Finish() (Summary, error) {
	f.footer.Version, f.footer.CreatedBy = 1, "streamer version 1.0.0"
	f.footer.Schema = append(f.footer.Schema, format.SchemaElement{Name: "schema", NumChildren: thrift.New(int32(len(f.fields)))})
	for _, field := range f.fields {
		f.footer.Schema = append(f.footer.Schema, schemaElement(field))
		f.footer.ColumnOrders = append(f.footer.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &f.footer)
	if err != nil {
		return Summary{}, err
	}
	err = f.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
	return Summary{f.footer.NumRows, f.size, deltaStats(f.footer.NumRows, f.fields, f.bounds)}, err
}

func (f *File) write(data []byte) error {
	n, err := f.out.Write(data)
	f.size += int64(n)
	return err
}

const wideDecimalBytes = 16

func physicalType(t table.Type) format.Type {
	const maxInt32Precision = 9
	switch {
	case t.Kind == table.Bool:
		return format.Boolean
	case t.Kind == table.Real:
		return format.Double
	case t.Kind == table.Int, t.Kind == table.Date, t.Kind == table.Decimal && t.Precision <= maxInt32Precision:
		return format.Int32
	case !t.InBytes():
		return format.Int64
	case t.Kind == table.Decimal:
		return format.FixedLenByteArray
	default:
		return format.ByteArray
	}
}

func schemaElement(f table.Field) format.SchemaElement {
	e := format.SchemaElement{Name: f.Name, Type: thrift.New(physicalType(f.Type)), RepetitionType: thrift.New(format.Optional)}
	annotate := func(old deprecated.ConvertedType, logical format.LogicalTypeValue) {
		e.ConvertedType, e.LogicalType.Value = thrift.New(old), logical
	}
	switch f.Type.Kind {
	case table.String, table.GUID, table.Dynamic:
		annotate(deprecated.UTF8, &format.StringType{})
	case table.Date:
		annotate(deprecated.Date, &format.DateType{})
	case table.Datetime:
		annotate(deprecated.TimestampMicros, &format.TimestampType{IsAdjustedToUTC: true, Unit: format.TimeUnit{Value: &format.MicroSeconds{}}})
	case table.Decimal:
		e.Precision, e.Scale = thrift.New(int32(f.Type.Precision)), thrift.New(int32(f.Type.Scale))
		annotate(deprecated.Decimal, &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V})
		if f.Type.InBytes() {
			e.TypeLength = thrift.New(int32(wideDecimalBytes))
		}
	default:
	}
	return e
}
