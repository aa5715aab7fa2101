package peers

import (
	"bytes"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
)

// Holds reports whether a file has some text in its bytes, in a zstd frame anywhere in it, or in a value if it is Parquet.
func Holds(file []byte, text string) bool {
	if bytes.Contains(file, []byte(text)) {
		return true
	}
	pages, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // the option is valid
	defer pages.Close()
	for rest := file; ; rest = rest[1:] {
		at := bytes.Index(rest, []byte("\x28\xb5\x2f\xfd"))
		if at < 0 {
			break
		}
		rest = rest[at:]
		if page, _ := pages.DecodeAll(rest, nil); bytes.Contains(page, []byte(text)) { // it fails only after the frame
			return true
		}
	}
	parsed, err := parquet.OpenFile(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return false
	}
	reader, rows := parquet.NewReader(parsed), make([]parquet.Row, 1)
	for n, _ := reader.ReadRows(rows); n > 0; n, _ = reader.ReadRows(rows) {
		if slices.ContainsFunc(rows[0], func(v parquet.Value) bool { return strings.Contains(v.String(), text) }) {
			return true
		}
	}
	return false
}
