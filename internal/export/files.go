package export

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/store"
	"streamer/internal/value"
)

// Files is the settings for a folder or a bucket. Each may be zero.
type Files struct {
	// Format is csv, which is the default, tsv, json or parquet.
	Format string
	// Compression is gzip or zstd.
	Compression string
	// Headers says which CSV files start with one: all, which is the default, first or none.
	Headers string
	// Prefix starts each file's name. The default is the table's name.
	Prefix string
	// SizeLimit bounds a file of several rows, before compression.
	SizeLimit config.Size
	// Verbatim leaves CSV text as it is, even if a spreadsheet would run it as a formula.
	Verbatim bool
}

// DefaultSizeLimit is what a zero Files.SizeLimit means.
const DefaultSizeLimit config.Size = 100 << 20

const (
	csv, tsv, jsonLines, parquet       = "csv", "tsv", "json", "parquet"
	gzipped, zstandard                 = "gzip", "zstd"
	allHeaders, firstHeader, noHeaders = "all", "first", "none"
)

var extensions = map[string]string{"": ".csv", csv: ".csv", tsv: ".tsv", jsonLines: ".jsonl", parquet: ".parquet"}

func (f Files) extension() string {
	return extensions[f.Format] + map[string]string{gzipped: ".gz", zstandard: ".zst"}[f.Compression]
}

func oneOf(flag, given string, valid ...string) error {
	if given == "" || slices.Contains(valid, given) {
		return nil
	}
	return config.Errorf("--%s: unknown value %q; %s", flag, given, config.Suggest(given, valid))
}

func (f Files) check() error {
	switch {
	case f.Format == parquet && f.Compression != "":
		return config.Errorf("Parquet is always compressed inside, with zstd; leave --compress out")
	case (f.Format == parquet || f.Format == jsonLines) && (f.Headers != "" || f.Verbatim):
		return config.Errorf("--headers and --verbatim are for csv and tsv")
	case f.Prefix != "" && !validName.MatchString(f.Prefix):
		return config.Errorf("--prefix takes up to 128 letters, digits and _ - . : = +; a folder belongs in --to")
	}
	return cmp.Or(oneOf("format", f.Format, csv, tsv, jsonLines, parquet), oneOf("compress", f.Compression, gzipped, zstandard),
		oneOf("headers", f.Headers, allHeaders, firstHeader, noHeaders))
}

// File is a file that an export wrote.
type File struct {
	Name        string
	Rows, Bytes int64
}

// fileRun writes one run's files where readers do not look.
type fileRun struct {
	store store.Store
	// stem has what its staged files have in common.
	stem stagedFile
	// prefix and extension go around a file's number.
	prefix, extension string
	limit             int64
	layout            layout

	files []File
	// writer is that of the last file, while it is open, and size that file's before compression.
	writer store.Writer
	buffer *bufio.Writer
	size   int64
}

func (e *Export) newFileRun(to store.Store, export string, after int64) *fileRun {
	r := &fileRun{
		store: to, stem: stagedFile{export: export, after: after, run: strings.ToLower(rand.Text()[:12])},
		// Many readers pass over a name that starts with _.
		prefix:    cmp.Or(e.Files.Prefix, strings.TrimPrefix(e.Query.Table, "_")),
		extension: e.Files.extension(), limit: int64(cmp.Or(e.Files.SizeLimit, DefaultSizeLimit)),
	}
	if r.buffer = bufio.NewWriterSize(r, 256<<10); !e.Replace {
		r.prefix += time.Now().UTC().Format("-20060102T150405Z-") + r.stem.run
	}
	return r
}

// name counts from 0.
func (r *fileRun) name(number int) string {
	return fmt.Sprintf("%s-%05d%s", r.prefix, number+1, r.extension)
}

func (r *fileRun) stagedKey(name string) string {
	staged := r.stem
	staged.name = name
	return staged.key()
}

// stage writes all the results durably, or leaves nothing.
func (r *fileRun) stage(ctx context.Context, settings Files, s *selection) (result Result, err error) {
	if r.layout, err = settings.layout(ctx, s); err != nil {
		return result, err
	}
	result = Result{After: s.After, Cursor: s.At}
	err = s.each(ctx, func(v value.Value) error {
		result.Rows++
		return r.add(ctx, v)
	})
	if err == nil {
		err = r.finishFile()
	}
	if result.Files = r.files; err != nil {
		r.discard(ctx)
		return Result{}, err
	}
	return result, nil
}

func (r *fileRun) add(ctx context.Context, result value.Value) error {
	size, err := r.layout.take(result)
	if err == nil && (r.writer == nil || r.size+size > r.limit) {
		err = r.nextFile(ctx)
	}
	if err != nil {
		return err
	}
	r.size += size
	r.files[len(r.files)-1].Rows++
	return r.layout.write()
}

func (r *fileRun) nextFile(ctx context.Context) (err error) {
	if err = r.finishFile(); err != nil {
		return err
	}
	name := r.name(len(r.files))
	if r.writer, err = r.store.Create(ctx, r.stagedKey(name)); err != nil {
		return err
	}
	r.files = append(r.files, File{Name: name})
	r.size, err = r.layout.open(r.buffer)
	return err
}

// Write adds to the open file.
func (r *fileRun) Write(p []byte) (int, error) {
	r.files[len(r.files)-1].Bytes += int64(len(p))
	return r.writer.Write(p)
}

func (r *fileRun) finishFile() error {
	writer := r.writer
	if writer == nil {
		return nil
	} else if err := cmp.Or(r.layout.close(), r.buffer.Flush()); err != nil {
		return err
	}
	r.writer = nil
	return writer.Finish()
}

// discard tries to delete what was staged. A later run sweeps what is left.
func (r *fileRun) discard(ctx context.Context) {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if r.writer != nil {
		r.writer.Abandon()
	}
	for _, f := range r.files {
		_ = r.store.Delete(ctx, r.stagedKey(f.Name))
	}
}
