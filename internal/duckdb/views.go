// Package duckdb describes a lake's tables to DuckDB, and runs that program on them.
package duckdb

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/sink"
	"streamer/sink/delta"
)

// WriteViews writes the SQL that makes a view of each table, all at the latest cursor. root is the lake's path or URL.
func WriteViews(ctx context.Context, to io.Writer, lake *sink.Lake, root string) error {
	state, err := lake.Journal.Refresh(ctx)
	if err != nil {
		return err
	}
	// An entry's files may still be in staging.
	if err := lake.Publish(ctx, state); err != nil && !errors.Is(err, delta.ErrForeign) {
		return err
	}
	out := bufio.NewWriter(to)
	fmt.Fprintf(out, "-- The lake's tables at cursor %d.\n", state.Cursor)
	if strings.HasPrefix(root, "az://") { // conda-forge's build loads no extension by itself
		fmt.Fprintln(out, "LOAD azure;")
	} else if config.IsURL(root) {
		fmt.Fprintln(out, "LOAD httpfs;")
	}
	for _, name := range state.TableNames() {
		if err := writeView(ctx, out, lake, state.Tables[name], root); err != nil {
			return err
		}
	}
	return out.Flush()
}

// DuckDB takes each path for a pattern.
var globEscaper = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

// writeView names every file and column, so that DuckDB neither lists folders nor opens files to find the schema.
func writeView(ctx context.Context, out io.Writer, lake *sink.Lake, t journal.Table, root string) error {
	var selected, stored []string
	for _, f := range slices.Concat(t.Schema.OwnFields(), table.BatchFields) {
		// The space keeps it apart from DuckDB's own columns, such as filename.
		inner := "stored " + f.Name
		source := identifier(inner)
		if i := slices.Index(t.Schema.PartitionBy, f.Name); t.Extents == 0 {
			source = "NULL"
		} else if i >= 0 {
			source = partitionText(len(t.Schema.PartitionBy) - i)
		} else {
			stored = append(stored, fmt.Sprintf("%s: {name: %s, type: '%s', default_value: NULL}", literal(f.Name), literal(inner), storedType(f.Type)))
		}
		shown := storedType(f.Type)
		if f.Type.Kind == table.Dynamic {
			shown = "JSON"
		}
		selected = append(selected, fmt.Sprintf("%s::%s AS %s", source, shown, identifier(f.Name)))
	}
	fmt.Fprintf(out, "CREATE OR REPLACE VIEW %s AS SELECT\n  %s\n", identifier(t.Schema.Name), strings.Join(selected, ",\n  "))
	if t.Extents == 0 {
		fmt.Fprintln(out, "WHERE false;")
		return nil
	}
	separator := "FROM read_parquet(["
	for e, err := range t.Each(ctx, lake.Store, t.All()) {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\n  %s", separator, literal(globEscaper.Replace(root+"/"+sink.PublishedKey(t.Schema, e))))
		separator = ","
	}
	fmt.Fprintf(out, "\n], hive_partitioning = false, filename = true, schema = MAP {\n  %s\n});\n", strings.Join(stored, ",\n  "))
	return nil
}

// partitionText reads a value from the folder some levels above a file. DuckDB's own way
// would also take a folder above the lake for a partition, if its name has an =.
func partitionText(levels int) string {
	return fmt.Sprintf(`url_decode(nullif(regexp_extract(filename, '=([^/]*)(/[^/]*){%d}$', 1), '__HIVE_DEFAULT_PARTITION__'))`, levels)
}

var storedTypes = map[table.Kind]string{
	table.Bool: "BOOLEAN", table.Int: "INTEGER", table.Long: "BIGINT", table.Real: "DOUBLE", table.String: "VARCHAR", table.Datetime: "TIMESTAMPTZ",
	table.Date: "DATE", table.Timespan: "BIGINT", table.GUID: "VARCHAR", table.Dynamic: "VARCHAR", table.Binary: "BLOB",
}

func storedType(t table.Type) string {
	if t.Kind == table.Decimal {
		return strings.ToUpper(t.String())
	}
	return storedTypes[t.Kind]
}

func identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
func literal(text string) string    { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
