package extent

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/parquet-go/parquet-go/format"

	"streamer/internal/table"
)

// RowGroup is encoded rows, not yet placed in a file.
type RowGroup struct {
	rows   int64
	chunks []chunk
}

// chunk is a row group's part of a column.
type chunk struct {
	field  table.Field
	data   []byte
	meta   format.ColumnMetaData // with offsets into data
	bounds bounds
	err    error
}

// Encoders has a token for each core, and so bounds how many columns are encoded at once.
type Encoders chan struct{}

// NewEncoders returns Encoders.
func NewEncoders() Encoders { return make(Encoders, runtime.GOMAXPROCS(0)) }

// spareEncoders lets an idle process give their memory back.
var spareEncoders = sync.Pool{New: func() any { return new(encoder) }}

// Encode encodes rows without their partition columns, then a column for each of constants that they lack. constants has one row.
func (all Encoders) Encode(rows, constants *table.Rows) (_ *RowGroup, err error) {
	const bytesWorthACore = 1 << 20
	g := &RowGroup{rows: int64(rows.Len()), chunks: make([]chunk, 0, len(rows.Columns)+len(constants.Columns))}
	columns := make([]*table.Column, 0, cap(g.chunks))
	for i, field := range rows.Schema.Fields {
		if !slices.Contains(rows.Schema.PartitionBy, field.Name) {
			g.chunks, columns = append(g.chunks, chunk{field: field}), append(columns, &rows.Columns[i])
		}
	}
	own := len(columns)
	for i, field := range constants.Schema.Fields {
		if rows.Schema.Index(field.Name) < 0 {
			g.chunks, columns = append(g.chunks, chunk{field: field}), append(columns, &constants.Columns[i])
		}
	}
	var taken atomic.Int64
	var cores sync.WaitGroup
	for range min(1+rows.Size()/bytesWorthACore, cap(all)) {
		cores.Go(func() {
			all <- struct{}{}
			e := spareEncoders.Get().(*encoder) //nolint:forcetypeassert // the pool holds nothing else
			for i := int(taken.Add(1)) - 1; i < len(columns); i = int(taken.Add(1)) - 1 {
				e.encode(&g.chunks[i], columns[i], rows.Len(), i >= own)
			}
			spareEncoders.Put(e)
			<-all
		})
	}
	cores.Wait()
	for i := range g.chunks {
		err = cmp.Or(err, g.chunks[i].err)
	}
	return g, err
}

// pieces returns the group's bytes, joined if they are too few to be worth a write for each column.
func (g *RowGroup) pieces() (pieces [][]byte, size int64) {
	const worthAWrite = 32 << 10
	for i := range g.chunks {
		pieces, size = append(pieces, g.chunks[i].data), size+int64(len(g.chunks[i].data))
	}
	if size < int64(len(pieces))*worthAWrite {
		return [][]byte{bytes.Join(pieces, nil)}, size
	}
	return pieces, size
}
