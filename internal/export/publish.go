package export

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"streamer/internal/store"
	"streamer/sink"
)

// Folder is where files go.
type Folder struct {
	Store store.Store
	// Location tells it from other folders, however it was spelled. It holds no secret.
	Location string
}

// stagingFolder is within the destination, so that a file can be moved into place whole.
const stagingFolder = ".streamer"

// stagedFile says in its key all that another run needs in order to publish or sweep it.
type stagedFile struct {
	// export is the id of a continuous export, or oneOff.
	export    string
	after     int64
	run, name string
}

const oneOff = "once"

func (f stagedFile) key() string {
	return fmt.Sprintf("%s/%s~%d~%s~%s.tmp", stagingFolder, f.export, f.after, f.run, f.name)
}

func parseStagedKey(key string) (f stagedFile, ok bool) {
	_, err := fmt.Sscan(strings.ReplaceAll(strings.TrimSuffix(path.Base(key), ".tmp"), "~", " "), &f.export, &f.after, &f.run, &f.name)
	return f, err == nil && f.key() == key
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// ToFiles runs an export that has passed Check. No file appears until all are whole.
func (e *Export) ToFiles(ctx context.Context, lake *sink.Lake, to Folder) (Result, error) {
	if e.Continuous != "" {
		c := &continuation{Export: e, lake: lake, to: to}
		result, err := untilCommitted(func() (Result, error) { return c.attempt(ctx) })
		result.Recovered = c.recovered
		return result, err
	}
	state, err := lake.Journal.Refresh(ctx)
	if err != nil {
		return Result{}, err
	}
	s, err := e.selection(lake, state, e.Query.After)
	if err != nil {
		return Result{}, err
	}
	if _, err := settle(ctx, to.Store, "", position{}); err != nil {
		return Result{}, err
	}
	r := e.newFileRun(to.Store, oneOff, s.After)
	result, err := r.stage(ctx, e.Files, s)
	if err != nil {
		return Result{}, err
	}
	ctx = context.WithoutCancel(ctx) // an interrupt must not leave some of the files
	if e.Replace {
		err = r.removeEarlier(ctx)
	}
	for i := 0; i < len(r.files) && err == nil; i++ {
		err = to.Store.Move(ctx, []store.Move{{From: r.stagedKey(r.files[i].Name), To: r.files[i].Name}})
	}
	return result, err
}

// removeEarlier deletes the files that have this run's names, and those numbered on from there.
// It starts with the last, so that a kill leaves no gap that would hide some from the next run.
func (r *fileRun) removeEarlier(ctx context.Context) error {
	count := len(r.files)
	for ; ; count++ {
		if err := store.Exists(ctx, r.store, r.name(count)); errors.Is(err, store.ErrNotFound) {
			break
		} else if err != nil {
			return err
		}
	}
	for number := count - 1; number >= 0; number-- {
		if err := r.store.Delete(ctx, r.name(number)); err != nil {
			return err
		}
	}
	return nil
}

// continuation is a continuous export to files. A run stages its files, commits by moving the export's mark, and
// publishes. It first publishes what the run in the mark left, so no run before that one has any file still owed.
type continuation struct {
	*Export
	lake      *sink.Lake
	to        Folder
	recovered int
}

func (c *continuation) attempt(ctx context.Context) (Result, error) {
	state, err := c.lake.Journal.Refresh(ctx)
	if err != nil {
		return Result{}, err
	}
	id, mark := digest(state.LakeID+c.markKey()), state.Marks[c.markKey()]
	from := parsePosition(mark)
	if mark == "" {
		from.cursor = c.Query.After
	} else if from.place != digest(c.to.Location) {
		return Result{}, c.errElsewhere()
	}
	s, err := c.selection(c.lake, state, from.cursor)
	if err != nil {
		return Result{}, err
	}
	recovered, err := settle(ctx, c.to.Store, id, parsePosition(mark))
	if c.recovered += recovered; err != nil || mark != "" && s.isEmpty() {
		return Result{After: from.cursor, Cursor: from.cursor}, err
	}
	r := c.newFileRun(c.to.Store, id, from.cursor)
	result, err := r.stage(ctx, c.Files, s)
	if err != nil {
		return Result{}, err
	}
	to := position{cursor: max(s.At, s.After), kind: kindFiles, place: digest(c.to.Location), run: r.stem.run}
	err = moveMark(ctx, c.lake, c.markKey(), func(at string) (string, error) {
		if at != mark {
			return "", errOvertaken
		}
		return to.String(), nil
	})
	if errors.Is(err, errOvertaken) {
		r.discard(ctx)
	}
	if err != nil { // after any other error the mark may have moved, so the files stay
		return Result{}, err
	}
	_, err = settle(context.WithoutCancel(ctx), c.to.Store, id, to)
	return result, err
}

// settle publishes the staged files of the run that took an export to a position, and counts them. It deletes
// those that can never be published: that export's from before the position, and any one-off's from long ago.
func settle(ctx context.Context, to store.Store, export string, at position) (published int, _ error) {
	const abandonedAfter = 7 * 24 * time.Hour
	listed, err := to.List(ctx, stagingFolder)
	slices.SortFunc(listed, func(a, b store.Info) int { return strings.Compare(a.Key, b.Key) })
	for i := 0; i < len(listed) && err == nil; i++ {
		switch f, isOurs := parseStagedKey(listed[i].Key); {
		case !isOurs:
		case f.export == export && f.run == at.run:
			if err = to.Move(ctx, []store.Move{{From: f.key(), To: f.name}}); err == nil {
				published++
			} else if errors.Is(err, store.ErrNotFound) && errors.Is(store.Exists(ctx, to, f.key()), store.ErrNotFound) {
				err = nil // another run published it, and a consumer has taken it
			}
		case f.export == export && f.after < at.cursor, f.export == oneOff && time.Since(listed[i].Modified) > abandonedAfter:
			err = to.Delete(ctx, f.key())
		}
	}
	return published, err
}
