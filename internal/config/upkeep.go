package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamer/internal/table"
)

const day = 24 * time.Hour

// Upkeep is how a table is kept over its life.
type Upkeep struct {
	Compact      *Compact   `yaml:"compact" help:"Join small extents in the background. Read the table through its Delta log from then on"`
	OrderBy      []Order    `yaml:"order_by" help:"Columns that compaction sorts each extent by, each NAME or NAME desc"`
	KeepReplaced *Period    `yaml:"keep_replaced" help:"How long removed files stay in data/, so that Delta readers finish: 1h with compact, else 0s"`
	Retention    *Retention `yaml:"retention" help:"Remove extents that were created longer ago than this"`
}

// Compact configures compaction. `compact: true` stands for {}.
type Compact struct {
	Enabled *bool    `yaml:"enabled,short" help:"false turns it off"`
	MaxSize Size     `yaml:"max_size" help:"The size up to which extents are joined (128MiB)"`
	Every   Duration `yaml:"every" help:"How often to look for small extents (1m)"`
}

// Retention configures expiry. A bare duration stands for {period: DURATION}.
type Retention struct {
	Place
	Period      Duration `yaml:"period,short" help:"How long an extent is kept after its newest row was created"`
	Recoverable *Period  `yaml:"recoverable" help:"How long an expired or dropped extent can be restored (14d)"`
}

// Order is a column to sort by.
type Order struct {
	Column     string
	Descending bool
}

// UnmarshalText parses NAME, NAME asc or NAME desc.
func (o *Order) UnmarshalText(text []byte) error {
	column, direction, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
	direction = strings.ToLower(strings.TrimSpace(direction))
	if *o = (Order{column, direction == "desc"}); direction != "" && direction != "asc" && !o.Descending {
		return fmt.Errorf("%q is not NAME or NAME desc; list several as [a, b desc]", text)
	}
	return nil
}

// Period is a Duration that may be zero.
type Period time.Duration

// UnmarshalText parses a period.
func (p *Period) UnmarshalText(text []byte) error {
	if number := strings.TrimRight(string(text), "smhd"); number == "0" {
		*p = 0
		return nil
	}
	return (*Duration)(p).UnmarshalText(text)
}

// Rate is a share from 0 to 1, written as 0.05 or 5%.
type Rate float64

// UnmarshalText parses a rate.
func (r *Rate) UnmarshalText(text []byte) error {
	number, isPercent := strings.CutSuffix(string(text), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		share /= 100
	}
	if *r = Rate(share); err != nil || !(share >= 0 && share <= 1) {
		return fmt.Errorf("%q is not a share; write one such as 0.05 or 5%%", text)
	}
	return nil
}

// Upkeep returns the settings of any table of the lake, whether or not the config has it.
func (c *Config) Upkeep(name string) Upkeep {
	if t := c.Table(name); t != nil {
		return t.Upkeep
	} else if name == table.Failures {
		return c.Failures.Upkeep
	} else if name == table.JobRuns {
		return Upkeep{Compact: new(Compact), KeepReplaced: new(Period)}
	}
	return Upkeep{}
}

// Compacts reports whether compaction runs in the background.
func (u Upkeep) Compacts() bool {
	return u.Compact != nil && (u.Compact.Enabled == nil || *u.Compact.Enabled)
}

// Compaction returns the settings of compaction, with their defaults.
func (u Upkeep) Compaction() Compact {
	given := cmp.Or(u.Compact, &Compact{})
	return Compact{MaxSize: cmp.Or(given.MaxSize, 128*mebibyte), Every: cmp.Or(given.Every, Duration(time.Minute))}
}

// ReplacedStay returns how long a removed file stays in the table's folder.
func (u Upkeep) ReplacedStay() time.Duration {
	if u.KeepReplaced != nil {
		return time.Duration(*u.KeepReplaced)
	} else if u.Compacts() {
		return time.Hour
	}
	return 0
}

// Recoverable returns how long an expired or dropped extent can be restored.
func (u Upkeep) Recoverable() time.Duration {
	if u.Retention != nil && u.Retention.Recoverable != nil {
		return time.Duration(*u.Retention.Recoverable)
	}
	return 14 * day
}

func (v *validator) upkeep(t *Table) {
	v.retention(t.Retention)
	v.require(!t.Evolve || !t.Raw(), t.At("evolve"), "evolve needs a typed table; give table %s at least one column", t.Name)
	for _, order := range t.OrderBy {
		names := []string{table.IngestedAt}
		for _, c := range t.Columns {
			names = append(names, c.Name)
		}
		if t.Raw() {
			names = append(names, "_topic", "_partition", "_offset", "_timestamp", "_key", "_file", "_index")
		}
		v.require(slices.Contains(names, order.Column), t.At("order_by"), "order_by: table %s has no column %q; %s", t.Name, order.Column, Suggest(order.Column, names))
	}
}

func (v *validator) retention(r *Retention) {
	if r != nil {
		v.require(r.Period > 0, r.Pos, "retention needs a period, as in retention: 30d")
	}
}
