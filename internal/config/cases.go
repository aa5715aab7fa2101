package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"streamer/internal/table"
	"streamer/internal/value"
)

// Case is a test of a config: what goes in, and the rows and failures that must come of it.
type Case struct {
	Place
	Name   string `yaml:"name"`
	Source string `yaml:"source"`
	Table  string `yaml:"table"`
	Now    Moment `yaml:"now"`
	// Loading moves Records, which are the values of messages, into Messages.
	Records  []Literal      `yaml:"records"`
	Messages []*Message     `yaml:"messages"`
	Expect   []*Expectation `yaml:"expect,named"`
	Failures []Literal      `yaml:"failures"`
}

// Message is a message of a Case. A value or key that is text is sent as it is, and any other as JSON.
type Message struct {
	Place
	Value     Literal `yaml:"value"`
	Base64    Bytes   `yaml:"base64"`
	Key       Literal `yaml:"key"`
	Headers   Literal `yaml:"headers"`
	Topic     string  `yaml:"topic"`
	Partition Index   `yaml:"partition"`
	Offset    *Index  `yaml:"offset"`
	Timestamp Moment  `yaml:"timestamp"`
}

// Expectation is all the rows that a table must get, in order, each with the columns to compare.
type Expectation struct {
	Place
	Name string
	Rows []Literal `yaml:"rows,short"`
}

// Literal is data written in YAML. Variables are not expanded in it.
type Literal struct {
	Pos   Pos
	Value value.Value
	Given bool
}

// Moment is a time, written as a datetime column takes text.
type Moment struct{ time.Time }

// UnmarshalText parses a time.
func (m *Moment) UnmarshalText(text []byte) error {
	var ok bool
	if m.Time, ok = table.ParseTime(string(text)); !ok {
		return fmt.Errorf("%q is not a time such as 2027-01-02T03:04:05Z", text)
	}
	return nil
}

// Index is a whole number from 0.
type Index int64

// UnmarshalText parses an index.
func (i *Index) UnmarshalText(text []byte) error {
	var n Count
	if string(text) != "0" && n.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is not a whole number from 0", text)
	}
	*i = Index(n)
	return nil
}

// Bytes is written as base64.
type Bytes string

// UnmarshalText decodes base64.
func (b *Bytes) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	*b = Bytes(data)
	return err
}

// LoadCases reads a file of tests, which is a list of cases. Its errors are of type *Error, possibly joined.
func LoadCases(path string) (cases []*Case, _ error) {
	if err := decodeFile(path, &cases, "a case"); err != nil {
		return nil, err
	}
	v := new(validator)
	v.require(len(cases) > 0, Pos{File: path}, "there is no case; write a list of {name, records, expect}")
	for _, c := range cases {
		v.testCase(c)
	}
	return cases, errors.Join(v.errs...)
}

func (v *validator) testCase(c *Case) {
	v.require(c.Name != "", c.Pos, "a case needs a name")
	v.require((len(c.Records) > 0) != (len(c.Messages) > 0), c.Pos, "a case needs either records, or messages where keys, headers or topics matter")
	_, listsFailures := c.keys["failures"]
	v.require(len(c.Expect) > 0 || listsFailures, c.Pos, "a case needs expect: {TABLE: [ROW, ...]} or failures: [...]")
	for _, m := range c.Messages {
		v.require(m.Value.Given != (m.Base64 != ""), m.Pos, "a message needs either a value (null is a tombstone), or its bytes in base64")
		v.require(!m.Headers.Given || m.Headers.Value.Kind() == value.KindObject, m.At("headers"), "headers takes `name: value` pairs")
	}
	for _, record := range c.Records {
		c.Messages = append(c.Messages, &Message{Value: record})
	}
	rows := slices.Clone(c.Failures)
	for _, e := range c.Expect {
		rows = append(rows, e.Rows...)
	}
	for _, row := range rows {
		v.require(row.Value.Kind() == value.KindObject, row.Pos, "write each row as {COLUMN: VALUE, ...}, and no rows as []")
	}
}

// literal reads plain scalars as JSON would, so that numbers keep their digits, and 007, no and times stay text.
func (d *decoder) literal(n *yaml.Node, depth int) value.Value {
	const deepest = 1000 // an alias may be inside its own anchor
	if n = d.follow(n); depth > deepest {
		d.errorf(n, "the value nests more than %d deep", deepest)
		d.nodes = maxNodes
		return value.Null
	}
	switch {
	case n.Kind == yaml.SequenceNode:
		items := make([]value.Value, len(n.Content))
		for i, item := range n.Content {
			items[i] = d.literal(item, depth+1)
		}
		return value.Array(items)
	case n.Kind == yaml.MappingNode:
		var members []value.Member
		for _, p := range d.pairs(n, 0) {
			members = append(members, value.Member{Key: p.key.Value, Value: d.literal(p.value, depth+1)})
		}
		return value.Object(members)
	case isNull(n):
		return value.Null
	case n.Style == 0:
		if v, err := (&value.Scanner{Arena: new(value.Arena)}).Parse(n.Value); err == nil {
			return v
		}
	}
	return value.String(n.Value)
}
