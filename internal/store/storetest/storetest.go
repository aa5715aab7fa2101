// Package storetest is the one suite that every store.Store must pass.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"streamer/internal/store"
)

// Run tests an empty store.
func Run(t *testing.T, s store.Store) {
	t.Helper()
	t.Run("missing files", func(t *testing.T) { missingFiles(t, s) })
	t.Run("one of many racing puts wins", func(t *testing.T) { racingPuts(t, s) })
	t.Run("create, move and read", func(t *testing.T) { createMoveAndRead(t, s) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func missingFiles(t *testing.T, s store.Store) {
	ctx := t.Context()
	_, getErr := s.Get(ctx, "no/file")
	for _, err := range []error{getErr, store.Exists(ctx, s, "no/file"), s.Move(ctx, []store.Move{{From: "no/file", To: "nor/this"}})} {
		if !errors.Is(err, store.ErrNotFound) {
			t.Errorf("got %v, want not found", err)
		}
	}
	files, err := s.List(ctx, "no")
	if must(t, errors.Join(err, s.Delete(ctx, "no/file"))); len(files) > 0 {
		t.Errorf("listed %v", files)
	}
}

func racingPuts(t *testing.T, s store.Store) {
	ctx := t.Context()
	must(t, errors.Join(store.CheckConditionalWrites(ctx, s), store.CheckConditionalWrites(ctx, s)))
	for round := range 10 {
		key := fmt.Sprint("race/", round)
		var winners, winner atomic.Int32
		var racers sync.WaitGroup
		for racer := range int32(8) {
			racers.Go(func() {
				if err := s.PutIfAbsent(ctx, key, []byte{byte(racer)}); err == nil {
					winners.Add(1)
					winner.Store(racer)
				} else if !errors.Is(err, store.ErrExists) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		if data, err := s.Get(ctx, key); err != nil || winners.Load() != 1 || !bytes.Equal(data, []byte{byte(winner.Load())}) {
			t.Fatalf("%d winners, the last %d; read %v, %v", winners.Load(), winner.Load(), data, err)
		}
	}
	must(t, errors.Join(s.Put(ctx, "race/0", nil), s.Settle(ctx, "race")))
	if data, err := s.Get(ctx, "race/0"); err != nil || len(data) > 0 {
		t.Errorf("Put left %v, %v", data, err)
	}
}

func createMoveAndRead(t *testing.T, s store.Store) {
	ctx := t.Context()
	for i, size := range []int{100, 20 << 20} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		move := []store.Move{{From: fmt.Sprintf("%s/%d", store.Scratch, i), To: fmt.Sprintf("table%d/data/k=50%%25%%20é+/f.parquet", i)}}
		w, err := s.Create(ctx, move[0].From)
		must(t, err)
		for part := range slices.Chunk(content, 100_000) {
			_, err := w.Write(part)
			must(t, err)
		}
		must(t, errors.Join(w.Finish(), s.Move(ctx, move), s.Move(ctx, move)))
		if err := store.Exists(ctx, s, move[0].From); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("the staged file is still there: %v", err)
		}
		files, err := s.List(ctx, fmt.Sprint("table", i))
		if must(t, err); len(files) != 1 || files[0].Key != move[0].To || files[0].Size != int64(size) || files[0].Modified.IsZero() {
			t.Errorf("listed %v", files)
		}
		r, err := s.Open(ctx, move[0].To)
		must(t, err)
		if !r.Modified().Equal(files[0].Modified) {
			t.Errorf("modified at %v, and listed with %v", r.Modified(), files[0].Modified)
		}
		tail, err := io.ReadAll(io.NewSectionReader(r, r.Size()-60, 1000))
		if must(t, errors.Join(err, r.Close(), s.Delete(ctx, move[0].To))); !bytes.Equal(tail, content[size-60:]) {
			t.Errorf("read %x", tail)
		}
		if err := store.Exists(ctx, s, move[0].To); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("the deleted file is still there: %v", err)
		}
	}
}
