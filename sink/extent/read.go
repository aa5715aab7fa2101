package extent

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"

	"streamer/internal/table"
)

func open(r io.ReaderAt, size int64) (*parquet.File, error) {
	return parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(int(min(size, 256<<10))))
}

// cursorsKey names, in the footer of a file that has rows of several batches, a JSON object of their cursors by id.
const cursorsKey = "streamer.cursors"

// ReadCursors returns what SetCursors was given.
func ReadCursors(r io.ReaderAt, size int64) (cursors map[string]int64, err error) {
	file, err := open(r, size)
	if err != nil {
		return nil, err
	}
	text, _ := file.Lookup(cursorsKey)
	if json.Unmarshal([]byte(text), &cursors) != nil {
		return nil, errors.New("the footer lacks its batches' cursors")
	}
	return cursors, nil
}

// Read calls each with the rows of a file, a part at a time; each must not keep them, but may swap them for others. The
// schema picks columns by name. One that the file lacks takes its text from partition, and is otherwise null.
func Read(r io.ReaderAt, size int64, schema *table.Schema, partition map[string]string, each func(*table.Rows) error) error {
	const mostRows, mostBytes = 4096, 1 << 20
	file, err := open(r, size)
	if err != nil {
		return err
	}
	rows, atOnce := table.NewRows(schema), 16
	for _, group := range file.RowGroups() {
		readers, err := openColumns(file, group, schema)
		for left := int(group.NumRows()); left > 0 && err == nil; {
			count := min(left, atOnce)
			rows.Truncate(0)
			for i := 0; i < len(readers) && err == nil; i++ {
				if readers[i] != nil {
					err = readers[i].read(&rows.Columns[i], count)
				} else {
					err = repeat(&rows.Columns[i], partition[schema.Fields[i].Name], count)
				}
			}
			if left, atOnce = left-count, max(min(mostBytes*count/(rows.Size()+1), 16*atOnce, mostRows), 1); err == nil {
				err = each(rows)
			}
		}
		for _, reader := range readers {
			reader.close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func openColumns(file *parquet.File, group parquet.RowGroup, schema *table.Schema) ([]*columnReader, error) {
	readers := make([]*columnReader, len(schema.Fields))
	for i, field := range schema.Fields {
		leaf, found := file.Schema().Lookup(field.Name)
		if !found {
			continue
		}
		if format.Type(leaf.Node.Type().Kind()) != physicalType(field.Type) || leaf.MaxDefinitionLevel != 1 {
			return readers, fmt.Errorf("column %s is not stored as %s", field.Name, field.Type)
		}
		readers[i] = &columnReader{pages: group.ColumnChunks()[leaf.ColumnIndex].Pages()}
	}
	return readers, nil
}

func repeat(c *table.Column, partitionText string, count int) error {
	if err := c.AppendPartitionText(partitionText); err != nil {
		return fmt.Errorf("a partition value %w", err)
	}
	for range count - 1 {
		c.AppendFrom(c, 0)
	}
	return nil
}

// columnReader copies a column chunk's values straight from its decoded pages.
type columnReader struct {
	pages parquet.Pages
	page  parquet.Page
	// present is the page's rows that are still to be read, and next the position of their first value.
	present []byte
	next    int
	// values are the page's or, if it has indexes, its dictionary's.
	values  encoding.Values
	indexes []int32
	at      []int32
}

func (r *columnReader) close() {
	if r != nil {
		parquet.Release(r.page)
		_ = r.pages.Close() // only frees buffers
	}
}

func (r *columnReader) turnPage() (err error) {
	parquet.Release(r.page)
	if r.page, err = r.pages.ReadPage(); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	r.present, r.next, r.values, r.indexes = r.page.DefinitionLevels(), 0, r.page.Data(), nil
	if dictionary := r.page.Dictionary(); dictionary != nil {
		r.indexes, r.values = r.values.Int32(), dictionary.Page().Data()
	}
	return nil
}

func (r *columnReader) read(c *table.Column, count int) error {
	for count > 0 {
		if len(r.present) == 0 {
			if err := r.turnPage(); err != nil {
				return err
			}
			continue
		}
		present := r.present[:min(count, len(r.present))]
		r.appendValues(c, present, r.positions(bytes.Count(present, []byte{1})))
		r.present, count = r.present[len(present):], count-len(present)
	}
	return nil
}

// positions returns where the next so many values are.
func (r *columnReader) positions(count int) []int32 {
	if r.next += count; r.indexes != nil {
		return r.indexes[r.next-count : r.next]
	}
	r.at = slices.Grow(r.at[:0], count)[:count]
	for i := range r.at {
		r.at[i] = int32(r.next - count + i)
	}
	return r.at
}

func (r *columnReader) appendValues(c *table.Column, present []byte, at []int32) {
	c.Present = append(c.Present, present...)
	data, offsets := r.values.Data()
	switch physicalType(c.Type) {
	case format.Boolean:
		c.Ints = spread(c.Ints, present, at, func(i int32) int64 { return int64(data[i/8] >> (i % 8) & 1) })
	case format.Int32:
		c.Ints = spread(c.Ints, present, at, func(i int32) int64 { return int64(int32(binary.LittleEndian.Uint32(data[4*i:]))) })
	case format.Int64, format.Double:
		c.Ints = spread(c.Ints, present, at, func(i int32) int64 { return int64(binary.LittleEndian.Uint64(data[8*i:])) })
	default:
		for _, has := range present {
			if has == 1 && c.Type.Kind == table.Decimal {
				c.Data, at = append(c.Data, data[wideDecimalBytes*at[0]:][:wideDecimalBytes]...), at[1:]
			} else if has == 1 {
				c.Data, at = append(c.Data, data[offsets[at[0]]:offsets[at[0]+1]]...), at[1:]
			}
			c.Ends = append(c.Ends, uint32(len(c.Data)))
		}
	}
}

// spread appends a slot for each row, with the values in those that are present.
func spread(slots []int64, present []byte, at []int32, get func(int32) int64) []int64 {
	for _, has := range present {
		var v int64
		if has == 1 {
			v, at = get(at[0]), at[1:]
		}
		slots = append(slots, v)
	}
	return slots
}
