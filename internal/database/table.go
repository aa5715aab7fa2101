package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/table"
)

// Table names a table of a database. Schema may be empty.
type Table struct{ Schema, Name string }

// ParseTable reads NAME or SCHEMA.NAME.
func ParseTable(text string) Table {
	if schema, name, qualified := strings.Cut(text, "."); qualified {
		return Table{schema, name}
	}
	return Table{Name: text}
}

func (t Table) String() string { return strings.TrimPrefix(t.Schema+"."+t.Name, ".") }

// QuoteTable is Quote for a table.
func (db *DB) QuoteTable(t Table) string {
	if t.Schema == "" {
		return db.Quote(t.Name)
	}
	return db.Quote(t.Schema) + "." + db.Quote(t.Name)
}

// Column is a column of a database's table, with its type as that spells it.
type Column struct{ Name, Type string }

// Columns is all of a table's. A table that does not exist has none.
type Columns []Column

// Find returns the column with a name, or else with that name in another case.
func (columns Columns) Find(name string) (Column, bool) {
	i := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		i = slices.IndexFunc(columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
	}
	if i < 0 {
		return Column{}, false
	}
	return columns[i], true
}

// Columns describes a table.
func (db *DB) Columns(ctx context.Context, t Table) (columns Columns, _ error) {
	rows, err := db.QueryContext(ctx, db.dialect.columns, t.Schema, t.Name)
	if err != nil {
		return nil, fmt.Errorf("describing table %s: %w", t, err)
	}
	for err == nil && rows.Next() {
		var c Column
		err = rows.Scan(&c.Name, &c.Type)
		columns = append(columns, c)
	}
	return columns, errors.Join(err, rows.Err(), rows.Close())
}

// Define makes a table, or those of its columns that it lacks, also beside others that do the same.
// It runs outside any transaction, since MySQL would commit one. key, if given, is the primary key's field.
func (db *DB) Define(ctx context.Context, t Table, fields []table.Field, key string) (Columns, error) {
	names := []string{t.Name}
	for _, f := range fields {
		names = append(names, f.Name)
	}
	for _, name := range names {
		if most := db.dialect.longestName; most > 0 && len(name) > most {
			return nil, config.Errorf("%s would cut the name %q to %d bytes; choose a shorter one", db.dialect.title, name, most)
		}
	}
	var tried string
	var failure error
	for {
		columns, err := db.Columns(ctx, t)
		statement := db.nextDefinition(t, columns, fields, key)
		if err != nil || statement == "" {
			return columns, err
		} else if statement == tried { // so it did not fail because another made it first
			return nil, errors.Join(fmt.Errorf("could not make table %s or its columns", t), failure)
		}
		tried = statement
		_, failure = db.ExecContext(ctx, statement)
	}
}

func (db *DB) nextDefinition(t Table, columns Columns, fields []table.Field, key string) string {
	var missing []string
	for _, f := range fields {
		if _, exists := columns.Find(f.Name); exists {
			continue
		}
		definition := db.dialect.typeFor(f.Type)
		if f.Name == key {
			definition += " NOT NULL PRIMARY KEY"
		}
		missing = append(missing, db.Quote(f.Name)+" "+definition)
	}
	switch {
	case len(missing) == 0:
		return ""
	case len(columns) == 0:
		return "CREATE TABLE " + db.QuoteTable(t) + " (" + strings.Join(missing, ", ") + ")" + db.dialect.tableOptions
	default:
		return "ALTER TABLE " + db.QuoteTable(t) + " ADD " + missing[0]
	}
}

// RequireTransactions refuses a table that could be left with a part of a transaction.
func (db *DB) RequireTransactions(ctx context.Context, t Table) error {
	if db.dialect != mysql {
		return nil
	}
	var engine string
	err := db.QueryRowContext(ctx, `SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)
		WHERE transactions <> 'YES' AND `+mysqlTable, t.Schema, t.Name).Scan(&engine)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return config.Errorf("table %s is stored by %s, which has no transactions; change it with ALTER TABLE ... ENGINE=InnoDB", t, engine)
}
