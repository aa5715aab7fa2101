package jq

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"streamer/internal/value"
)

// memberBytes is what a member costs while its object is being gathered.
const memberBytes = 96

// gathered returns an object in which a key that repeats has an array of its values. It reorders members.
func (m *Machine) gathered(members []value.Member) value.Value {
	slices.SortStableFunc(members, value.CompareKeys)
	distinct := m.Arena.Members(len(members))[:0]
	for len(members) > 0 {
		first, count := members[0], 1
		for count < len(members) && members[count].Key == first.Key {
			count++
		}
		if count > 1 {
			values := m.Arena.Values(count)
			for i := range values {
				values[i] = members[i].Value
			}
			first.Value = value.Array(values)
		}
		distinct, members = append(distinct, first), members[count:]
	}
	return value.Distinct(distinct)
}

// kvSyntax is what stands between pairs, and within one. A space between pairs is any white space.
type kvSyntax struct{ between, within string }

func parseKV(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	syntax := kvSyntax{" ", "="}
	if len(args) > 0 {
		syntax = kvSyntax{args[0].Str(), args[1].Str()}
	}
	if syntax.between == "" || syntax.within == "" || syntax.between == syntax.within {
		return value.Null, errors.New("parse_kv takes two different texts: what stands between pairs, and what stands between a key and its value")
	} else if !isText(in) {
		return value.Null, needText("parse_kv", in)
	}
	members := m.Arena.Members(32)[:0]
	for rest := strings.TrimSpace(in.Str()); rest != ""; rest = strings.TrimSpace(rest) {
		var member value.Member
		var closed bool
		if member, rest, closed = syntax.cutPair(m, rest); !closed {
			return value.Null, cannotApply("parse_kv", in, "a quote is not closed")
		} else if member.Key != "" || member.Value.Str() != "" {
			members = append(members, member)
		}
		if err := m.reserve(len(members) * memberBytes); err != nil {
			return value.Null, err
		}
	}
	return m.gathered(members), nil
}

func (s kvSyntax) cutField(text string) (field, rest string) {
	if s.between != " " {
		field, rest, _ = strings.Cut(text, s.between)
		return field, rest
	}
	if at := strings.IndexAny(text, " \t\r\n"); at >= 0 {
		return text[:at], text[at+1:]
	}
	return text, ""
}

// cutPair reads key=value, key="a value", or a key alone, which is true.
func (s kvSyntax) cutPair(m *Machine, text string) (pair value.Member, rest string, closed bool) {
	field, rest := s.cutField(text)
	key, plain, hasValue := strings.Cut(field, s.within)
	pair = value.Member{Key: strings.TrimSpace(key), Value: value.String(strings.TrimSpace(plain))}
	if !hasValue {
		pair.Value = value.Bool(true)
	}
	if !strings.HasPrefix(pair.Value.Str(), `"`) {
		return pair, rest, true
	}
	quoted := text[len(field)-len(plain)+strings.IndexByte(plain, '"'):]
	end := 1
	for ; end < len(quoted) && quoted[end] != '"'; end++ {
		if quoted[end] == '\\' {
			end++
		}
	}
	if end >= len(quoted) {
		return pair, "", false
	}
	pair.Value = value.String(quoted[1:end])
	// Text whose backslashes are no escapes, such as a Windows path, stays as it is.
	if unquoted, err := strconv.Unquote(quoted[:end+1]); err == nil && utf8.ValidString(unquoted) {
		pair.Value = value.String(m.adopt(unquoted))
	}
	return pair, quoted[end+1:], true
}

// csvReader spares each call a buffer.
type csvReader struct {
	text   strings.Reader
	buffer *bufio.Reader
}

func (r *csvReader) row(text string, separator rune) ([]string, error) {
	if r.buffer == nil {
		r.buffer = bufio.NewReader(nil)
	}
	r.text.Reset(text)
	defer r.text.Reset("")
	r.buffer.Reset(&r.text)
	rows := csv.NewReader(r.buffer)
	rows.Comma = separator
	fields, err := rows.Read()
	if fault, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, fault.Err
	} else if _, err := rows.Read(); !errors.Is(err, io.EOF) {
		return nil, errors.New(`it has more than one row; split it at "\n" first`)
	}
	return fields, nil
}

// csvArguments reads (), (SEPARATOR), (NAMES) or (NAMES; SEPARATOR).
func csvArguments(args []value.Value) (names []value.Value, separator rune, _ error) {
	ok := true
	if separator = ','; len(args) > 0 && !isText(args[0]) {
		names, ok = oneOrMore(args)
		args = args[1:]
	}
	if len(args) > 0 {
		separator, _ = utf8.DecodeRuneInString(args[0].Str())
		ok = ok && len(args) == 1 && args[0].Str() == string(separator) && !strings.ContainsRune("\"\r\n\x00\ufffd", separator)
	}
	if !ok {
		return nil, 0, errors.New("parse_csv takes an array of names, a separator of one character, or both in that order")
	}
	return names, separator, nil
}

func parseCSV(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	names, separator, err := csvArguments(args)
	if err != nil {
		return value.Null, err
	} else if !isText(in) {
		return value.Null, needText("parse_csv", in)
	} else if err := m.reserve(len(in.Str()) + memberBytes*strings.Count(in.Str(), string(separator))); err != nil {
		return value.Null, err
	}
	fields, err := m.prepared.csv.row(in.Str(), separator)
	if err != nil {
		return value.Null, cannotApply("parse_csv", in, err.Error())
	}
	items := m.Arena.Values(len(fields))
	for i, field := range fields {
		items[i] = value.String(m.adopt(field))
	}
	if names == nil {
		return value.Array(items), nil
	} else if len(names) != len(fields) {
		return value.Null, cannotApply("parse_csv", in, fmt.Sprintf("it has %d fields, and there are %d names", len(fields), len(names)))
	}
	members := m.Arena.Members(len(names))
	for i, name := range names {
		members[i] = value.Member{Key: name.Str(), Value: items[i]}
	}
	return m.merged(nil, members), nil
}
