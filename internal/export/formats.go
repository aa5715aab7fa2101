package export

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"streamer/internal/output"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/sink/extent"
)

// layout writes results in one format, to one file after another. Sizes are before compression.
type layout interface {
	// take encodes a result and holds it.
	take(result value.Value) (size int64, err error)
	// open starts a file.
	open(to io.Writer) (size int64, err error)
	// write puts the result that is held in the open file.
	write() error
	close() error
}

func (f Files) layout(ctx context.Context, s *selection) (layout, error) {
	if f.Format == parquet {
		fields, err := s.fields(ctx)
		schema := &table.Schema{Fields: fields}
		return &parquetLayout{spreader: newSpreader(fields), held: table.NewRows(schema), group: table.NewRows(schema), previous: table.NewRows(schema), encoder: extent.NewEncoders()}, err
	}
	t := &textLayout{settings: f}
	if f.Format == jsonLines {
		t.printer = output.New(jsonLines, &t.held, 0)
		return t, nil
	}
	t.csv = output.NewCSV(&t.held)
	if t.printer, t.csv.Verbatim = t.csv, f.Verbatim; f.Format == tsv {
		t.csv.Separator = '\t'
	}
	return t, nil
}

type textLayout struct {
	settings Files
	printer  output.Printer
	// csv is the printer until it has given its header.
	csv    *output.CSV
	header []byte
	held   bytes.Buffer

	out        io.Writer
	compressor io.WriteCloser
}

func (t *textLayout) take(result value.Value) (int64, error) {
	if t.csv != nil {
		if err := cmp.Or(t.csv.Header(result), t.csv.Close()); err != nil {
			return 0, err
		}
		if t.csv = nil; t.settings.Headers != noHeaders {
			t.header = bytes.Clone(t.held.Bytes())
		}
	}
	t.held.Reset()
	err := cmp.Or(t.printer.Print(result), t.printer.Close())
	return int64(t.held.Len()), err
}

func (t *textLayout) open(to io.Writer) (size int64, err error) {
	switch t.out = to; t.settings.Compression {
	case gzipped:
		t.compressor = gzip.NewWriter(to)
		t.out = t.compressor
	case zstandard:
		if t.compressor, err = zstd.NewWriter(to, zstd.WithEncoderConcurrency(1)); err != nil {
			return 0, err
		}
		t.out = t.compressor
	}
	n, err := t.out.Write(t.header)
	if t.settings.Headers == firstHeader {
		t.header = nil
	}
	return int64(n), err
}

func (t *textLayout) write() error {
	_, err := t.out.Write(t.held.Bytes())
	return err
}

func (t *textLayout) close() error {
	if t.compressor == nil {
		return nil
	}
	return t.compressor.Close()
}

type parquetLayout struct {
	*spreader
	fitting table.Fitting
	// held has one row, and group those of the next row group.
	held, group         *table.Rows
	heldSize, groupSize int
	file                *extent.File

	// The row group before is encoded in the background, which owns the other fields meanwhile.
	background errgroup.Group
	previous   *table.Rows
	encoder    extent.Encoders
	encoded    *extent.RowGroup
}

const rowGroupBytes = 16 << 20

func (p *parquetLayout) take(result value.Value) (int64, error) {
	cells, err := p.spread(result)
	p.held.Truncate(0)
	for i, v := range cells {
		if err := p.fitting.Append(&p.held.Columns[i], v); err != nil {
			return 0, fmt.Errorf("column %s is %s, and the value %s %w", p.names[i], p.held.Columns[i].Type, v.Preview(), err)
		}
	}
	p.heldSize = p.held.Size()
	return int64(p.heldSize), err
}

func (p *parquetLayout) open(to io.Writer) (int64, error) {
	p.file = extent.NewFile(to)
	return 0, nil
}

func (p *parquetLayout) write() error {
	p.group.AppendRange(p.held, 0, 1)
	if p.groupSize += p.heldSize; p.groupSize < rowGroupBytes {
		return nil
	}
	return p.writeGroup()
}

// writeGroup starts to encode the rows so far, once the group before is in the file.
func (p *parquetLayout) writeGroup() error {
	if err := p.appendEncoded(); err != nil || p.group.Len() == 0 {
		return err
	}
	p.previous.Truncate(0)
	p.group, p.previous, p.groupSize = p.previous, p.group, 0
	p.background.Go(func() (err error) {
		p.encoded, err = p.encoder.Encode(p.previous, table.NewRows(new(table.Schema)))
		return err
	})
	return nil
}

func (p *parquetLayout) appendEncoded() error {
	if err := p.background.Wait(); err != nil || p.encoded == nil {
		return err
	}
	defer func() { p.encoded = nil }()
	return p.file.Append(p.encoded)
}

func (p *parquetLayout) close() error {
	err := cmp.Or(p.writeGroup(), p.appendEncoded())
	if err == nil {
		_, err = p.file.Finish()
	}
	return err
}
