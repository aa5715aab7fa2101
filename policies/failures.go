package policies

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies/jq"
)

var failureSchema = func() *table.Schema {
	schema := &table.Schema{Name: table.Failures}
	for _, name := range []string{"source", "origin", "stage", "target", "policy", "error", "input_table", "format"} {
		schema.Fields = append(schema.Fields, table.Field{Name: name, Type: table.Type{Kind: table.String}})
	}
	schema.Fields = slices.Concat(schema.Fields, []table.Field{
		{Name: "transactional", Type: table.Type{Kind: table.Bool}},
		{Name: "payload", Type: table.Type{Kind: table.Binary}},
		{Name: "retry", Type: table.Type{Kind: table.Dynamic}},
	}, metaColumns)
	return schema
}()

var stampedFailures = stamped(failureSchema)

// The stages at which a failure can happen.
const (
	stageRoute   = "route"
	stageDecode  = "decode"
	stageRecords = "records"
	stageConvert = "convert"
	stagePolicy  = "policy"
)

// misfit is a value that gave no row. It keeps the data apart from the words, so that it can be left out.
type misfit struct {
	subject string
	// preview is the start of the value; if there is one, cause continues its sentence.
	preview string
	cause   error
}

func newMisfit(subject string, v value.Value, cause error) *misfit {
	return &misfit{subject, v.Preview(), cause}
}

func (m *misfit) Error() string { return describe(m, true) }

// describe returns an error's text, with or without the data that it quotes.
func describe(err error, withData bool) string {
	if m, ok := errors.AsType[*misfit](err); ok {
		text := describe(m.cause, withData)
		if m.preview != "" && withData {
			text = m.preview + " " + text
		} else if m.preview != "" {
			text = "the value " + text
		}
		return strings.TrimPrefix(m.subject+": "+text, ": ")
	}
	if _, raised := errors.AsType[*jq.RaisedError](err); raised && !withData {
		return "jq raised an error, whose text failures.payload: omit withholds"
	}
	const longest = 1000
	text := err.Error()
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// failure is a row of _failures.
type failure struct {
	stage  string
	err    error
	policy *policyPlan
	// payload, in format, is what to send to inputTable to try again; for a
	// policy that is not transactional, the row to run it on.
	payload    []byte
	format     config.Format
	inputTable string
	// alone says that the payload is a row of inputTable, and unwrapped that it is one of its message's records.
	alone, unwrapped bool
}

func (p *Plan) keepsPayloads() bool { return p.config.Failures.Payload != "omit" }

func (r *Runner) fail(f failure) {
	keep := r.plan.keepsPayloads()
	target, policy := f.inputTable, ""
	if f.policy != nil {
		target, policy = f.policy.target.Name, f.policy.id().String()
	}
	r.added = append(r.added, addedRow{rows: r.failures, index: r.failures.Len()})
	columns := r.failures.Columns
	source, origin := r.place()
	for _, text := range []string{source, origin, f.stage, target, policy, describe(f.err, keep), f.inputTable, string(f.format)} {
		if text == "" {
			columns[0].AppendNull()
		} else {
			columns[0].AppendBytes(text)
		}
		columns = columns[1:]
	}
	if f.policy == nil {
		columns[0].AppendNull()
	} else {
		_ = new(table.Conversion).Append(&columns[0], value.Bool(!f.alone))
	}
	if f.payload == nil || !keep {
		columns[1].AppendNull()
	} else {
		columns[1].AppendBytes(value.View(f.payload))
	}
	if retry := r.retry(f); retry == "{}" || !keep {
		columns[2].AppendNull()
	} else {
		columns[2].AppendBytes(retry)
	}
	meta := r.machine.Meta()
	if !f.alone && r.storedInput == nil { // whose key is decoded again
		meta = r.origin.Meta(r.machine.Arena, r.message, r.index)
	}
	if !keep {
		members := slices.Clone(meta.Members())
		members[format.MetaKey].Value, members[format.MetaKey+1].Value = value.Null, value.Null
		meta = value.Object(members)
	}
	appendMeta(columns[3:], meta)
}

func (r *Runner) place() (source, origin string) {
	if r.storedInput != nil {
		return r.storedInput.place(r.input.Name)
	}
	return r.input.Name, strings.ToValidUTF8(r.origin.Place(r.message), "\uFFFD")
}

func (r *Runner) retry(f failure) string {
	if f.alone {
		return "{}"
	}
	retry := r.layout.Retry(f.unwrapped || r.origin.Unwrapped())
	if r.plan.config.Source(r.input.Name) == nil && !retry.Record {
		retry.Records = r.input.Records.Text
	}
	text, _ := json.Marshal(retry)
	return string(text)
}

// failPolicy records a policy that gave no rows for one of its source, and returns the size of the payload.
func (r *Runner) failPolicy(policy *policyPlan, input addedRow, err error) int {
	payload := payloadOf(r.whole(input))
	r.fail(failure{stage: stagePolicy, err: err, policy: policy, payload: payload, format: config.JSON, inputTable: policy.Source, alone: true})
	return len(payload)
}

// ofMessage returns a failure whose payload is the whole message.
func (r *Runner) ofMessage(stage string, err error) failure {
	f := failure{stage: stage, err: err, payload: r.origin.Payload(r.message), format: r.layout.Format}
	if r.root != nil {
		f.inputTable = r.root.Name
	}
	if !r.message.Record.IsNull() {
		f.payload = payloadOf(r.message.Record)
	}
	return f
}

// failMessage records a message that gave no records.
func (r *Runner) failMessage(stage string, err error) { r.fail(r.ofMessage(stage, err)) }

// failRecord records a record that lands in no table.
func (r *Runner) failRecord(stage string, err error, policy *policyPlan, record value.Value) {
	f := r.ofMessage(stage, err)
	// A command's --schema is not kept, so a binary file could not be read again.
	isBinaryFile := r.origin.File != "" && (r.layout.Format == config.Avro || r.layout.Format == config.Protobuf)
	switch f.policy = policy; {
	case r.alone && f.payload != nil && !isBinaryFile:
	case r.layout.Format == config.Text && r.records == nil && record.Kind() == value.KindString:
		f.payload, f.unwrapped = []byte(record.Str()), true
	default:
		f.payload, f.format, f.unwrapped = payloadOf(record), config.JSON, true
	}
	r.fail(f)
}

func payloadOf(v value.Value) []byte {
	text, _ := value.Encoder{Inexact: value.AsText}.Append(nil, v) // its size and depth were checked when it was made
	return text
}
