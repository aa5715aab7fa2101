package app

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/policies"
	"streamer/policies/jq"
	"streamer/policies/lookup"
	"streamer/sink"
)

// lookupCache is what the app has loaded of its lookups: those of the config last compiled, and of the plan last refreshed.
type lookupCache struct {
	mu                  sync.Mutex
	compiled, refreshed []*cachedLookup
	// lake is opened for the first table lookup.
	lake *sink.Lake
}

// cachedLookup is one lookup under one set of settings.
type cachedLookup struct {
	// identity is the JSON of the settings that its content depends on.
	identity string
	loaded
	// loading, while a load runs, is where its result will be. Loads have their own goroutine, so that a slow
	// server holds up neither other lookups nor a reload of the config.
	loading chan loaded
	// due is when to look at a URL or table next.
	due time.Time
	// sighted is how a file last looked, and has looked since sightedAt.
	sighted   fileState
	sightedAt time.Time
}

// Compile returns a config's plan, with its lookups loaded. Those that are unchanged since an earlier call are not read again,
// and one that has been loaded before keeps its snapshot if it cannot be read now.
func (a *App) Compile(ctx context.Context, c *config.Config) (*policies.Plan, error) {
	return a.compile(ctx, c, func(*config.Lookup) bool { return true })
}

// CompileOffline is Compile with no connection: lookups from a URL or a table are empty.
func (a *App) CompileOffline(ctx context.Context, c *config.Config) (*policies.Plan, error) {
	return a.compile(ctx, c, func(l *config.Lookup) bool { return l.File != "" })
}

func (a *App) compile(ctx context.Context, c *config.Config, wanted func(*config.Lookup) bool) (*policies.Plan, error) {
	plan, err := policies.Compile(c)
	lookups, loadErr := a.loadLookups(ctx, c, wanted)
	if err = errors.Join(loadErr, err); err != nil {
		return nil, err
	}
	return plan.WithLookups(lookups), nil
}

// CompileJQ prepares one expression of a command, loading only the lookups that it may read.
func (a *App) CompileJQ(ctx context.Context, text string) (*jq.Expr, *jq.Machine, error) {
	plan, err := policies.Compile(a.Config)
	if err != nil {
		return nil, nil, err
	}
	expr, err := plan.Parse(config.JQ{Text: text}, false)
	if err != nil {
		return nil, nil, err
	}
	lookups, err := a.loadLookups(ctx, a.Config, func(l *config.Lookup) bool { return expr.MayRead(l.Name) })
	if err != nil {
		return nil, nil, err
	}
	return expr, plan.WithLookups(lookups).NewMachine(), nil
}

func (a *App) loadLookups(ctx context.Context, c *config.Config, wanted func(*config.Lookup) bool) (policies.Lookups, error) {
	a.lookups.mu.Lock()
	defer a.lookups.mu.Unlock()
	all, lookups := a.lookups.entries(c), policies.Lookups{}
	a.lookups.compiled = all
	var errs []error
	for i, l := range c.Lookups {
		lookups[l.Name] = lookup.Empty(l)
		if !wanted(l) {
			continue
		}
		if err := a.update(ctx, c, all, i); all[i].snapshot == nil {
			errs = append(errs, err)
		} else if lookups[l.Name] = all[i].snapshot; lookups.Size() > c.LookupMemory() { // memory was lowered
			return nil, lookupTooLarge(c, l)
		}
	}
	return lookups, errors.Join(errs...)
}

// RefreshLookups returns the plan with the newest snapshots, or the plan itself if it has them. A lookup that cannot be read
// keeps its last snapshot, and its error is returned by every call until it can. A long load goes on under ctx after the
// call returns, and a later call takes it in.
func (a *App) RefreshLookups(ctx context.Context, plan *policies.Plan) (*policies.Plan, error) {
	a.lookups.mu.Lock()
	defer a.lookups.mu.Unlock()
	all := a.lookups.entries(plan.Config())
	a.lookups.refreshed = all
	var errs []error
	for i := range all {
		errs = append(errs, a.update(ctx, plan.Config(), all, i))
	}
	return withSnapshots(plan, all), errors.Join(errs...)
}

// ForceRefresh reads one lookup whole, now. The plan that it returns is usable even with an error.
func (a *App) ForceRefresh(ctx context.Context, plan *policies.Plan, name string) (*policies.Plan, error) {
	c := plan.Config()
	i := slices.Index(c.LookupNames(), name)
	if i < 0 {
		return plan, config.Errorf("no lookup %q; %s", name, config.Suggest(name, c.LookupNames()))
	}
	a.lookups.mu.Lock()
	defer a.lookups.mu.Unlock()
	all := a.lookups.entries(c)
	a.lookups.refreshed = all
	err := all[i].await(ctx, nil) // a load under way may have missed the latest change
	if err == nil {
		all[i].loaded = loaded{snapshot: all[i].snapshot}
		a.startLoad(ctx, c, all, i)
		err = all[i].await(ctx, nil)
	}
	return withSnapshots(plan, all), errors.Join(err, all[i].err)
}

func withSnapshots(plan *policies.Plan, all []*cachedLookup) *policies.Plan {
	lookups := policies.Lookups{}
	maps.Copy(lookups, plan.Lookups())
	for i, l := range plan.Config().Lookups {
		if all[i].snapshot != nil {
			lookups[l.Name] = all[i].snapshot
		}
	}
	if maps.Equal(lookups, plan.Lookups()) {
		return plan
	}
	return plan.WithLookups(lookups)
}

// entries returns an entry for each of the config's lookups, a new one if there is none for its settings.
func (k *lookupCache) entries(c *config.Config) (all []*cachedLookup) {
	known := slices.Concat(k.refreshed, k.compiled)
	for _, l := range c.Lookups {
		identity, _ := json.Marshal([]any{l, c.Limits}) // which have only plain fields
		if i := slices.IndexFunc(known, func(e *cachedLookup) bool { return e.identity == string(identity) }); i >= 0 {
			all = append(all, known[i])
		} else {
			all = append(all, &cachedLookup{identity: string(identity)})
		}
	}
	return all
}

// update loads the config's i-th lookup if it is time to, and returns what is wrong with it. It waits for a first load, and briefly for others.
func (a *App) update(ctx context.Context, c *config.Config, all []*cachedLookup, i int) error {
	const briefly = 100 * time.Millisecond
	entry, before, wait := all[i], all[i].snapshot, time.Duration(0)
	if entry.loading == nil && entry.isDue(c.Lookups[i], lookupRoom(c, all, i)) {
		a.startLoad(ctx, c, all, i)
		wait = briefly
	}
	var deadline <-chan time.Time
	if entry.loading != nil && entry.snapshot != nil {
		deadline = time.After(wait)
	}
	if err := entry.await(ctx, deadline); err != nil {
		return err
	}
	if l := c.Lookups[i]; before != nil && entry.snapshot != before && l.Table == "" {
		a.Log.Info("refreshed a lookup", zap.String("lookup", l.Name))
	}
	return entry.err
}

// lookupRoom is the memory that the other lookups leave to the i-th.
func lookupRoom(c *config.Config, all []*cachedLookup, i int) int64 {
	room := c.LookupMemory()
	for _, other := range all {
		if other != all[i] && other.snapshot != nil {
			room -= other.snapshot.Size()
		}
	}
	return room
}

func (e *cachedLookup) isDue(l *config.Lookup, room int64) bool {
	// settle is how long a changed file must stay as it is, for writers that the system cannot tell of.
	const settle = 900 * time.Millisecond
	if e.refusedIn > 0 && room > e.refusedIn+e.refusedIn/16 { // so a lookup that keeps changing does not cause a try each time
		return true
	} else if l.File == "" {
		return !time.Now().Before(e.due)
	}
	if now := statFile(l.File); !now.same(e.sighted) || e.sightedAt.IsZero() {
		e.sighted, e.sightedAt = now, time.Now()
	}
	if e.file != nil && e.file.same(e.sighted) {
		return false
	}
	return e.snapshot == nil || time.Since(e.sightedAt) >= settle && !e.sighted.isBeingWritten(l.File)
}

func (a *App) startLoad(ctx context.Context, c *config.Config, all []*cachedLookup, i int) {
	entry, l := all[i], c.Lookups[i]
	job := lookupLoad{app: a, config: c, settings: l, last: entry.loaded, room: lookupRoom(c, all, i)}
	result := make(chan loaded, 1)
	entry.loading = result
	if l.Table != "" && a.lookups.lake == nil {
		var err error
		if a.lookups.lake, err = a.OpenLake(ctx); err != nil {
			result <- job.outcome(job.last, a.explainLake(err))
			return
		}
	}
	job.lake = a.lookups.lake
	go func() { result <- job.run(ctx) }()
}

// await takes in the result of a load under way, unless the deadline comes first. Its only error is the context's.
func (e *cachedLookup) await(ctx context.Context, deadline <-chan time.Time) error {
	if e.loading == nil {
		return nil
	}
	select {
	case e.loaded = <-e.loading:
		e.loading, e.due = nil, time.Now().Add(e.pause)
	case <-deadline:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}
