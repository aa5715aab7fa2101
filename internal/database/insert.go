package database

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// Inserter adds rows to a table, many to a statement. Its transaction frees it.
type Inserter struct {
	db      *DB
	tx      *sql.Tx
	head    string
	columns int
	// full is the statement for as many rows as one takes.
	full     *sql.Stmt
	fullSize int

	parameters []any
	bytes      int
}

// statementBytes stays well within MySQL's smallest usual max_allowed_packet.
const statementBytes = 1 << 20

// NewInserter returns an Inserter into some columns, at least one.
func (db *DB) NewInserter(tx *sql.Tx, t Table, columns []*Binding) *Inserter {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = db.Quote(c.Name)
	}
	return &Inserter{
		db: db, tx: tx, columns: len(columns), fullSize: max(db.dialect.mostParameters/len(columns), 1) * len(columns),
		head: fmt.Sprintf("INSERT INTO %s (%s) VALUES ", db.QuoteTable(t), strings.Join(names, ", ")),
	}
}

// Add takes the next parameter from a Binding. Each row has one for each column, in order.
func (in *Inserter) Add(ctx context.Context, parameter any) error {
	switch p := parameter.(type) {
	case string:
		in.bytes += len(p)
	case []byte:
		in.bytes += len(p)
	}
	if in.parameters = append(in.parameters, parameter); len(in.parameters) == in.fullSize || in.bytes >= statementBytes && len(in.parameters)%in.columns == 0 {
		return in.Flush(ctx)
	}
	return nil
}

// Flush sends the rows that are held back.
func (in *Inserter) Flush(ctx context.Context) (err error) {
	switch len(in.parameters) {
	case 0:
	case in.fullSize:
		if in.full == nil {
			if in.full, err = in.tx.PrepareContext(ctx, in.statement()); err != nil {
				return err
			}
		}
		_, err = in.full.ExecContext(ctx, in.parameters...)
	default:
		_, err = in.tx.ExecContext(ctx, in.statement(), in.parameters...)
	}
	clear(in.parameters)
	in.parameters, in.bytes = in.parameters[:0], 0
	return err
}

func (in *Inserter) statement() string {
	text := []byte(in.head + "(")
	for i := range in.parameters {
		if i%in.columns > 0 {
			text = append(text, ',')
		} else if i > 0 {
			text = append(text, "),("...)
		}
		text = append(text, in.db.Parameter(i+1)...)
	}
	return string(text) + ")"
}
