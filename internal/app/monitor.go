package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"go.uber.org/zap"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/jobs"
	"streamer/internal/metrics"
	"streamer/internal/server"
	"streamer/internal/store"
	"streamer/policies"
)

// serves reports whether anyone can ask how the daemon is.
func (d *daemon) serves() bool { return !d.Drain && d.Config.Listen != config.ListenOff }

func (d *daemon) newServer(stop context.Context) {
	condition := func() server.Condition { return d.condition(stop) }
	d.metrics = metrics.New(int64(d.Config.Memory), func() metrics.Gauges { return gauges(condition()) })
	d.server = &server.Server{Log: d.Log, Metrics: d.metrics, Condition: condition, Sample: d.sampleForPlayground, Secrets: d.secrets}
	d.edits.Store(&server.Edits{LoadedAt: time.Now().UTC()})
}

func (d *daemon) sampleForPlayground(ctx context.Context, plan *policies.Plan, source *config.Source, to consumer.Receiver) error {
	const messages = 100
	return d.ReadSample(ctx, Sample{Count: messages}, plan, source, to)
}

func (d *daemon) serve(ctx context.Context) (stop func(), err error) {
	c := d.Config
	if !d.serves() {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(c.Listen, server.DefaultAddress))
	if err != nil && c.Listen == "" && d.Serving != nil {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	}
	if err != nil && (c.Listen != "" || len(c.Tokens) > 0) {
		return nil, c.At("listen").Errorf("listen: %v; choose another address, or off", err)
	} else if err != nil { // most likely another instance has the port
		d.Log.Warn("not serving the status page, /metrics or /healthz; set listen to another address", zap.Error(err))
		return func() {}, nil
	}
	address := "http://" + listener.Addr().String()
	if c.TLS.Cert != "" {
		address, listener = "https://"+listener.Addr().String(), server.Secure(listener, c.TLS)
	}
	if d.Log.Info("serving the status page", zap.String("at", address)); d.Serving != nil {
		d.Serving(address)
	}
	return d.server.Serve(listener), nil
}

func (d *daemon) condition(stop context.Context) server.Condition {
	now := server.Condition{
		Phase: server.Running, Config: *d.edits.Load(),
		Faults: map[string]map[batcher.Fault]error{lakeHealth: d.health.Faults()}, Backlogs: map[string][]consumer.Backlog{},
	}
	if stop.Err() != nil {
		now.Phase = server.Stopping
	} else if d.server.Lake.Load() == nil {
		now.Phase = server.Starting
	}
	for name, r := range d.pipelines() {
		now.Faults[name] = r.Health.Faults()
		if kafka := r.kafka.Load(); kafka != nil {
			now.Backlogs[name] = kafka.Backlogs(r.Lake.Journal.State())
		}
	}
	return now
}

func gauges(now server.Condition) metrics.Gauges {
	g := metrics.Gauges{LakeUp: now.Phase != server.Starting, SourceUp: map[string]bool{}, Backlogs: now.Backlogs, ConfigRefused: now.Config.Refused}
	for name, faults := range now.Faults {
		up := true
		for fault := range faults {
			g.LakeUp, up = g.LakeUp && !fault.IsOfLake(), up && !fault.IsOfSource()
		}
		if name != lakeHealth {
			g.SourceUp[name] = up
		}
	}
	return g
}

// recallJobs finds when jobs succeeded before this process started.
func (d *daemon) recallJobs() {
	const lookBack = 100
	settings := d.plan.Load().Config()
	for _, name := range settings.JobNames() {
		runs, _ := jobs.History(d.stop, d.lake, settings, name, lookBack) // the metric then waits for the next success
		for _, run := range runs {
			d.metrics.JobKnown(run)
		}
	}
}

// keepSampling feeds the page's rates and charts.
func (d *daemon) keepSampling() {
	for pause := time.Duration(0); sleep(d.stop, pause); pause = metrics.SampleEvery {
		d.metrics.Sample(time.Now())
	}
}

// keepProbing finds a store that hangs, and a folder that has gone, both of which look to an idle pipeline like a lake without news.
// It may outlive the daemon, since a call to a hung disk cannot be ended.
func (d *daemon) keepProbing() {
	const every, patience = 5 * time.Second, 10 * time.Second
	errSilent := fmt.Errorf("no answer in %s", patience)
	for sleep(d.stop, every) {
		ctx, cancel := context.WithTimeoutCause(d.stop, patience, errSilent)
		late := time.AfterFunc(patience, func() { d.health.Report(batcher.FaultLake, errSilent) })
		err := store.Exists(ctx, d.lake.Store, store.Own+"/probe") // which every writer makes as it opens the lake
		if late.Stop(); errors.Is(err, store.ErrNotFound) {
			err = fmt.Errorf("its files have gone; was it moved, deleted or unmounted? %w", err)
		}
		if cancel(); d.stop.Err() == nil {
			d.health.Report(batcher.FaultLake, err)
		}
	}
}

// noteEdit records what became of an edit. A refused one is tried again and again, and counts once.
func (d *daemon) noteEdit(err error, isRetry bool) {
	d.health.Report(batcher.FaultConfig, err)
	edits := *d.edits.Load()
	if edits.Refused = err != nil; !edits.Refused {
		edits.LoadedAt = time.Now().UTC()
	} else if edits.Error = err.Error(); !isRetry {
		edits.ErrorAt = time.Now().UTC()
	}
	if d.edits.Store(&edits); err == nil || !isRetry {
		d.metrics.Reloaded(err == nil)
	}
}
