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
	return ReadWanted(r, size, schema, partition, nil, each)
}

// ReadWanted is Read for only some of a file's several row groups, unless wanted is nil.
func ReadWanted(r io.ReaderAt, size int64, schema *table.Schema, partition map[string]string, wanted Wanted, each func(*table.Rows) error) error {
	const mostRows, mostBytes = 4096, 1 << 20
	file, err := open(r, size)
	if err != nil {
		return err
	}
	rows, atOnce := table.NewRows(schema), 16
	for at, group := range file.RowGroups() {
		if all := file.Metadata().RowGroups; wanted != nil && len(all) > 1 && !wanted(group.NumRows(), groupStats(&all[at], schema.Fields)) {
			continue
		}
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
		c.Present = append(c.Present, present...)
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

// appendValues puts the values at the start of the rows' new slots, and then spreads them out.
func (r *columnReader) appendValues(c *table.Column, present []byte, at []int32) {
	data, offsets := r.values.Data()
	if c.Type.InBytes() {
		before, ends := uint32(len(c.Data)), extend(&c.Ends, len(present))
		r.appendBytes(c, ends, at, data, offsets)
		spread(ends, present, len(at), func(values int) uint32 {
			if values == 0 {
				return before
			}
			return ends[values-1]
		})
		return
	}
	slots := extend(&c.Ints, len(present))
	switch physicalType(c.Type) {
	case format.Boolean:
		for k, i := range at {
			slots[k] = int64(data[i/8] >> (i % 8) & 1)
		}
	case format.Int32:
		for k, i := range at {
			slots[k] = int64(int32(binary.LittleEndian.Uint32(data[4*i:])))
		}
	default:
		for k, i := range at {
			slots[k] = int64(binary.LittleEndian.Uint64(data[8*i:]))
		}
	}
	spread(slots, present, len(at), func(int) int64 { return 0 })
}

func (r *columnReader) appendBytes(c *table.Column, ends []uint32, at []int32, data []byte, offsets []uint32) {
	switch {
	case len(at) == 0:
	case c.Type.Kind == table.Decimal:
		for k, i := range at {
			c.Data = append(c.Data, data[wideDecimalBytes*i:][:wideDecimalBytes]...)
			ends[k] = uint32(len(c.Data))
		}
	case r.indexes == nil: // the values lie side by side
		offsets = offsets[at[0]:][:len(at)+1]
		for k, end := range offsets[1:] {
			ends[k] = uint32(len(c.Data)) + end - offsets[0]
		}
		c.Data = append(c.Data, data[offsets[0]:offsets[len(at)]]...)
	default:
		start := uint32(len(c.Data))
		end := start
		for k, i := range at {
			end += offsets[i+1] - offsets[i]
			ends[k] = end
		}
		extend(&c.Data, int(end-start))
		for k, i := range at {
			copy(c.Data[start:], data[offsets[i]:offsets[i+1]])
			start = ends[k]
		}
	}
}

// extend lengthens a slice, and returns the new elements, whose content is arbitrary.
func extend[T any](s *[]T, count int) []T {
	*s = slices.Grow(*s, count)[:len(*s)+count]
	return (*s)[len(*s)-count:]
}

// spread moves the first so many slots to the rows that are present. null gives the slot of a null that has so many values before it.
func spread[T any](slots []T, present []byte, values int, null func(values int) T) {
	for row := len(present) - 1; row >= values; row-- {
		if present[row] == 1 {
			values--
			slots[row] = slots[values]
		} else {
			slots[row] = null(values)
		}
	}
}
