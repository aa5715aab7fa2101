package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"streamer/internal/store"
	"streamer/internal/table"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// observed counts reads, and can lose the reply to a put.
type observed struct {
	store.Store
	reads     atomic.Int64
	loseReply error
}

func (o *observed) Get(ctx context.Context, key string) ([]byte, error) {
	o.reads.Add(1)
	return o.Store.Get(ctx, key)
}

func (o *observed) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	return errors.Join(o.Store.PutIfAbsent(ctx, key, data), o.loseReply)
}

func newStore(t *testing.T) *observed {
	return &observed{Store: store.NewDisk(store.Folder(t.TempDir()))}
}

func move(key, from, to string) *Change {
	return &Change{Token: NewToken(), Marks: []Mark{{key, from, to}}}
}

func TestConflictRule(t *testing.T) {
	ctx, s := t.Context(), newStore(t)
	a, b := must(Open(ctx, s)), must(Open(ctx, s))
	must(b.Commit(ctx, move("p0", "", "15")))
	if _, err := a.Commit(ctx, move("p0", "", "10")); !errors.Is(err, ErrVoid) {
		t.Errorf("a stale change gave %v", err)
	}
	must(b.Commit(ctx, move("p0", "15", "20")))
	if state := must(a.Commit(ctx, move("p1", "", "5"))); state.Cursor != 3 || fmt.Sprint(state.Marks) != "map[p0:20 p1:5]" {
		t.Errorf("an unrelated change gave %+v", state)
	}
}

func TestOwnEntryIsRecognisedAfterALostReply(t *testing.T) {
	for _, reply := range []error{store.ErrExists, context.DeadlineExceeded} {
		s := newStore(t)
		s.loseReply = reply
		if state, err := must(Open(t.Context(), s)).Commit(t.Context(), &Change{Token: NewToken()}); err != nil || state.Cursor != 1 {
			t.Errorf("%v: got %+v, %v", reply, state, err)
		}
	}
}

func TestSnapshotsKeepStartUpFlat(t *testing.T) {
	const entries = 700
	ctx, s := t.Context(), newStore(t)
	writers := []*Journal{must(Open(ctx, s)), must(Open(ctx, s))}
	must(writers[0].Commit(ctx, &Change{Token: NewToken(), Schemas: []*table.Schema{{Name: "t"}}}))
	must(writers[1].Refresh(ctx))
	for cursor := int64(2); cursor <= entries; cursor++ {
		j := writers[cursor/7%2]
		state := must(j.Commit(ctx, &Change{Token: NewToken(), Add: []Extent{{ID: fmt.Sprint(cursor), Table: "t", Rows: cursor}}}))
		if err := j.Snapshot(ctx, state); err != nil {
			t.Fatal(err)
		}
	}
	s.reads.Store(0)
	fresh := must(Open(ctx, s))
	if reads := s.reads.Load(); reads > 2*snapshotEntries+readAheadMost || !fresh.State().Equal(must(Replay(ctx, s, entries))) {
		t.Errorf("start-up took %d reads, and gave %+v", reads, fresh.State())
	}
	for _, j := range append(writers, fresh) {
		held := must(j.Refresh(ctx)).Tables["t"]
		for _, r := range []Range{{After: 1, UpTo: entries}, {After: 150, UpTo: 450, NewestFirst: true}, {After: entries - 1, UpTo: entries}} {
			var got, want []int64
			for e, err := range held.Each(ctx, s, r) {
				got = append(got, must(e, err).Rows)
			}
			for cursor := r.After + 1; cursor <= r.UpTo; cursor++ {
				want = append(want, cursor)
			}
			if r.NewestFirst {
				slices.Reverse(want)
			}
			if !slices.Equal(got, want) || len(held.Recent) > 2*snapshotEntries {
				t.Errorf("%+v gave %v, with %d in memory", r, got, len(held.Recent))
			}
		}
	}
}

func TestUnreadableJournalsAreRefused(t *testing.T) {
	for want, files := range map[string]map[int64]string{
		"has format version 2, and this streamer reads up to 1; upgrade": {1: `{"format":2,"marks":"another shape"}`},
		"is damaged":        {1: `{"format":1,"tok`},
		"1.json is missing": {2: `{"format":1}`},
		"does not follow":   {1: `{"format":1,"marks":[{"key":"k","from":"1"}]}`},
	} {
		s := newStore(t)
		for cursor, text := range files {
			if err := s.Put(t.Context(), EntryKey(cursor), []byte(text)); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Open(t.Context(), s); !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
