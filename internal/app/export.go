package app

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/database"
	"streamer/internal/export"
	"streamer/internal/store"
	"streamer/sink"
)

// Export copies a query's results to files or into a database. A driver's errors may quote database.Secrets(e.To).
func (a *App) Export(ctx context.Context, lake *sink.Lake, e export.Export) (export.Result, error) {
	if err := e.Check(); err != nil {
		return export.Result{}, err
	}
	if database.IsAddress(e.To) {
		db, err := database.Open(ctx, e.To)
		if err != nil {
			return export.Result{}, err
		}
		defer func() { _ = db.Close() }() // its transaction has ended
		return e.ToSQL(ctx, lake, db)
	}
	folder, err := a.exportFolder(ctx, e.To)
	if err != nil {
		return export.Result{}, err
	}
	result, err := e.ToFiles(ctx, lake, folder)
	if err != nil {
		return export.Result{}, fmt.Errorf("exporting to %s: %w", folder.Location, err)
	}
	return result, nil
}

var fileExtension = regexp.MustCompile(`(?i)\.(csv|tsv|jsonl?|parquet|gz|zst|db|sqlite3?)$`)

func (a *App) exportFolder(ctx context.Context, to string) (folder export.Folder, err error) {
	folder = export.Folder{Store: store.NewDisk(store.Folder(to)), Location: location(to)}
	if config.IsURL(to) {
		if folder.Store, err = a.OpenBucket(ctx, to); err != nil {
			return folder, config.Errorf("--to: %v; a database is %s", err, database.Addresses)
		}
	} else if info, err := os.Stat(to); err == nil && !info.IsDir() || err != nil && fileExtension.MatchString(to) {
		return folder, config.Errorf("--to takes a folder, and %s looks like a file; name the files with --prefix, end a folder's name with /, or write sqlite:FILE for a database", to)
	}
	if strings.HasPrefix(folder.Location+"/", location(a.Config.Lake)+"/") {
		return folder, config.Errorf("%s is inside the lake, where readers would take the files for a table's; export to another folder", folder.Location)
	}
	return folder, nil
}

// location spells a folder's path or address in one way, without secrets.
func location(folder string) string {
	if address, err := url.Parse(folder); err == nil && config.IsURL(folder) {
		return strings.TrimRight(consumer.PublicName(address), "/")
	}
	absolute, _ := filepath.Abs(folder) // it fails only if the working folder is gone
	return filepath.ToSlash(absolute)
}
