package policies

import (
	"encoding/binary"
	"slices"
	"strings"
	"unique"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/value"
)

// shapes works out which key goes to which column, once for each sequence of keys.
type shapes struct {
	table *tablePlan
	// fromKeys says of each key that a from expression reads whether one takes it whole.
	fromKeys map[string]bool

	last *shape
	// uses and known are forgotten once they take maxShapeBytes, since keys may come from data.
	uses      map[string]keyUse
	known     map[string]*shape
	bytes     int
	signature []byte
	unknown   journal.Counts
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
}

// shape is what a table does with objects that have certain keys in a certain order.
type shape struct {
	keys []string
	// memberOf has the member that each column takes, or -1.
	memberOf []int32
	// untaken has the members that no column takes whole, and unread those of them that no from looks at.
	untaken, unread []int32
	hasUse          bool
	// evolving has those of unread that could name a new column.
	evolving []int32
	// rows counts the rows made since the unread keys were last counted.
	rows int64
}

func newShapes(t *tablePlan) *shapes {
	s := &shapes{table: t, fromKeys: map[string]bool{}, uses: map[string]keyUse{}, known: map[string]*shape{}}
	for _, from := range t.from {
		if from != nil {
			keys, _ := from.Reads()
			for _, key := range keys {
				s.fromKeys[key] = s.fromKeys[key] || from.IsKey()
			}
		}
	}
	s.last = s.build(nil)
	return s
}

func (s *shapes) of(members []value.Member) *shape {
	keys := s.last.keys
	same := len(keys) == len(members)
	for i := 0; same && i < len(members); i++ {
		same = value.SameKey(keys[i], members[i].Key)
	}
	if !same {
		s.last = s.find(members)
	}
	return s.last
}

func (s *shapes) find(members []value.Member) *shape {
	s.signature = s.signature[:0]
	for i := range members {
		s.signature = append(binary.AppendUvarint(s.signature, uint64(len(members[i].Key))), members[i].Key...)
	}
	found := s.known[string(s.signature)]
	if found != nil {
		return found
	}
	if s.bytes > maxShapeBytes {
		s.count()
		s.uses, s.known, s.bytes = map[string]keyUse{}, map[string]*shape{}, 0
	}
	found = s.build(members)
	s.known[string(s.signature)] = found
	s.bytes += 2*len(s.signature) + 32*len(members) + 4*len(found.memberOf) + 200
	return found
}

func (s *shapes) build(members []value.Member) *shape {
	built := &shape{keys: make([]string, len(members)), memberOf: slices.Repeat([]int32{-1}, len(s.table.Columns))}
	uses := make([]keyUse, len(members))
	for i := range members {
		use := s.use(members[i].Key)
		uses[i], built.keys[i], built.hasUse = use, use.key, built.hasUse || use.column >= 0 || use.read
		// Among keys that differ only in case the choice must not depend on their order, which gojq loses.
		if use.column >= 0 {
			if at := built.memberOf[use.column]; use.exact || at < 0 || !uses[at].exact && use.key >= uses[at].key {
				built.memberOf[use.column] = int32(i)
			}
		}
	}
	for i, use := range uses {
		if use.taken || use.column >= 0 && uses[built.memberOf[use.column]].key == use.key {
			continue
		}
		if built.untaken = append(built.untaken, int32(i)); !use.read {
			built.unread = append(built.unread, int32(i))
		}
		if s.table.Evolve && !use.read && config.SuitsColumn(use.key) && !s.table.hasColumn(use.key) {
			built.evolving = append(built.evolving, int32(i))
		}
	}
	return built
}

func (s *shapes) use(key string) keyUse {
	use, ok := s.uses[key]
	if ok {
		return use
	}
	use = keyUse{key: unique.Make(key).Value(), column: -1}
	use.taken, use.read = s.fromKeys[key]
	for i, c := range s.table.Columns {
		if s.table.from[i] == nil && !c.Rest && strings.EqualFold(c.Name, key) && (i < s.table.declared || !use.taken) {
			use.column, use.exact = i, c.Name == key
		}
	}
	s.uses[use.key] = use
	return use
}

func (s *shapes) count() {
	for _, known := range s.known {
		if known.rows > 0 {
			for _, at := range known.unread {
				key := known.keys[at]
				if s.nameless {
					key = journal.OtherKeys
				}
				s.unknown.CountUnknown(s.table.Name, key, known.rows)
			}
			known.rows = 0
		}
	}
}

// takeUnknown moves the counts of the keys that no column took.
func (s *shapes) takeUnknown(counts *journal.Counts) {
	s.count()
	counts.Add(s.unknown)
	s.unknown = journal.Counts{}
}
