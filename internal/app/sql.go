package app

import (
	"context"

	"streamer/internal/duckdb"
	"streamer/internal/value"
	"streamer/sink"
)

// SQL runs one query over all tables at one cursor, and calls emit with each row, which is valid only during the call.
func (a *App) SQL(ctx context.Context, lake *sink.Lake, query string, emit func(value.Value) error) error {
	if !a.InBucket() {
		return duckdb.Query(ctx, lake, location(a.Config.Lake), query, emit)
	}
	root, stop, err := duckdb.Relay(ctx, lake.Store)
	if err != nil {
		return err
	}
	defer stop()
	return duckdb.Query(ctx, lake, root, query, emit)
}
