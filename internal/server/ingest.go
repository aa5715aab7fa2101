package server

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/policies"
)

// Ingest serves POST /v1/ingest/TABLE.
type Ingest struct {
	// Requests is nil until the lake is open.
	Requests atomic.Pointer[consumer.Requests]
	current  atomic.Pointer[ingestion]
}

// ingestion is how requests are served under one plan.
type ingestion struct {
	config *config.Config
	plan   *policies.Plan
	source *config.Source
	// room bounds the bodies in memory.
	room *semaphore.Weighted
}

// Use has later requests served by a plan, whose named source may feed every table. It must be called before the first.
func (in *Ingest) Use(plan *policies.Plan, source string) {
	c := plan.Config()
	next := &ingestion{config: c, plan: plan, source: plan.Source(source), room: semaphore.NewWeighted(int64(c.Limits.MaxRecordSize))}
	if old := in.current.Load(); old != nil && old.config.Limits.MaxRecordSize == c.Limits.MaxRecordSize {
		next.room = old.room
	}
	in.current.Store(next)
}

type failure struct {
	Error string `json:"error"`
}

func (in *ingestion) authorized(r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	presented, matches := sha256.Sum256([]byte(given)), 0
	for _, token := range in.config.Tokens {
		known := sha256.Sum256([]byte(token.Token))
		matches |= subtle.ConstantTimeCompare(presented[:], known[:])
	}
	return matches == 1 && strings.EqualFold(scheme, "Bearer")
}

func (in *Ingest) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch status, receipt, err := in.current.Load().serve(w, r, in.Requests.Load()); {
	case err != nil:
		reply(w, status, failure{err.Error()})
	case receipt.Duplicate: // whose counts are not known
		reply(w, status, map[string]bool{"duplicate": true})
	default:
		reply(w, status, receipt)
	}
}

func (in *ingestion) serve(w http.ResponseWriter, r *http.Request, requests *consumer.Requests) (status int, receipt consumer.Receipt, err error) {
	table, limit := r.PathValue("table"), int64(in.config.Limits.MaxRecordSize)
	tooLarge := fmt.Errorf("the body is larger than limits.max_record_size (%s); send it in parts", in.config.Limits.MaxRecordSize)
	switch {
	case len(in.config.Tokens) == 0:
		return http.StatusForbidden, receipt, errors.New("nothing can be ingested over HTTP until the config has tokens")
	case !in.authorized(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		return http.StatusUnauthorized, receipt, errors.New("send one of the config's tokens, as Authorization: Bearer TOKEN")
	case in.config.Table(table) == nil:
		return http.StatusNotFound, receipt, fmt.Errorf("no table %q; %s", table, config.Suggest(table, in.config.TableNames()))
	case r.ContentLength > limit:
		return http.StatusRequestEntityTooLarge, receipt, tooLarge
	case requests == nil:
		return http.StatusServiceUnavailable, receipt, errors.New("the lake is not open yet; send the request again")
	}
	reading, err := in.reading(table, r.URL.Query(), r.Header.Get("Content-Type"))
	if err != nil {
		return http.StatusBadRequest, receipt, err
	}
	const swelling, overhead, readWithin = 2, 64 << 10, 2 * time.Minute
	weight := min(swelling*r.ContentLength+overhead, limit)
	if r.ContentLength < 0 || r.Header.Get("Content-Encoding") != "" {
		weight = limit / 4
	}
	if err := in.room.Acquire(r.Context(), weight); err != nil {
		return http.StatusServiceUnavailable, receipt, err
	}
	defer in.room.Release(weight)
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readWithin)) // every connection of this server supports it
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _ = control.SetReadDeadline(time.Time{}); err == nil {
		receipt, err = requests.Submit(r.Context(), table, r.Header.Get("Idempotency-Key"), body, reading)
	}
	_, isOutage := errors.AsType[*format.OutageError](err)
	switch _, overLimit := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		return http.StatusOK, receipt, nil
	case overLimit:
		return http.StatusRequestEntityTooLarge, receipt, tooLarge
	case errors.Is(err, format.ErrFileTooLarge), errors.Is(err, consumer.ErrTooManyRecords):
		return http.StatusRequestEntityTooLarge, receipt, err
	case errors.Is(err, consumer.ErrKeyReused):
		return http.StatusUnprocessableEntity, receipt, err
	case errors.Is(err, consumer.ErrClosed), isOutage:
		return http.StatusServiceUnavailable, receipt, err
	default:
		return http.StatusBadRequest, receipt, err
	}
}

var mediaTypes = map[string]config.Format{
	"text/csv": config.CSV, "text/tab-separated-values": config.TSV, "text/plain": config.Text,
	"application/avro": config.Avro, "application/vnd.apache.parquet": config.Parquet,
}

func (in *ingestion) reading(table string, query url.Values, contentType string) (reading consumer.Reading, err error) {
	media, parameters, _ := mime.ParseMediaType(contentType)
	if strings.HasPrefix(media, "multipart/") {
		return reading, errors.New("send the file as the whole body, as curl --data-binary does, and not as a form")
	}
	_, reading.Options = in.plan.Files(in.source, table)
	reading.Options.MaxBytes, reading.Options.Format = int64(in.config.Limits.MaxRecordSize), mediaTypes[media]
	if charset := parameters["charset"]; charset != "" {
		query.Set("encoding", cmp.Or(query.Get("encoding"), charset))
	}
	var settings config.Reading
	for name := range query {
		switch text := query.Get(name); name {
		case "format":
			reading.Options.Format, err = config.ParseFormat(text)
		case "header":
			settings.Header = new(bool)
			if *settings.Header, err = strconv.ParseBool(text); err != nil {
				err = errors.New("header is true or false")
			}
		case "separator":
			err = settings.Separator.UnmarshalText([]byte(text))
		case "encoding":
			err = settings.Encoding.UnmarshalText([]byte(text))
		default:
			err = fmt.Errorf("unknown parameter %q; %s", name, config.Suggest(name, []string{"format", "header", "separator", "encoding"}))
		}
		if err != nil {
			return reading, err
		}
	}
	reading.Codec, err = format.NewCodec(settings, in.config.Limits)
	return reading, err
}
