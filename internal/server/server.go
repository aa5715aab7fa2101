// Package server is the daemon's HTTP side.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"streamer/batcher"
)

// DefaultAddress is where the daemon listens unless the config says otherwise.
const DefaultAddress = "127.0.0.1:9464"

// Serve answers on listener until stop is called. health gives the faults of the lake and of each source.
func Serve(listener net.Listener, health func() map[string]*batcher.Health, ingest *Ingest) (stop func()) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		answer := struct {
			Healthy  bool                       `json:"healthy"`
			Faults   map[string][]batcher.Fault `json:"faults,omitempty"`
			Warnings map[string][]batcher.Fault `json:"warnings,omitempty"`
		}{Faults: map[string][]batcher.Fault{}, Warnings: map[string][]batcher.Fault{}}
		for name, h := range health() {
			for _, fault := range slices.Sorted(maps.Keys(h.Faults())) {
				if fault.IsWarning() {
					answer.Warnings[name] = append(answer.Warnings[name], fault)
				} else {
					answer.Faults[name] = append(answer.Faults[name], fault)
				}
			}
		}
		status := http.StatusOK
		if answer.Healthy = len(answer.Faults) == 0; !answer.Healthy {
			status = http.StatusServiceUnavailable
		}
		reply(w, status, answer)
	})
	routes.Handle("POST /v1/ingest/{table}", ingest)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return func() {
		// The last requests have their answers by now, which must still be sent.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = errors.Join(server.Shutdown(ctx), server.Close())
	}
}

func reply[T any](w http.ResponseWriter, status int, answer T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // the client has gone
}
