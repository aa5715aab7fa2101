package policies

import (
	"slices"
	"strings"
	"unique"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/value"
)

// shapes works out which key goes to which column. It learns each key once, in whatever order keys come.
type shapes struct {
	table *tablePlan
	// fromKeys says of each key that a from expression reads whether one takes it whole.
	fromKeys map[string]bool

	last *shape
	// uncounted has the shapes since the last count. Of those before last, only unread and rows still hold.
	uncounted []*shape
	// uses is forgotten, and uncounted is counted, once it takes maxShapeBytes, since keys may come from data.
	uses                     map[string]*keyUse
	useBytes, uncountedBytes int
	// recent has some of uses, by a hash that is cheaper than the map's.
	recent [1024]*keyUse
	// known is the Shape of the last object, if it had one.
	known *value.Shape
	// placed has the use of each of last's keys.
	placed, unread []*keyUse
	unknown        journal.Counts
	// nameless says that unknown keys, which may be data, are not to be named.
	nameless bool
}

const maxShapeBytes = 1 << 20

// keyUse is what a table does with a key.
type keyUse struct {
	key string
	// column takes the key by its name, or is -1.
	column int
	exact  bool
	// read says that a from expression looks at the key; taken, that one is just the key.
	read, taken bool
	// evolves says that the key could name a new column.
	evolves bool
	// rows is a sum that count is making.
	rows int64
}

// shape is what a table does with objects that have certain keys in a certain order.
type shape struct {
	keys []string
	// memberOf has the member that each column takes, or -1.
	memberOf []int32
	// untaken has the members that no column takes whole, and evolving those of them that could name a new column.
	untaken, evolving []int32
	hasUse            bool
	// unread has the untaken keys that no from looks at, and rows the rows made since they were last counted.
	unread []*keyUse
	rows   int64
}

func newShapes(t *tablePlan) *shapes {
	s := &shapes{table: t, fromKeys: map[string]bool{}, uses: map[string]*keyUse{}}
	for _, from := range t.from {
		if from != nil {
			keys, _ := from.Reads()
			for _, key := range keys {
				s.fromKeys[key] = s.fromKeys[key] || from.IsKey()
			}
		}
	}
	s.last = &shape{memberOf: slices.Repeat([]int32{-1}, len(t.Columns))}
	return s
}

// of returns the object's shape, which is valid until the next call.
func (s *shapes) of(object value.Value) *shape {
	if known := object.Shape(); known == nil || known != s.known {
		s.compare(object.Members())
		s.known = known
	}
	return s.last
}

func (s *shapes) compare(members []value.Member) {
	keys := s.last.keys
	same := len(keys) == len(members)
	for i := 0; same && i < len(members); i++ {
		same = value.SameKey(keys[i], members[i].Key)
	}
	if !same {
		s.place(members)
		s.findUntaken()
	}
}

// place gives each column its member.
func (s *shapes) place(members []value.Member) {
	if s.useBytes > maxShapeBytes {
		s.uses, s.useBytes = map[string]*keyUse{}, 0
		clear(s.recent[:])
	}
	built := s.last
	for _, use := range s.placed {
		if use.column >= 0 {
			built.memberOf[use.column] = -1
		}
	}
	built.keys, built.hasUse, s.placed = built.keys[:0], false, s.placed[:0]
	for i := range members {
		use := s.recentUse(members[i].Key)
		s.placed, built.keys, built.hasUse = append(s.placed, use), append(built.keys, use.key), built.hasUse || use.column >= 0 || use.read
		// Among keys that differ only in case the choice must not depend on their order, which gojq loses.
		if use.column >= 0 {
			if at := built.memberOf[use.column]; use.exact || at < 0 || !s.placed[at].exact && use.key >= s.placed[at].key {
				built.memberOf[use.column] = int32(i)
			}
		}
	}
}

func (s *shapes) findUntaken() {
	built := s.last
	built.untaken, built.evolving, s.unread = built.untaken[:0], built.evolving[:0], s.unread[:0]
	for i, use := range s.placed {
		if use.taken || use.column >= 0 && s.placed[built.memberOf[use.column]] == use {
			continue
		}
		if built.untaken = append(built.untaken, int32(i)); !use.read {
			s.unread = append(s.unread, use)
		}
		if use.evolves {
			built.evolving = append(built.evolving, int32(i))
		}
	}
	if slices.Equal(s.unread, built.unread) {
		return
	}
	// The old shape keeps its rows, which may yet be taken back.
	if s.uncountedBytes > maxShapeBytes {
		s.count()
	}
	next := *built
	next.unread, next.rows = slices.Clone(s.unread), 0
	s.last, s.uncounted = &next, append(s.uncounted, &next)
	s.uncountedBytes += 160 + 8*len(s.unread)
}

func (s *shapes) recentUse(key string) *keyUse {
	hash := uint(len(key))
	if last := len(key) - 1; last >= 0 {
		hash += uint(key[0])*131 + uint(key[last/2])*37 + uint(key[last])*3
	}
	slot := &s.recent[hash%uint(len(s.recent))]
	if *slot == nil || !value.SameKey((*slot).key, key) {
		*slot = s.use(key)
	}
	return *slot
}

func (s *shapes) use(key string) *keyUse {
	use := s.uses[key]
	if use != nil {
		return use
	}
	use = &keyUse{key: unique.Make(key).Value(), column: -1}
	use.taken, use.read = s.fromKeys[key]
	use.evolves = s.table.Evolve && !use.read && config.SuitsColumn(key) && !s.table.hasColumn(key)
	for i, c := range s.table.Columns {
		if s.table.from[i] == nil && !c.Rest && strings.EqualFold(c.Name, key) && (i < s.table.declared || !use.taken) {
			use.column, use.exact = i, c.Name == key
		}
	}
	s.uses[use.key] = use
	s.useBytes, s.uncountedBytes = s.useBytes+len(key)+100, s.uncountedBytes+len(key)+100
	return use
}

func (s *shapes) count() {
	var seen []*keyUse
	for _, shape := range s.uncounted {
		for i := 0; shape.rows > 0 && i < len(shape.unread); i++ {
			use := shape.unread[i]
			if use.rows == 0 {
				seen = append(seen, use)
			}
			use.rows += shape.rows
		}
		shape.rows = 0
	}
	for _, use := range seen {
		key := use.key
		if s.nameless {
			key = journal.OtherKeys
		}
		s.unknown.CountUnknown(s.table.Name, key, use.rows)
		use.rows = 0
	}
	clear(s.uncounted)
	s.uncounted, s.uncountedBytes = append(s.uncounted[:0], s.last), 0
}

// takeUnknown moves the counts of the keys that no column took.
func (s *shapes) takeUnknown(counts *journal.Counts) {
	s.count()
	counts.Add(s.unknown)
	s.unknown = journal.Counts{}
}
