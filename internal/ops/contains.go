package ops

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/value"
	"streamer/sink"
)

// containing matches the failures that have any of some texts in a column, also if it is escaped or compressed there.
func (o *Operator) containing(texts []string) matcher {
	codec, _ := format.NewCodec(config.Reading{}, o.Plan.Config().Limits) // it has nothing to load
	decoder, keys := codec.NewDecoder(), []string{"payload", "_headers", "_key", "error", "origin", "retry"}
	has := func(text string) bool {
		return slices.ContainsFunc(texts, func(wanted string) bool { return strings.Contains(text, wanted) })
	}
	return matcher{keys: keys, matches: func(p sink.Part, row int) (bool, error) {
		for i := range p.Rows.Columns {
			if !slices.Contains(keys, p.Rows.Schema.Fields[i].Name) {
				continue
			}
			stored := p.Rows.Columns[i].Bytes(row)
			if has(stored) || strings.Contains(stored, `\`) && has(unescaped(stored)) {
				return true, nil
			}
		}
		// Decoding as text undoes compression and UTF-16.
		lines, _ := decoder.Decode(&format.Message{Value: []byte(p.Rows.Column("payload").Bytes(row))}, format.Layout{Format: config.Text}, &format.Columns{}, false)
		return slices.ContainsFunc(lines, func(line value.Value) bool { return has(line.Str()) || has(unescaped(line.Str())) }), nil
	}}
}

var escapes = regexp.MustCompile(`(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+`)

// unescaped undoes JSON's escapes, also in text that is not valid JSON.
func unescaped(text string) string {
	return escapes.ReplaceAllStringFunc(text, func(run string) (plain string) {
		_ = json.Unmarshal([]byte(`"`+run+`"`), &plain) // the pattern admits only what parses
		return plain
	})
}
