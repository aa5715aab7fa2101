package ops

import (
	"cmp"
	"slices"

	"streamer/internal/config"
	"streamer/internal/table"
	"streamer/sink"
)

// sorter gives a copy its rows in order, starting a new extent whenever they fill its memory.
type sorter struct {
	out  *sink.Copy
	keys []config.Order
	rows *table.Rows
	most int
}

func (s *sorter) add(rows *table.Rows) error {
	const spareRoom = 2 // buffers are copied as they grow
	if (s.rows.Size()+rows.Size())*spareRoom > s.most {
		if err := s.flush(); err != nil {
			return err
		}
		s.out.Cut()
	}
	s.rows.AppendRange(rows, 0, rows.Len())
	return nil
}

func (s *sorter) flush() error {
	const partBytes = 1 << 20
	order := make([]int32, s.rows.Len())
	for i := range order {
		order[i] = int32(i)
	}
	var columns []*table.Column
	for _, key := range s.keys {
		columns = append(columns, s.rows.Column(key.Column))
	}
	slices.SortFunc(order, func(a, b int32) int {
		for i, column := range columns {
			if sign := column.Compare(int(a), int(b)); sign != 0 && s.keys[i].Descending {
				return -sign
			} else if sign != 0 {
				return sign
			}
		}
		return cmp.Compare(a, b)
	})
	part := table.NewRows(s.rows.Schema)
	for rows := range slices.Chunk(order, max(len(order)*partBytes/(s.rows.Size()+1), 1)) {
		part.Truncate(0)
		part.AppendPicked(s.rows, rows)
		if err := s.out.Append(part); err != nil {
			return err
		}
	}
	s.rows.Truncate(0)
	return nil
}
