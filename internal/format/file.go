package format

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"streamer/internal/config"
)

const (
	gzipMagic = "\x1f\x8b\x08"
	zstdMagic = "\x28\xb5\x2f\xfd"
	zipMagic  = "PK\x03\x04"
	// largestWindow is zstd's at its highest level. A stream that asks for more is refused.
	largestWindow = 128 << 20
)

// FileOptions says how to read a file.
type FileOptions struct {
	// Format, if empty, follows from Name, and is else JSON.
	Format config.Format
	Name   string
	// Columns is for CSV.
	Columns *Columns
	// KeepArrays leaves a top-level JSON array whole.
	KeepArrays bool
	// At, if set, is the same content, which Parquet and zip then need not copy to a temporary file.
	At *io.SectionReader
	// MaxBytes bounds the content once it is decompressed; zero is no bound.
	MaxBytes int64
}

// ErrFileTooLarge says that a file's content is past FileOptions.MaxBytes.
var ErrFileTooLarge = errors.New("the content is larger than limits.max_record_size once it is decompressed")

// part is a file, or one in an archive.
type part interface {
	// next returns some messages, or io.EOF. It waits for input only when it has none to give.
	next() (Layout, []Message, error)
}

// File cuts a file of any size into messages, which can be decoded in parallel. Compression, and the formats that
// announce themselves (Avro containers, Parquet), are known by the first bytes.
type File struct {
	codec   *Codec
	options FileOptions
	content io.Reader
	part    part
	// archived has the files of a zip archive that are still to come.
	archived []*zip.File
	cleanUp  []func()
	count    int64
	budget   int64
}

// Open returns a File that reads content, which it does not close.
func (c *Codec) Open(content io.Reader, options FileOptions) *File {
	options.Columns = cmp.Or(options.Columns, &Columns{})
	return &File{codec: c, options: options, content: content, budget: options.MaxBytes}
}

// Next returns the next messages, numbered from 0 in Offset, or io.EOF.
func (f *File) Next() (layout Layout, messages []Message, err error) {
	for len(messages) == 0 {
		if f.part == nil {
			if f.part, err = f.nextPart(); err != nil {
				return layout, nil, err
			}
		} else if layout, messages, err = f.part.next(); errors.Is(err, io.EOF) {
			f.part = nil
		} else if err != nil {
			return layout, nil, err
		}
	}
	for i := range messages {
		m := &messages[i]
		if m.Offset, f.count = f.count, f.count+1; m.Line == 0 && !layout.capture {
			m.Line = f.count
		}
		if f.budget -= int64(m.size); f.options.MaxBytes > 0 && f.budget < 0 {
			return layout, nil, ErrFileTooLarge
		}
	}
	return layout, messages, nil
}

// Close frees decompressors and temporary files.
func (f *File) Close() {
	for _, undo := range f.cleanUp {
		undo()
	}
}

func (f *File) nextPart() (part, error) {
	if content := f.content; content != nil {
		f.content = nil
		return f.open(content, f.options.Name, f.options.At, 0)
	}
	if len(f.archived) == 0 {
		return nil, io.EOF
	}
	entry := f.archived[0]
	content, err := entry.Open()
	if f.archived = f.archived[1:]; err != nil {
		return nil, err
	}
	return f.open(content, entry.Name, nil, 1)
}

// open returns nil for an archive, whose files come next.
func (f *File) open(content io.Reader, name string, at *io.SectionReader, layers int) (part, error) {
	format := cmp.Or(f.options.Format, f.codec.Format(), config.FormatOf(name), config.FormatOf(f.options.Name), config.JSON)
	bufferSize := int64(blockSize)
	if at != nil { // a small file's messages must not hold on to a whole block
		bufferSize = min(bufferSize, at.Size()+1<<10)
	}
	r := bufio.NewReaderSize(content, int(bufferSize))
	start, err := r.Peek(4)
	if len(start) == 0 && errors.Is(err, io.EOF) {
		return nil, nil //nolint:nilnil // no part
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	const mostLayers = 2
	switch magic := string(start); {
	case format == config.Raw:
	case layers < mostLayers && strings.HasPrefix(magic, gzipMagic):
		inflated, err := gzip.NewReader(r)
		if err != nil {
			return nil, fmt.Errorf("the gzip data is damaged: %w", err)
		}
		return f.open(decompressed{f, inflated}, name, nil, layers+1)
	case layers < mostLayers && magic == zstdMagic:
		inflated, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow))
		if err != nil {
			return nil, err
		}
		f.cleanUp = append(f.cleanUp, inflated.Close)
		return f.open(decompressed{f, inflated}, name, nil, layers+1)
	case magic == zipMagic && layers == 0:
		return nil, f.openArchive(r, at)
	case magic == avroMagic, format == config.Avro && f.codec.schema == nil && f.codec.registry == nil:
		return f.codec.openAvro(r, format)
	case format == config.Parquet, magic == parquetMagic && format == config.JSON:
		if at, err = f.randomAccess(r, at); err != nil {
			return nil, err
		}
		return f.codec.openParquet(at, at.Size())
	}
	if format == config.Raw || format == config.Avro || format == config.Protobuf {
		return &wholeFile{r, format, f.codec.limits.MaxRecordSize}, nil
	}
	return f.codec.newSplitter(r, format, f.options), nil
}

// decompressed counts against the file's budget, and says what a sudden end means.
type decompressed struct {
	file *File
	io.Reader
}

func (d decompressed) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if d.file.budget -= int64(n); d.file.options.MaxBytes > 0 && d.file.budget < 0 {
		return 0, ErrFileTooLarge
	} else if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the compressed data is damaged or cut short: %w", err)
	}
	return n, err
}

func (f *File) openArchive(r io.Reader, at *io.SectionReader) error {
	at, err := f.randomAccess(r, at)
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(at, at.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // no name becomes a path here
		return fmt.Errorf("the zip archive is damaged: %w", err)
	}
	var total uint64
	for _, entry := range archive.File {
		if total += entry.UncompressedSize64; entry.Name == "[Content_Types].xml" || entry.Name == "mimetype" {
			return errors.New("this is a spreadsheet or another office document; save it as CSV")
		}
	}
	if f.options.MaxBytes > 0 && total > uint64(f.options.MaxBytes) {
		return ErrFileTooLarge
	}
	f.archived = slices.DeleteFunc(archive.File, func(entry *zip.File) bool {
		return strings.HasSuffix(entry.Name, "/") || strings.HasPrefix(path.Base(entry.Name), ".")
	})
	return nil
}

// randomAccess copies a stream to a temporary file that has no name, unless at has it already.
func (f *File) randomAccess(r io.Reader, at *io.SectionReader) (*io.SectionReader, error) {
	if at != nil {
		return at, nil
	}
	file, err := os.CreateTemp("", "streamer-")
	if err != nil {
		return nil, &OutageError{err}
	}
	f.cleanUp = append(f.cleanUp, func() { file.Close() })
	size, err := io.Copy(file, r)
	if _, isDisk := errors.AsType[*os.PathError](err); isDisk {
		err = &OutageError{err}
	}
	return io.NewSectionReader(file, 0, size), errors.Join(err, os.Remove(file.Name()))
}

// wholeFile is a file that is one message.
type wholeFile struct {
	io.Reader
	format  config.Format
	maxSize config.Size
}

func (w *wholeFile) next() (Layout, []Message, error) {
	layout := Layout{Format: w.format}
	if w.Reader == nil {
		return layout, nil, io.EOF
	}
	var content bytes.Buffer
	size, err := content.ReadFrom(io.LimitReader(w.Reader, int64(w.maxSize)+1))
	if w.Reader = nil; size > int64(w.maxSize) {
		return layout, []Message{{Refused: errTooLarge(w.maxSize)}}, err
	}
	return layout, []Message{{Value: content.Bytes()}}, err
}
