package consumer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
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
	// Watch, if set, returns a writer to copy a file's bytes to as they are read. size may be negative.
	Watch func(name string, size int64) io.Writer

	// Resumed counts the records that an earlier run had committed.
	Resumed int64
	// Finished says that every file is committed, and Skipped that Unless was found.
	Finished, Skipped bool

	// keys has the key of each file that has been opened; it is empty for one that cannot be read again.
	keys []string
}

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
	times := map[string]int{} // one command may name a file twice
	for i, file := range f.Files {
		times[file.Name]++
		fed := &feed{to: to, origin: format.Origin{File: file.Name}, also: conditions}
		if err := f.readFile(ctx, i, times[file.Name], state, fed); err != nil {
			return cmp.Or(to.Flush(), err)
		}
		done = append(done, fed.forget())
	}
	for _, tag := range f.Tags {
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
	key := f.progressKey(content, repeats)
	fed.progress = journal.Mark{Key: key, To: state.Marks[key]}
	if again && key != f.keys[i] {
		committed, _ := offsetAt(state, f.keys[i])
		return stopf("%s changed while it was being ingested; its first %d records are committed", file.Name, committed)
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

// progressKey is empty if a rerun could not tell that it has the same content.
func (f *Files) progressKey(content *Content, repeats int) string {
	version := content.Version
	if version == "" && f.Unless != "" { // the tag says that it is the same, and its start is checked
		const checked = 64 << 10
		buffered := bufio.NewReaderSize(content.Reader, checked)
		start, _ := buffered.Peek(checked) // reading meets any error again
		content.Reader, version = buffered, digest(f.Unless, string(start))
	}
	if version == "" {
		return ""
	}
	return "ingest/" + f.Table + "/" + digest(version, strconv.Itoa(repeats))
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
