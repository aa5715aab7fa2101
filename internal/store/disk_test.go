package store_test

import (
	"path/filepath"
	"testing"

	"streamer/internal/store"
	"streamer/internal/store/storetest"
)

func TestDisk(t *testing.T) {
	storetest.Run(t, store.NewDisk(store.Folder(filepath.Join(t.TempDir(), "not", "there"))))
}
