package jobs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"streamer/internal/config"
)

func parseSchedule(t *testing.T, text string) timetable {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte("tables: {t: {}}\njobs: {j: {steps: [{compact: t}], trigger: {schedule: "+text+"}}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return newTimetable(c.Jobs[0].Trigger.Schedule)
}

// Berlin's clocks go from 02:00 to 03:00 on 28 March 2027, at 01:00 UTC; and back from 03:00 to 02:00 on 31 October, at 01:00 UTC.
func TestTimetables(t *testing.T) {
	for _, c := range []struct{ schedule, after, want string }{
		{"{cron: '30 2 * * *', timezone: Europe/Berlin}", "03-27T00:00", "03-27T01:30 03-28T01:00 03-29T00:30"},
		{"{cron: '30 2 * * *', timezone: Europe/Berlin}", "10-30T00:00", "10-30T00:30 10-31T00:30 11-01T01:30"},
		{"{cron: '30 2 * * *', timezone: Europe/Berlin}", "10-31T01:10", "11-01T01:30"},
		{"{every: 1d, start: '2027-01-01 02:30', timezone: Europe/Berlin}", "03-27T00:00", "03-27T01:30 03-28T01:00 03-29T00:30"},
		{"{every: 1d, start: '2027-01-01 02:30', timezone: Europe/Berlin}", "10-30T00:00", "10-30T00:30 10-31T00:30 11-01T01:30"},
		{"{cron: '15 * * * *', timezone: Europe/Berlin}", "03-27T23:30", "03-28T00:15 03-28T01:15 03-28T02:15"},
		{"{cron: '@hourly', timezone: Europe/Berlin}", "10-30T22:30", "10-30T23:00 10-31T00:00 10-31T01:00 10-31T02:00"},
		{"{cron: '0 0 * * *', timezone: America/Santiago}", "09-03T12:00", "09-04T04:00 09-05T04:00 09-06T03:00"},
		{"{every: 90m, start: 2027-10-30T22:00:00Z, end: 2027-10-31T01:00:00Z, timezone: Europe/Berlin}", "01-01T00:00", "10-30T22:00 10-30T23:30 10-31T01:00 never"},
		{"{every: 1h, timezone: Asia/Kolkata}", "01-01T00:00", "01-01T00:30 01-01T01:30"},
		{"{at: '2027-06-01 04:00', timezone: Europe/Istanbul}", "01-01T00:00", "06-01T01:00 never"},
		{"'0 6 L * *'", "02-01T00:00", "02-28T06:00 03-31T06:00"},
		{"'0 6 13 * FRI'", "01-09T00:00", "01-13T06:00 01-15T06:00"},
	} {
		times := parseSchedule(t, c.schedule)
		after, _ := time.Parse("2006-01-02T15:04", "2027-"+c.after)
		var got []string
		for at := after; len(got) < len(strings.Fields(c.want)); {
			if at = times.next(at); at.IsZero() {
				got = append(got, "never")
			} else if got = append(got, at.Format("01-02T15:04")); !times.latest(after, at.Add(time.Second)).Equal(at) {
				t.Errorf("%s: the latest time up to %s is %s", c.schedule, at, times.latest(after, at))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s after %s\n got %v\nwant %s", c.schedule, c.after, got, c.want)
		}
	}
}

func TestADailyTimeComesOnceOnEachDay(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo"} {
		for halfHours := range 48 {
			times := parseSchedule(t, fmt.Sprintf("{cron: '%d %d * * *', timezone: %s}", halfHours%2*30, halfHours/2, zone))
			at := time.Date(2027, 1, 1, 0, 0, 0, -1, times.zone)
			for day := 1; day <= 365; day++ {
				if at = times.next(at); at.In(times.zone).YearDay() != day {
					t.Fatalf("%s: run %d is at %s", times, day, at.In(times.zone))
				}
			}
		}
	}
}
