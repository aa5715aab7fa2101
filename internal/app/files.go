package app

import (
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/store"
	"streamer/policies"
)

const globCharacters = "*?[{"

// findFiles returns what one of ingest's arguments names. It refuses what is not there, before anything is written.
func (a *App) findFiles(ctx context.Context, argument string, stdin io.Reader) ([]consumer.File, error) {
	switch {
	case argument == "-":
		return []consumer.File{consumer.Stream("-", stdin)}, nil
	case config.IsURL(argument):
		return a.findRemoteFiles(ctx, argument)
	}
	info, err := os.Stat(argument)
	paths := []string{argument}
	switch {
	case err == nil && info.IsDir():
		return nil, config.Errorf("%s is a folder; name its files, as in '%s'", argument, filepath.Join(argument, "*.json"))
	case err != nil && strings.ContainsAny(argument, globCharacters):
		if paths, _ = doublestar.FilepathGlob(argument, doublestar.WithFilesOnly(), doublestar.WithNoHidden()); len(paths) == 0 {
			return nil, config.Errorf("no file matches %s", argument)
		}
		slices.Sort(paths)
	case err != nil:
		return nil, config.Errorf("%s: %v", argument, errors.Unwrap(err))
	}
	var files []consumer.File
	for _, p := range paths {
		files = append(files, consumer.LocalFile(p))
	}
	return files, nil
}

func (a *App) findRemoteFiles(ctx context.Context, argument string) (files []consumer.File, _ error) {
	address, err := url.Parse(argument)
	if err != nil { // whose text would quote a signature
		return nil, config.Errorf("a file's address is not a valid URL")
	}
	isGlob := strings.ContainsAny(address.Path, globCharacters)
	if strings.HasPrefix(address.Scheme, "http") && (!isGlob || !address.Query().Has("sig")) {
		return []consumer.File{consumer.WebFile(address)}, nil
	}
	folder, pattern := *address, ""
	if folder.RawPath = ""; isGlob {
		folder.Path, pattern = doublestar.SplitPattern(address.Path)
	} else {
		folder.Path, pattern = path.Split(address.Path)
	}
	location := strings.TrimSuffix(consumer.PublicName(&folder), "/") + "/"
	bucket, err := a.OpenBucket(ctx, folder.String())
	if err != nil {
		return nil, config.Errorf("%s: %v", location, err)
	}
	if !isGlob {
		if err := store.Exists(ctx, bucket, pattern); errors.Is(err, store.ErrNotFound) {
			return nil, config.Errorf("%s%s: no such file", location, pattern)
		}
		return []consumer.File{consumer.StoredFile(bucket, pattern, location+pattern)}, nil
	}
	listed, err := bucket.List(ctx, ".")
	slices.SortFunc(listed, func(a, b store.Info) int { return strings.Compare(a.Key, b.Key) })
	for _, f := range listed {
		if doublestar.MatchUnvalidated(pattern, f.Key) {
			files = append(files, consumer.StoredFile(bucket, f.Key, location+f.Key))
		}
	}
	if err == nil && len(files) == 0 {
		err = config.Errorf("no file matches %s%s", location, pattern)
	}
	return files, err
}

// watcher returns a files source, without its ledger.
func (a *App) watcher(ctx context.Context, source *config.Source, plan *policies.Plan) (*consumer.Watcher, error) {
	w, err := a.folder(ctx, source)
	if err == nil {
		w.Reading.Codec, w.Reading.Options = plan.Files(source, source.Table.Names()...)
	}
	return w, err
}

// folder returns a watcher that can only list.
func (a *App) folder(ctx context.Context, source *config.Source) (*consumer.Watcher, error) {
	w, folder, lake := &consumer.Watcher{Source: source}, source.Files.URL, a.Config.Lake
	if config.IsURL(folder) {
		var err error
		if w.Store, err = a.OpenBucket(ctx, folder); err != nil {
			return nil, source.At("files").Errorf("url: %v", err)
		}
		address, _ := url.Parse(folder)
		w.Location = strings.TrimSuffix(consumer.PublicName(address), "/") + "/"
		folder, _, _ = strings.Cut(folder, "?")
		lake, _, _ = strings.Cut(lake, "?")
	} else {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			return nil, source.At("files").Errorf("there is no folder %s; make it, or correct url", folder)
		}
		w.Store, w.Location = store.NewDisk(store.Folder(folder)), strings.TrimSuffix(filepath.ToSlash(folder), "/")+"/"
		w.IsOpenForWriting = func(key string) bool { return consumer.IsOpenForWriting(filepath.Join(source.Files.URL, key)) }
		folder, _ = filepath.Abs(folder)
		lake, _ = filepath.Abs(lake)
	}
	if within, err := filepath.Rel(folder, lake); within == "." {
		return nil, source.At("files").Errorf("url is the lake itself; watch another folder")
	} else if err == nil && filepath.IsLocal(within) {
		w.Ignore = filepath.ToSlash(within)
	}
	return w, nil
}
