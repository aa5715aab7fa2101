package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	_ "github.com/go-sql-driver/mysql" // the drivers that internal/database names
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/microsoft/go-mssqldb"
	"github.com/spf13/cobra"
	_ "modernc.org/sqlite"

	"streamer/internal/database"
	"streamer/internal/export"
	"streamer/internal/output"
	"streamer/internal/table"
)

func (c *cli) exportCommand() *cobra.Command {
	var e export.Export
	var forget bool
	command := &cobra.Command{
		Use:   "export TABLE [JQ]",
		Short: "Copy a table's rows, or what jq makes of each, to files or into a SQL database",
		Long: "Writes whole files to a folder or a bucket, or adds rows to a database's table in one transaction.\n" +
			"A database is " + database.Addresses + ".\nIts password may be in " + database.PasswordVariable + ".",
		Example: "  streamer export errors --to out --format parquet\n" +
			"  streamer export events 'select(.status >= 500) | {id, url}' --to s3://reports/errors --compress gzip\n" +
			"  streamer export orders --to postgres://loader@db/shop --create --continuous shop",
		Args: cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			if e.Query.Table = args[0]; !forget {
				return c.export(command.Context(), e, args[1:])
			}
			_, lake, err := c.openLake(command.Context())
			if err != nil {
				return err
			}
			return export.Forget(command.Context(), lake, e.Query.Table, e.Continuous)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&e.To, "to", "", "the `PLACE` to write to: a folder, a bucket or a database")
	flags.StringVar(&e.Continuous, "continuous", "", "give only the rows that the export of this `NAME` has not yet given")
	flags.BoolVar(&forget, "forget", false, "take that continuous export out of the journal instead")
	flags.BoolVar(&e.Replace, "replace", false, "replace the SQL table's rows, or the files that the last --replace wrote with this prefix")
	flags.Func("column", "give a key a type in Parquet or SQL, as `NAME=TYPE`; may be repeated", func(text string) error {
		name, typeName, _ := strings.Cut(text, "=")
		e.Columns = append(e.Columns, table.Field{Name: name})
		if err := e.Columns[len(e.Columns)-1].Type.UnmarshalText([]byte(typeName)); err != nil {
			return fmt.Errorf("%w; write NAME=TYPE, as in price='decimal(12,2)'", err)
		}
		return nil
	})
	flags.StringVar(&e.Files.Format, "format", "", "files' `FORMAT`: csv, tsv, json or parquet (default csv)")
	flags.StringVar(&e.Files.Compression, "compress", "", "compress text files with this `METHOD`: gzip or zstd")
	flags.StringVar(&e.Files.Headers, "headers", "", "`WHICH` CSV files get a header: all, first or none (default all)")
	flags.StringVar(&e.Files.Prefix, "prefix", "", "start files' names with this `TEXT` (default the table's name)")
	flags.Func("size-limit", "the largest `SIZE` of a file before compression (default "+export.DefaultSizeLimit.String()+")",
		func(text string) error { return e.Files.SizeLimit.UnmarshalText([]byte(text)) })
	flags.BoolVar(&e.Files.Verbatim, "verbatim", false, "put no ' before CSV text that a spreadsheet would run as a formula")
	flags.StringVar(&e.SQL.Table, "into", "", "the database's `TABLE`, or SCHEMA.TABLE (default the table's name)")
	flags.BoolVar(&e.SQL.Create, "create", false, "make that table, or the columns that it lacks")
	queryFlags(command, &e.Query)
	command.MarkFlagsOneRequired("to", "forget")
	command.MarkFlagsMutuallyExclusive("to", "forget")
	return command
}

func (c *cli) export(ctx context.Context, e export.Export, filter []string) error {
	c.stderr.Hide(database.Secrets(e.To)...)
	a, lake, err := c.openLake(ctx)
	if err == nil && len(filter) > 0 {
		e.Query.Expr, e.Query.Machine, err = a.CompileJQ(ctx, filter[0])
	}
	if err != nil {
		return err
	}
	result, err := a.Export(ctx, lake, e)
	if err != nil {
		return err
	}
	if result.Recovered > 0 {
		fmt.Fprintf(c.stderr, "Put in place %d files that another run had committed.\n", result.Recovered)
	} else if result.Rows == 0 {
		fmt.Fprintln(c.stderr, "There were no rows to export.")
	}
	return c.print(func(p output.Printer) (err error) {
		if result.Database != "" {
			return p.Print(output.Row("database", result.Database, "table", result.Table, "rows", result.Rows, "cursor", result.Cursor))
		}
		for _, f := range result.Files {
			err = cmp.Or(err, p.Print(output.Row("file", f.Name, "rows", f.Rows, "bytes", f.Bytes, "cursor", result.Cursor)))
		}
		return err
	})
}
