package database

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"streamer/internal/table"
	"streamer/internal/value"
)

// Argument returns what to send for text, or for a time if isTime.
func (db *DB) Argument(text string, isTime bool) any {
	if t, _ := table.ParseTime(text); isTime && db.dialect != sqlite { // which keeps times as text
		return t.UTC()
	}
	return text
}

// Each runs a query and calls emit with each row, as an object that is valid only during the call.
func (db *DB) Each(ctx context.Context, query string, arguments []any, emit func(value.Value) error) error {
	rows, err := db.QueryContext(ctx, query, arguments...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // Err has what matters
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	members, cells, into := make([]value.Member, len(types)), make([]any, len(types)), make([]any, len(types))
	for i, t := range types {
		if slices.ContainsFunc(members[:i], func(m value.Member) bool { return m.Key == t.Name() }) {
			return fmt.Errorf("the query gives two columns named %s; rename one with AS", t.Name())
		}
		members[i].Key, into[i] = t.Name(), &cells[i]
	}
	for scanner := (&value.Scanner{Arena: new(value.Arena)}); rows.Next(); scanner.Arena.Reset() {
		err := rows.Scan(into...)
		for i := 0; i < len(cells) && err == nil; i++ {
			if members[i].Value, err = valueOf(cells[i], strings.ToLower(types[i].DatabaseTypeName()), scanner); err != nil {
				err = fmt.Errorf("column %s %w", members[i].Key, err)
			}
		}
		if err == nil {
			err = emit(value.Object(members))
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

var (
	binaryType = regexp.MustCompile(`blob|binary|bytea|^image$`)
	numberType = regexp.MustCompile(`^(unsigned )?(\w*int|decimal|numeric|float|double|year)$`)
)

// valueOf keeps a driver's value exact: numbers that come as text keep their digits, and bytes become base64.
func valueOf(cell any, typeName string, scanner *value.Scanner) (value.Value, error) {
	switch v := cell.(type) {
	case nil:
		return value.Null, nil
	case bool:
		return value.Bool(v), nil
	case int64:
		return value.Int(v), nil
	case float64:
		return value.Float(v), nil
	case uint64, float32:
		return scanner.Parse(fmt.Sprint(v))
	case time.Time:
		if typeName == "date" {
			return value.String(v.Format(time.DateOnly)), nil
		}
		return value.String(v.UTC().Format(time.RFC3339Nano)), nil
	case []byte:
		if typeName == "" || binaryType.MatchString(typeName) { // an expression of SQLite's has no type, and its text is a string
			return value.String(base64.StdEncoding.EncodeToString(v)), nil
		}
		return valueOf(string(v), typeName, scanner)
	case string:
		if !utf8.ValidString(v) {
			return value.Null, errors.New("is not UTF-8 text; cast it to text or to a binary type")
		} else if parsed, err := scanner.Parse(v); err == nil && (strings.HasPrefix(typeName, "json") || parsed.Kind() == value.KindNumber && numberType.MatchString(typeName)) {
			return parsed, nil
		}
		return value.String(v), nil
	default:
		return value.Null, fmt.Errorf("is of the type %s, which cannot be read; cast it to text", typeName)
	}
}
