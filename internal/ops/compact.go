package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/sink"
)

const dropBy = "drop-by:"

// compaction is one pass over a table.
type compaction struct {
	*Operator
	table    journal.Table
	settings config.Upkeep
	// order spells the settings' order_by, as an extent records it.
	order string
	// eager joins whatever can be. Otherwise rows are rewritten only when that at least doubles their extent, or their period is over.
	eager   bool
	now     time.Time
	offsets Offsets
}

// Compact joins a table's small extents, and sorts those that are not in its order.
func (o *Operator) Compact(ctx context.Context, name string, eager bool) error {
	upTo := o.Lake.Journal.State().Cursor
	return o.untilCommitted(ctx, func(state *journal.State) error {
		t, err := query.Find(state, name)
		if err != nil {
			return err
		}
		c := &compaction{Operator: o, table: t, settings: o.Plan.Config().Upkeep(name), eager: eager, now: time.Now(), offsets: Offsets{Lake: o.Lake}}
		for _, key := range c.settings.OrderBy {
			if t.Schema.Index(key.Column) < 0 {
				return config.Errorf("order_by: the lake's table %s has no column %s yet", name, key.Column)
			}
			c.order += fmt.Sprintf("%s %t;", key.Column, key.Descending)
		}
		groups, err := c.plan(ctx, upTo)
		for len(groups) > 0 && err == nil {
			count := c.firstCommit(groups)
			err, groups = o.change(ctx, "compact", state, func(draft *sink.Draft) error { return c.stage(ctx, draft, groups[:count]) }, nil), groups[count:]
		}
		return err
	})
}

// period bounds how far apart the creation times in one extent are, and so how late retention can be.
func (c *compaction) period() time.Duration {
	const day = 24 * time.Hour
	if c.settings.Retention != nil {
		return min(day, time.Duration(c.settings.Retention.Period)/4)
	}
	return day
}

// plan returns groups of extents, each of which is to become one.
func (c *compaction) plan(ctx context.Context, upTo int64) (groups [][]journal.Extent, _ error) {
	const mostExtents = 20_000
	type bin struct {
		extents []journal.Extent
		bytes   int64
	}
	var bins []*bin
	open, target := map[string]*bin{}, int64(c.settings.Compaction().MaxSize)
	for e, err := range c.table.Each(ctx, c.Lake.Store, journal.Range{UpTo: upTo}) {
		if err != nil {
			return nil, err
		} else if (e.Full || e.Bytes >= target/2) && !c.isUnsorted(*e) {
			continue
		}
		tags := slices.DeleteFunc(slices.Clone(e.Tags), func(tag string) bool { return !strings.HasPrefix(tag, dropBy) })
		slices.Sort(tags)
		key := fmt.Sprintf("%q %q %d", e.Partition, slices.Compact(tags), e.Created.Truncate(c.period()).UnixNano())
		b := open[key]
		if b == nil || b.bytes+e.Bytes > target || len(b.extents) == mostExtents {
			b = new(bin)
			open[key], bins = b, append(bins, b)
		}
		b.extents, b.bytes = append(b.extents, *e), b.bytes+e.Bytes
		b.extents[len(b.extents)-1].Stats = nil
	}
	growing := map[*bin]bool{}
	for _, b := range open {
		growing[b] = !c.eager && b.bytes < target/2 && b.extents[0].Created.Truncate(c.period()).Add(c.period()).After(c.now)
	}
	var rows int64
	for _, b := range bins {
		if growing[b] {
			b.extents = worthJoining(b.extents)
		}
		if len(b.extents) > 1 || !growing[b] && slices.ContainsFunc(b.extents, c.isUnsorted) {
			groups, rows = append(groups, b.extents), rows+countRows(b.extents)
		}
	}
	c.begin(c.table.Schema.Name, rows)
	return groups, nil
}

func (c *compaction) isUnsorted(e journal.Extent) bool { return c.order != "" && e.Order != c.order }

func countRows(extents []journal.Extent) (rows int64) {
	for i := range extents {
		rows += extents[i].Rows
	}
	return rows
}

// worthJoining leaves out the first extents while they are larger than the rest together, so a row is rewritten only log(n) times.
func worthJoining(extents []journal.Extent) []journal.Extent {
	for rest := countRows(extents); len(extents) > 0 && extents[0].Rows > rest-extents[0].Rows; extents = extents[1:] {
		rest -= extents[0].Rows
	}
	return extents
}

// firstCommit returns how many groups go into the next entry: enough to keep the workers busy, and little enough to do again.
func (c *compaction) firstCommit(groups [][]journal.Extent) int {
	const mostExtents = 10_000
	var bytes int64
	extents := 0
	for i, group := range groups {
		for _, e := range group {
			bytes += e.Bytes
		}
		if extents += len(group); extents >= mostExtents || bytes >= int64(c.Workers)*int64(c.settings.Compaction().MaxSize)*3/4 {
			return i + 1
		}
	}
	return len(groups)
}

func (c *compaction) stage(ctx context.Context, draft *sink.Draft, groups [][]journal.Extent) error {
	joined := make([][]journal.Extent, len(groups))
	err := c.inParallel(ctx, len(groups), func(ctx context.Context, _, i int) (err error) {
		joined[i], err = c.join(ctx, draft, groups[i])
		return err
	})
	draft.Add = slices.Concat(joined...)
	removal := c.removal(c.table.Schema.Name, journal.Compacted)
	for _, e := range slices.Concat(groups...) {
		removal.Take(&e)
	}
	if remove(draft, removal); err == nil && countRows(draft.Add) != removal.Rows {
		return fmt.Errorf("table %s has an extent with another number of rows than the journal says; run `streamer verify`", removal.Table)
	}
	return err
}

func (c *compaction) join(ctx context.Context, draft *sink.Draft, group []journal.Extent) ([]journal.Extent, error) {
	offsets, err := c.offsets.Of(ctx, group...)
	if err != nil {
		return nil, err
	} else if len(offsets) > int(max(64, countRows(group)/100)) { // they would outweigh the rows
		offsets = nil
	}
	out := draft.Copy(ctx, c.Budget)
	sorter := &sorter{out: out, keys: c.settings.OrderBy, rows: table.NewRows(c.table.Schema), most: int(c.Memory/4) / c.Workers}
	err = c.Lake.Read(ctx, sink.Reading{Table: c.table.Schema, Extents: sink.Listed(group), Span: journal.Everything}, func(p sink.Part) error {
		c.advance(p.Rows.Len())
		if out.Note(p); c.order == "" {
			return out.Append(p.Rows)
		}
		return sorter.add(p.Rows)
	})
	if err == nil {
		err = sorter.flush()
	}
	extents, err := finish(ctx, out, err)
	for i := range extents {
		extents[i].Full, extents[i].Order, extents[i].Offsets = i < len(extents)-1, c.order, offsets
	}
	return extents, err
}
