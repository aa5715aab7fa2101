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
	var state *journal.State
	if b.take(sealed, extents) && b.into == nil {
		state = b.decide(sealed, reason)
	}
	close(sealed.decided)

	<-previous.done
	if state == nil {
		return
	}
	if err := b.retry(b.work, faultPublishing, func() error { return b.publish(b.work, state) }); err != nil {
		b.fail(err)
		return
	}
	b.Meter.Published(time.Since(started))
	b.logCommit(&sealed.draft.Change, reason, time.Since(started))
}

// take adds a batch to its draft, or drops it.
func (b *batcher) take(sealed *batch, extents []journal.Extent) bool {
	if b.failed.Err() == nil {
		if err := b.rate.admit(sealed); err != nil {
			b.fail(err)
		}
	}
	if b.failed.Err() != nil || sealed.counts.Messages == 0 && !slices.ContainsFunc(sealed.marks, func(m journal.Mark) bool { return m.From != m.To }) {
		sealed.staging.Discard(b.work)
		return false
	}
	for i := 0; i < len(extents) && b.Label != nil; i++ {
		b.Label(&extents[i])
	}
	draft := sealed.draft
	draft.Take(sealed.staging, extents)
	draft.Counts.Add(sealed.counts)
	if len(extents)+len(sealed.counts.Unstored) > 0 {
		for _, policy := range sealed.plan.Policies(sealed.input.Table.Names()...) {
			if !slices.Contains(draft.Policies, policy) {
				draft.Policies = append(draft.Policies, policy)
			}
		}
	}
	return true
}

// decide commits a batch and returns the state after it, or drops it and returns nil.
func (b *batcher) decide(sealed *batch, reason string) (state *journal.State) {
	sealed.draft.Marks = sealed.marks
	// A later batch's failure must not cut this short: until it returns, the change may have committed.
	err := b.retry(b.work, faultCommitting, func() (err error) {
		state, err = sealed.draft.Commit(b.work, nil)
		return err
	})
	if errors.Is(err, journal.ErrVoid) {
		b.Meter.Voided()
		sealed.staging.Discard(b.work)
	}
	if err != nil {
		b.fail(err)
		return nil
	}
	b.committed.Store(true)
	b.Health.Report(faultStaging, nil)
	b.Meter.Committed(&sealed.draft.Change, sealed.bytes.Load(), reason)
	if b.Observe != nil {
		b.Observe(&sealed.draft.Change)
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
