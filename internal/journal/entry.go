// Package journal is the lake's only truth: a numbered log of changes, each
// written with put-if-absent, and the state that they add up to.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"streamer/internal/table"
)

// FormatVersion is the version of the lake's format that this program writes, and the newest that it reads.
const FormatVersion = 1

// Entry is one committed change. Its number is the cursor.
type Entry struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	Change
	// Cursor is set by ReadEntry.
	Cursor int64 `json:"-"`
}

// Change is everything that one commit does.
type Change struct {
	// Token is random, and tells a writer that an entry is its own. For a batch it is the batch's id.
	Token string `json:"token"`
	// Command and Note say why, for people.
	Command string `json:"command"`
	Note    string `json:"note,omitempty"`

	Marks []Mark `json:"marks,omitempty"`
	// Schemas create tables or add columns.
	Schemas []*table.Schema `json:"schemas,omitempty"`
	Add     []Extent        `json:"add,omitempty"`
	// Policies are those that saw the new rows.
	Policies []Policy `json:"policies,omitempty"`
	Source   string   `json:"source,omitempty"`
	Counts   Counts   `json:"counts,omitzero"`

	// A change that is made from the lake's rows says at which cursor it read them, and from which tables.
	// It is void if one of those has revoked rows since, or an extent that it removes is gone.
	ReadAt int64    `json:"read_at,omitempty"`
	Reads  []string `json:"reads,omitempty"`

	Remove []Removal  `json:"remove,omitempty"`
	Revise []Revision `json:"revise,omitempty"`
	Covers []Cover    `json:"covers,omitempty"`
	Resets []Reset    `json:"resets,omitempty"`
	// Drop lists tables that are no more.
	Drop []string `json:"drop,omitempty"`
	// Scrub lists tables whose Delta logs get a commit to start afresh from, and whose unknown keys are forgotten.
	Scrub []string `json:"scrub,omitempty"`
}

func (c *Change) resets(name string) bool {
	return slices.ContainsFunc(c.Resets, func(r Reset) bool { return r.Table == name })
}

// Mark moves a named position; the empty position is "none". A mark that does
// not move is a condition. A change is void unless every mark is at From.
type Mark struct {
	Key  string `json:"key"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// AbandonedKey is the mark that a sweep sets before it deletes a batch's staged files.
// Every change has the condition that its own is not set.
func AbandonedKey(token string) string { return "abandoned/" + token }

// Counts says what became of the input.
type Counts struct {
	Messages   int64 `json:"messages,omitempty"`
	Tombstones int64 `json:"tombstones,omitempty"`
	// Empty counts the other messages that held no record.
	Empty    int64 `json:"empty,omitempty"`
	Records  int64 `json:"records,omitempty"`
	Failures int64 `json:"failures,omitempty"`
	// UnknownKeys counts, by table and key, the keys that no column took.
	UnknownKeys map[string]map[string]int64 `json:"unknown_keys,omitempty"`
	// Direct lists the tables that got rows other than through a policy, and Unstored those whose rows were only passed on.
	Direct   []string `json:"direct,omitempty"`
	Unstored []string `json:"unstored,omitempty"`
}

// Keys that come from data are counted by name only up to these bounds.
const (
	maxUnknownKeys   = 100
	maxUnknownLength = 100
	// OtherKeys stands for those that are not named.
	OtherKeys = "(unnamed)"
)

// CountUnknown adds to the count of a key that no column of a table took.
func (c *Counts) CountUnknown(table, key string, n int64) {
	if c.UnknownKeys == nil {
		c.UnknownKeys = map[string]map[string]int64{}
	}
	keys := c.UnknownKeys[table]
	if keys == nil {
		keys = map[string]int64{}
		c.UnknownKeys[table] = keys
	}
	if _, counted := keys[key]; !counted && (len(keys) >= maxUnknownKeys || len(key) > maxUnknownLength) {
		key = OtherKeys
	}
	keys[key] += n
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Messages += other.Messages
	c.Tombstones += other.Tombstones
	c.Empty += other.Empty
	c.Records += other.Records
	c.Failures += other.Failures
	c.Direct, c.Unstored = union(c.Direct, other.Direct), union(c.Unstored, other.Unstored)
	for table, keys := range other.UnknownKeys {
		for key, n := range keys {
			c.CountUnknown(table, key, n)
		}
	}
}

func union(names, others []string) []string {
	for _, name := range others {
		if !slices.Contains(names, name) {
			names = append(slices.Clip(names), name)
		}
	}
	return names
}

// ErrUnreadable marks a lake that this program cannot use however often it tries.
var ErrUnreadable = errors.New("the lake cannot be read")

// decode reads a versioned file. It looks at the version first, since a newer one may have another shape.
func decode[T Entry | State | manifest](key string, data []byte, into *T) error {
	var header struct{ Format int }
	err := json.Unmarshal(data, &header)
	if header.Format > FormatVersion {
		return fmt.Errorf("%w: %s has format version %d, and this streamer reads up to %d; upgrade streamer",
			ErrUnreadable, key, header.Format, FormatVersion)
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil || header.Format < 1 {
		return fmt.Errorf("%w: %s is damaged; restore it from a backup", ErrUnreadable, key)
	}
	return nil
}
