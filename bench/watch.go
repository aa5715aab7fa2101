package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// published is a data file, and when it was first seen both in its table's folder and in the Delta log.
type published struct {
	path string
	at   time.Time
}

// watcher follows the Delta logs of the shop's tables, as an outside reader would.
// It links each file into a folder of its own, because compaction may take it away before it is read.
type watcher struct {
	lake, links string
	versions    map[string]int
	files       map[string][]published
	events      int
	lastCommit  time.Time
}

// follow polls until the given number of events is there and the logs are quiet.
func (w *watcher) follow(events int) error {
	if err := errors.Join(os.RemoveAll(w.links), os.Mkdir(w.links, 0o777)); err != nil {
		return err
	}
	for w.lastCommit = time.Now(); w.events < events || time.Since(w.lastCommit) < settling; time.Sleep(5 * time.Millisecond) {
		if time.Since(w.lastCommit) > time.Minute {
			return fmt.Errorf("only %d of %d events were published", w.events, events)
		}
		for _, table := range shopTables {
			if err := w.readNextCommit(table); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) readNextCommit(table string) error {
	commit, err := os.ReadFile(filepath.Join(w.lake, table, "_delta_log", fmt.Sprintf("%020d.json", w.versions[table])))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	w.versions[table]++
	w.lastCommit = time.Now()
	for line := range bytes.Lines(commit) {
		var action struct{ Add addition }
		if err := json.Unmarshal(line, &action); err != nil {
			return err
		}
		if action.Add.DataChange {
			if err := w.keep(table, action.Add); err != nil {
				return err
			}
		}
	}
	return nil
}

type addition struct {
	Path, Stats string
	DataChange  bool
}

func (w *watcher) keep(table string, file addition) error {
	var stats struct{ NumRecords int }
	link := filepath.Join(w.links, fmt.Sprint(table, "-", len(w.files[table])))
	if err := errors.Join(os.Link(filepath.Join(w.lake, table, file.Path), link), json.Unmarshal([]byte(file.Stats), &stats)); err != nil {
		return err
	}
	w.files[table] = append(w.files[table], published{link, time.Now()})
	if table == "events" {
		w.events += stats.NumRecords
	}
	return nil
}
