package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/netresearch/go-cron"

	"streamer/internal/table"
	"streamer/internal/value"
)

// Trigger says when jobs run. In a job, a bare name stands for one under triggers. With none, a job runs only by hand.
type Trigger struct {
	Place
	// Name is set for one under triggers.
	Name     string
	Use      string    `yaml:"use,short" help:"The name of one under triggers, or manual"`
	Schedule *Schedule `yaml:"schedule" help:"At an interval, by a cron expression, or once"`
	Window   *Window   `yaml:"window" help:"For each of a gapless series of UTC windows"`
	Storage  *Storage  `yaml:"storage" help:"When a file is created, replaced or deleted"`
}

// Retries says what follows a run that fails.
type Retries struct {
	Retries    *Number  `yaml:"retries" help:"How often a failed run is tried again (3)"`
	RetryAfter Duration `yaml:"retry_after" help:"The pause before that (30s)"`
}

// Schedule is one of Every, Cron and At. A bare text stands for {cron: TEXT}.
type Schedule struct {
	Place
	Cron     Cron     `yaml:"cron,short" help:"Minute, hour, day of month, month and day of week; or @hourly, @daily and the like"`
	Every    Duration `yaml:"every" help:"An interval, counted from start. Whole days follow the timezone's clock"`
	At       Time     `yaml:"at" help:"A single time"`
	Timezone Zone     `yaml:"timezone" help:"The IANA zone of cron, and of times that name none (UTC)"`
	Start    Time     `yaml:"start" help:"No run is before this (when the job is first seen)"`
	End      Time     `yaml:"end" help:"No run is after this"`
	Retries
}

// Window is a series of tumbling windows.
type Window struct {
	Place
	Every          Duration `yaml:"every" schema:"required" help:"The length of each"`
	Start          Time     `yaml:"start" schema:"required" help:"The start of the first, which may be in the past"`
	End            Time     `yaml:"end" help:"No window starts at or after this"`
	Delay          Period   `yaml:"delay" help:"How long after its end a window is run (0s)"`
	Late           *Period  `yaml:"late" help:"For how long after its end late rows have a window run again (7d)"`
	MaxConcurrency Count    `yaml:"max_concurrency" help:"Windows that run at once, over all instances (1)"`
	Retries
}

// Storage is the events in a folder.
type Storage struct {
	Files
	Events []string `yaml:"events" help:"Any of created, replaced and deleted (created and replaced)"`
	Retries
}

// The events of a Storage trigger.
const (
	Created  = "created"
	Replaced = "replaced"
	Deleted  = "deleted"
)

// Kind returns schedule, window, storage or manual.
func (t *Trigger) Kind() string {
	switch {
	case t.Schedule != nil:
		return "schedule"
	case t.Window != nil:
		return "window"
	case t.Storage != nil:
		return "storage"
	default:
		return Manual
	}
}

// Manual is the kind of trigger of a job that has none.
const Manual = "manual"

// Retrying returns how often, and after what pause, a failed run is tried again.
func (t *Trigger) Retrying() (times int, after time.Duration) {
	var given Retries
	switch {
	case t.Schedule != nil:
		given = t.Schedule.Retries
	case t.Window != nil:
		given = t.Window.Retries
	case t.Storage != nil:
		given = t.Storage.Retries
	}
	return int(*cmp.Or(given.Retries, new(Number(3)))), time.Duration(cmp.Or(given.RetryAfter, Duration(30*time.Second)))
}

// Number is a whole number from zero.
type Number uint16

// UnmarshalText parses a number.
func (n *Number) UnmarshalText(text []byte) error {
	parsed, err := strconv.ParseUint(string(text), 10, 16)
	if *n = Number(parsed); err != nil {
		return fmt.Errorf("%q is not a whole number from 0 to 65535", text)
	}
	return nil
}

// Time is a moment as it was written, which may leave its zone to another setting. The zero Time is none.
type Time string

// UnmarshalText checks a time.
func (t *Time) UnmarshalText(text []byte) error {
	if parsed, ok := table.ParseTime(string(text)); !ok || parsed.Year() < 1970 || parsed.Year() > 2200 {
		return fmt.Errorf("%q is not a time from 1970 to 2200, such as 2027-01-02T03:04:05Z", text)
	}
	*t = Time(text)
	return nil
}

// In returns the moment, or the zero time if there is none or the zone skips it. A nil zone is UTC.
func (t Time) In(zone *time.Location) time.Time {
	c, conversion := table.Column{Type: table.Type{Kind: table.Datetime}}, table.Conversion{Zone: zone}
	if t == "" || conversion.Append(&c, value.String(string(t))) != nil {
		return time.Time{}
	}
	return time.UnixMicro(c.Ints[0]).UTC()
}

// Cron is a cron expression of five fields. The zero Cron is none.
type Cron struct {
	Text          string
	cron.Schedule `json:"-"`
}

// UnmarshalText parses an expression, which is then for a clock without a zone.
func (c *Cron) UnmarshalText(text []byte) (err error) {
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.Extended | cron.DowOrDom)
	if c.Text = strings.TrimSpace(string(text)); strings.HasPrefix(c.Text, "@every") || strings.Contains(c.Text, "TZ=") {
		return errors.New("every and timezone are keys of their own")
	}
	if c.Schedule, err = parser.Parse("CRON_TZ=UTC " + c.Text); err != nil {
		return fmt.Errorf("%q is not a cron expression (%w); write minute, hour, day, month and weekday in quotes, as in '30 4 * * MON-FRI'", text, err)
	} else if c.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return fmt.Errorf("%q names a day that never comes", text)
	}
	return nil
}

func (v *validator) trigger(t *Trigger) {
	given := slices.DeleteFunc([]bool{t.Use != "", t.Schedule != nil, t.Window != nil, t.Storage != nil}, func(is bool) bool { return !is })
	v.require(len(given) == 1 || t.keys == nil, t.Pos, "a trigger is one of schedule, window and storage, with its settings, or the name of one under triggers")
	if s := t.Schedule; s != nil {
		ways := slices.DeleteFunc([]bool{s.Every > 0, s.Cron.Text != "", s.At != ""}, func(is bool) bool { return !is })
		v.require(len(ways) == 1, s.Pos, "a schedule needs one of every: 1h, cron: '0 4 * * *' and at: TIME")
		v.require(s.Every == 0 || s.Every >= Duration(time.Second), s.Place.At("every"), "every: give at least 1s")
		v.period(s.Place, s.Timezone.Location, s.Start, s.End, s.At)
	}
	if w := t.Window; w != nil {
		v.require(w.Every >= Duration(time.Second) && w.Start != "", w.Pos, "a window needs a length of at least 1s and a start, as in {every: 1h, start: 2027-01-01T00:00:00Z}")
		v.require(w.MaxConcurrency <= 50, w.At("max_concurrency"), "max_concurrency: give at most 50")
		v.period(w.Place, nil, w.Start, w.End, "")
		w.MaxConcurrency, w.Late = cmp.Or(w.MaxConcurrency, 1), cmp.Or(w.Late, new(Period(7*day)))
	}
	if s := t.Storage; s != nil {
		v.require(s.URL != "", s.Pos, "storage needs a url: a folder, or a bucket and prefix")
		if s.fillDefaults(); len(s.Events) == 0 {
			s.Events = []string{Created, Replaced}
		}
		for _, event := range s.Events {
			all := []string{Created, Replaced, Deleted}
			v.require(slices.Contains(all, event), s.At("events"), "unknown event %q; %s", event, Suggest(event, all))
		}
	}
}

func (v *validator) period(place Place, zone *time.Location, start, end, at Time) {
	for _, t := range []Time{start, end, at} {
		v.require(t == "" || !t.In(zone).IsZero(), place.Pos, "the timezone skips %s when its clocks go forward; give another time", t)
	}
	v.require(end == "" || end.In(zone).After(start.In(zone)), place.At("end"), "end must be after start")
}
