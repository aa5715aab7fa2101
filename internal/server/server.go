// Package server is the daemon's HTTP side: health, metrics, the status page and its API, and ingest.
package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"streamer/consumer"
	"streamer/internal/authoring"
	"streamer/internal/config"
	"streamer/internal/jobs"
	"streamer/internal/metrics"
	"streamer/internal/output"
	"streamer/policies"
	"streamer/sink"
)

// DefaultAddress is where the daemon listens unless the config says otherwise.
const DefaultAddress = "127.0.0.1:9464"

// Server answers for one daemon. Use must be called before Serve.
type Server struct {
	Log       *zap.Logger
	Metrics   *metrics.Metrics
	Condition func() Condition
	Sample    authoring.Sampler
	// Secrets returns what cleans a text of those of a config and of the process.
	Secrets func(*config.Config) *output.Redactor
	// These are nil until the lake is open.
	Scheduler atomic.Pointer[jobs.Scheduler]
	Lake      atomic.Pointer[sink.Lake]
	Requests  atomic.Pointer[consumer.Requests]

	current atomic.Pointer[serving]
	started time.Time
}

// serving is how requests are served under one plan.
type serving struct {
	config *config.Config
	plan   *policies.Plan
	// source is the plan's for ingest, and room bounds the bodies in memory.
	source *config.Source
	room   *semaphore.Weighted
	// secrets cleans the text of errors.
	secrets *output.Redactor
}

// Use has later requests served by a plan, whose named source may feed every table.
func (s *Server) Use(plan *policies.Plan, source string) {
	c := plan.Config()
	next := &serving{config: c, plan: plan, source: plan.Source(source), room: semaphore.NewWeighted(int64(c.Limits.MaxRecordSize)), secrets: s.Secrets(c)}
	if old := s.current.Load(); old != nil && old.config.Limits.MaxRecordSize == c.Limits.MaxRecordSize {
		next.room = old.room
	}
	s.current.Store(next)
}

// Secure has a listener speak TLS. The files are read for each connection, so that a renewed certificate is used.
func Secure(listener net.Listener, files config.ServerTLS) net.Listener {
	return tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return files.Load()
	}})
}

func (s *Server) routes() http.Handler {
	routes, reading := http.NewServeMux(), semaphore.NewWeighted(1)
	routes.Handle("GET /{$}", pageFiles())
	routes.Handle("GET /page/{file}", http.StripPrefix("/page", pageFiles()))
	routes.Handle("GET /metrics", s.Metrics.Handler())
	routes.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, map[string]bool{"alive": true}) })
	routes.HandleFunc("GET /healthz", s.healthz)
	routes.HandleFunc("GET /readyz", s.readyz)
	routes.Handle("GET /v1/status", endpoint(s, seeCounts, s.status))
	routes.Handle("GET /v1/tables/{table}", endpoint(s, seeData, inTurn(reading, describeTable)))
	routes.Handle("GET /v1/tables/{table}/rows", endpoint(s, seeData, inTurn(reading, newestRows)))
	routes.Handle("GET /v1/failures", endpoint(s, seeData, inTurn(reading, groupFailures)))
	routes.Handle("GET /v1/jobs", endpoint(s, seeData, listJobs))
	routes.Handle("GET /v1/jobs/runs", endpoint(s, seeData, inTurn(reading, listRuns)))
	routes.Handle("POST /v1/jobs/{name}/run", endpoint(s, runJobs, s.runJob))
	routes.Handle("POST /v1/playground", endpoint(s, runJQ, s.playground()))
	routes.Handle("POST /v1/ingest/{table}", endpoint(s, sendRecords, s.ingest))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, text := range headers {
			w.Header().Set(name, text)
		}
		routes.ServeHTTP(w, r)
	})
}

// The policy allows no inline script or style, and Trusted Types has the browser refuse to turn any text into markup.
var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "same-origin",
	"Cache-Control":                "no-store",
}

// Serve answers on listener until stop is called.
func (s *Server) Serve(listener net.Listener) (stop func()) {
	s.started = time.Now()
	// What the library logs is mostly strangers' failed handshakes.
	quiet, _ := zap.NewStdLogAt(s.Log, zap.DebugLevel)
	server := &http.Server{Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, ErrorLog: quiet}
	go func() { _ = server.Serve(listener) }()
	return func() {
		// The last requests have their answers by now, which must still be sent.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = errors.Join(server.Shutdown(ctx), server.Close())
	}
}

// call is one request to the API.
type call struct {
	*http.Request
	*serving
	response http.ResponseWriter
	// lake is nil until it is open.
	lake *sink.Lake
}

// refusal is an error with its HTTP status. Of other errors, a config.Error is a 400 and the rest are a 503.
type refusal struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Errorf(format, args...)}
}

var errNotOpen = errors.New("the lake is not open yet; send the request again")

func endpoint[T any](s *Server, needs right, answer func(*call) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{r, s.current.Load(), w, s.Lake.Load()}
		if err := c.allowed(needs); err != nil {
			c.fail(err)
		} else if result, err := answer(c); err != nil {
			c.fail(err)
		} else {
			reply(w, http.StatusOK, result)
		}
	}
}

func (c *call) fail(err error) {
	status := http.StatusServiceUnavailable
	if refused, ok := errors.AsType[*refusal](err); ok {
		status = refused.status
	} else if _, misused := errors.AsType[*config.Error](err); misused {
		status = http.StatusBadRequest
	}
	if status == http.StatusUnauthorized {
		c.response.Header().Set("WWW-Authenticate", "Bearer")
	}
	reply(c.response, status, map[string]string{"error": c.secrets.Clean(err.Error())})
}

// decode reads a small JSON body. An empty one leaves into as it is.
func decode[T any](c *call, into *T) error {
	const mostBytes, readWithin = 16 << 10, 10 * time.Second
	body, err := c.body(mostBytes, readWithin)
	if _, overLimit := errors.AsType[*http.MaxBytesError](err); overLimit {
		return refuse(http.StatusRequestEntityTooLarge, "the body is larger than 16 KiB")
	} else if err == nil && len(body) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
	}
	if err != nil {
		return config.Errorf("the body is not the JSON object that this path takes: %v", err)
	}
	return nil
}

func (c *call) body(limit int64, within time.Duration) ([]byte, error) {
	control := http.NewResponseController(c.response)
	_ = control.SetReadDeadline(time.Now().Add(within)) // every connection of this server supports it
	body, err := io.ReadAll(http.MaxBytesReader(c.response, c.Body, limit))
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
	}
	return body, err
}

func reply[T any](w http.ResponseWriter, status int, answer T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // the client has gone
}

// list is a slice that is written as [] when it is nil.
type list[T any] []T

func (l list[T]) MarshalJSON() ([]byte, error) { return json.Marshal(append([]T{}, l...)) }
