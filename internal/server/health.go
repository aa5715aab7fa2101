package server

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"streamer/batcher"
	"streamer/consumer"
)

// Phase is where a daemon is in its life.
type Phase string

// The phases.
const (
	Starting Phase = "starting"
	Running  Phase = "running"
	Stopping Phase = "stopping"
)

// Condition is a daemon's state at one moment.
type Condition struct {
	Phase Phase
	// Faults and Backlogs are by source. The faults that are no source's have a name of their own.
	Faults   map[string]map[batcher.Fault]error
	Backlogs map[string][]consumer.Backlog
	Config   Edits
}

// Edits is what became of the config's.
type Edits struct {
	LoadedAt time.Time `json:"loaded_at"`
	// Refused says that the last edit is not running. Error and ErrorAt stay when it is mended.
	Refused bool      `json:"refused"`
	Error   string    `json:"error,omitempty"`
	ErrorAt time.Time `json:"error_at,omitzero"`
}

// health names kinds of faults and never their errors, since anyone may ask.
type health struct {
	Healthy  bool                       `json:"healthy"`
	Faults   map[string][]batcher.Fault `json:"faults,omitempty"`
	Warnings map[string][]batcher.Fault `json:"warnings,omitempty"`
}

func (c Condition) health() health {
	h := health{Faults: map[string][]batcher.Fault{}, Warnings: map[string][]batcher.Fault{}}
	for name, faults := range c.Faults {
		for _, fault := range slices.Sorted(maps.Keys(faults)) {
			if fault.IsWarning() {
				h.Warnings[name] = append(h.Warnings[name], fault)
			} else {
				h.Faults[name] = append(h.Faults[name], fault)
			}
		}
	}
	h.Healthy = len(h.Faults) == 0
	return h
}

var statusOf = map[bool]int{true: http.StatusOK, false: http.StatusServiceUnavailable}

func (s *Server) healthz(w http.ResponseWriter, _ *http.Request) {
	h := s.Condition().health()
	reply(w, statusOf[h.Healthy], h)
}

func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) {
	now := s.Condition()
	h := now.health()
	ready := h.Healthy && now.Phase == Running
	reply(w, statusOf[ready], struct {
		Ready  bool                       `json:"ready"`
		Phase  Phase                      `json:"phase"`
		Faults map[string][]batcher.Fault `json:"faults,omitempty"`
	}{ready, now.Phase, h.Faults})
}
