package export

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"streamer/internal/database"
	"streamer/internal/table"
)

// The table of bookmarks is in the schema of the table that rows go to.
const bookmarksTable = "streamer_exports"

var bookmarkFields = []table.Field{
	{Name: "id", Type: table.Type{Kind: table.GUID}},
	{Name: "export_name", Type: table.Type{Kind: table.String}},
	{Name: "source_table", Type: table.Type{Kind: table.String}},
	{Name: "target_table", Type: table.Type{Kind: table.String}},
	{Name: "lake_cursor", Type: table.Type{Kind: table.Long}},
}

// bookmark is a continuous export's cursor in the database that it fills. It moves in the transaction that adds the rows.
type bookmark struct {
	run    *sqlRun
	table  database.Table
	id     string
	exists bool
	cursor int64
}

func (r *sqlRun) readBookmark(ctx context.Context) (*bookmark, error) {
	// The target's schema and case are left out, since they can be spelled in several ways.
	identity := r.lake.Journal.State().LakeID + "/" + r.markKey() + r.Once + "/" + strings.ToLower(r.target.Name)
	b := &bookmark{run: r, table: database.Table{Schema: r.target.Schema, Name: bookmarksTable}, id: uuid.NewSHA1(uuid.Nil, []byte(identity)).String()}
	columns, err := r.db.Columns(ctx, b.table)
	if err != nil || len(columns) == 0 {
		return b, err
	}
	return b, b.read(ctx)
}

// statement puts the table in place of %[1]s, and parameters in place of %[2]s and on.
func (b *bookmark) statement(format string) string {
	parts := []any{b.run.db.QuoteTable(b.table)}
	for i := range bookmarkFields {
		parts = append(parts, b.run.db.Parameter(i+1))
	}
	return fmt.Sprintf(format, parts...)
}

func (b *bookmark) read(ctx context.Context) error {
	err := b.run.db.QueryRowContext(ctx, b.statement("SELECT lake_cursor FROM %[1]s WHERE id = %[2]s"), b.id).Scan(&b.cursor)
	if b.exists = err == nil; b.exists || errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return fmt.Errorf("reading table %s: %w", b.table, err)
}

// create gives a new export its row, so that runs have one to lock.
func (b *bookmark) create(ctx context.Context, cursor int64) error {
	r := b.run
	if !b.exists {
		if _, err := r.db.Define(ctx, b.table, bookmarkFields, "id"); err != nil {
			return err
		}
		_, err := r.db.ExecContext(ctx, b.statement("INSERT INTO %[1]s (id, export_name, source_table, target_table, lake_cursor) VALUES (%[2]s, %[3]s, %[4]s, %[5]s, %[6]s)"),
			b.id, r.Continuous+r.Once, r.Query.Table, r.target.Name, cursor)
		if err != nil && b.read(ctx) == nil && b.exists {
			return errOvertaken
		} else if err != nil {
			return fmt.Errorf("writing table %s: %w", b.table, err)
		}
		b.cursor = cursor
	}
	return r.db.RequireTransactions(ctx, b.table)
}

// move is the transaction's first statement. It waits for any other run's transaction, and then finds whether that committed.
func (b *bookmark) move(ctx context.Context, tx *sql.Tx, to int64) error {
	if to == b.cursor { // there are no rows, and MySQL would count no match
		return nil
	}
	result, err := tx.ExecContext(ctx, b.statement("UPDATE %[1]s SET lake_cursor = %[2]s WHERE id = %[3]s AND lake_cursor = %[4]s"), to, b.id, b.cursor)
	if err != nil {
		return err
	}
	matched, err := result.RowsAffected()
	if err == nil && matched == 0 {
		return errOvertaken
	}
	return err
}
