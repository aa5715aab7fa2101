package consumer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"streamer/internal/format"
	"streamer/internal/journal"
)

// Requests is a Source of bodies that callers wait on. Those that arrive together share a commit.
//
// It keeps the mark request/HASH, "TIME BODY_HASH", for each idempotency key.
type Requests struct {
	ledger Ledger
	queue  chan *request
	closed chan struct{}

	// These belong to Read.
	taken  []*request
	tidied time.Time
}

// An idempotency key is remembered for this long, while there are no more than this many.
const (
	keysRememberedFor = 24 * time.Hour
	keysRemembered    = 50_000
)

// MaxRequestRecords bounds the memory that a body of tiny records takes.
const MaxRequestRecords = 250_000

// Errors that Submit's callers tell apart.
var (
	ErrTooManyRecords = fmt.Errorf("the body has more than %d records; send it in parts", MaxRequestRecords)
	ErrKeyReused      = errors.New("this Idempotency-Key was used for another body")
	ErrClosed         = errors.New("the daemon is stopping; send the request again")
)

// Receipt says what became of a body.
type Receipt struct {
	Records  int64 `json:"records"`
	Failures int64 `json:"failures"`
	// Duplicate says that its idempotency key had already committed, so nothing was done.
	Duplicate bool `json:"-"`
}

type request struct {
	table, doneKey, progressKey, bodyHash string

	layouts []format.Layout
	pieces  [][]format.Message
	receipt Receipt
	answer  chan error
}

// NewRequests returns a Source that must be closed after its last Read.
func NewRequests(ledger Ledger) *Requests {
	return &Requests{ledger: ledger, queue: make(chan *request), closed: make(chan struct{})}
}

// Submit returns once the body's records are committed and published. A body that
// cannot be cut into records is refused whole. key may be empty.
func (r *Requests) Submit(ctx context.Context, table, key string, body []byte, reading Reading) (Receipt, error) {
	q := &request{table: table, progressKey: "request/" + journal.NewToken() + "/", answer: make(chan error, 1)}
	if key != "" {
		q.doneKey, q.bodyHash = "request/"+digest(table, key), fmt.Sprintf("%.8x", sha256.Sum256(body))
		q.progressKey = q.doneKey + "/" + q.bodyHash
	}
	reading.Options.At = io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body)))
	file := reading.Codec.Open(bytes.NewReader(body), reading.Options)
	defer file.Close()
	for {
		layout, messages, err := file.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a body that was cut short
			break
		} else if err != nil {
			return Receipt{}, err
		}
		if messages[len(messages)-1].Offset >= MaxRequestRecords {
			return Receipt{}, ErrTooManyRecords
		}
		q.layouts, q.pieces = append(q.layouts, layout), append(q.pieces, messages)
	}
	select {
	case r.queue <- q:
	case <-r.closed:
		return Receipt{}, ErrClosed
	case <-ctx.Done():
		return Receipt{}, ErrClosed
	}
	if err := <-q.answer; err != nil {
		return Receipt{}, err
	}
	return q.receipt, nil
}

// Close answers those who still wait.
func (r *Requests) Close() {
	close(r.closed)
	for _, q := range r.taken {
		q.answer <- ErrClosed
	}
}

// Committed implements Source.
func (*Requests) Committed(context.Context, *journal.State) {}

// Read implements Source. The requests of a Read that fails are tried again by the next.
func (r *Requests) Read(ctx context.Context, to Receiver) error {
	for {
		if len(r.taken) == 0 {
			select {
			case q := <-r.queue:
				r.taken = append(r.taken, q)
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		for more := true; more; {
			select {
			case q := <-r.queue:
				r.taken = append(r.taken, q)
			default:
				more = false
			}
		}
		if err := r.commit(ctx, to); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
}

func (r *Requests) commit(ctx context.Context, to Receiver) error {
	state, err := latest(ctx, r.ledger)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var done []journal.Mark
	var later []*request
	answers, inGroup := map[*request]error{}, map[string]bool{}
	for _, q := range r.taken {
		if _, hash, committed := strings.Cut(state.Marks[q.doneKey], " "); committed {
			if q.receipt, answers[q] = (Receipt{Duplicate: true}), nil; hash != q.bodyHash {
				answers[q] = ErrKeyReused
			}
			continue
		} else if q.doneKey != "" && inGroup[q.doneKey] {
			later = append(later, q)
			continue
		}
		q.receipt, answers[q], inGroup[q.doneKey] = Receipt{}, nil, true
		fed := &feed{to: to, origin: format.Origin{File: "http", Table: q.table}, also: []journal.Mark{{Key: q.doneKey}}}
		fed.progress = journal.Mark{Key: q.progressKey, To: state.Marks[q.progressKey]}
		fed.counted = func(counts journal.Counts) {
			mu.Lock()
			defer mu.Unlock()
			q.receipt.Records, q.receipt.Failures = q.receipt.Records+counts.Records, q.receipt.Failures+counts.Failures
		}
		for i, messages := range q.pieces {
			if err := fed.add(q.layouts[i], messages); err != nil {
				return err
			}
		}
		done = append(done, fed.forget(), journal.Mark{Key: q.doneKey, To: fmt.Sprint(time.Now().Unix(), " ", q.bodyHash)})
	}
	if err := cmp.Or(to.Add(Chunk{Also: append(done, r.tidy(state)...)}), to.Flush()); err != nil {
		return err
	}
	for q, err := range answers {
		q.answer <- err
	}
	r.taken = later
	return nil
}

// tidy forgets the oldest keys, now and then.
func (r *Requests) tidy(state *journal.State) (marks []journal.Mark) {
	if time.Since(r.tidied) < time.Minute {
		return nil
	}
	r.tidied = time.Now()
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(state.Marks)), func(key string) bool {
		return !strings.HasPrefix(key, "request/") || strings.Count(key, "/") > 1
	})
	slices.SortFunc(keys, func(a, b string) int { return cmp.Compare(state.Marks[b], state.Marks[a]) }) // newest first
	expired := fmt.Sprint(time.Now().Add(-keysRememberedFor).Unix())
	for i, key := range keys {
		if i >= keysRemembered || state.Marks[key] < expired {
			marks = append(marks, journal.Mark{Key: key, From: state.Marks[key]})
		}
	}
	return marks
}
