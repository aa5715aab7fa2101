package simulation

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/store"
	"streamer/internal/table"
	"streamer/policies"
	"streamer/sink"
	"streamer/sink/extent"
)

var (
	schedules = flag.Int("schedules", 1000, "how many schedules to run")
	firstSeed = flag.Uint64("seed", 0, "the first schedule's seed")
)

func compile(t *testing.T, text string) *policies.Plan {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := policies.Compile(c)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// simulate runs three writers to the end of the input, and returns what went wrong.
func simulate(t *testing.T, plan *policies.Plan, seed uint64, broken sabotage) (faults [faultKinds]int, err error) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		w := newWorld(seed, plan, 12)
		w.sabotage = broken
		for range 3 {
			w.background.Go(w.runWriter)
		}
		w.background.Wait()
		w.losePower()
		w.cutPower()
		if w.acknowledged != [partitions]int{recordsEach, recordsEach} {
			w.violate(fmt.Errorf("only %v was acknowledged", w.acknowledged))
		}
		faults, err = w.faults, errors.Join(append(w.violations, checkWhole(store.NewDisk(w.disk)))...)
	})
	return faults, err
}

// idsInFolder reads a table as a glob does, knowing nothing of the journal.
func idsInFolder(s store.Store, name string) (ids []int64, err error) {
	files, _ := s.List(context.Background(), name+"/data")
	column := table.Field{Name: "id", Type: table.Type{Kind: table.Long}}
	if name == table.Failures {
		column = table.Field{Name: "payload", Type: table.Type{Kind: table.Binary}}
	}
	for _, f := range files {
		data, _ := s.Get(context.Background(), f.Key)
		err = errors.Join(err, extent.Read(bytes.NewReader(data), f.Size, &table.Schema{Fields: []table.Field{column}}, nil, func(rows *table.Rows) error {
			ids = append(ids, rows.Columns[0].Ints...)
			for row := range rows.Columns[0].Ends {
				var id int64
				_, _ = fmt.Sscanf(rows.Columns[0].Bytes(row), `{"id":%d}`, &id)
				ids = append(ids, id)
			}
			return nil
		}))
	}
	slices.Sort(ids)
	return ids, err
}

// checkDurable requires, at any moment, that what is acknowledged is published, and that what is published is committed.
func checkDurable(s store.Store, acknowledged [partitions]int) error {
	j, err := journal.Open(context.Background(), s)
	if err != nil {
		return err
	}
	committed := positions(j.State())
	ids, err := idsInFolder(s, "all")
	for id := range int64(partitions * recordsEach) {
		p, offset := id/recordsEach, int(id%recordsEach)
		if _, published := slices.BinarySearch(ids, id); published && offset >= committed[p] {
			return fmt.Errorf("record %d is published but not committed", id)
		} else if !published && offset < acknowledged[p] {
			return fmt.Errorf("record %d is acknowledged but not published", id)
		}
	}
	return err
}

// checkWhole requires each record once in every table, and that the tables agree at every cursor.
func checkWhole(s store.Store) error {
	ctx := context.Background()
	lake, err := sink.Open(ctx, s, zap.NewNop())
	if err != nil {
		return err
	}
	want := map[string][]int64{}
	for id := range int64(partitions * recordsEach) {
		derived := "by_half"
		if id%5 == 0 {
			derived = table.Failures
		}
		want["all"], want[derived] = append(want["all"], id), append(want[derived], id)
	}
	for name := range want {
		if got, err := idsInFolder(s, name); err != nil || !slices.Equal(got, want[name]) {
			return errors.Join(fmt.Errorf("table %s holds %v", name, got), err)
		}
	}
	balance := map[int64]int64{}
	for name, t := range lake.Journal.State().Tables {
		for e, err := range t.Each(ctx, s, t.All()) {
			if err != nil {
				return err
			} else if balance[e.Cursor] += e.Rows; name == "all" {
				balance[e.Cursor] -= 2 * e.Rows
			}
		}
	}
	for cursor, difference := range balance {
		if difference != 0 {
			return fmt.Errorf("the tables disagree at cursor %d", cursor)
		}
	}
	verification := ops.Verification{Lake: lake}
	if err := verification.Run(ctx); err != nil || len(verification.Findings) > 0 {
		return errors.Join(fmt.Errorf("verify found %v", verification.Findings), err)
	}
	return nil
}

func TestExactlyOnceUnderAnyFault(t *testing.T) {
	plan := compile(t, configText)
	if testing.Short() {
		*schedules /= 5
	}
	var total [faultKinds]int
	for seed := *firstSeed; seed < *firstSeed+uint64(*schedules); seed++ {
		faults, err := simulate(t, plan, seed, sabotage{})
		if err != nil {
			t.Fatalf("-seed %d: %v", seed, err)
		}
		for kind, count := range faults {
			total[kind] += count
		}
	}
	t.Logf("pauses, refusals, lost replies, crashes before and after, losses of power: %v", total)
	if slices.Min(total[:]) < *schedules/2 {
		t.Error("too few faults were injected")
	}
}

type (
	overwritingLinks struct{ store.FileSystem }
	unsyncedFolders  struct{ store.FileSystem }
	unsyncedFiles    struct{ store.FileSystem }
	unsyncedFile     struct{ store.File }
	unreadTokens     struct{ store.Store }
)

func (f overwritingLinks) Link(from, to string) error { return f.Rename(from, to) }

func (f unsyncedFolders) SyncFolder(name string) error {
	if name == journal.Folder {
		return nil
	}
	return f.FileSystem.SyncFolder(name)
}

func (f unsyncedFiles) Create(name string) (store.File, error) {
	file, err := f.FileSystem.Create(name)
	if strings.HasSuffix(name, ".staged") {
		file = unsyncedFile{file}
	}
	return file, err
}

func (unsyncedFile) Sync() error { return nil }

// Get hides whose an entry is, so that a writer takes its own for a rival's.
func (s unreadTokens) Get(ctx context.Context, key string) ([]byte, error) {
	data, err := s.Store.Get(ctx, key)
	if strings.HasPrefix(key, journal.Folder) && key != journal.EntryKey(1) {
		data = bytes.Replace(data, []byte(`"token":"`), []byte(`"token":"not-`), 1)
	}
	return data, err
}

func TestBrokenProtocolsAreCaught(t *testing.T) {
	plan := compile(t, configText)
	for name, broken := range map[string]sabotage{
		"put-if-absent overwrites":    {fileSystem: func(f store.FileSystem) store.FileSystem { return overwritingLinks{f} }},
		"the journal is not synced":   {fileSystem: func(f store.FileSystem) store.FileSystem { return unsyncedFolders{f} }},
		"staged files are not synced": {fileSystem: func(f store.FileSystem) store.FileSystem { return unsyncedFiles{f} }},
		"a lost reply is not checked": {store: func(s store.Store) store.Store { return unreadTokens{s} }},
		"marks are not conditions": {chunk: func(c consumer.Chunk, state *journal.State) consumer.Chunk {
			c.Progress.From = state.Marks[c.Progress.Key]
			return c
		}},
		"a sweep does not void first": {sweep: func(ctx context.Context, lake *sink.Lake) {
			files, _ := lake.Store.List(ctx, store.Scratch)
			for _, f := range files {
				_ = lake.Store.Delete(ctx, f.Key)
			}
		}},
	} {
		var caught error
		started := time.Now()
		for seed := uint64(0); seed < 200 && caught == nil; seed++ {
			_, caught = simulate(t, plan, seed, broken)
		}
		if caught == nil {
			t.Errorf("%s: not caught", name)
		} else {
			t.Logf("%s: caught in %s: %.80s", name, time.Since(started).Round(time.Millisecond), caught)
		}
	}
}
