package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/query"
	"streamer/sink"
)

// Drop picks a table's extents by tag, by creation time, or both. With neither it is the table itself.
type Drop struct {
	Table  string
	Tag    string
	Before time.Time
}

// IsWhole reports whether the table itself is to go.
func (d Drop) IsWhole() bool { return d.Tag == "" && d.Before.IsZero() }

// PreviewDrop returns what a drop would remove from a state.
func (o *Operator) PreviewDrop(ctx context.Context, state *journal.State, d Drop) (journal.Removal, error) {
	t, err := query.Find(state, d.Table)
	if err != nil {
		return journal.Removal{}, err
	}
	var mixed error
	r, err := o.removeWhere(ctx, t, journal.Dropped, func(e *journal.Extent) bool {
		isMarked, isTagged := slices.Contains(e.Tags, dropBy+strings.TrimPrefix(d.Tag, dropBy)), slices.Contains(e.Tags, d.Tag)
		picked := (d.Tag == "" || isMarked || isTagged) && (d.Before.IsZero() || e.Created.Before(d.Before))
		if picked && !isMarked && slices.Contains(e.Mixed, d.Tag) {
			mixed = config.Errorf("compaction has joined rows tagged %s with others, so they cannot be dropped alone; use `streamer purge`, "+
				"and give later ingests a tag that starts with %s", d.Tag, dropBy)
		}
		return picked
	})
	return r, cmp.Or(err, mixed)
}

// Drop removes extents, or a table, as they are at the commit.
func (o *Operator) Drop(ctx context.Context, d Drop) (removed journal.Removal, err error) {
	err = o.untilCommitted(ctx, func(state *journal.State) (err error) {
		if d.IsWhole() && state.Tables[d.Table].Dropped {
			return nil
		}
		return o.change(ctx, "drop", state, func(*sink.Draft) error {
			if removed, err = o.PreviewDrop(ctx, state, d); err == nil && removed.Count == 0 && !d.IsWhole() {
				return errNoChange
			}
			return err
		}, func(draft *sink.Draft, latest *journal.State) (err error) {
			if latest.Tables[d.Table].Cursor > state.Cursor {
				removed, err = o.PreviewDrop(ctx, latest, d)
			}
			if draft.Remove, draft.ReadAt = nil, latest.Cursor; d.IsWhole() {
				draft.Drop = []string{d.Table}
			}
			remove(draft, removed)
			return err
		})
	})
	return removed, err
}

// Expire removes the extents that are older than a table's retention.
func (o *Operator) Expire(ctx context.Context, name string) error {
	period := time.Duration(o.Plan.Config().Upkeep(name).Retention.Period)
	return o.untilCommitted(ctx, func(state *journal.State) error {
		before := time.Now().Add(-period)
		return o.change(ctx, "retention", state, func(draft *sink.Draft) error {
			if state.Schema(name) == nil {
				return errNoChange
			}
			r, err := o.removeWhere(ctx, state.Tables[name], journal.Expired, func(e *journal.Extent) bool { return e.Created.Before(before) })
			if remove(draft, r); err == nil && r.Count == 0 {
				return errNoChange
			}
			return err
		}, nil)
	})
}

// Obstacle says why the extents of a removal cannot be put back, if they cannot.
func Obstacle(state *journal.State, r *journal.Removal, purge string) string {
	_, conflict := state.Schema(r.Table).Grow(state.Tables[r.Table].SchemaOf(r))
	switch others := slices.DeleteFunc(slices.Clone(r.Purges), func(id string) bool { return id == purge }); {
	case len(others) > 0:
		return "purge " + others[0] + " has found rows in them"
	case state.Lineage[r.Table].Reset >= r.Cursor && !awaitsBackfill(state, r.Table), conflict != nil:
		return "the table has been started afresh since"
	case r.Outdated:
		return "a job has run their window again since"
	default:
		return ""
	}
}

// awaitsBackfill reports whether a dropped table has been made again, and has been given no old rows yet.
func awaitsBackfill(state *journal.State, name string) bool {
	began := func(r journal.Reader) bool { return !r.Misses(journal.Span{First: 1, Last: 1}) }
	return state.Lineage[name].Recreated && !slices.ContainsFunc(state.Inputs(name), began)
}

// coverRestored keeps a backfill from repeating the rows that a table gets back after it was made again.
func (o *Operator) coverRestored(draft *sink.Draft, state *journal.State, r *journal.Removal) {
	if state.Lineage[r.Table].Reset < r.Cursor || o.Plan.Config().Table(r.Table) == nil {
		return
	}
	for _, p := range o.Plan.Config().Table(r.Table).Policies {
		if reader := state.Reader(journal.Policy{Table: r.Table, Source: p.Source, Name: p.Name}); len(reader.Unseen) > 0 {
			draft.Covers = append(draft.Covers, journal.Cover{Policy: reader.Policy, Span: journal.Span{First: 1, Last: min(reader.Unseen[0].Last, r.Cursor)}})
		}
	}
}

// Restore puts back what an entry expired or dropped.
func (o *Operator) Restore(ctx context.Context, name string, cursor int64) error {
	return o.untilCommitted(ctx, func(state *journal.State) error {
		removals := state.Tables[name].Removals
		i := slices.IndexFunc(removals, func(r *journal.Removal) bool { return r.Cursor == cursor && r.IsLoss() })
		if i < 0 {
			return config.Errorf("entry %d removed nothing from %s that can still be restored; `streamer restore %[2]s` lists what can", cursor, name)
		} else if obstacle := Obstacle(state, removals[i], ""); obstacle != "" {
			return config.Errorf("those extents cannot be restored: %s", obstacle)
		}
		return o.change(ctx, "restore", state, func(draft *sink.Draft) error {
			if err := o.putBack(ctx, draft, state, removals[i], ""); err != nil {
				return err
			}
			retention := o.Plan.Config().Upkeep(name).Retention
			if retention != nil && !slices.ContainsFunc(draft.Add, func(e journal.Extent) bool { return time.Since(e.Created) < time.Duration(retention.Period) }) {
				return retention.Errorf("those extents would expire again at once; raise the table's retention first")
			}
			return nil
		}, nil)
	})
}

// putBack has a draft add copies of a removal's extents, under new ids.
func (o *Operator) putBack(ctx context.Context, draft *sink.Draft, state *journal.State, r *journal.Removal, purge string) error {
	extents, err := r.Read(ctx, o.Lake.Store)
	if err != nil {
		return err
	}
	schema, copies := state.Tables[r.Table].SchemaOf(r), make([][]journal.Extent, len(extents))
	draft.Need(schema)
	o.coverRestored(draft, state, r)
	draft.Reads, draft.Revise = append(draft.Reads, r.Table), append(draft.Revise, journal.Revision{RemovalID: r.RemovalID, Step: journal.Restore, Purge: purge})
	o.begin(r.Table, r.Rows)
	err = o.inParallel(ctx, len(extents), func(ctx context.Context, _, i int) (err error) {
		out := draft.Copy(ctx, o.Budget)
		err = o.Lake.Read(ctx, sink.Reading{Table: schema, Extents: sink.Listed(extents[i : i+1]), Span: journal.Everything}, func(p sink.Part) error {
			o.advance(p.Rows.Len())
			out.Note(p)
			return out.Append(p.Rows)
		})
		copies[i], err = finishLike(ctx, out, &extents[i], err)
		return err
	})
	draft.Add = append(draft.Add, slices.Concat(copies...)...)
	return err
}
