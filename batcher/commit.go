package batcher

import (
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"streamer/internal/journal"
	"streamer/internal/table"
)

// commit takes a sealed batch through its steps, each after the previous batch has taken it.
func (b *batcher) commit(sealed *batch, previous steps, reason string) {
	started := time.Now()
	defer close(sealed.done)
	<-sealed.turn
	sealed.staging.Seal()
	close(sealed.emptied)
	extents, err := sealed.staging.Finish()
	if err != nil {
		b.fail(stagingError{err})
	}

	<-previous.decided
	change := &journal.Change{
		Token: sealed.ID, Command: b.Command, Source: b.Input.Name, Add: extents, Counts: sealed.counts,
		Marks: sealed.marks,
	}
	if len(extents) > 0 {
		change.Policies = b.Plan.Policies(b.Input.Table.Names()...)
	}
	for i := 0; i < len(extents) && b.Label != nil; i++ {
		b.Label(&extents[i])
	}
	state := b.decide(sealed, change)
	close(sealed.decided)

	<-previous.done
	if state == nil {
		return
	}
	if err := b.retry(b.work, faultPublishing, func() error { return b.publish(b.work, state) }); err != nil {
		b.fail(err)
		return
	}
	b.logCommit(change, reason, time.Since(started))
}

// decide commits the change and returns the state after it, or drops the batch and returns nil.
func (b *batcher) decide(sealed *batch, change *journal.Change) (state *journal.State) {
	if b.failed.Err() != nil || change.Counts.Messages == 0 && !slices.ContainsFunc(change.Marks, func(m journal.Mark) bool { return m.From != m.To }) {
		sealed.staging.Discard(b.work)
		return nil
	}
	// A later batch's failure must not cut this short: until it returns, the change may have committed.
	err := b.retry(b.work, faultCommitting, func() (err error) {
		state, err = b.Lake.Journal.Commit(b.work, change)
		return err
	})
	if errors.Is(err, journal.ErrVoid) {
		sealed.staging.Discard(b.work)
	}
	if err != nil {
		b.fail(err)
		return nil
	}
	b.committed.Store(true)
	b.Health.Report(faultStaging, nil)
	if b.Observe != nil {
		b.Observe(change)
	}
	return state
}

func (b *batcher) logCommit(change *journal.Change, reason string, took time.Duration) {
	var rows int64
	for _, e := range change.Add {
		if e.Table != table.Failures {
			rows += e.Rows
		}
	}
	b.Log.Info("committed", zap.Int64("records", change.Counts.Records), zap.Int64("rows", rows), zap.Int64("failures", change.Counts.Failures),
		zap.Int64("skipped", change.Counts.Tombstones+change.Counts.Empty), zap.String("cut_by", reason), zap.Duration("took", took.Round(time.Millisecond)))
}

// stagingError tells a fault of the store from one of the source, since both end a Read.
type stagingError struct{ error }

func (e stagingError) Unwrap() error { return e.error }
