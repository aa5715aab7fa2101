package authoring

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
)

// Tester runs a config's cases.
type Tester struct {
	Config  *config.Config
	Compile Compiler

	// inputs is by a case's source and table.
	inputs map[[2]string]compiledInput
}

type compiledInput struct {
	source *config.Source
	plan   *policies.Plan
}

// caseTime is now in a case that sets none, so that it gives the same rows on every run.
var caseTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// Run returns the lines of a diff, or none if the case passes. An error is a fault in the case or the config.
func (t *Tester) Run(ctx context.Context, c *config.Case) (diff []string, _ error) {
	in, err := t.input(ctx, c)
	if err != nil {
		return nil, err
	}
	var arena value.Arena
	got := map[string]*result{}
	for _, schema := range in.plan.Schemas() {
		got[schema.Name] = &result{schema: schema}
	}
	trial := NewTrial(in.plan, in.source, func(schema *table.Schema, row value.Value) error {
		r := got[schema.Name]
		r.schema, r.rows = schema, append(r.rows, arena.Copy(row))
		return nil
	})
	trial.Now = cmp.Or(c.Now.Time, caseTime)
	for i, m := range c.Messages {
		if err := trial.Add(chunkOf(m, int64(i), in.source, trial.Now)); err != nil {
			return nil, err
		}
	}
	for _, e := range c.Expect {
		if err := t.checkExpectation(e, got[e.Name]); err != nil {
			return nil, err
		}
		diff = append(diff, got[e.Name].diff("table "+e.Name, e.Rows)...)
	}
	failures := got[table.Failures]
	return append(diff, failures.diff("failures", c.Failures)...), failures.checkColumns(c.Failures)
}

func (t *Tester) input(ctx context.Context, c *config.Case) (in compiledInput, err error) {
	key := [2]string{c.Source, c.Table}
	if in = t.inputs[key]; in.plan != nil {
		return in, nil
	}
	if in.source, err = Input(t.Config, c.Source, c.Table); err != nil {
		return in, c.Errorf("%v", err)
	}
	if keys := config.Format(in.source.Key.Format); keys == config.Avro || keys == config.Protobuf {
		in.source.Key = config.Key{Format: string(config.JSON)} // a case spells its keys out
	}
	if in.plan, err = t.Compile.Plan(ctx, t.Config, in.source); err == nil {
		if t.inputs == nil {
			t.inputs = map[[2]string]compiledInput{}
		}
		t.inputs[key] = in
	}
	return in, err
}

func (t *Tester) checkExpectation(e *config.Expectation, got *result) error {
	switch err := RequireTable(t.Config, e.Name); {
	case e.Name == table.Failures:
		return e.Errorf("list failures under the case's own key failures")
	case err != nil:
		return e.Errorf("%v", err)
	case got == nil:
		return e.Errorf("table %s has store: false, so it gets no rows; expect those of the tables that it feeds", e.Name)
	case t.Config.Table(e.Name).Evolve:
		return nil
	default:
		return got.checkColumns(e.Rows)
	}
}

func (r *result) checkColumns(want []config.Literal) (err error) {
	var names []string
	for _, f := range r.schema.OwnFields() {
		names = append(names, f.Name)
	}
	for _, row := range want {
		for _, member := range row.Value.Members() {
			if !slices.Contains(names, member.Key) {
				err = errors.Join(err, row.Pos.Errorf("table %s has no column %q; %s", r.schema.Name, member.Key, config.Suggest(member.Key, names)))
			}
		}
	}
	return err
}

func chunkOf(m *config.Message, number int64, source *config.Source, now time.Time) consumer.Chunk {
	origin := format.Origin{Topic: m.Topic, Partition: int32(m.Partition)}
	if origin.Topic == "" {
		if origin.Topic = "test"; source.Kafka != nil && len(source.Kafka.Topics) > 0 {
			origin.Topic = source.Kafka.Topics[0]
		}
	}
	message := format.Message{Value: bytesOf(m.Value.Value), Key: bytesOf(m.Key.Value), Offset: number, Time: cmp.Or(m.Timestamp.Time, now)}
	if m.Base64 != "" {
		message.Value = []byte(m.Base64)
	} else if m.Value.Value.Kind() > value.KindString {
		origin.Format = config.JSON // so that a source in any format can be tested without encoding for it
	}
	if m.Offset != nil {
		message.Offset = int64(*m.Offset)
	}
	for _, header := range m.Headers.Value.Members() {
		values := header.Value.Items()
		if header.Value.Kind() != value.KindArray {
			values = []value.Value{header.Value}
		}
		for _, v := range values {
			message.Headers = append(message.Headers, format.Header{Key: header.Key, Value: bytesOf(v)})
		}
	}
	return consumer.Chunk{Origin: origin, Messages: []format.Message{message}}
}

func bytesOf(v value.Value) []byte {
	switch v.Kind() {
	case value.KindNull:
		return nil
	case value.KindString:
		return append([]byte{}, v.Str()...)
	default:
		text, _ := value.Encoder{}.Append(nil, v) // YAML gives only what JSON holds
		return text
	}
}
