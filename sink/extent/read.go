package extent

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"streamer/internal/table"
	"streamer/internal/value"
)

// Read calls each with the rows of a file, a part at a time; each must not keep them. The
// schema picks columns by name. One that the file lacks takes its text from partition, and is otherwise null.
func Read(r io.ReaderAt, size int64, schema *table.Schema, partition map[string]string, each func(*table.Rows) error) error {
	const rowsAtOnce = 4096
	file, err := parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(256<<10))
	if err != nil {
		return err
	}
	rows, buffer := table.NewRows(schema), make([]parquet.Value, rowsAtOnce)
	for _, group := range file.RowGroups() {
		readers := make([]parquet.ColumnChunkValueReader, len(schema.Fields))
		for i, field := range schema.Fields {
			leaf, found := file.Schema().Lookup(field.Name)
			if !found {
				continue
			}
			if format.Type(leaf.Node.Type().Kind()) != physicalType(field.Type) {
				return fmt.Errorf("column %s is not stored as %s", field.Name, field.Type)
			}
			readers[i] = parquet.NewColumnChunkValueReader(group.ColumnChunks()[leaf.ColumnIndex])
		}
		for left := group.NumRows(); left > 0 && err == nil; left -= rowsAtOnce {
			count := int(min(left, rowsAtOnce))
			rows.Truncate(0)
			for i := 0; i < len(readers) && err == nil; i++ {
				if readers[i] != nil {
					err = readValues(&rows.Columns[i], readers[i], buffer[:count])
				} else {
					err = repeat(&rows.Columns[i], partition[schema.Fields[i].Name], count)
				}
			}
			if err == nil {
				err = each(rows)
			}
		}
		for _, reader := range slices.DeleteFunc(readers, func(r parquet.ColumnChunkValueReader) bool { return r == nil }) {
			_ = reader.Close() // only frees buffers
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func repeat(c *table.Column, partitionText string, count int) error {
	if err := c.AppendPartitionText(partitionText); err != nil {
		return fmt.Errorf("a partition value %w", err)
	}
	for range count - 1 {
		switch {
		case c.Present[0] == 0:
			c.AppendNull()
		case c.Type.InBytes():
			c.AppendBytes(c.Bytes(0))
		default:
			c.AppendInt(c.Ints[0])
		}
	}
	return nil
}

// readValues appends as many values as buffer has room for.
func readValues(c *table.Column, from parquet.ValueReader, buffer []parquet.Value) error {
	for physical := physicalType(c.Type); len(buffer) > 0; {
		n, err := from.ReadValues(buffer)
		for i := range buffer[:n] {
			switch v := &buffer[i]; {
			case v.IsNull():
				c.AppendNull()
			case physical == format.Int64:
				c.AppendInt(v.Int64())
			case physical == format.Int32:
				c.AppendInt(int64(v.Int32()))
			case physical == format.Double:
				c.AppendInt(int64(math.Float64bits(v.Double())))
			case physical == format.Boolean:
				c.AppendInt(int64(v.Byte()))
			default:
				c.AppendBytes(value.View(v.ByteArray()))
			}
		}
		if buffer = buffer[n:]; errors.Is(err, io.EOF) && len(buffer) > 0 {
			return io.ErrUnexpectedEOF
		} else if err != nil && len(buffer) > 0 {
			return err
		}
	}
	return nil
}
