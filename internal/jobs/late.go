package jobs

import (
	"context"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/sink"
)

// search is a look for late rows that found none: for the windows before next, up to a cursor.
type search struct {
	next time.Time
	upTo int64
}

// changedAt returns the last entry that gave a table new rows, or took some out other than by expiry.
func changedAt(state *journal.State, name string) int64 {
	return max(state.Lineage[name].Fed, state.Tables[name].Revoked)
}

// findLate queues again the windows whose input has changed since the last look.
func (s *series) findLate(ctx context.Context) (err error) {
	after := s.at.Seen
	if s.searched.next.Equal(s.at.Next) {
		after = max(after, min(s.searched.upTo, s.state.Cursor))
	}
	for _, input := range windowedInputs(s.plan, s.job) {
		if s.state.Schema(input.From) == nil || changedAt(s.state, input.From) <= after || !s.at.Next.After(s.at.First) {
			continue
		}
		if err = s.findGrown(ctx, input, after); err == nil && s.state.Tables[input.From].Revoked > after {
			err = s.findShrunk(ctx, input)
		}
		if err != nil {
			return err
		}
	}
	s.at.Seen = s.state.Cursor
	return nil
}

// eachRow calls use with the window and ingestion time of each row that came after a cursor, for the queued windows from a time on.
func (s *series) eachRow(ctx context.Context, input config.Selection, after int64, since time.Time, use func(window Window, arrived time.Time)) error {
	q := query.Query{Table: input.From, State: s.state, After: after, At: s.state.Cursor, Time: input.Time, Since: since, Until: s.at.Next}
	reading, err := q.Reading(ctx, s.Lake)
	if err != nil {
		return err
	}
	reading.Columns = query.Needed(reading.Columns, []string{input.Time, table.IngestedAt}, false)
	return s.Lake.Read(ctx, reading, func(p sink.Part) error {
		rows := q.Within(p.Rows)
		times, arrivals := rows.Column(input.Time), rows.Column(table.IngestedAt)
		for row := range rows.Len() {
			use(s.windowAt(query.TimeAt(times, row)), query.TimeAt(arrivals, row))
		}
		return nil
	})
}

func (s *series) findGrown(ctx context.Context, input config.Selection, after int64) error {
	wasRebuilt, now, last := s.state.Lineage[input.From].Reset > after, time.Now(), Window{}
	return s.eachRow(ctx, input, after, s.Start.In(nil), func(window Window, arrived time.Time) {
		if wasRebuilt {
			arrived = now
		}
		if isInTime := arrived.Sub(window.End) <= time.Duration(*s.Late); isInTime && window != last {
			s.queue(window, true)
			last = window
		} else if !isInTime && !wasRebuilt {
			s.at.TooLate++
		}
	})
}

// findShrunk queues the windows within late that have fewer rows than at their last run.
func (s *series) findShrunk(ctx context.Context, input config.Selection) error {
	since := s.windowAt(time.Now().Add(-time.Duration(*s.Late))).Start
	if since.Before(s.at.First) {
		since = s.at.First
	}
	runs, err := records(ctx, s.Lake, query.Query{State: s.state, Time: "window_start", Since: since}, s.job.Name, 0)
	missing := map[Window]int64{}
	for _, r := range runs {
		if r.Status == Succeeded && r.WindowStart.Before(s.at.Next) {
			missing[s.windowAt(r.WindowStart)] = r.Inputs[input.From]
		}
	}
	if err != nil || len(missing) == 0 {
		return err
	} else if err := s.eachRow(ctx, input, 0, since, func(window Window, _ time.Time) { missing[window]-- }); err != nil {
		return err
	}
	for window, rows := range missing {
		if rows > 0 {
			s.queue(window, true)
		}
	}
	return nil
}
