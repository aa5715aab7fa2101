package cloud

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"gocloud.dev/blob"

	"streamer/internal/store"
)

// reader reads ranges of an object, and a small object whole.
type reader struct {
	ctx      context.Context //nolint:containedctx // ReadAt takes none
	objects  objects
	key      string
	size     int64
	modified time.Time
	whole    *bytes.Reader
}

func (r *reader) Size() int64 { return r.size }

// Modified is in whole seconds, which is all that some servers give for one object.
func (r *reader) Modified() time.Time { return r.modified.Truncate(time.Second) }
func (r *reader) Close() error        { return nil }

func (r *reader) ReadAt(p []byte, offset int64) (int, error) {
	const worthOneRequest = 8 << 20
	if r.size > worthOneRequest {
		return r.readRange(p, offset)
	}
	if r.whole == nil {
		data := make([]byte, r.size)
		if _, err := r.readRange(data, 0); err != nil {
			return 0, err
		}
		r.whole = bytes.NewReader(data)
	}
	return r.whole.ReadAt(p, offset)
}

func (r *reader) readRange(p []byte, offset int64) (int, error) {
	length := min(int64(len(p)), r.size-offset)
	if length <= 0 {
		return 0, io.EOF
	}
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	body, err := r.objects.read(ctx, r.key, offset, length)
	if err != nil {
		return 0, translate(err)
	}
	defer body.Close()
	n, err := io.ReadFull(body, p[:length])
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// Create implements store.Store.
func (b *Bucket) Create(ctx context.Context, key string) (store.Writer, error) {
	return &writer{ctx: ctx, bucket: b, key: key}, nil
}

// writer gathers an object and uploads it at the end. An upload that stayed open
// as long as its batch would hold several parts in memory, for each table.
type writer struct {
	ctx    context.Context //nolint:containedctx // Finish takes none
	bucket *Bucket
	key    string
	size   int64
	small  bytes.Buffer
	// large is a temporary file that has no name, and so goes when the process does.
	large *os.File
}

func (w *writer) Write(p []byte) (n int, err error) {
	const keptInMemory = 256 << 10
	if w.size += int64(len(p)); w.size <= keptInMemory {
		return w.small.Write(p)
	}
	if w.large == nil {
		if w.large, err = os.CreateTemp("", "streamer-"); err != nil {
			return 0, fmt.Errorf("%w; set TMPDIR to a folder with room for one batch", err)
		}
		_, err = w.small.WriteTo(w.large)
		if err := errors.Join(err, os.Remove(w.large.Name())); err != nil {
			return 0, err
		}
	}
	return w.large.Write(p)
}

func (w *writer) Finish() error {
	defer w.Abandon()
	var content io.ReaderAt = bytes.NewReader(w.small.Bytes())
	if w.large != nil {
		content = w.large
	}
	return w.bucket.upload(w.ctx, w.key, io.NewSectionReader(content, 0, w.size), w.size, blob.WriterOptions{})
}

func (w *writer) Abandon() {
	if w.large != nil {
		_ = w.large.Close()
	}
}
