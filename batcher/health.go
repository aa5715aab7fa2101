package batcher

import (
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"
)

// Fault is a kind of trouble. Its text is fit to show to anyone: it quotes no data and no address.
type Fault string

// The kinds of trouble.
const (
	FaultStopped    Fault = "the source has stopped"
	faultReading    Fault = "the source cannot be read"
	faultStaging    Fault = "rows cannot be written to the lake"
	faultCommitting Fault = "the journal cannot be read or written"
	faultPublishing Fault = "committed rows cannot be published"
	faultRegistry   Fault = "the schema registry cannot be reached"
	faultForeign    Fault = "a Delta log cannot be extended"
	FaultLake       Fault = "the lake cannot be reached"

	FaultConfig   Fault = "the edited config is refused, and the last good one is running"
	FaultLookup   Fault = "a lookup cannot be refreshed, and its last snapshot is in use"
	FaultBackfill Fault = "a backfill cannot go on"
	FaultUpkeep   Fault = "compaction, retention or a sweep has failed"
)

// IsWarning reports whether ingestion goes on despite the fault.
func (f Fault) IsWarning() bool {
	return f == FaultConfig || f == FaultLookup || f == FaultBackfill || f == FaultUpkeep
}

// IsOfLake reports whether the fault keeps rows from being committed or published, whatever their source.
func (f Fault) IsOfLake() bool {
	return f == FaultLake || f == faultStaging || f == faultCommitting || f == faultPublishing
}

// IsOfSource reports whether the fault keeps a source from being read.
func (f Fault) IsOfSource() bool { return f == FaultStopped || f == faultReading || f == faultRegistry }

// Health is one pipeline's present faults. It logs them as they come, last and go. It is safe for concurrent use.
type Health struct {
	Log *zap.Logger

	mu     sync.Mutex
	faults map[Fault]error
	logged map[Fault]time.Time
}

// repeatEvery throttles the log of a fault that lasts.
const repeatEvery = 30 * time.Second

// Report records the latest outcome of one kind of work; nil says that it works.
func (h *Health) Report(kind Fault, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.faults == nil {
		h.faults, h.logged = map[Fault]error{}, map[Fault]time.Time{}
	}
	previous, had := h.faults[kind]
	if err == nil {
		if delete(h.faults, kind); had && !h.logged[kind].IsZero() {
			delete(h.logged, kind)
			h.Log.Info("recovered", zap.String("from", string(kind)))
		}
		return
	}
	isNewEdit := kind == FaultConfig && had && previous.Error() != err.Error()
	if h.faults[kind] = err; time.Since(h.logged[kind]) < repeatEvery && !isNewEdit {
		return
	}
	h.logged[kind] = time.Now()
	if kind == FaultStopped || kind == faultForeign || kind == FaultConfig {
		h.Log.Error(string(kind), zap.Error(err))
	} else {
		h.Log.Warn(string(kind)+"; trying again", zap.Error(err))
	}
}

// Faults returns the present faults.
func (h *Health) Faults() map[Fault]error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.faults)
}

// Unpublished returns why a table's Delta log is behind for good, if one is.
func (h *Health) Unpublished() error { return h.Faults()[faultForeign] }

// Reading records whether the source answers.
func (h *Health) Reading(err error) {
	if h.Report(faultReading, err); err == nil {
		h.Report(FaultStopped, nil)
	}
}
