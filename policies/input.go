package policies

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/value"
	"streamer/policies/jq"
)

// input is a source's way from bytes to records, and to their table.
type input struct {
	*config.Source
	codec, keyCodec *format.Codec
	// Each expression may be nil.
	records, table, format *jq.Expr
}

func (p *Plan) newInput(s *config.Source, parse func(config.JQ, bool) *jq.Expr) (_ *input, err error) {
	in := &input{Source: s, records: parse(s.Records, true), table: parse(s.Table.From, true), format: parse(s.Format.From, true)}
	if in.codec, err = format.NewCodec(s.Reading, p.config.Limits); err != nil {
		return nil, s.At("schema").Errorf("schema: %v", err)
	}
	if in.keyCodec, err = in.codec.ForKeys(s.Key); err != nil {
		return nil, s.At("key").Errorf("key: %v", err)
	}
	return in, nil
}

// fixedFormat is empty if the source names none.
func (in *input) fixedFormat() config.Format {
	fixed, _ := config.ParseFormat(in.Format.Name)
	return fixed
}

// Files returns how to open one of the config's sources' files, bound for any of the given tables.
func (p *Plan) Files(source *config.Source, tables ...string) (*format.Codec, format.FileOptions) {
	in, columns := p.inputs[source.Name], p.grown.Load().of(p.tables[tables[0]]).fields()
	for _, other := range tables[1:] {
		columns = &format.Columns{Known: slices.Concat(columns.Known, p.tables[other].fields().Known)}
	}
	return in.codec, format.FileOptions{Format: in.fixedFormat(), Columns: columns, KeepArrays: in.records != nil}
}

func (t *tablePlan) fields() *format.Columns {
	columns, readsWhole := new(format.Columns), false
	for i, c := range t.Columns {
		switch {
		case t.from[i] != nil:
			keys, whole := t.from[i].Reads()
			columns.Known, readsWhole = append(columns.Known, keys...), readsWhole || whole
		case c.Ordinal != nil:
			missing := max(int(*c.Ordinal)+1-len(columns.ByPosition), 0)
			columns.Known, columns.ByPosition = append(columns.Known, c.Name), append(columns.ByPosition, make([]string, missing)...)
			columns.ByPosition[*c.Ordinal], columns.Ordinals = c.Name, true
		case i >= t.declared:
			columns.Known = append(columns.Known, c.Name)
		case !c.Rest:
			columns.Known, columns.ByPosition = append(columns.Known, c.Name), append(columns.ByPosition, c.Name)
		}
	}
	columns.TakesWhole = len(columns.ByPosition) == 1 && !readsWhole
	return columns
}

// decode finds the message's table and format, and returns its records. If it fails, it says at which stage.
func (r *Runner) decode() (records []value.Value, stage string, err error) {
	if r.hasKey = false; r.message.Key != nil {
		if r.key, r.hasKey, err = r.keyDecoder.DecodeKey(r.message, config.Format(r.input.Key.Format)); err != nil {
			return nil, stageDecode, err
		}
	}
	if r.root == nil || r.chooseTable != nil || r.chooseFormat != nil {
		if err := r.route(); err != nil {
			return nil, stageRoute, err
		}
	}
	if r.message.IsTombstone() {
		return tombstoneRecords, "", nil
	}
	if records, err = r.decoder.Decode(r.message, r.layout, r.root.columnsForCSV, r.records == nil); err != nil || r.records == nil || r.origin.Unwrapped() {
		return records, stageDecode, err
	}
	records, err = r.unwrap(records)
	return records, stageRecords, err
}

var errNoTable = errors.New("its table is no longer in the config")

var tombstoneRecords = []value.Value{value.Null}

func (r *Runner) route() error {
	if r.chooseTable != nil && r.origin.Table == "" {
		r.root = nil
		name, err := r.choose(r.chooseTable, "table", r.input.Table.Allow)
		if r.root = r.roots[name]; err != nil {
			return err
		}
	}
	if r.root == nil {
		return errNoTable
	}
	if r.chooseFormat != nil && !r.origin.Unwrapped() {
		name, err := r.choose(r.chooseFormat, "format", r.input.Format.Allow)
		r.layout.Format, _ = config.ParseFormat(name)
		return err
	}
	return nil
}

func (r *Runner) choose(program *jq.Program, what string, allowed []string) (string, error) {
	chosen, err := program.Value(r.machine.Meta())
	if err != nil {
		return "", &misfit{subject: "choosing the " + what, cause: err}
	}
	if !slices.Contains(allowed, chosen.Str()) {
		return "", newMisfit("", chosen, fmt.Errorf("is not a %s that the source's allow lists", what))
	}
	return chosen.Str(), nil
}

// startChunk sets what holds for all of a chunk's messages, unless they are routed one by one.
func (r *Runner) startChunk(origin format.Origin) {
	r.origin, r.layout, r.root = origin, origin.Layout, r.roots[cmp.Or(origin.Table, r.input.Table.Name)]
	r.layout.Format = cmp.Or(origin.Format, r.input.fixedFormat(), r.input.codec.Format(), config.JSON)
}

// unwrap runs the source's records expression.
func (r *Runner) unwrap(values []value.Value) (records []value.Value, err error) {
	arena := r.machine.Arena
	defer func() {
		if arena.Used > 0 { // the records outlive the arena's resets, so they keep the memory that they were built in
			*arena, r.unwrapped = r.unwrapped, *arena
			arena.Reset()
			arena.Tainted = r.unwrapped.Tainted
		}
	}()
	r.kept = r.kept[:0]
	for _, v := range values {
		if err := r.records.Run(v, r.keep); err != nil {
			return nil, err
		}
	}
	return r.kept, nil
}

func (r *Runner) keepRecord(record value.Value) error {
	if r.kept = append(r.kept, record); len(r.kept) > int(r.plan.config.Limits.MaxOutputs) {
		return errTooManyOutputs
	}
	return r.machine.CheckWritable(record)
}
