package extent

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"streamer/internal/table"
)

// Wanted reports whether a row group may hold rows of use, given its statistics in the form of Summary.Stats.
type Wanted func(rows int64, stats json.RawMessage) bool

// groupStats describes those of the fields that a row group has.
func groupStats(group *format.RowGroup, fields []table.Field) json.RawMessage {
	var found []table.Field
	var all []bounds
	for i := range group.Columns {
		meta := &group.Columns[i].MetaData
		if at := slices.IndexFunc(fields, func(f table.Field) bool {
			return slices.Equal(meta.PathInSchema, []string{f.Name}) && physicalType(f.Type) == meta.Type
		}); at >= 0 {
			found, all = append(found, fields[at]), append(all, storedBounds(meta))
		}
	}
	return deltaStats(group.NumRows, found, all)
}

// storedBounds is the inverse of bounds.parquet.
func storedBounds(meta *format.ColumnMetaData) bounds {
	least, most := meta.Statistics.MinValue, meta.Statistics.MaxValue
	b := bounds{nulls: meta.Statistics.NullCount, seen: true}
	switch {
	case meta.Type == format.ByteArray && len(most) > 0:
		b.minText, b.maxText = string(least), string(most)
	case len(least) == 4 && len(most) == 4:
		b.minInt, b.maxInt = int64(int32(binary.LittleEndian.Uint32(least))), int64(int32(binary.LittleEndian.Uint32(most)))
	case len(least) == 8 && len(most) == 8:
		b.minInt, b.maxInt = int64(binary.LittleEndian.Uint64(least)), int64(binary.LittleEndian.Uint64(most))
	default:
		b.open = true
	}
	return b
}
