package duckdb

import (
	"net/http"
	"strings"
	"testing"

	"streamer/internal/store"
)

func TestRelayServesOnlyExtentsUnderItsRoot(t *testing.T) {
	folder := t.TempDir()
	lake := store.NewDisk(store.Folder(folder + "/lake"))
	for _, key := range []string{"a/k=é%2F/1.parquet", "journal.json", "../outside.parquet"} {
		if err := lake.Put(t.Context(), key, []byte("content")); err != nil {
			t.Fatal(err)
		}
	}
	root, stop, err := Relay(t.Context(), lake)
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	for address, want := range map[string]int{
		root + "/a/k=%C3%A9%2F/1.parquet":                                http.StatusOK,
		root[:strings.LastIndex(root, "/")] + "/a/k=%C3%A9%2F/1.parquet": http.StatusNotFound,
		root + "/journal.json":                                           http.StatusNotFound,
		root + "/../outside.parquet":                                     http.StatusNotFound,
	} {
		response, err := http.Get(address)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s gave %s", address, response.Status)
		}
	}
}
