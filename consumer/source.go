// Package consumer reads Kafka, Event Hubs and files, always from the positions that the journal holds.
package consumer

import (
	"context"
	"fmt"
	"strconv"

	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
)

// Source yields messages with their progress.
type Source interface {
	// Read feeds to until the input ends (nil), ctx ends (its cause) or something fails.
	// It flushes before it returns. It may be called again, and then starts from the journal.
	Read(ctx context.Context, to Receiver) error
	// Committed tells the source of a state that is durable and published. It
	// may be called at any time, and out of order.
	Committed(ctx context.Context, state *journal.State)
}

// Receiver takes a source's messages. It is safe for concurrent use.
type Receiver interface {
	// Add takes a chunk, waiting while the pipeline is full.
	Add(Chunk) error
	// Flush returns once all that was added is committed, published and acknowledged.
	Flush() error
}

// Chunk is consecutive messages of one partition or file. Nothing may change them once they are added.
type Chunk struct {
	Origin   format.Origin
	Messages []format.Message
	// Rows, in place of Messages, are stored rows. With a Policy they are its input, and otherwise records.
	Rows   *table.Rows
	Policy journal.Policy
	// Whole, if set, gives the columns that Rows lack, which only a failure needs.
	Whole table.Widener
	// Progress, if it has a key, moves a position over the messages. A position is the next Offset.
	Progress journal.Mark
	// Also has further marks that commit with the messages.
	Also []journal.Mark
	// Counted, if set, is told what became of the messages, in one call or more, before they commit.
	Counted func(journal.Counts)
	// Done, if set, may be called once nothing will read the slice Messages again.
	Done func()
}

// Split returns the first n messages and the others, each with its part of the progress. The tail's Done stands for both.
func (c Chunk) Split(n int) (head, tail Chunk) {
	head, tail = c, c
	head.Messages, tail.Messages, head.Done = c.Messages[:n], c.Messages[n:], nil
	head.Progress.To = position(c.Messages[n-1].Offset + 1)
	tail.Progress.From = head.Progress.To
	return head, tail
}

func position(offset int64) string { return strconv.FormatInt(offset, 10) }

func offsetAt(state *journal.State, key string) (offset int64, known bool) {
	offset, err := strconv.ParseInt(state.Marks[key], 10, 64)
	return offset, err == nil
}

// Ledger is the journal, as a source needs it.
type Ledger interface {
	// Update commits the change that propose makes of the latest state, if it makes one, and returns the state.
	Update(ctx context.Context, propose func(*journal.State) (*journal.Change, error)) (*journal.State, error)
}

func latest(ctx context.Context, ledger Ledger) (*journal.State, error) {
	return ledger.Update(ctx, func(*journal.State) (*journal.Change, error) { return nil, nil })
}

// StopError is a fault that reading again cannot mend; a person must act.
type StopError struct{ error }

func (e *StopError) Unwrap() error { return e.error }

func stopf(message string, args ...any) error { return &StopError{fmt.Errorf(message, args...)} }
