package consumer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"streamer/internal/format"
	"streamer/internal/journal"
)

// Files is a Source that reads files once, in order.
//
// The journal keeps each file's position until the last is done, so the same
// command given again after a kill goes on where it stopped.
type Files struct {
	Table   string
	Files   []File
	Reading Reading
	Ledger  Ledger
	// Tags are recorded as ingested once all files are. Unless is one of them; if it already is, nothing is read.
	Tags   []string
	Unless string
	// AllFailed reports whether this command has committed that many messages, and only failures came of them.
	// The tags are then not recorded, so that the command can be corrected.
	AllFailed func(messages int64) bool
	// IfChanged says what to do with a file of which an interrupted run committed another version. Empty stops.
	IfChanged IfChanged
	// Watch, if set, returns a writer to copy a file's bytes to as they are read. size may be negative.
	Watch func(name string, size int64) io.Writer

	// Resumed counts the records that an earlier run had committed.
	Resumed int64
	// Finished says that every file is committed, and Skipped that Unless was found.
	Finished, Skipped bool

	// keys has the key of each file that has been opened; it is empty for one that cannot be read again.
	keys []string
}

// IfChanged is Continue, Restart or empty.
type IfChanged string

// Continue skips as many records as were committed; Restart reads from the start.
const (
	Continue IfChanged = "continue"
	Restart  IfChanged = "restart"
)

// Committed implements Source.
func (*Files) Committed(context.Context, *journal.State) {}

// tagKey treats x and ingest-by:x, which is Azure Data Explorer's spelling, as one tag.
func (f *Files) tagKey(tag string) string {
	return "tag/" + f.Table + "/" + strings.TrimPrefix(tag, "ingest-by:")
}

// Read implements Source.
func (f *Files) Read(ctx context.Context, to Receiver) error {
	state, err := latest(ctx, f.Ledger)
	if err != nil {
		return err
	}
	var conditions, done []journal.Mark
	if f.Unless != "" {
		if f.Skipped = state.Marks[f.tagKey(f.Unless)] != ""; f.Skipped {
			f.Finished = true
			return nil
		}
		conditions = append(conditions, journal.Mark{Key: f.tagKey(f.Unless)})
	}
	var messages int64
	times := map[string]int{} // one command may name a file twice
	for i, file := range f.Files {
		times[file.Name]++
		fed := &feed{to: to, origin: format.Origin{File: file.Name}, also: conditions}
		if err := f.readFile(ctx, i, times[file.Name], state, fed); err != nil {
			return cmp.Or(to.Flush(), err)
		}
		done, messages = append(done, fed.forget()), messages+fed.position()
	}
	tags := f.Tags
	if len(tags) > 0 {
		if err := to.Flush(); err != nil {
			return err
		} else if f.AllFailed(messages) {
			tags = nil
		}
	}
	for _, tag := range tags {
		if mark := (journal.Mark{Key: f.tagKey(tag), To: "true"}); state.Marks[mark.Key] == "" && !slices.Contains(done, mark) {
			done = append(done, mark)
		}
	}
	err = cmp.Or(to.Add(Chunk{Also: done}), to.Flush())
	f.Finished = err == nil
	return err
}

func (f *Files) readFile(ctx context.Context, i, repeats int, state *journal.State, fed *feed) error {
	file, again := f.Files[i], i < len(f.keys)
	if again && f.keys[i] == "" {
		return stopf("%s cannot be read a second time; see how many rows were committed with `streamer tables`, and send the rest", file.Name)
	}
	content, err := file.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	once := content.Version == ""
	key := f.progressKey(content, i, repeats)
	fed.progress = journal.Mark{Key: key, To: state.Marks[key]}
	if again && key != f.keys[i] {
		committed, _ := offsetAt(state, f.keys[i])
		return stopf("%s changed while it was being ingested; its first %d records are committed", file.Name, committed)
	} else if err := f.settleEarlierVersion(state, fed); err != nil {
		return err
	} else if !again {
		f.keys, f.Resumed = append(f.keys, key), f.Resumed+fed.position()
		if once {
			f.keys[i] = ""
		}
	}
	if f.Watch != nil {
		f.watch(file.Name, content)
	}
	err = fed.read(ctx, f.Reading, content)
	if errors.As(err, new(damageError)) && fed.position() > 0 {
		return stopf("%s, after %d records that are committed: %w", file.Name, fed.position(), err)
	} else if errors.As(err, new(damageError)) {
		return stopf("%s: %w", file.Name, err)
	}
	return err
}

// settleEarlierVersion deals with what an interrupted run committed of the file before it changed.
func (f *Files) settleEarlierVersion(state *journal.State, fed *feed) error {
	place := path.Dir(fed.progress.Key) + "/"
	for key, at := range state.Marks {
		if !strings.HasPrefix(key, place) || fed.progress.To != "" {
			continue
		}
		marks := []journal.Mark{{Key: key, From: at}}
		switch f.IfChanged {
		case Continue:
			fed.progress.To = at
			marks = append(marks, fed.progress)
		case Restart:
		default:
			return stopf("%s has changed since an unfinished ingest committed its first %s records; "+
				"give --if-changed continue to go on after those, or --if-changed restart to ingest all of it", fed.origin.File, at)
		}
		return cmp.Or(fed.to.Add(Chunk{Also: marks}), fed.to.Flush())
	}
	return nil
}

// progressKey is empty if a rerun could not tell that it has the same content.
func (f *Files) progressKey(content *Content, number, repeats int) string {
	place, version := content.Place, content.Version
	if version == "" && f.Unless != "" { // the tag says that it is the same, and its start is checked
		const checked = 64 << 10
		buffered := bufio.NewReaderSize(content.Reader, checked)
		start, _ := buffered.Peek(checked) // reading meets any error again
		content.Reader, place, version = buffered, digest(f.Unless, strconv.Itoa(number)), string(start)
	}
	if version == "" {
		return ""
	}
	return "ingest/" + f.Table + "/" + digest(place, strconv.Itoa(repeats)) + "/" + digest(version)
}

func (f *Files) watch(name string, content *Content) {
	progress, at := f.Watch(name, content.Size), content.At
	if content.Reader = io.TeeReader(content.Reader, progress); at != nil {
		content.At = readerAtFunc(func(p []byte, offset int64) (int, error) {
			n, err := at.ReadAt(p, offset)
			_, _ = progress.Write(p[:n])
			return n, err
		})
	}
}
