package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/sink"
)

// PurgeRecord is what the journal keeps of a purge, as the mark purge/ID.
type PurgeRecord struct {
	ID      string     `json:"-"`
	Stage   PurgeStage `json:"stage"`
	Time    time.Time  `json:"time"`
	EraseAt time.Time  `json:"erase_at"`
	// Rows is by table.
	Rows map[string]int64 `json:"rows"`
}

// PurgeStage is how far a purge has got. Only a pending one can be undone.
type PurgeStage string

// The stages.
const (
	PurgePending PurgeStage = "pending"
	PurgeErasing PurgeStage = "erasing"
	PurgeErased  PurgeStage = "erased"
)

const purgeMarks = "purge/"

func (r PurgeRecord) key() string { return purgeMarks + r.ID }

func (r PurgeRecord) String() string {
	text, _ := json.Marshal(r)
	return string(text)
}

func purgeRecord(state *journal.State, id string) (record PurgeRecord) {
	_ = json.Unmarshal([]byte(state.Marks[purgeMarks+id]), &record) // an absent one has no stage
	record.ID = id
	return record
}

// Purges lists a lake's purges, oldest first.
func Purges(state *journal.State) (records []PurgeRecord) {
	for key := range state.Marks {
		if id, isPurge := strings.CutPrefix(key, purgeMarks); isPurge {
			records = append(records, purgeRecord(state, id))
		}
	}
	slices.SortFunc(records, func(a, b PurgeRecord) int { return a.Time.Compare(b.Time) })
	return records
}

// removals returns those that the purge is to erase.
func (r PurgeRecord) removals(state *journal.State) (removals []*journal.Removal) {
	for _, name := range slices.Sorted(maps.Keys(r.Rows)) {
		for _, removal := range state.Tables[name].Removals {
			if slices.Contains(removal.Purges, r.ID) {
				removals = append(removals, removal)
			}
		}
	}
	return removals
}

// Undo puts the rows of a pending purge back.
func (o *Operator) Undo(ctx context.Context, id string) error {
	tried := false
	return o.untilCommitted(ctx, func(state *journal.State) error {
		record := purgeRecord(state, id)
		if record.Stage == "" && tried {
			return nil
		} else if tried = true; record.Stage != PurgePending {
			return config.Errorf("purge %s is %s, so it cannot be undone", id, cmp.Or(record.Stage, "unknown"))
		}
		return o.change(ctx, "purge", state, func(draft *sink.Draft) error {
			draft.Note, draft.Marks = "undoes purge "+id, []journal.Mark{{Key: record.key(), From: state.Marks[record.key()]}}
			for _, r := range record.removals(state) {
				if r.Why != journal.Purged || r.Restored || r.Purges[0] != id {
					draft.Revise = append(draft.Revise, journal.Revision{RemovalID: r.RemovalID, Step: journal.Spare, Purge: id})
				} else if obstacle := Obstacle(state, r, id); obstacle != "" {
					return config.Errorf("the rows of table %s cannot be put back: %s", r.Table, obstacle)
				} else if drop := droppedSince(state, r); drop != nil {
					return config.Errorf("the rows of table %s may belong to what entry %d has dropped since; run `streamer restore %[1]s %[2]d`, undo the purge, and drop again", r.Table, drop.Cursor)
				} else if err := o.putBack(ctx, draft, state, r, id); err != nil {
					return err
				}
			}
			for name, rows := range record.Rows {
				if rows > 0 && !slices.Contains(draft.Reads, name) {
					return config.Errorf("the rows of table %s cannot be put back: a later purge found some of them, and has erased them", name)
				}
			}
			return nil
		}, nil)
	})
}

func droppedSince(state *journal.State, purged *journal.Removal) *journal.Removal {
	for _, r := range state.Tables[purged.Table].Removals {
		if r.Why == journal.Dropped && !r.Restored && r.Cursor > purged.Cursor && r.Span.Overlaps(purged.Span) {
			return r
		}
	}
	return nil
}

// Erase deletes every trace of a purge's rows. It can be repeated, and finishes what another began.
func (o *Operator) Erase(ctx context.Context, id string) error {
	record, err := o.advancePurge(ctx, id, PurgePending, PurgeErasing)
	if err != nil || record.Stage == PurgeErased {
		return err
	}
	// Any change that could read the rows, an undo too, has begun by now.
	if _, err := o.Lake.SweepBegun(ctx, time.Now()); err != nil {
		return err
	} else if err := o.Lake.EmptyTrash(ctx); err != nil {
		return err
	}
	tables := slices.Sorted(maps.Keys(record.Rows))
	for _, name := range tables {
		if err := o.eraseStrays(ctx, name); err != nil {
			return err
		}
	}
	if err := o.Lake.Scrub(ctx, tables); err != nil {
		return err
	}
	for _, folder := range append(tables, store.Own) { // a partition's folder is named by a value
		if err := o.Lake.Store.Shake(ctx, folder); err != nil {
			return err
		}
	}
	_, err = o.advancePurge(ctx, id, PurgeErasing, PurgeErased)
	return err
}

// advancePurge moves a purge on if it is at a stage, and returns it as it then is.
func (o *Operator) advancePurge(ctx context.Context, id string, from, to PurgeStage) (record PurgeRecord, err error) {
	err = o.untilCommitted(ctx, func(state *journal.State) error {
		if record = purgeRecord(state, id); record.Stage == "" {
			return config.Errorf("there is no purge %s; `streamer purge --list` shows those that there are", id)
		} else if record.Stage != from {
			return nil
		}
		return o.change(ctx, "purge", state, func(draft *sink.Draft) error {
			if record.Stage, record.EraseAt = to, time.Now().UTC(); to == PurgeErasing {
				draft.Scrub = slices.Sorted(maps.Keys(record.Rows))
			}
			draft.Note, draft.Marks = fmt.Sprintf("purge %s is %s", id, to), []journal.Mark{{Key: record.key(), From: state.Marks[record.key()], To: record.String()}}
			for _, r := range record.removals(state) {
				draft.Revise = append(draft.Revise, journal.Revision{RemovalID: r.RemovalID, Step: journal.Forget})
			}
			return nil
		}, nil)
	})
	return record, err
}

var extentName = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}-\d+\.parquet(\.stray)?$`)

// eraseStrays deletes extents that the journal does not know, such as a copy that landed late. Other programs' files are only reported.
func (o *Operator) eraseStrays(ctx context.Context, name string) error {
	strays, err := o.Lake.Strays(ctx, name)
	if err != nil {
		return err
	}
	setAside, err := o.Lake.Store.List(ctx, sink.TrashFolder+"/"+name)
	for _, f := range setAside {
		if strings.HasSuffix(f.Key, straySuffix) {
			strays = append(strays, f.Key)
		}
	}
	for i := 0; i < len(strays) && err == nil; i++ {
		if extentName.MatchString(strays[i]) {
			err = o.Lake.Store.Delete(ctx, strays[i])
		} else {
			o.Log.Warn("a purge does not cover a file that another program put in the lake", zap.String("file", strays[i]))
		}
	}
	return err
}
