package consumer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"streamer/internal/store"
)

// File is something to read records from.
type File struct {
	// Name is what rows and failures say of it. It holds no secret.
	Name string
	Open func(context.Context) (*Content, error)
}

// Content is an open File.
type Content struct {
	io.Reader
	io.Closer
	// At is set if the content can be read in any order.
	At io.ReaderAt
	// Size is negative if it is not known.
	Size int64
	// Place is the same for a file however it was named. Version is the same there whenever the content
	// is, and else differs; it is empty for what cannot be read again.
	Place, Version string
}

// Stream returns a File for what can be read only once.
func Stream(name string, r io.Reader) File {
	return File{name, func(context.Context) (*Content, error) {
		return &Content{Reader: r, Closer: io.NopCloser(r), Size: -1}, nil
	}}
}

// LocalFile returns the File at a path.
func LocalFile(path string) File {
	return File{path, func(context.Context) (*Content, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, &StopError{err}
		}
		content := &Content{Reader: file, Closer: file, Size: -1}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			content.Place, _ = filepath.Abs(path)
			content.At, content.Size, content.Version = file, info.Size(), version(info.Size(), info.ModTime())
		}
		return content, nil
	}}
}

func version(size int64, modified time.Time) string {
	return fmt.Sprintf("%d-%d", size, modified.UnixNano())
}

// PublicName returns an address without the parts that may hold a secret.
func PublicName(address *url.URL) string {
	public := *address
	if public.RawQuery = ""; public.Scheme == "http" || public.Scheme == "https" {
		public.User = nil
	}
	return public.String()
}

var downloads = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ResponseHeaderTimeout: time.Minute, DisableCompression: true}}

// WebFile returns the File at an http or https address.
func WebFile(address *url.URL) File {
	name := PublicName(address)
	return File{name, func(ctx context.Context) (*Content, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
		if err != nil {
			return nil, &StopError{err}
		}
		response, err := downloads.Do(request)
		if failed, ok := errors.AsType[*url.Error](err); ok {
			return nil, fmt.Errorf("%s: %w", name, failed.Err)
		} else if err != nil {
			return nil, err
		}
		if status := response.StatusCode; status != http.StatusOK {
			response.Body.Close()
			if err = fmt.Errorf("%s: the server answered %s", name, response.Status); status < 500 && status != http.StatusTooManyRequests {
				err = &StopError{err}
			}
			return nil, err
		}
		content := &Content{Reader: response.Body, Closer: response.Body, Size: response.ContentLength}
		if validator := cmp.Or(response.Header.Get("ETag"), response.Header.Get("Last-Modified")); validator != "" {
			// A signature differs from one run to the next; any other query says which file it is.
			content.Place, content.Version = address.String(), fmt.Sprint(validator, " ", response.ContentLength)
			if query := address.Query(); query.Has("sig") || query.Has("X-Amz-Signature") || query.Has("X-Goog-Signature") {
				content.Place = name
			}
		}
		return content, nil
	}}
}

var errChanged = errors.New("the file changed while it was being read")

// StoredFile returns the File under a key. Reading it fails once it has been replaced, so no record mixes two versions.
func StoredFile(s store.Store, key, name string) File {
	return File{name, func(ctx context.Context) (*Content, error) {
		const readAtOnce = 8 << 20
		file, err := s.Open(ctx, key)
		if errors.Is(err, store.ErrNotFound) {
			return nil, stopf("%s: %w", name, store.ErrNotFound)
		} else if err != nil {
			return nil, err
		}
		opened := version(file.Size(), file.Modified())
		at := readerAtFunc(func(p []byte, offset int64) (int, error) {
			n, err := file.ReadAt(p, offset)
			again, openErr := s.Open(ctx, key)
			if errors.Is(openErr, store.ErrNotFound) { // what was read came from the old file, or failed
				return n, err
			} else if openErr != nil {
				return 0, openErr
			}
			defer again.Close()
			if version(again.Size(), again.Modified()) != opened {
				return 0, errChanged
			}
			return n, err
		})
		inOrder := bufio.NewReaderSize(io.NewSectionReader(at, 0, file.Size()), int(min(file.Size(), readAtOnce)))
		return &Content{Reader: inOrder, Closer: file, At: at, Size: file.Size(), Place: name, Version: opened}, nil
	}}
}

type readerAtFunc func([]byte, int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
