package duckdb

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"streamer/internal/store"
)

// Relay serves a store's extents on loopback, under a path that cannot be guessed, and returns that root.
// DuckDB then reads any bucket that streamer can, and is given no credentials.
func Relay(ctx context.Context, s store.Store) (root string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	secret := "/" + rand.Text()
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, isOurs := strings.CutPrefix(unescapeBeyondASCII(r.RequestURI), secret+"/")
		if !isOurs || !strings.HasSuffix(key, ".parquet") || !fs.ValidPath(key) {
			http.NotFound(w, r)
			return
		}
		file, err := s.Open(r.Context(), key)
		if errors.Is(err, store.ErrNotFound) {
			http.NotFound(w, r)
			return
		} else if err != nil {
			http.Error(w, "the store failed", http.StatusBadGateway)
			return
		}
		defer file.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(largeReads{w}, r, "", file.Modified(), io.NewSectionReader(file, 0, file.Size()))
	})}
	go func() { _ = server.Serve(listener) }() // it ends with stop
	return "http://" + listener.Addr().String() + secret, func() { _ = server.Close() }, nil
}

var escapeBeyondASCII = regexp.MustCompile(`%[89a-fA-F][0-9a-fA-F]`)

// unescapeBeyondASCII undoes what a client adds. The other escapes are in the very name of a partition's folder.
func unescapeBeyondASCII(path string) string {
	return escapeBeyondASCII.ReplaceAllStringFunc(path, func(escape string) string {
		text, _ := url.PathUnescape(escape)
		return text
	})
}

// largeReads copies a range in large parts, because each read is a request to the bucket.
type largeReads struct{ http.ResponseWriter }

func (w largeReads) ReadFrom(from io.Reader) (int64, error) {
	size := int64(4 << 20)
	if limited, ok := from.(*io.LimitedReader); ok {
		size = max(min(size, limited.N), 1)
	}
	return io.CopyBuffer(struct{ io.Writer }{w.ResponseWriter}, from, make([]byte, size))
}
