package lookup

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/value"
)

// Builder makes a Snapshot from records.
type Builder struct {
	snapshot *Snapshot
	room     int64
	// columns are those that the settings name; unseen, those of them that no record has had.
	columns, unseen []string

	scanner      value.Scanner
	row, scratch []byte
	keys         []key
	spans        []span
	// spanCount is at least the number of spans that Finish will make.
	spanCount int
}

// NewBuilder returns a Builder that refuses to take more than room bytes.
func NewBuilder(settings *config.Lookup, room int64) *Builder {
	return &Builder{
		snapshot: Empty(settings), room: min(room, mostBytes), columns: settings.Columns(), unseen: settings.Columns(),
		scanner: value.Scanner{Arena: new(value.Arena)},
	}
}

// Extend returns a Builder that starts with a table's snapshot, and shares its rows.
func (s *Snapshot) Extend(room int64) *Builder {
	b := NewBuilder(s.settings, room)
	b.snapshot.rows, b.snapshot.replaced, b.snapshot.ranges.scale = s.rows.fork(), s.replaced, s.ranges.scale
	b.snapshot.keys = keyIndex{slices.Clone(s.keys.slots), s.keys.used, slices.Clone(s.keys.links)}
	b.spanCount = len(s.ranges.spans)
	return b
}

// Add keeps a copy of a record. ingestedAt, in microseconds, says which of a table's rows is the latest.
// After any error but ErrTooLarge the Builder is as it was. No error quotes data.
func (b *Builder) Add(record value.Value, ingestedAt int64) error {
	b.scanner.Arena.Reset()
	if err := b.add(record, ingestedAt); err != nil {
		return err
	}
	const worthReclaiming = 4 * blockSize
	if s := b.snapshot; s.replaced > worthReclaiming && (s.replaced > s.rows.size/2 || b.size() > b.room && s.replaced > b.room/16) {
		b.compact()
	}
	if b.size() > b.room {
		return ErrTooLarge
	}
	return nil
}

func (b *Builder) size() int64 { return b.snapshot.Size() + int64(b.spanCount)*sizeOf[span]() }

func (b *Builder) add(record value.Value, ingestedAt int64) error {
	s := b.snapshot
	if err := b.readKeys(record); err != nil || len(b.keys) == 0 && len(b.spans) == 0 {
		return err
	}
	if len(b.keys) == 1 && s.settings.Table == "" && s.settings.MaxMatches == 1 && s.slotFor(b.keys[0]).first != 0 {
		return nil // an earlier record has the key
	}
	keyOffset, err := b.encode(record, ingestedAt)
	if err != nil {
		return err
	}
	row := s.rows.put(b.row)
	if b.spanCount += len(b.spans); len(b.keys) == 0 {
		s.keys.links = append(s.keys.links, link{row: row})
	}
	for _, k := range b.keys {
		added, at := link{row: row}, s.slotFor(k)
		switch {
		case at.first != 0:
			added.key = s.keys.link(at.first).key
		case keyOffset > 0 && keyOffset < blockSize && k.isIn(b.row[keyOffset:]):
			added.key = row + address(keyOffset)
		default:
			b.scratch = appendCell(b.scratch[:0], k.cellKind(), k.text)
			added.key = s.rows.put(b.scratch)
		}
		if at.first == 0 {
			at.hash, s.keys.used = k.hash(), s.keys.used+1
		}
		s.insert(at, added)
	}
	return nil
}

// readKeys sets the keys and spans that a record is found by. A table's ranges are also keys, so that a later row replaces an earlier.
func (b *Builder) readKeys(record value.Value) (err error) {
	settings, arena := b.snapshot.settings, b.scanner.Arena
	b.keys, b.spans = b.keys[:0], b.spans[:0]
	if settings.Match != "" {
		return b.readMatchKeys(record)
	}
	if !slices.ContainsFunc(record.Members(), func(m value.Member) bool { return slices.Contains(settings.Range, m.Key) }) {
		return fmt.Errorf("each record must be an object with %s", strings.Join(settings.Range, " and "))
	}
	if b.spans, err = b.snapshot.ranges.appendSpans(b.spans, record, settings); err != nil || settings.Table == "" || len(b.spans) == 0 {
		return err
	}
	const spanBytes = 32
	bounds := arena.Bytes(spanBytes * len(b.spans))[:0]
	for _, s := range b.spans {
		for _, word := range [...]uint64{s.from.high, s.from.low, s.to.high, s.to.low} {
			bounds = binary.BigEndian.AppendUint64(bounds, word)
		}
	}
	b.keys = append(b.keys, key{text: value.View(bounds), normal: value.View(bounds)})
	return nil
}

func (b *Builder) readMatchKeys(record value.Value) error {
	column := b.snapshot.settings.Match
	matched, has := record.Lookup(column)
	for _, v := range elements(&matched) {
		if !has || v.Kind() >= value.KindArray {
			return fmt.Errorf("each record must be an object whose %q is text, a number or an array of those", column)
		} else if !v.IsNull() {
			b.keys = append(b.keys, keyOf(v, b.scanner.Arena))
		}
	}
	if len(b.keys) > 1 {
		slices.SortFunc(b.keys, func(x, y key) int {
			if x.text == y.text {
				return int(x.cellKind()) - int(y.cellKind())
			}
			return strings.Compare(x.text, y.text)
		})
		b.keys = slices.Compact(b.keys)
	}
	return nil
}

// encode sets row to the record's wanted fields. It returns where the match column's cell is, or zero.
func (b *Builder) encode(record value.Value, ingestedAt int64) (keyOffset int, err error) {
	settings, members := b.snapshot.settings, b.scanner.Arena.Members(len(record.Members()))[:0]
	for _, m := range record.Members() {
		if len(settings.Fields) == 0 || slices.Contains(b.columns, m.Key) {
			members = append(members, m)
			b.unseen = slices.DeleteFunc(b.unseen, func(field string) bool { return field == m.Key })
		}
	}
	b.scratch = b.scratch[:0]
	for _, m := range members {
		b.scratch = appendCell(b.scratch, cellText, m.Key)
	}
	b.row = binary.AppendUvarint(binary.AppendVarint(b.row[:0], ingestedAt), uint64(b.snapshot.rows.shapeOf(b.scratch)))
	for i := 0; i < len(members) && err == nil; i++ {
		if members[i].Key == settings.Match && settings.Match != "" {
			keyOffset = len(b.row)
		}
		b.row, err = appendValue(b.row, members[i].Value, b.scanner.Arena)
	}
	return keyOffset, err
}

// compact builds the snapshot again from the rows that still count.
func (b *Builder) compact() {
	old := b.snapshot
	b.snapshot, b.spanCount = Empty(old.settings), 0
	b.snapshot.ranges.scale = old.ranges.scale
	for row := range old.keys.liveRows() {
		b.scanner.Arena.Reset()
		_ = b.add(old.rows.record(row, &b.scanner), old.rows.time(row)) // which was added before
	}
	b.snapshot.replaced = 0 // what is left belongs to rows with several keys, and cannot be reclaimed
}

// Finish returns the snapshot, and ends the Builder's use.
func (b *Builder) Finish() (*Snapshot, error) {
	s := b.snapshot
	if len(b.unseen) > 0 && !s.isEmpty() && s.settings.Table == "" {
		return nil, s.settings.At("fields").Errorf("lookup %s: no record has the field %q", s.settings.Name, b.unseen[0])
	}
	if s.settings.Match != "" {
		return s, nil
	}
	s.ranges.spans = make([]span, 0, b.spanCount)
	for row := range s.keys.liveRows() {
		b.scanner.Arena.Reset()
		b.spans, _ = s.ranges.appendSpans(b.spans[:0], s.rows.record(row, &b.scanner), s.settings) // which were read before
		for _, added := range b.spans {
			added.row = row
			s.ranges.spans = append(s.ranges.spans, added)
		}
	}
	s.ranges.arrange(s.comparePreference)
	if s.settings.Table == "" { // only a table's snapshot is extended
		s.keys = keyIndex{}
	}
	return s, nil
}
