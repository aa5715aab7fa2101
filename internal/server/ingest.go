package server

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/format"
)

// ingested is a receipt, or for a duplicate, whose counts are not known, only says so.
type ingested struct {
	*consumer.Receipt
	Duplicate bool `json:"duplicate,omitempty"`
}

func (s *Server) ingest(c *call) (none ingested, _ error) {
	table, limit, requests := c.PathValue("table"), int64(c.config.Limits.MaxRecordSize), s.Requests.Load()
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "the body is larger than limits.max_record_size (%s); send it in parts", c.config.Limits.MaxRecordSize)
	switch {
	case c.config.Table(table) == nil:
		return none, refuse(http.StatusNotFound, "no table %q; %s", table, config.Suggest(table, c.config.TableNames()))
	case c.ContentLength > limit:
		return none, tooLarge
	case requests == nil:
		return none, errNotOpen
	}
	reading, err := c.reading(table, c.URL.Query(), c.Header.Get("Content-Type"))
	if err != nil {
		return none, &refusal{http.StatusBadRequest, err}
	}
	const swelling, overhead, readWithin = 2, 64 << 10, 2 * time.Minute
	weight := min(swelling*c.ContentLength+overhead, limit)
	if c.ContentLength < 0 || c.Header.Get("Content-Encoding") != "" {
		weight = limit / 4
	}
	if err := c.room.Acquire(c.Context(), weight); err != nil {
		return none, err
	}
	defer c.room.Release(weight)
	var receipt consumer.Receipt
	body, err := c.body(limit, readWithin)
	if err == nil {
		receipt, err = requests.Submit(c.Context(), table, c.Header.Get("Idempotency-Key"), body, reading)
	}
	_, isOutage := errors.AsType[*format.OutageError](err)
	switch _, overLimit := errors.AsType[*http.MaxBytesError](err); {
	case err == nil && receipt.Duplicate:
		return ingested{Duplicate: true}, nil
	case err == nil:
		return ingested{Receipt: &receipt}, nil
	case overLimit:
		return none, tooLarge
	case errors.Is(err, format.ErrFileTooLarge), errors.Is(err, consumer.ErrTooManyRecords):
		return none, &refusal{http.StatusRequestEntityTooLarge, err}
	case errors.Is(err, consumer.ErrKeyReused):
		return none, &refusal{http.StatusUnprocessableEntity, err}
	case errors.Is(err, consumer.ErrClosed), isOutage:
		return none, &refusal{http.StatusServiceUnavailable, err}
	default:
		return none, &refusal{http.StatusBadRequest, err}
	}
}

var mediaTypes = map[string]config.Format{
	"text/csv": config.CSV, "text/tab-separated-values": config.TSV, "text/plain": config.Text,
	"application/avro": config.Avro, "application/vnd.apache.parquet": config.Parquet,
}

func (in *serving) reading(table string, query url.Values, contentType string) (reading consumer.Reading, err error) {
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
