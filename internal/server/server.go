// Package server is the daemon's HTTP side.
package server

import (
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"streamer/batcher"
)

// DefaultAddress is where the daemon listens unless the config says otherwise.
const DefaultAddress = "127.0.0.1:9464"

// Serve answers GET /healthz on listener until stop is called. health has the faults of the lake and of each source.
func Serve(listener net.Listener, health map[string]*batcher.Health) (stop func()) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		answer := struct {
			Healthy bool                       `json:"healthy"`
			Faults  map[string][]batcher.Fault `json:"faults,omitempty"`
		}{Faults: map[string][]batcher.Fault{}}
		for name, h := range health {
			if faults := h.Faults(); len(faults) > 0 {
				answer.Faults[name] = slices.Sorted(maps.Keys(faults))
			}
		}
		w.Header().Set("Content-Type", "application/json")
		if answer.Healthy = len(answer.Faults) == 0; !answer.Healthy {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(answer) // the client has gone
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }
}
