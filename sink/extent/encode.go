package extent

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"streamer/internal/table"
)

// A page ends after this many rows, or once its text passes pageBytes.
const (
	pageRows  = 1 << 16
	pageBytes = 512 << 10
)

// encoder encodes columns, using only what every Parquet reader has: version 1
// pages, plain and dictionary encoding, and zstd. It belongs to one goroutine at a time.
type encoder struct {
	zstd       *zstd.Encoder
	dictionary dictionary

	// These are of the chunk being encoded.
	data []byte
	meta *format.ColumnMetaData
	err  error

	page, encoded, compressed []byte
	rows                      []int32
}

// encode fills a chunk with a column of so many rows. A constant one holds only the first.
func (e *encoder) encode(to *chunk, c *table.Column, rows int, isConstant bool) {
	if e.zstd == nil {
		e.zstd, e.err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true), zstd.WithWindowSize(pageBytes))
	}
	to.meta = format.ColumnMetaData{
		Type: physicalType(c.Type), PathInSchema: []string{to.field.Name}, Codec: format.Zstd, NumValues: int64(rows),
		Encoding: []format.Encoding{format.Plain, format.RLE},
	}
	if e.meta, e.data = &to.meta, e.data[:0]; isConstant {
		e.rows = append(e.rows[:0], make([]int32, rows)...)
		to.bounds = e.withDictionary(c, []int32{0}, bytes.Repeat([]byte{1}, rows), e.rows)
	} else {
		to.bounds = e.column(c)
	}
	to.meta.Statistics, to.data, to.err, e.meta = to.bounds.parquet(c.Type), bytes.Clone(e.data), e.err, nil
	if max(cap(e.page), cap(e.data)) > 8*pageBytes { // after a huge value or column
		e.page, e.compressed, e.data = nil, nil, nil
	}
}

func (e *encoder) column(c *table.Column) bounds {
	// e.rows lists the rows that are not null.
	e.rows = slices.Grow(e.rows[:0], len(c.Present))[:len(c.Present)]
	count := 0
	for row, present := range c.Present {
		e.rows[count] = int32(row)
		count += int(present)
	}
	e.rows = e.rows[:count]
	if d := &e.dictionary; d.build(c, e.rows) {
		return e.withDictionary(c, d.entries, c.Present, d.indexes)
	}
	b := boundsOf(c, e.rows)
	b.nulls = int64(len(c.Present) - count)
	for start, rest := 0, e.rows; start < len(c.Present); {
		end := min(start+pageRows, len(c.Present))
		if c.Type.InBytes() {
			past, _ := slices.BinarySearch(c.Ends[start:end], c.Ends[start]+pageBytes)
			end = start + past
		}
		values := e.startPage(c.Present[start:end])
		e.page = appendPlain(e.page, c, rest[:values])
		e.endPage(format.Plain, end-start, values)
		start, rest = end, rest[values:]
	}
	return b
}

// withDictionary encodes a column whose values are c's rows entries[indexes[0]], entries[indexes[1]] and so on.
func (e *encoder) withDictionary(c *table.Column, entries []int32, present []byte, indexes []int32) bounds {
	b := boundsOf(c, entries)
	b.nulls = int64(len(present) - len(indexes))
	e.page = appendPlain(e.page[:0], c, entries)
	e.writePage(&format.PageHeader{
		Type:                 format.DictionaryPage,
		DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(len(entries)), Encoding: format.Plain}),
	})
	e.meta.DictionaryPageOffset, e.meta.DataPageOffset = e.meta.DataPageOffset, int64(len(e.data))
	e.meta.Encoding = append(e.meta.Encoding, format.RLEDictionary)
	for levels := range slices.Chunk(present, pageRows) {
		values := e.startPage(levels)
		e.page = append(e.page, e.checked(new(rle.DictionaryEncoding).EncodeInt32(e.encoded, indexes[:values]))...)
		e.endPage(format.RLEDictionary, len(levels), values)
		indexes = indexes[values:]
	}
	return b
}

func (e *encoder) checked(encoded []byte, err error) []byte {
	e.encoded, e.err = encoded, cmp.Or(e.err, err)
	return encoded
}

// startPage begins a data page with its definition levels, and returns how many values must follow.
func (e *encoder) startPage(present []byte) (values int) {
	levels := e.checked((&rle.Encoding{BitWidth: 1}).EncodeLevels(e.encoded, present))
	e.page = append(binary.LittleEndian.AppendUint32(e.page[:0], uint32(len(levels))), levels...)
	return bytes.Count(present, []byte{1})
}

func (e *encoder) endPage(encoding format.Encoding, rows, values int) {
	e.writePage(&format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(rows), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: int64(rows - values)},
	})})
}

func (e *encoder) writePage(header *format.PageHeader) {
	e.compressed = e.zstd.EncodeAll(e.page, e.compressed[:0])
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(e.page)), int32(len(e.compressed))
	header.CRC = int32(crc32.ChecksumIEEE(e.compressed))
	text, err := thrift.Marshal(new(thrift.CompactProtocol), header)
	e.data, e.err = append(append(e.data, text...), e.compressed...), cmp.Or(e.err, err)
	e.meta.TotalUncompressedSize += int64(len(text) + len(e.page))
	e.meta.TotalCompressedSize += int64(len(text) + len(e.compressed))
}

// appendPlain appends the values in the given rows, in Parquet's plain encoding.
func appendPlain(dst []byte, c *table.Column, rows []int32) []byte {
	switch physicalType(c.Type) {
	case format.Boolean:
		for eight := range slices.Chunk(rows, 8) {
			var packed byte
			for bit, row := range eight {
				packed |= byte(c.Ints[row]) << bit
			}
			dst = append(dst, packed)
		}
	case format.Int32:
		for _, row := range rows {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(c.Ints[row]))
		}
	case format.FixedLenByteArray:
		for _, row := range rows {
			dst = append(dst, c.Bytes(int(row))...)
		}
	case format.ByteArray:
		for _, row := range rows {
			text := c.Bytes(int(row))
			dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(text))), text...)
		}
	default:
		for _, row := range rows {
			dst = binary.LittleEndian.AppendUint64(dst, uint64(c.Ints[row]))
		}
	}
	return dst
}
