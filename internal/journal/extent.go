package journal

import (
	"cmp"
	"encoding/json"
	"time"
)

// Extent is one immutable Parquet file.
type Extent struct {
	ID    string `json:"id"`
	Table string `json:"table"`
	// Partition has the text of each partition column, in order. Empty text is null.
	Partition []string `json:"partition,omitempty"`
	Rows      int64    `json:"rows"`
	Bytes     int64    `json:"bytes"`
	// Created is the ingestion time of its newest row, unless an ingest gave another.
	Created time.Time `json:"created"`
	Tags    []string  `json:"tags,omitempty"`
	// Mixed has those of the tags that only some of its rows were given.
	Mixed []string `json:"mixed,omitempty"`
	// Stats is in the form that a Delta log gives it.
	Stats json.RawMessage `json:"stats,omitempty"`
	// Cursor is the entry that added it. It is set in a State.
	Cursor int64 `json:"cursor,omitempty"`

	// Span is set if its rows were copied from other extents, and holds the cursors that they keep.
	Span Span `json:"span,omitzero"`
	// Offsets is, by TOPIC/PARTITION, what the batches of such an extent read.
	Offsets map[string]Span `json:"offsets,omitempty"`
	// Full says that compaction made it as large as it could, and Order what that sorted it by.
	Full  bool   `json:"full,omitempty"`
	Order string `json:"order,omitempty"`
}

// Batches returns the span of the cursors at which its rows were committed.
func (e *Extent) Batches() Span { return cmp.Or(e.Span, Span{e.Cursor, e.Cursor}) }

// Ingested returns bounds on its rows' ingestion times, to the millisecond. Without statistics they are its creation time.
func (e *Extent) Ingested() (first, last time.Time) {
	type bound struct {
		At time.Time `json:"_ingested_at"`
	}
	stats := struct{ MinValues, MaxValues bound }{bound{e.Created}, bound{e.Created}}
	_ = json.Unmarshal(e.Stats, &stats)
	return stats.MinValues.At, stats.MaxValues.At
}

// byPlace is the order of a table's extents: that of their newest rows. Sorting by it must be stable.
func byPlace(a, b Extent) int { return cmp.Compare(a.Batches().Last, b.Batches().Last) }
