package app

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/jobs"
)

// Files are looked at, not watched, since that also works through a swapped link and on a network mount.
const (
	lookEvery = 250 * time.Millisecond
	// retryEvery is for a config that was refused: the cause may be in the lake, or in a file that only it names.
	retryEvery = 2 * time.Second
)

// stamp changes whenever one of a config's files does.
func stamp(c *config.Config) string {
	var text strings.Builder
	for _, file := range c.Files() {
		target, _ := filepath.EvalSymlinks(file)
		if fmt.Fprint(&text, file, "\x00", target, "\x00"); target == "" {
			continue
		} else if info, err := os.Stat(target); err == nil {
			fmt.Fprintln(&text, info.Size(), info.ModTime().UnixNano())
		}
	}
	return text.String()
}

// watch applies edits and fresh lookups until the daemon is told to stop. loaded is the stamp of the running config.
func (d *daemon) watch(loaded string) {
	seen, refusedAt := loaded, time.Time{}
	for ticker := time.NewTicker(lookEvery); ; {
		asked := false
		select {
		case <-d.stop.Done():
			return
		case <-d.Hangup:
			asked = true
		case <-ticker.C:
		}
		current := d.plan.Load().Config()
		// A file that is half saved can be a valid config, so one must have stopped changing.
		now := stamp(current)
		isDue := now == seen && (now != loaded || !refusedAt.IsZero() && time.Since(refusedAt) > retryEvery)
		if seen = now; d.Reload != nil && (asked || isDue && !slices.ContainsFunc(current.Files(), consumer.IsOpenForWriting)) {
			isRetry, err := now == loaded && !asked, d.reload(now)
			if loaded, refusedAt = now, (time.Time{}); errors.Is(err, errStillChanging) {
				loaded = ""
			} else if d.stop.Err() == nil {
				d.noteEdit(err, isRetry)
			}
			if err != nil {
				refusedAt = time.Now()
			} else if next := d.plan.Load().Config(); !slices.Equal(next.Files(), current.Files()) {
				loaded = stamp(next)
			}
		}
		d.refreshLookups()
	}
}

var errStillChanging = errors.New("the config changed while it was being read")

func (d *daemon) reload(expected string) error {
	current := d.plan.Load().Config()
	next, err := d.Reload()
	switch {
	case stamp(current) != expected:
		return errStillChanging
	case err != nil:
		return err
	case next.Lake != d.Config.Lake:
		return next.At("lake").Errorf("lake cannot change while streamer runs; restore it, or restart")
	case len(next.Tables) == 0 && len(current.Tables) > 0:
		return next.Errorf("the config has no tables; to stop ingesting, stop streamer")
	}
	plan, err := d.prepare(d.stop, next)
	if err = cmp.Or(err, jobs.CheckProgress(next, d.lake.Journal.State())); err != nil {
		return errors.New(d.secrets(next).Clean(err.Error())) // the page knows only the running config's
	}
	state, err := d.lake.Define(d.stop, "run", plan.Schemas())
	if err != nil {
		return err
	}
	if next.Listen != d.Config.Listen || next.TLS != d.Config.TLS || next.Memory != d.Config.Memory {
		d.Log.Warn("listen, tls and memory keep their old values until streamer is restarted")
	}
	d.apply(plan)
	d.Log.Info("reloaded the config")
	_ = d.lake.Publish(d.stop, state) // so that new tables show at once; the pipelines report a failure
	return nil
}

func (d *daemon) refreshLookups() {
	current := d.plan.Load()
	plan, err := d.RefreshLookups(d.stop, current)
	if d.stop.Err() != nil {
		return
	}
	if d.health.Report(batcher.FaultLookup, err); plan != current {
		d.apply(plan)
	}
}
