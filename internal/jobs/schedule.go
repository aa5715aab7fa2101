package jobs

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
)

const day = 24 * time.Hour

// timetable is a schedule's times.
type timetable struct {
	*config.Schedule
	zone       *time.Location
	start, end time.Time
}

func newTimetable(s *config.Schedule) timetable {
	zone := cmp.Or(s.Timezone.Location, time.UTC)
	return timetable{s, zone, s.Start.In(zone), s.End.In(zone)}
}

// origin is the time after which a schedule that is first seen now is owed runs.
func (t timetable) origin(now time.Time) time.Time {
	if first := cmp.Or(t.start, t.At.In(t.zone)); !first.IsZero() && first.Before(now) {
		return first.Add(-time.Microsecond)
	}
	return now
}

// next returns the first time after another, or the zero time if there is none.
func (t timetable) next(after time.Time) time.Time {
	if after.Before(t.start) {
		after = t.start.Add(-time.Microsecond)
	}
	var next time.Time
	switch every := time.Duration(t.Every); {
	case t.At != "":
		next = t.At.In(t.zone)
	case every%day != 0:
		next = nextStep(cmp.Or(t.start, t.instant(time.Unix(0, 0))), every, after)
	case every > 0:
		first := time.Unix(0, 0)
		if !t.start.IsZero() {
			first = t.wall(t.start)
		}
		next = t.byClock(after, func(wall time.Time) time.Time { return nextStep(first, every, wall) })
	case t.isHourly():
		next = t.byOffset(after)
	default:
		next = t.byClock(after, t.Cron.Next)
	}
	if !next.After(after) || !t.end.IsZero() && next.After(t.end) {
		return time.Time{}
	}
	return next.UTC()
}

// latest returns the last time after one and up to another, or the zero time.
func (t timetable) latest(after, upTo time.Time) (last time.Time) {
	// The search starts near the end, so that a long downtime costs little.
	for span := time.Minute; last.IsZero(); span *= 8 {
		from := upTo.Add(-span)
		if from.Before(after) || span > 30*365*day {
			from = after
		}
		for next := t.next(from); !next.IsZero() && !next.After(upTo); next = t.next(next) {
			last = next
		}
		if from.Equal(after) {
			break
		}
	}
	return last
}

// nextStep returns the first of first, first+every and so on that is after a time.
func nextStep(first time.Time, every time.Duration, after time.Time) time.Time {
	if after.Before(first) {
		return first
	}
	return first.Add(after.Sub(first).Truncate(every) + every)
}

// isHourly reports whether the cron expression takes every hour, and so also the one that autumn repeats.
func (t timetable) isHourly() bool {
	fields := strings.Fields(t.Cron.Text)
	return fields[0] == "@hourly" || len(fields) > 1 && slices.Contains([]string{"*", "*/1", "0-23"}, fields[1])
}

// wall returns what the zone's clocks show at an instant, as a time in UTC.
func (t timetable) wall(instant time.Time) time.Time { return instant.UTC().Add(t.offset(instant)) }

func (t timetable) offset(instant time.Time) time.Duration {
	_, seconds := instant.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// instant returns when the zone's clocks first show a time, or jump past it.
func (t timetable) instant(wall time.Time) time.Time {
	for _, near := range []time.Time{wall.Add(-day), wall.Add(day)} {
		if instant := wall.Add(-t.offset(near)); t.wall(instant).Equal(wall) {
			return instant
		}
	}
	jump, _ := wall.Add(-t.offset(wall.Add(-day))).In(t.zone).ZoneBounds()
	return jump
}

// byClock follows times that are named by the clock, each once.
func (t timetable) byClock(after time.Time, next func(wall time.Time) time.Time) time.Time {
	for wall := next(t.wall(after)); !wall.IsZero(); wall = next(wall) {
		if instant := t.instant(wall); instant.After(after) {
			return instant
		}
	}
	return time.Time{}
}

// byOffset follows the cron expression through each stretch of time in which the zone has one offset.
func (t timetable) byOffset(after time.Time) time.Time {
	for within := after; ; {
		offset := t.offset(within)
		wall := t.Cron.Next(after.UTC().Add(offset))
		_, change := within.In(t.zone).ZoneBounds()
		if next := wall.Add(-offset); wall.IsZero() {
			return wall
		} else if change.IsZero() || next.Before(change) {
			return next
		}
		after, within = change.Add(-time.Microsecond), change
	}
}

// followSchedule queues one run for all the times that have come, once the job's last run has ended.
func followSchedule(state *journal.State, job *config.Job, now time.Time) []journal.Mark {
	times, at := newTimetable(job.Trigger.Schedule), readMark[progress](state, jobKey(job.Name))
	isNew := at.Last.IsZero()
	if isNew {
		at.Last = times.origin(now)
	}
	var marks []journal.Mark
	if next := times.next(at.Last); !next.IsZero() && !next.After(now) && len(Pending(state, job.Name)) == 0 {
		run := newRun(job, job.Trigger.Kind())
		run.Window = &Window{at.Last, times.latest(at.Last, now)}
		at.Last, marks = run.Window.End, append(marks, setMark(state, run.key(), run))
	} else if !isNew {
		return nil
	}
	return append(marks, setMark(state, jobKey(job.Name), at))
}
