package policies

import (
	"errors"
	"slices"
	"unicode/utf8"

	"streamer/internal/format"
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

	columnsForCSV *format.Columns
	// rest is the position of the rest column, or -1.
	rest int
	// byKey says that a record must be an object to have anything for a column.
	byKey bool
	// takesNothing says that no column reads the record, so that every record gives a row.
	takesNothing bool

	// wanted has the columns that evolve is to add, and maxColumns bounds them.
	wanted     []table.Field
	maxColumns int
	// direct and passed say that, since the last flush, it took a record, and any row.
	direct, passed bool

	shapes *shapes
	// inputs has each column's value for the row being built, before conversion.
	inputs []value.Value
	// computed lists the columns that have a from.
	computed []int
	// read lists the columns that the readers can tell apart, and readShape has their names.
	read      []int
	readShape *value.Shape
	scratch   []byte
	scanner   value.Scanner
}

type targetColumn struct {
	// takesText says that text is stored as it is.
	takesText  bool
	conversion table.Conversion
	required   bool
	partition  bool
	from       *jq.Program
	readsWhole bool // from reads the record other than by its keys
}

func newTarget(t *tablePlan, m *jq.Machine) *target {
	out := &target{tablePlan: t, machine: m, rows: table.NewRows(t.schema), columnsForCSV: t.fields(), rest: -1, byKey: true, takesNothing: true}
	out.shapes, out.inputs, out.scanner = newShapes(t), make([]value.Value, len(t.Columns)), value.Scanner{Arena: m.Arena}
	for i, c := range t.Columns {
		column := targetColumn{
			conversion: table.Conversion{Round: c.Round, Format: c.Format, Zone: c.Timezone.Location, DecimalMark: c.DecimalMark, MaxBytes: m.Limits.ValueBytes},
			required:   c.Required,
			partition:  slices.Contains(t.PartitionBy, c.Name),
		}
		if column.takesText = c.Type.Kind == table.String && !column.partition; c.Rest {
			out.rest = i
		}
		if from := t.from[i]; from != nil {
			keys, whole := from.Reads()
			column.from, column.readsWhole, out.computed = m.Compile(from), whole, append(out.computed, i)
			out.byKey, out.takesNothing = out.byKey && !whole, out.takesNothing && !whole && len(keys) == 0
		}
		out.takesNothing = out.takesNothing && column.from != nil
		out.columns = append(out.columns, column)
	}
	var keys []string
	anyWhole := false
	for _, policy := range t.readers {
		read, whole := policy.query.Reads()
		keys, anyWhole = append(keys, read...), anyWhole || whole
	}
	var names []string
	for i, c := range t.Columns {
		if anyWhole || slices.Contains(keys, c.Name) {
			out.read, names = append(out.read, i), append(names, c.Name)
		}
	}
	out.readShape = value.NewShape(names)
	return out
}

var (
	errNothingForAnyColumn = errors.New("has nothing for any column; is this the right topic and format?")
	errNotAnObject         = errors.New("is not an object, so it has nothing for any column; take it whole with from: '.', or use a raw table")
	errRequired            = errors.New("the value is missing, null or empty, and the column is required")
	errNotUTF8             = errors.New("is not UTF-8 text; keep bytes as base64 in a binary column")
	errLongPartition       = errors.New("is too long to name a partition's folder; partition by a part or a hash of it")
)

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

func (t *target) appendTyped(v value.Value) *misfit {
	if v.Kind() != value.KindObject && t.byKey && !t.takesNothing {
		return newMisfit("", v, errNotAnObject)
	}
	members := v.Members()
	shape := t.shapes.of(v)
	if len(shape.evolving) > 0 {
		t.noteNewKeys(members, shape)
	}
	found := shape.hasUse || t.takesNothing
	inputs := t.inputs[:len(shape.memberOf)]
	for i, at := range shape.memberOf {
		if uint(at) < uint(len(members)) {
			inputs[i] = members[at].Value
		} else {
			inputs[i] = value.Null
		}
	}
	for _, i := range t.computed {
		c := &t.columns[i]
		input, err := c.from.Value(v)
		if err != nil {
			return &misfit{subject: t.describe(i), cause: err}
		}
		inputs[i], found = input, found || c.readsWhole && !input.IsNull()
	}
	if t.rest >= 0 && len(shape.untaken) > 0 {
		rest := t.machine.Arena.Members(len(shape.untaken))
		for i, at := range shape.untaken {
			rest[i] = members[at]
		}
		t.inputs[t.rest], found = value.Object(rest), true
	}
	if !found {
		return newMisfit("", v, errNothingForAnyColumn)
	}
	if fault := t.appendCells(); fault != nil {
		return fault
	}
	if t.rest < 0 {
		shape.rows++
	}
	return nil
}

func (t *target) appendCells() *misfit {
	const fixedBytes = 9
	arena := t.machine.Arena
	arena.Used += fixedBytes * len(t.inputs)
	for i := range t.inputs {
		input, column, c := t.inputs[i], &t.rows.Columns[i], &t.columns[i]
		if c.takesText {
			if text := input.Str(); text != "" && !arena.Tainted {
				arena.Used += len(text)
				column.AppendBytes(text)
				continue
			}
		} else if whole, isInt := input.AsInt(); isInt && column.Type.Kind == table.Long {
			column.AppendInt(whole)
			continue
		}
		if input.IsNull() && !c.required {
			column.AppendNull()
		} else if stored, isUsual := c.conversion.Usual(column.Type.Kind, input); isUsual {
			column.AppendInt(stored)
		} else if fault := t.convertCell(i, input); fault != nil {
			return fault
		}
	}
	return nil
}

func (t *target) convertCell(i int, input value.Value) *misfit {
	const escapedBytes = len("%20") // the most that a byte takes in a folder's name
	c, column, arena := &t.columns[i], &t.rows.Columns[i], t.machine.Arena
	if c.partition && input.Kind() == value.KindString && input.Str() == "" {
		input = value.Null
	}
	row, size := len(column.Present), len(column.Data)
	err := c.conversion.Append(column, input)
	arena.Used += len(column.Data) - size
	switch {
	case err != nil:
	case c.required && (column.Present[row] == 0 || column.Type.Kind == table.String && len(column.Data) == size):
		return &misfit{subject: t.describe(i), cause: errRequired}
	case arena.Tainted && !utf8.ValidString(input.Str()):
		err = errNotUTF8
	case c.partition && len(column.Data) > size && escapedBytes*(len(t.Columns[i].Name)+len(column.Data)-size) >= table.MaxFolderName:
		if t.scratch = table.AppendFolder(t.scratch[:0], t.Columns[i].Name, column.Bytes(row)); len(t.scratch) > table.MaxFolderName {
			err = errLongPartition
		}
	}
	if err != nil {
		return newMisfit(t.describe(i), input, err)
	}
	return nil
}

func (t *target) describe(column int) string {
	return "column " + t.Columns[column].Name + " (" + t.Columns[column].Type.String() + ")"
}

// lastRow returns the row just made from input, as far as its readers can see it.
func (t *target) lastRow(input value.Value) value.Value {
	if t.schema.Raw {
		return t.lastValue(0, input)
	}
	row, members := t.machine.Arena.Shaped(t.readShape)
	for at, i := range t.read[:len(members)] {
		v := t.inputs[i]
		switch kind := t.rows.Columns[i].Type.Kind; {
		case kind == table.String && v.Str() != "":
		case (kind == table.Long || kind == table.Int) && v.IsInt():
		default:
			v = t.lastValue(i, v)
		}
		members[at].Value = v
	}
	return row
}

func (t *target) lastValue(i int, input value.Value) value.Value {
	column := &t.rows.Columns[i]
	if column.Type.Kind == table.Dynamic && input.Scanned() {
		return input
	}
	stored, _ := column.Value(len(column.Present)-1, &t.scanner) // text that was just encoded scans
	return stored
}
