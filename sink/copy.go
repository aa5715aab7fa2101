package sink

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"streamer/internal/journal"
	"streamer/internal/table"
)

// Copy stages stored rows as new extents. The rows keep their _batch, _ingested_at and cursor; the extents take
// the latest creation time and all the tags of those that the rows came from. It ends in Finish or Discard.
type Copy struct {
	staging *Staging
	last    *journal.Extent
	// tags counts, of the sources extents, those whose rows all have each.
	tags    map[string]int
	sources int
	created time.Time
}

// Copy starts a copy, whose extents the caller adds to the draft.
func (d *Draft) Copy(ctx context.Context, budget *Budget) *Copy {
	c := &Copy{staging: d.Stage(ctx, budget, time.Time{}), tags: map[string]int{}}
	c.staging.cursors = map[string]int64{}
	return c
}

// Note says that rows of a part, which has all of its table's columns, are to be appended.
func (c *Copy) Note(p Part) {
	if p.cursors == nil {
		batches := p.Rows.Column(table.Batch)
		for row := range p.Rows.Len() {
			if row == 0 || !batches.Same(row-1, row) {
				c.staging.cursors[strings.Clone(batches.Bytes(row))] = p.Extent.Batches().Last
			}
		}
	}
	if p.Extent == c.last {
		return
	}
	maps.Copy(c.staging.cursors, p.cursors)
	if c.last = p.Extent; p.Extent.Created.After(c.created) {
		c.created = p.Extent.Created
	}
	c.sources++
	for _, tag := range slices.Compact(slices.Sorted(slices.Values(p.Extent.Tags))) {
		if c.tags[tag]++; slices.Contains(p.Extent.Mixed, tag) {
			c.tags[tag]--
		}
	}
}

// Append copies in rows that have been noted.
func (c *Copy) Append(rows *table.Rows) error { return c.staging.Append(rows) }

// Cut ends the extents so far.
func (c *Copy) Cut() { c.staging.Seal() }

// Finish returns the extents once they are durable.
func (c *Copy) Finish() ([]journal.Extent, error) {
	c.staging.Seal()
	extents, err := c.staging.Finish()
	tags := slices.Sorted(maps.Keys(c.tags))
	mixed := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return c.tags[tag] == c.sources })
	for i := range extents {
		extents[i].Created, extents[i].Tags, extents[i].Mixed = c.created, tags, mixed
	}
	return extents, err
}

// Discard deletes the staged files.
func (c *Copy) Discard(ctx context.Context) { c.staging.Discard(ctx) }

// noteBatches records which batches an extent has rows of.
func (s *Staging) noteBatches(e *stagedExtent, batches *table.Column, from, to int) {
	if e.cursors == nil {
		e.cursors = map[string]int64{}
	}
	for row := from; row < to; row++ {
		if id := batches.Bytes(row); (row == from || !batches.Same(row-1, row)) && e.cursors[id] == 0 {
			cursor := s.cursors[id]
			e.cursors[strings.Clone(id)], e.Span = cursor, e.Span.Join(journal.Span{First: cursor, Last: cursor})
		}
	}
}
