package table

import (
	"fmt"
	"slices"
	"strings"
)

// Names that the product gives.
const (
	Failures     = "_failures"
	JobRuns      = "_job_runs"
	IngestedAt   = "_ingested_at"
	Batch        = "_batch"
	RecordColumn = "record"
)

// Field is a named column.
type Field struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// BatchFields are in every stored table, and have one value for all rows of a batch.
var BatchFields = []Field{{IngestedAt, Type{Kind: Datetime}}, {Batch, Type{Kind: String}}}

// Schema describes a table. A Schema is never changed once it is in use.
type Schema struct {
	Name        string   `json:"name"`
	Fields      []Field  `json:"columns"`
	PartitionBy []string `json:"partition_by,omitempty"`
	// Raw says that the table holds whole records.
	Raw bool `json:"raw,omitempty"`
}

// Index returns the position of the named field, or -1.
func (s *Schema) Index(name string) int {
	return slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name == name })
}

// Stored returns the schema with the BatchFields added, as the lake holds it.
func (s *Schema) Stored() *Schema {
	stored := *s
	stored.Fields = slices.Concat(s.OwnFields(), BatchFields)
	return &stored
}

// OwnFields returns the fields other than the BatchFields.
func (s *Schema) OwnFields() []Field {
	return slices.DeleteFunc(slices.Clone(s.Fields), func(f Field) bool { return slices.Contains(BatchFields, f) })
}

// Grow returns s with the fields that only next has; s itself if there are none.
// It refuses any other change, since stored rows would be misread.
func (s *Schema) Grow(next *Schema) (*Schema, error) {
	if s == nil {
		return next, nil
	}
	wayOut := "run `streamer rebuild " + s.Name + "` if policies feed it, or give the table a new name to start afresh"
	if s.Raw != next.Raw {
		return nil, fmt.Errorf("table %s cannot change between raw and typed; %s", s.Name, wayOut)
	}
	if !slices.Equal(s.PartitionBy, next.PartitionBy) {
		return nil, fmt.Errorf("table %s is stored with partition_by: [%s], which cannot change; restore it, %s",
			s.Name, strings.Join(s.PartitionBy, ", "), wayOut)
	}
	grown := *s
	for at, f := range next.Fields {
		if at < len(s.Fields) && s.Fields[at] == f {
			continue
		}
		i := slices.IndexFunc(s.Fields, func(old Field) bool { return strings.EqualFold(old.Name, f.Name) })
		switch {
		case i < 0:
			grown.Fields = append(slices.Clip(grown.Fields), f)
		case s.Fields[i] != f:
			return nil, fmt.Errorf("table %s stores column %s as %s, which cannot become %s: %s; add a column with a new name, %s",
				s.Name, s.Fields[i].Name, s.Fields[i].Type, f.Name, f.Type, wayOut)
		}
	}
	if len(grown.Fields) == len(s.Fields) {
		return s, nil
	}
	return &grown, nil
}
