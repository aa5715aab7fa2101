package policies

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies/jq"
)

// target is one Runner's state for a table: it turns values into the table's rows.
type target struct {
	*tablePlan
	machine *jq.Machine
	rows    *table.Rows
	columns []targetColumn
	readers []*reader

	// rest is the position of the rest column, or -1.
	rest int
	// byKey says that a record must be an object to have anything for a column.
	byKey bool
	// takesNothing says that no column reads the record, so that every record gives a row.
	takesNothing bool

	keys     map[string]*keyUse
	keyBytes int
	// lastKeys has the use of each key of the last object, which the next one most likely repeats.
	lastKeys []*keyUse
	scratch  []byte
	scanner  value.Scanner
}

type targetColumn struct {
	conversion table.Conversion
	required   bool
	partition  bool
	from       *jq.Program
	fromKeys   []string
	fromReads  bool // from reads the record, not only $meta
	fromIsKey  bool

	// For the row being built: the value before conversion, and the key that gave it.
	input value.Value
	key   *keyUse
}

// keyUse is what a table does with a key.
type keyUse struct {
	key string
	// column takes the key by its name, or is -1.
	column int
	exact  bool
	// read says that a from expression looks at the key; taken, that one is just the key.
	read, taken bool
	// unknown counts the rows in which nothing took it.
	unknown int64
}

// Keys may come from data, so what is known of them is forgotten once it takes maxKeyBytes.
const (
	keyUseBytes = 100
	maxKeyBytes = 1 << 20
)

func newTarget(t *tablePlan, m *jq.Machine) *target {
	out := &target{tablePlan: t, machine: m, rows: table.NewRows(t.schema), rest: -1, byKey: true, takesNothing: true}
	out.keys, out.scanner = map[string]*keyUse{}, value.Scanner{Arena: m.Arena}
	for i, c := range t.Columns {
		column := targetColumn{
			conversion: table.Conversion{Round: c.Round, Format: c.Format, Zone: c.Timezone.Location, MaxBytes: m.Limits.ValueBytes},
			required:   c.Required,
			partition:  slices.Contains(t.PartitionBy, c.Name),
		}
		if c.Rest {
			out.rest = i
		}
		if from := t.from[i]; from != nil {
			keys, whole := from.Reads()
			column.from, column.fromKeys, column.fromReads, column.fromIsKey = m.Compile(from), keys, whole || len(keys) > 0, from.IsKey()
			out.byKey = out.byKey && !whole
		}
		out.takesNothing = out.takesNothing && column.from != nil && !column.fromReads
		out.columns = append(out.columns, column)
	}
	return out
}

func (t *target) use(position int, key string) *keyUse {
	if position < len(t.lastKeys) && t.lastKeys[position].key == key {
		return t.lastKeys[position]
	}
	use := t.keys[key]
	if use == nil {
		use = t.classify(key)
		t.keys[use.key], t.keyBytes = use, t.keyBytes+len(key)+keyUseBytes
	}
	if position < len(t.lastKeys) {
		t.lastKeys[position] = use
	} else {
		t.lastKeys = append(t.lastKeys, use)
	}
	return use
}

func (t *target) classify(key string) *keyUse {
	use := &keyUse{key: strings.Clone(key), column: -1}
	for i, c := range t.Columns {
		if column := &t.columns[i]; column.from != nil {
			reads := slices.Contains(column.fromKeys, key)
			use.read, use.taken = use.read || reads, use.taken || reads && column.fromIsKey
		} else if !c.Rest && strings.EqualFold(c.Name, key) {
			use.column, use.exact = i, c.Name == key
		}
	}
	return use
}

var (
	errNothingForAnyColumn = errors.New("has nothing for any column; is this the right topic and format?")
	errNotAnObject         = errors.New("is not an object, so it has nothing for any column; take it whole with from: '.', or use a raw table")
	errRequired            = errors.New("the value is missing, null or empty, and the column is required")
	errNotUTF8             = errors.New("is not UTF-8 text; keep bytes as base64 in a binary column")
	errLongPartition       = errors.New("is too long to name a partition's folder; partition by a part or a hash of it")
)

// add appends the row for v, or leaves the rows as they were.
func (t *target) add(v value.Value) *misfit {
	before := t.rows.Len()
	var fault *misfit
	if t.schema.Raw {
		fault = t.appendRaw(v)
	} else {
		fault = t.appendTyped(v)
	}
	if fault != nil {
		t.rows.Truncate(before)
	}
	return fault
}

func (t *target) appendRaw(v value.Value) *misfit {
	conversion, record := table.Conversion{MaxBytes: t.machine.Limits.ValueBytes}, &t.rows.Columns[0]
	size := len(record.Data)
	if err := conversion.AppendJSON(record, v); err != nil {
		return newMisfit("", v, err)
	}
	t.machine.Arena.Used += len(record.Data) - size
	appendMeta(t.rows.Columns[1:], t.machine.Meta())
	return nil
}

func appendMeta(columns []table.Column, meta value.Value) {
	var conversion table.Conversion
	for i, member := range meta.Members() {
		if err := conversion.Append(&columns[i], member.Value); err != nil {
			panic("BUG: $meta does not fit its columns: " + err.Error())
		}
	}
}

func (t *target) appendTyped(v value.Value) *misfit {
	if v.Kind() != value.KindObject && t.byKey && !t.takesNothing {
		return newMisfit("", v, errNotAnObject)
	}
	found, unclaimed := t.claim(v.Members())
	if found = found || t.takesNothing; t.rest >= 0 && unclaimed {
		found = t.gatherRest(v.Members()) || found
	}
	for i := range t.columns {
		if c := &t.columns[i]; c.from != nil {
			var err error
			if c.input, err = c.from.Value(v); err != nil {
				return &misfit{subject: t.describe(i), cause: err}
			}
			found = found || c.fromReads && !c.input.IsNull()
		}
	}
	if !found {
		return newMisfit("", v, errNothingForAnyColumn)
	}
	for i := range t.columns {
		if fault := t.appendCell(i); fault != nil {
			return fault
		}
	}
	if unclaimed && t.rest < 0 {
		for _, use := range t.lastKeys[:len(v.Members())] {
			if !use.read && !t.claimed(use) {
				use.unknown++
			}
		}
	}
	return nil
}

// claim gives each column the key of its name. found says that some key has a use; unclaimed, that some may have none.
func (t *target) claim(members []value.Member) (found, unclaimed bool) {
	for i := range t.columns {
		t.columns[i].input, t.columns[i].key = value.Null, nil
	}
	for i := range members {
		use := t.use(i, members[i].Key)
		found, unclaimed = found || use.column >= 0 || use.read, unclaimed || !use.exact
		if use.column < 0 {
			continue
		}
		// Among keys that differ only in case the choice must not depend on their order, which gojq loses.
		if c := &t.columns[use.column]; use.exact || c.key == nil || !c.key.exact && use.key >= c.key.key {
			c.input, c.key = members[i].Value, use
		}
	}
	return found, unclaimed
}

func (t *target) claimed(use *keyUse) bool {
	return use.taken || use.column >= 0 && t.columns[use.column].key.key == use.key
}

func (t *target) gatherRest(members []value.Member) bool {
	rest := t.machine.Arena.Members(len(members))[:0]
	for i, member := range members {
		if !t.claimed(t.lastKeys[i]) {
			rest = append(rest, member)
		}
	}
	if len(rest) > 0 {
		t.columns[t.rest].input = value.Object(rest)
	}
	return len(rest) > 0
}

func (t *target) appendCell(i int) *misfit {
	const fixedBytes = 9
	c, column, arena := &t.columns[i], &t.rows.Columns[i], t.machine.Arena
	if c.partition && c.input.Kind() == value.KindString && c.input.Str() == "" {
		c.input = value.Null
	}
	row, size := len(column.Present), len(column.Data)
	err := c.conversion.Append(column, c.input)
	arena.Used += fixedBytes + len(column.Data) - size
	switch {
	case err != nil:
	case c.required && column.Present[row] == 0:
		return &misfit{subject: t.describe(i), cause: errRequired}
	case arena.Tainted && !utf8.ValidString(c.input.Str()):
		err = errNotUTF8
	case c.partition && len(column.Data) > size:
		if t.scratch = table.AppendFolder(t.scratch[:0], t.Columns[i].Name, column.Bytes(row)); len(t.scratch) > table.MaxFolderName {
			err = errLongPartition
		}
	}
	if err != nil {
		return newMisfit(t.describe(i), c.input, err)
	}
	return nil
}

func (t *target) describe(column int) string {
	return "column " + t.Columns[column].Name + " (" + t.Columns[column].Type.String() + ")"
}

// lastRow returns the row just made from input, as policies see it.
func (t *target) lastRow(input value.Value) value.Value {
	if t.schema.Raw {
		return t.lastValue(0, input)
	}
	members := t.machine.Arena.Members(len(t.columns))
	for i := range members {
		members[i] = value.Member{Key: t.schema.Fields[i].Name, Value: t.lastValue(i, t.columns[i].input)}
	}
	return value.Object(members)
}

func (t *target) lastValue(i int, input value.Value) value.Value {
	column := &t.rows.Columns[i]
	if column.Type.Kind == table.Dynamic && input.Scanned() {
		return input
	}
	stored, _ := column.Value(len(column.Present)-1, &t.scanner) // text that was just encoded scans
	return stored
}

// takeUnknown moves the counts of the keys that no column took.
func (t *target) takeUnknown(counts *journal.Counts) {
	for _, use := range t.keys {
		if use.unknown > 0 {
			counts.CountUnknown(t.Name, use.key, use.unknown)
			use.unknown = 0
		}
	}
	if t.keyBytes > maxKeyBytes {
		t.keys, t.lastKeys, t.keyBytes = map[string]*keyUse{}, nil, 0
	}
}
