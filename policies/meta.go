package policies

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies/jq"
)

// metaColumns store $meta. The last says that _key is the JSON of a key that is not text, so that $meta can be made again.
var metaColumns = append(slices.Clip(format.MetaFields), table.Field{Name: "_key_is_json", Type: table.Type{Kind: table.Bool}})

func appendMeta(columns []table.Column, meta value.Value) {
	var conversion table.Conversion
	for i, member := range meta.Members() {
		if conversion.Append(&columns[i], member.Value) != nil { // only a decoded key can hold what JSON cannot
			columns[i].AppendBytes(member.Value.String())
		}
	}
	if key, isJSON := meta.Members()[format.MetaKey].Value, &columns[len(format.MetaFields)]; key.IsNull() || key.Kind() == value.KindString {
		isJSON.AppendNull()
	} else {
		isJSON.AppendInt(1)
	}
}

// StoredMeta returns the $meta of a row of a raw table or of _failures. For another table's, each key is null.
func StoredMeta(rows *table.Rows, row int, scanner *value.Scanner) value.Value {
	members := scanner.Arena.Members(len(format.MetaFields))
	isJSON := rows.Column(metaColumns[len(members)].Name)
	kept := isJSON != nil && (rows.Schema.Raw || rows.Schema.Name == table.Failures)
	for i, field := range format.MetaFields {
		if members[i] = (value.Member{Key: field.Name[1:]}); kept {
			members[i].Value, _ = rows.Column(field.Name).Value(row, scanner)
		}
	}
	if key := &members[format.MetaKey].Value; kept && isJSON.Present[row] == 1 {
		*key, _ = scanner.Parse(key.Str())
	}
	return value.Object(members)
}

var metaVariable = regexp.MustCompile(regexp.QuoteMeta(jq.MetaVariable) + `\b`)

// CheckBackfills refuses `backfill: true` where it could not give the rows that a live run does.
func (p *Plan) CheckBackfills() (err error) {
	for _, id := range p.Policies(p.config.TableNames()...) {
		if p.Policy(id).Backfill {
			err = errors.Join(err, p.MissesMeta(id))
		}
	}
	return err
}

// MissesMeta says where $meta would be used if a policy ran on stored rows that do not keep it; else it is nil.
func (p *Plan) MissesMeta(id journal.Policy) error {
	if p.tables[id.Source].Raw() {
		return nil
	}
	const wayOut = "uses $meta, which table %s does not keep, so it would be null in rows made from stored ones; give %[1]s a column for it, and take that"
	for _, t := range p.reach(id.Table) {
		for i, from := range t.from {
			if from != nil && from.Mentions(metaVariable) {
				return t.Columns[i].Errorf("column %s of %s %s", t.Columns[i].Name, t.Name, fmt.Sprintf(wayOut, id.Source))
			}
		}
		for _, policy := range t.readers {
			if t.Raw() && policy.query.Mentions(metaVariable) {
				return policy.Errorf("policy %s %s", policy.id(), fmt.Sprintf(wayOut, id.Source))
			}
		}
	}
	return nil
}
