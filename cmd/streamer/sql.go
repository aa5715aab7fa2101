package main

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"streamer/internal/config"
	"streamer/internal/duckdb"
	"streamer/internal/output"
	"streamer/internal/store/cloud"
)

func (c *cli) sqlCommand() *cobra.Command {
	var views bool
	command := &cobra.Command{
		Use:   "sql QUERY",
		Short: "Run SQL over all tables, through DuckDB",
		Long:  "Runs the duckdb program, which must be on PATH, with a view of each table. All the views are at one cursor.",
		Example: "  streamer sql 'select service, count(*) from errors group by all order by 2 desc'\n" +
			"  streamer sql --views > views.sql && duckdb -init views.sql",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if query := strings.TrimSpace(strings.Join(args, "")); views == (query != "") {
				return config.Errorf("give a query, as in streamer sql 'from events limit 10', or else --views")
			} else if views {
				return c.printViews(command.Context())
			}
			a, lake, err := c.openLake(command.Context())
			if err != nil {
				return err
			}
			return c.print(func(p output.Printer) error { return a.SQL(command.Context(), lake, args[0], p.Print) })
		},
	}
	command.Flags().BoolVar(&views, "views", false, "print the SQL that makes the views, for other tools")
	return command
}

func (c *cli) printViews(ctx context.Context) error {
	a, lake, err := c.openLake(ctx)
	if err != nil {
		return err
	}
	locate := filepath.Abs
	if a.InBucket() {
		locate = cloud.ReadersURL
	}
	root, err := locate(a.Config.Lake)
	if err != nil {
		return err
	}
	return duckdb.WriteViews(ctx, c.stdout, lake, root)
}
