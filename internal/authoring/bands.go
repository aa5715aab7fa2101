package authoring

import (
	"cmp"

	"github.com/mattn/go-runewidth"

	"streamer/internal/output"
	"streamer/internal/value"
)

// Bands cuts a table's rows into groups of columns that each fit a width, unless that is zero.
func Bands(rows []value.Value, width int) (bands [][]value.Value) {
	const gap, widestCell = 2, 60
	if len(rows) == 0 {
		return nil
	}
	var groups [][]string
	used := 0
	for _, column := range rows[len(rows)-1].Members() { // a table that evolves has most in its last row
		needs := runewidth.StringWidth(column.Key)
		for _, row := range rows {
			if cell := row.Get(column.Key); !cell.IsNull() {
				needs = max(needs, min(runewidth.StringWidth(output.Printable(cmp.Or(cell.Str(), cell.String()))), widestCell))
			}
		}
		if used += gap + needs; groups == nil || width > 0 && used > width {
			groups, used = append(groups, nil), needs
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], column.Key)
	}
	for _, names := range groups {
		var band []value.Value
		for _, row := range rows {
			band = append(band, project(row, names))
		}
		bands = append(bands, band)
	}
	return bands
}
